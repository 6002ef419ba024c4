"""Batch norm whose statistics span the equal shares of a batch that several CPU processes hold.

PyTorch's SyncBatchNorm runs only on GPUs.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from sedkit.models import ranks


def whole_batch(norm: Any, mean: Tensor, variance: Tensor, values: int) -> tuple[Tensor, Tensor]:
    """The batch's statistics from those of this process's `values` a channel. The running
    statistics of `norm` follow them."""
    if ranks.count() > 1:
        means, variances = ranks.stack(torch.stack([mean, variance])).unbind(1)
        mean, variance = means.mean(0), variances.mean(0) + means.var(0, correction=0)
    if norm.track_running_stats:
        values, steps = values * ranks.count(), norm.num_batches_tracked.add_(1)
        rate = 1 / int(steps) if norm.momentum is None else norm.momentum
        norm.running_mean.lerp_(mean.detach(), rate)
        norm.running_var.lerp_(variance.detach() * values / max(1, values - 1), rate)
    return mean, variance


def _forward(norm: Any, x: Tensor) -> Tensor:
    if not norm.training:
        return type(norm).forward(norm, x)
    last = x.movedim(1, -1).float()
    rows = last.reshape(-1, x.shape[1])
    centre = rows.mean(0)
    mean, variance = whole_batch(norm, centre, (rows - centre).square().mean(0), len(rows))
    scale = (variance + norm.eps).rsqrt()
    scale, bias = (scale * norm.weight, norm.bias) if norm.affine else (scale, 0)
    return torch.addcmul(bias - mean * scale, last, scale).to(x.dtype).movedim(-1, 1)


def share_statistics(network: nn.Module) -> None:
    for module in network.modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d):
            module.forward = partial(_forward, module)  # type: ignore[method-assign]
