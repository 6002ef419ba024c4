"""Optimisers and the learning rate schedule."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from sedkit.config import OptimiserConfig, ScheduleConfig
from sedkit.models.encoders import Encoder
from sedkit.training.batch import Progress, cosine

MIN_SIDE = 16  # narrower matrices are the first and last layers, which Muon does not suit


def learning_rate_factor(progress: Progress, schedule: ScheduleConfig) -> float:
    """The ramp, and then a fall over the last `decay` of the budget."""
    rising = progress.ramp
    if schedule.rise == "linear" and schedule.ramp:
        rising = min(1.0, progress.done / schedule.ramp)
    left = min(1.0, (1 - progress.done) / schedule.decay) if schedule.decay else 1.0
    falling = {
        "linear": left,
        "cosine": cosine(1, schedule.floor, 1 - left),
        "quarter_cosine": math.sin(math.pi / 2 * left),
    }[schedule.fall]
    return rising * max(falling, schedule.floor)


def orthogonalise(matrix: Tensor) -> Tensor:
    """Push every singular value towards 1, by five quintic Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(torch.optim.AdamW):
    """Orthogonalised Nesterov momentum for weight matrices (Jordan et al., 2024), and AdamW for
    the rest. Updates are scaled to AdamW's size, so one learning rate serves both.

    torch.optim.Muon takes no convolution kernels, and always computes in bfloat16.
    """

    def __init__(self, groups: list[dict[str, Any]], matrices: list[bool], eps: float) -> None:
        super().__init__(groups, eps=eps, fused=True)
        self.matrices = matrices

    @torch.no_grad()
    def _move(self, p: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        if not self.state[p]:  # AdamW expects a step count in every loaded state
            self.state[p] = {"momentum": torch.zeros_like(p), "step": torch.zeros(())}
        momentum = self.state[p]["momentum"].lerp_(gradient, 0.1)
        update = orthogonalise(gradient.lerp(momentum, 0.9).flatten(1))
        size = 0.2 * max(update.shape) ** 0.5
        p.mul_(1 - group["lr"] * group["weight_decay"])
        p.sub_(update.reshape(p.shape), alpha=group["lr"] * size)

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        for group, matrices in zip(self.param_groups, self.matrices, strict=True):
            for p in group["params"]:
                if matrices and p.grad is not None:
                    self._move(p, p.grad, group)
                    p.grad = None  # so that AdamW passes it over
        super().step()
        return loss


def _rates(encoder: Encoder, config: OptimiserConfig) -> dict[Tensor, float]:
    """The peak learning rates of the encoder's parameters that have their own."""
    cnn = getattr(encoder, "cnn", encoder)
    rates: dict[Tensor, float] = dict.fromkeys(cnn.parameters(), config.cnn_lr or config.lr)
    for depth, parameters in enumerate(encoder.layers()):
        rate = (config.pretrained_lr or config.lr) * config.layer_decay**depth
        rates |= dict.fromkeys(parameters, rate)
    return rates


class Optimisation:
    """An optimiser for the parameters that learn, and its schedules."""

    def __init__(self, module: nn.Module, encoder: Encoder, config: OptimiserConfig) -> None:
        rates, grouped = _rates(encoder, config), dict[tuple[bool, float, bool], list[Tensor]]()
        for p in module.parameters():
            if p.requires_grad:
                wide = p.ndim > 1 and min(len(p), p[0].numel()) >= MIN_SIDE
                decays = config.decay_vectors or p.ndim > 1
                kind = wide and config.name == "muon", rates.get(p, config.lr), decays
                grouped.setdefault(kind, []).append(p)
        self.config, self.kinds = config, sorted(grouped, key=lambda kind: (kind[0], -kind[1]))
        groups = [{"params": grouped[kind]} for kind in self.kinds]
        self.optimiser = (
            Muon(groups, [matrices for matrices, _, _ in self.kinds], config.eps)
            if config.name == "muon"
            else torch.optim.AdamW(groups, eps=config.eps, fused=True)
        )

    def prepare(self, factor: float, done: float) -> None:
        """Set each group's learning rate to `factor` of its peak, and its weight decay."""
        decay, final = self.config.weight_decay, self.config.final_weight_decay
        decay = decay if final is None else cosine(decay, final, done)
        for group, (_, rate, decays) in zip(self.optimiser.param_groups, self.kinds, strict=True):
            group["lr"], group["weight_decay"] = rate * factor, decay * decays
