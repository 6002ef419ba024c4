"""A moving average of a network."""

import copy
from typing import Any

import torch
from torch import Tensor, nn


class Teacher(nn.Module):
    """After step s (from 1), teacher = m teacher + (1 - m) student, m = min(1 - 1/(s + 1), decay).

    By default it stays in training mode, with dropout and batch norm statistics of its own, as in
    the DCASE baseline. With `evaluating`, it averages the student's statistics too and uses them.
    Frozen weights are shared with the student.
    """

    def __init__(self, model: nn.Module, decay: float, evaluating: bool = False) -> None:
        super().__init__()
        frozen = {id(p): p for p in model.parameters() if not p.requires_grad}
        self.network: Any = copy.deepcopy(model, frozen).requires_grad_(False).train(not evaluating)
        self.decay, self.evaluating = decay, evaluating
        self.steps = 0  # saved like a buffer, but a buffer would be read back from a GPU

    def _save_to_state_dict(self, state: dict[str, Any], prefix: str, *_: Any) -> None:
        state[f"{prefix}steps"] = torch.tensor(self.steps)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *_: Any) -> None:
        self.steps = int(state[f"{prefix}steps"])

    def train(self, mode: bool = True) -> "Teacher":
        return super().train(mode and not self.evaluating)

    def _averaged(self, network: nn.Module) -> list[Tensor]:
        buffers = network.buffers() if self.evaluating else ()
        return [*network.parameters(), *(b for b in buffers if b.is_floating_point())]

    @torch.no_grad()
    def follow(self, model: nn.Module, momentum: float | None = None) -> None:
        """`momentum` replaces m."""
        self.steps += 1
        share = max(1 / (self.steps + 1), 1 - self.decay) if momentum is None else 1 - momentum
        pairs = zip(self._averaged(self.network), self._averaged(model), strict=True)
        own, followed = zip(*(pair for pair in pairs if pair[0] is not pair[1]), strict=True)
        torch._foreach_lerp_(own, followed, share)
