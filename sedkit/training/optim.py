"""Optimisers and the learning rate schedule."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from sedkit.config import OptimiserConfig, ScheduleConfig
from sedkit.training.batch import Progress

MIN_SIDE = 16  # narrower matrices are the first and last layers, which Muon does not suit


def learning_rate_factor(progress: Progress, schedule: ScheduleConfig) -> float:
    """The ramp, then a straight fall over the last `decay` of the budget."""
    falling = min(1.0, (1 - progress.done) / schedule.decay) if schedule.decay else 1.0
    return progress.ramp * max(falling, 0.01)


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

    def __init__(self, parameters: list[Tensor], lr: float, weight_decay: float) -> None:
        matrices: list[Tensor] = []
        others: list[Tensor] = []
        for p in parameters:
            wide = p.ndim > 1 and min(len(p), p[0].numel()) >= MIN_SIDE
            (matrices if wide else others).append(p)
        groups = [{"params": others}, {"params": matrices}]
        super().__init__(groups, lr, weight_decay=weight_decay, fused=True)

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        group = self.param_groups[1]
        with torch.no_grad():
            for p in group["params"]:
                if p.grad is None:
                    continue
                if not self.state[p]:  # AdamW expects a step count in every loaded state
                    self.state[p] = {"momentum": torch.zeros_like(p), "step": torch.zeros(())}
                momentum = self.state[p]["momentum"].lerp_(p.grad, 0.1)
                update = orthogonalise(p.grad.lerp(momentum, 0.9).flatten(1))
                size = 0.2 * max(update.shape) ** 0.5
                p.mul_(1 - group["lr"] * group["weight_decay"])
                p.sub_(update.reshape(p.shape), alpha=group["lr"] * size)
                p.grad = None  # so that AdamW passes it over
        super().step()
        return loss


def build_optimiser(parameters: Iterable[Tensor], config: OptimiserConfig) -> torch.optim.Optimizer:
    trained = [p for p in parameters if p.requires_grad]
    if config.name == "muon":
        return Muon(trained, config.lr, config.weight_decay)
    return torch.optim.AdamW(trained, config.lr, weight_decay=config.weight_decay, fused=True)
