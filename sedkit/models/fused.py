"""The CRNN's gated block for CPUs, where stock layers spend most of their time moving memory.

Everything after the convolution is done in pieces, so that it stays in the cache, and is
done again in the backward pass instead of being stored. Batch norm statistics still span the
whole batch. A dropout mask is one bit a value.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from torch import Tensor

from sedkit.models import ranks, winograd
from sedkit.models.norms import whole_batch

if TYPE_CHECKING:
    from sedkit.models.encoders.crnn import GatedBlock

PIECE = 1 << 19  # values handled at a time


def keep_bits(rows: int, values: int, dropout: float) -> Tensor:
    """Random bytes, (rows, values / 8), each bit of which is 0 with probability `dropout`."""
    count = rows * values // 8
    words = torch.empty(-(-count // 8), dtype=torch.int64)
    kept = torch.zeros_like(words)
    # From the last binary digit of the probability to the first, OR or AND with fair bits.
    for digit in f"{min(round((1 - dropout) * 2**16), 2**16 - 1):016b}".rstrip("0")[::-1]:
        words.random_(-(2**63), None)
        kept = kept | words if digit == "1" else kept & words
    return kept.view(torch.uint8)[:count].view(rows, -1)


@cache
def _bit_table(dtype: torch.dtype) -> Tensor:
    with torch.inference_mode(False):
        return (torch.arange(256)[:, None] >> torch.arange(8) & 1).to(dtype)


def unpack_bits(bits: Tensor, dtype: torch.dtype) -> Tensor:
    return _bit_table(dtype).index_select(0, bits.flatten().int())


@dataclass(frozen=True)
class _Tail:
    """Gate, dropout and pooling for an image (row, time, band, channel), a piece at a time.

    Its methods take a piece's normalised values and their linear map, each (positions, channel),
    and overwrite them.
    """

    shape: tuple[int, ...]
    glu: bool
    pool: tuple[int, int]
    divisor: float
    bits: Tensor | None

    def pieces(self) -> Iterator[slice]:
        step = max(1, PIECE // math.prod(self.shape[1:]))
        return (slice(start, start + step) for start in range(0, self.shape[0], step))

    def output(self, like: Tensor) -> Tensor:
        rows, time, bands, channels = self.shape
        return like.new_empty(rows, time // self.pool[0], bands // self.pool[1], channels)

    def _image(self, flat: Tensor) -> Tensor:
        return flat.view(-1, *self.shape[1:]).permute(0, 3, 1, 2)

    def _drop(self, rows: slice, flat: Tensor) -> Tensor:
        if self.bits is None:
            return flat
        return flat.mul_(unpack_bits(self.bits[rows], flat.dtype).view_as(flat))

    def forward(self, rows: slice, x: Tensor, mapped: Tensor, out: Tensor) -> None:
        gated = mapped.mul_(x.sigmoid_()) if self.glu else x.mul_(mapped.sigmoid_())
        pooled = F.avg_pool2d(self._image(self._drop(rows, gated)), self.pool, divisor_override=1)
        torch.div(pooled.permute(0, 2, 3, 1), self.divisor, out=out[rows])

    def backward(self, rows: slice, x: Tensor, mapped: Tensor, d_out: Tensor) -> tuple[Tensor, ...]:
        """The gradients of x and of its map, as if they were independent. This leaves x whole."""
        d_pooled = (d_out[rows] / self.divisor).contiguous().permute(0, 3, 1, 2)
        d_image = torch.ops.aten.avg_pool2d_backward(
            d_pooled, self._image(x), self.pool, self.pool, (0, 0), False, True, 1
        )
        value, opening = (mapped, x.sigmoid()) if self.glu else (x, mapped.sigmoid_())
        d_value = self._drop(rows, d_image.permute(0, 2, 3, 1).reshape(x.shape)).mul_(opening)
        d_opening = d_value * value
        d_opening.addcmul_(d_opening, opening, value=-1)
        return (d_opening, d_value) if self.glu else (d_value, d_opening)


class _AfterConvolution(torch.autograd.Function):
    """Batch norm, the linear map and the tail, on a convolution's output y."""

    @staticmethod
    def forward(ctx: Any, y: Tensor, tail: _Tail, statistics: Any, *parameters: Tensor) -> Tensor:
        gamma, beta, weight, bias = parameters
        mean, inverse_std, _ = statistics
        scale = gamma * inverse_std
        # Tiled across the bands, because broadcasting over a few channels is slow.
        tiled = [part.repeat(y.shape[2]) for part in (scale, beta - mean * scale)]
        ctx.tail, ctx.statistics = tail, statistics
        ctx.fixed = [part.to(y.dtype) for part in (*tiled, weight, bias)]
        ctx.save_for_backward(y, gamma)
        out = tail.output(y)
        for rows in tail.pieces():
            tail.forward(rows, *_normalised_and_mapped(y[rows], *ctx.fixed), out)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (y, gamma), weight = ctx.saved_tensors, ctx.fixed[2]
        _, _, bands, channels = y.shape
        d_x = torch.empty_like(y)
        d_weight, d_bias = gamma.new_zeros(channels, channels), gamma.new_zeros(channels)
        for rows in ctx.tail.pieces():
            x, mapped = _normalised_and_mapped(y[rows], *ctx.fixed)
            d_direct, d_mapped = ctx.tail.backward(rows, x, mapped, d_out)
            torch.addmm(d_direct, d_mapped, weight, out=d_x[rows].view(-1, channels))
            d_weight += d_mapped.T @ x
            d_bias += d_mapped.view(-1, bands * channels).sum(0).view(-1, channels).sum(0)
        mean, inverse_std, eps = ctx.statistics
        d_y, d_gamma, d_beta = torch.ops.aten.native_batch_norm_backward(
            *(part.permute(0, 3, 1, 2) for part in (d_x, y)),
            *(gamma, None, None, mean, inverse_std, True, eps, (True, True, True)),
        )
        d_y = d_y.permute(0, 2, 3, 1)
        if ranks.count() > 1:  # that took its two sums over this process's share alone
            own = torch.stack([d_gamma * inverse_std, d_beta])
            slope, shift = (own - ranks.mean(own)) * gamma * inverse_std * channels / y.numel()
            d_y.addcmul_(y, slope).add_(shift - mean * slope)
        return d_y, None, None, d_gamma, d_beta, d_weight, d_bias


