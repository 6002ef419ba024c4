"""A moving average of a network."""

import copy

import torch
from torch import Tensor, nn

from sedkit.models.network import Network


class Teacher(nn.Module):
    """After step s (from 1), teacher = m teacher + (1 - m) student, m = min(1 - 1/(s + 1), decay).

    By default it stays in training mode, with dropout and batch norm statistics of its own, as in
    the DCASE baseline. With `evaluating`, it averages the student's statistics too and uses them.
    """

    steps: Tensor

    def __init__(self, model: Network, decay: float, evaluating: bool = False) -> None:
        super().__init__()
        self.network = copy.deepcopy(model).requires_grad_(False).train(not evaluating)
        self.decay, self.evaluating = decay, evaluating
        self.register_buffer("steps", torch.zeros((), dtype=torch.int64))

    def train(self, mode: bool = True) -> "Teacher":
        return super().train(mode and not self.evaluating)

    def _averaged(self, network: Network) -> list[Tensor]:
        buffers = network.buffers() if self.evaluating else ()
        return [*network.parameters(), *(b for b in buffers if b.is_floating_point())]

    @torch.no_grad()
    def follow(self, model: Network) -> None:
        self.steps += 1
        share = max(1 / (int(self.steps) + 1), 1 - self.decay)
        torch._foreach_lerp_(self._averaged(self.network), self._averaged(model), share)
