"""Frequency dynamic convolution (Nam, Kim, Ko and Park, 2022)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

KERNELS, TEMPERATURE = 4, 31
PIECE = 1 << 23  # kernel and patch values made at a time on a CPU


class DynamicConv(nn.Module):
    """A 3x3 convolution on (batch, channel, time, band), whose kernel is a mean of four, weighted
    anew for each clip and band."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        hidden = max(inputs // 4, KERNELS)
        self.attention = nn.Sequential(
            nn.Conv1d(inputs, hidden, 3, padding=1, bias=False),
            nn.BatchNorm1d(hidden),
            nn.ReLU(),
            nn.Conv1d(hidden, KERNELS, 1),
        )
        self.weight = nn.Parameter(torch.empty(KERNELS, outputs, inputs, 3, 3))
        for kernel in self.weight.data:
            nn.init.kaiming_normal_(kernel)

    def shares(self, x: Tensor) -> Tensor:
        """(batch, kernel, band)."""
        return (self.attention(x.mean(2).float()) / TEMPERATURE).softmax(1).to(x.dtype)

    def plain(self, x: Tensor) -> Tensor:
        """Convolve with every kernel and mix the results: the definition."""
        outputs = F.conv2d(x, self.weight.flatten(0, 1).to(x.dtype), padding=1)
        return (outputs.unflatten(1, (KERNELS, -1)) * self.shares(x)[:, :, None, None]).sum(1)

    def forward(self, x: Tensor) -> Tensor:
        """On a CPU, mix the kernels instead, for a quarter of the arithmetic."""
        if not x.is_cpu or torch.compiler.is_exporting():
            return self.plain(x)
        _, inputs, time, bands = x.shape
        kernels = self.weight.permute(0, 4, 3, 2, 1).flatten(1).to(x.dtype)
        rows = max(1, PIECE // (9 * inputs * bands * (time + self.weight.shape[1])))
        parts = zip(x.split(rows), self.shares(x).split(rows), strict=True)
        outputs = [checkpoint(_convolve, *part, kernels, use_reentrant=False) for part in parts]
        return torch.cat(outputs).transpose(1, 3)


def _convolve(x: Tensor, shares: Tensor, kernels: Tensor) -> Tensor:
    """(batch, band, time, output), as one matrix product for each clip and band."""
    clips, inputs, time, bands = x.shape
    padded = F.pad(x.permute(0, 3, 2, 1), (0, 0, 1, 1, 1, 1))
    shifts = [padded[:, f : f + bands, t : t + time] for f in range(3) for t in range(3)]
    mixed = (shares.mT @ kernels).view(clips, bands, 9 * inputs, -1)
    return torch.cat(shifts, 3) @ mixed