def _normalised_and_mapped(
    y: Tensor, scale: Tensor, shift: Tensor, weight: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor]:
    x = torch.addcmul(shift, y.flatten(2), scale).view(-1, y.shape[-1])
    return x, F.linear(x, weight, bias)


class _FromPatches(torch.autograd.Function):
    """The tail, where x and its map are `maps` (2, 10, channel) applied to `patches`."""

    @staticmethod
    def forward(ctx: Any, patches: Tensor, tail: _Tail, maps: Tensor) -> Tensor:
        ctx.tail, ctx.maps = tail, maps
        ctx.save_for_backward(patches)
        out = tail.output(patches)
        for rows in tail.pieces():
            piece = patches[:, rows].flatten(1).T
            tail.forward(rows, piece @ ctx.maps[0], piece @ ctx.maps[1], out)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (patches,), d_maps = ctx.saved_tensors, torch.zeros(ctx.maps.shape)
        for rows in ctx.tail.pieces():
            piece = patches[:, rows].flatten(1).T
            gradients = ctx.tail.backward(rows, piece @ ctx.maps[0], piece @ ctx.maps[1], d_out)
            for d_map, gradient in zip(d_maps, gradients, strict=True):
                d_map += piece.T @ gradient
        return None, None, d_maps


def _first_block(x: Tensor, block: "GatedBlock", tail: _Tail) -> Tensor:
    """With one input channel, all that precedes the gate is linear in a 3x3 patch and a constant.

    The batch's statistics follow from the patches' moments, so the largest image is never made.
    """
    conv, norm, linear = block.conv, block.norm, block.linear
    assert isinstance(conv, torch.nn.Conv2d) and conv.bias is not None
    assert norm.running_mean is not None and norm.running_var is not None
    windows = F.pad(x[:, 0], (1, 1, 1, 1)).unfold(1, x.shape[2], 1).unfold(2, x.shape[3], 1)
    patches = x.new_empty(10, len(x), *x.shape[2:])
    patches[:9].unflatten(0, (3, 3)).copy_(windows.movedim(0, 2))
    patches[9] = 1
    kernel, mean, variance = conv.weight.flatten(1), norm.running_mean, norm.running_var
    if norm.training:
        count, moments = x.numel(), torch.zeros(10, 10, dtype=torch.float64)
        for piece in patches.flatten(1).split(PIECE // 16, 1):
            moments += piece @ piece.T
        centre = moments[9, :9] / count
        covariance = (moments[:9, :9] / count - centre.outer(centre)).float()
        mean, variance = kernel @ centre.float() + conv.bias, (kernel @ covariance * kernel).sum(1)
        mean, variance = whole_batch(norm, mean, variance, count)
    scale = norm.weight * (variance + norm.eps).rsqrt()
    slopes, offset = kernel.T * scale, ((conv.bias - mean) * scale + norm.bias)[None]
    maps = torch.cat([slopes, offset]), torch.cat([slopes @ linear.weight.T, linear(offset)])
    return _FromPatches.apply(patches.view(10, *tail.shape[:3]), tail, torch.stack(maps))


def _convolved(x: Tensor, conv: torch.nn.Conv2d) -> Tensor:
    assert conv.bias is not None
    if winograd.pays(image := x.movedim(1, 3)):
        return winograd.convolve(image, conv.weight, conv.bias).movedim(3, 1)
    kernel = conv.weight.to(x.dtype, memory_format=torch.channels_last)
    return F.conv2d(x, kernel, conv.bias.to(x.dtype), padding=1)


def _later_block(x: Tensor, block: "GatedBlock", tail: _Tail) -> Tensor:
    conv, norm, linear = block.conv, block.norm, block.linear
    assert norm.running_mean is not None and norm.running_var is not None
    y = _convolved(x, conv) if isinstance(conv, torch.nn.Conv2d) else conv(x)
    y = y.contiguous(memory_format=torch.channels_last)
    mean, variance = norm.running_mean, norm.running_var
    if norm.training:
        # Given float32 running statistics, which this leaves alone, it answers in float32.
        own = torch.batch_norm_update_stats(y.detach(), mean, variance, 0.0)
        mean, variance = whole_batch(norm, *own, y[:, 0].numel())
    statistics = mean, (variance + norm.eps).rsqrt(), norm.eps
    parameters = norm.weight, norm.bias, linear.weight, linear.bias
    image = y.permute(0, 2, 3, 1).view(tail.shape)
    return _AfterConvolution.apply(image, tail, statistics, *parameters)


def fused_block(x: Tensor, block: "GatedBlock") -> Tensor:
    """Computes in the dtype of x, which for one channel is float32. Statistics are float32.
    Gradients need training mode."""
    clips, inputs, time, bands = x.shape
    pool, dropout = block.pool, block.dropout if block.training else 0.0
    span = time if time % pool[0] else pool[0]  # if time pools evenly, a clip is many rows
    rows, row = clips * time // span, (span, bands, block.linear.out_features)
    tail = _Tail(
        shape=(rows, *row),
        glu=block.gate == "glu",
        pool=pool,
        divisor=math.prod(pool) * (1 - dropout),
        bits=keep_bits(rows, math.prod(row), dropout) if dropout else None,
    )
    out = (_first_block if inputs == 1 and not x.requires_grad else _later_block)(x, block, tail)
    return out.view(clips, -1, *out.shape[2:]).permute(0, 3, 1, 2)
