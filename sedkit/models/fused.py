"""The CRNN's gated block for CPUs, where stock layers spend most of their time moving memory.

Everything after the convolution is done in pieces, so that it stays in the cache, and is
done again in the backward pass instead of being stored. Batch norm statistics still span the
whole batch. A dropout mask is one bit a value.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PIECE = 1 << 18  # values handled at a time


def keep_bits(clips: int, values: int, dropout: float) -> Tensor:
    """Random bytes, (clips, values / 8), each bit of which is 0 with probability `dropout`."""
    count = clips * values // 8
    words = torch.empty(-(-count // 8), dtype=torch.int64)
    kept = torch.zeros_like(words)
    # From the last binary digit of the probability to the first, OR or AND with fair bits.
    for digit in f"{min(round((1 - dropout) * 2**16), 2**16 - 1):016b}".rstrip("0")[::-1]:
        words.random_(-(2**63), None)
        kept = kept | words if digit == "1" else kept & words
    return kept.view(torch.uint8)[:count].view(clips, -1)


@cache
def _bit_table(dtype: torch.dtype) -> Tensor:
    with torch.inference_mode(False):
        return (torch.arange(256)[:, None] >> torch.arange(8) & 1).to(dtype)


def unpack_bits(bits: Tensor, dtype: torch.dtype) -> Tensor:
    return _bit_table(dtype).index_select(0, bits.flatten().int())


@dataclass(frozen=True)
class _Gate:
    """One call's fixed values. Norm is ``y * scale + shift``, tiled across the bands."""

    glu: bool
    pool: tuple[int, int]
    divisor: float
    bits: Tensor | None
    scale: Tensor
    shift: Tensor
    weight: Tensor
    bias: Tensor

    def pieces(self, y: Tensor) -> Iterator[tuple[slice, Tensor, Tensor, Tensor | None]]:
        """Rows of y (batch, time, band, channel), then their norm, its linear map and mask."""
        step = max(1, PIECE // y[0].numel())
        for start in range(0, len(y), step):
            rows = slice(start, start + step)
            x = torch.addcmul(self.shift, y[rows].flatten(2), self.scale).view(-1, y.shape[-1])
            mask = None if self.bits is None else unpack_bits(self.bits[rows], x.dtype).view_as(x)
            yield rows, x, F.linear(x, self.weight, self.bias), mask


class _NormGatePool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, y: Tensor, gate: _Gate, norm: Any, *parameters: Tensor) -> Tensor:
        batch, time, bands, channels = y.shape
        out = y.new_empty(batch, time // gate.pool[0], bands // gate.pool[1], channels)
        for rows, x, mapped, mask in gate.pieces(y):
            gated = mapped.mul_(x.sigmoid_()) if gate.glu else x.mul_(mapped.sigmoid_())
            if mask is not None:
                gated.mul_(mask)
            image = gated.view(-1, time, bands, channels).permute(0, 3, 1, 2)
            pooled = F.avg_pool2d(image, gate.pool, divisor_override=1).permute(0, 2, 3, 1)
            torch.div(pooled, gate.divisor, out=out[rows])
        ctx.gate, ctx.norm = gate, norm
        ctx.save_for_backward(y, parameters[0])
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        gate: _Gate = ctx.gate
        y, gamma = ctx.saved_tensors
        _, time, bands, channels = y.shape
        d_x = torch.empty_like(y)
        d_weight, d_bias = gamma.new_zeros(channels, channels), gamma.new_zeros(channels)
        for rows, x, mapped, mask in gate.pieces(y):
            d_pooled = (d_out[rows] / gate.divisor).contiguous().permute(0, 3, 1, 2)
            image = x.view(-1, time, bands, channels).permute(0, 3, 1, 2)
            d_image = torch.ops.aten.avg_pool2d_backward(
                d_pooled, image, gate.pool, gate.pool, (0, 0), False, True, 1
            )
            d_gated = d_image.permute(0, 2, 3, 1).reshape(-1, channels)
            if mask is not None:
                d_gated.mul_(mask)
            value, opening = (mapped, x.sigmoid()) if gate.glu else (x, mapped.sigmoid_())
            d_value = d_gated.mul_(opening)
            d_opening = torch.mul(d_value, value)
            d_opening.addcmul_(d_opening, opening, value=-1)
            d_mapped, d_direct = (d_value, d_opening) if gate.glu else (d_opening, d_value)
            torch.addmm(d_direct, d_mapped, gate.weight, out=d_x[rows].view(-1, channels))
            d_weight += d_mapped.T @ x
            d_bias += d_mapped.view(-1, bands * channels).sum(0).view(-1, channels).sum(0)
        mean, inverse_std, eps = ctx.norm
        d_y, d_gamma, d_beta = torch.ops.aten.native_batch_norm_backward(
            *(part.permute(0, 3, 1, 2) for part in (d_x, y)),
            *(gamma, None, None, mean, inverse_std, True, eps, (True, True, True)),
        )
        return d_y.permute(0, 2, 3, 1), None, None, d_gamma, d_beta, d_weight, d_bias


def fused_block(
    x: Tensor,
    conv: nn.Conv2d,
    norm: nn.BatchNorm2d,
    linear: nn.Linear,
    gate: str,
    dropout: float,
    pool: tuple[int, int],
) -> Tensor:
    """Computes in the dtype of x, with float32 statistics. Gradients need training mode."""
    assert conv.bias is not None and norm.running_mean is not None
    assert norm.running_var is not None and norm.num_batches_tracked is not None
    kernel = conv.weight.to(x.dtype, memory_format=torch.channels_last)
    y = F.conv2d(x, kernel, conv.bias.to(x.dtype), padding=1)
    y = y.contiguous(memory_format=torch.channels_last)
    rows = y.permute(0, 2, 3, 1)
    if rows.shape[1] % pool[0] == 0:  # then pieces can be smaller than a clip
        rows = rows.view(-1, pool[0], *rows.shape[2:])
    with torch.no_grad():
        mean, variance = norm.running_mean, norm.running_var
        if norm.training:
            mean, variance = torch.batch_norm_update_stats(y, mean, variance, norm.momentum or 0.0)
            norm.num_batches_tracked += 1
        inverse_std = (variance + norm.eps).rsqrt()
        scale = norm.weight * inverse_std
        fixed = _Gate(
            glu=gate == "glu",
            pool=pool,
            divisor=pool[0] * pool[1] * (1 - dropout),
            bits=keep_bits(len(rows), rows[0].numel(), dropout) if dropout else None,
            scale=scale.repeat(y.shape[3]).to(x.dtype),
            shift=(norm.bias - mean * scale).repeat(y.shape[3]).to(x.dtype),
            weight=linear.weight.detach().to(x.dtype),
            bias=linear.bias.detach().to(x.dtype),
        )
    parameters = norm.weight, norm.bias, linear.weight, linear.bias
    statistics = mean, inverse_std, norm.eps
    out = _NormGatePool.apply(rows, fixed, statistics, *parameters)
    return out.view(len(y), -1, *out.shape[2:]).permute(0, 3, 1, 2)
