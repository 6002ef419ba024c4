"""The CRNN's gated block for CPUs, where stock layers spend most of their time moving memory.

Everything after the convolution is done in pieces, so that it stays in the cache, and is
done again in the backward pass instead of being stored. Batch norm statistics still span the
whole batch. Images lie in memory as (clip, band, time, channel): the convolution then runs along
the long axis, and pooling two bands adds two unbroken stretches.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils import fuse_conv_bn_weights

from sedkit.models import ranks, winograd
from sedkit.models.dropout import drop_, keep_bits
from sedkit.models.norms import whole_batch

if TYPE_CHECKING:
    from sedkit.models.encoders.crnn import GatedBlock

PIECE = 2 << 20  # bytes handled at a time


@dataclass(frozen=True)
class _Tail:
    """Gate, dropout and pooling for an image (row, plane, band, time, channel), a piece at a time.

    A row's planes are summed, and the sum is pooled further by `pool`. The methods take a piece's
    normalised values and their linear map, each (positions, channel), and overwrite them.
    """

    shape: tuple[int, ...]
    glu: bool
    pool: tuple[int, int]
    gain: float
    bits: Tensor | None

    @classmethod
    def of(cls, block: "GatedBlock", shape: tuple[int, ...], pool: tuple[int, int]) -> "_Tail":
        dropout = block.dropout if block.training else 0.0
        bits = keep_bits(shape[0], math.prod(shape[1:]), dropout) if dropout else None
        gain = 1 / (math.prod(block.pool) * (1 - dropout))
        return cls(shape, block.gate == "glu", pool, gain, bits)

    def pieces(self, like: Tensor) -> Iterator[slice]:
        """A power of two of rows each, because oneDNN's narrow products are slow on odd sizes."""
        fitting = PIECE / (like.element_size() * math.prod(self.shape[1:]))
        step = 1 << max(0, round(math.log2(fitting)))
        return (slice(start, start + step) for start in range(0, self.shape[0], step))

    def output(self, like: Tensor) -> Tensor:
        rows, _, bands, time, channels = self.shape
        return like.new_empty(rows, bands // self.pool[0], time // self.pool[1], channels)

    def _planes(self, flat: Tensor) -> Tensor:
        return flat.view(-1, *self.shape[1:])

    def _drop(self, rows: slice, x: Tensor) -> Tensor:
        return x if self.bits is None else drop_(x, self.bits[rows])

    def forward(self, rows: slice, x: Tensor, mapped: Tensor, out: Tensor) -> None:
        self._drop(rows, mapped if self.glu else x)
        (x if self.glu else mapped).sigmoid_()
        first, *others = zip(self._planes(x).unbind(1), self._planes(mapped).unbind(1), strict=True)
        total = out[rows] if self.pool == (1, 1) else None
        total = torch.addcmul(x.new_zeros(()), *first, value=self.gain, out=total)
        for pair in others:
            total.addcmul_(*pair, value=self.gain)
        if self.pool != (1, 1):
            pooled = F.avg_pool2d(total.movedim(3, 1), self.pool, divisor_override=1)
            out[rows] = pooled.movedim(1, 3)

    def backward(self, rows: slice, x: Tensor, mapped: Tensor, d_out: Tensor) -> tuple[Tensor, ...]:
        """The gradients of x and of its map, as if they were independent. This leaves x whole."""
        d_total = (d_out[rows] * self.gain).contiguous()
        if self.pool != (1, 1):
            like = x.new_empty(len(d_total), *self.shape[2:]).movedim(3, 1)
            d_total = torch.ops.aten.avg_pool2d_backward(
                d_total.movedim(3, 1), like, self.pool, self.pool, (0, 0), False, True, 1
            ).movedim(1, 3)
        value, opening = (mapped, x.sigmoid()) if self.glu else (x, mapped.sigmoid_())
        d_value = self._drop(rows, (self._planes(opening) * d_total[:, None]).reshape(x.shape))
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
        # Tiled along time, because broadcasting over a few channels is slow.
        tiled = [part.repeat(y.shape[3]) for part in (scale, beta - mean * scale)]
        ctx.tail, ctx.statistics = tail, statistics
        ctx.fixed = [part.to(y.dtype) for part in (*tiled, weight, bias)]
        ctx.save_for_backward(y, gamma)
        out = tail.output(y)
        for rows in tail.pieces(y):
            tail.forward(rows, *_normalised_and_mapped(y[rows], *ctx.fixed), out)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (y, gamma), weight = ctx.saved_tensors, ctx.fixed[2]
        *_, time, channels = y.shape
        d_x = torch.empty_like(y)
        d_weight, d_bias = gamma.new_zeros(channels, channels), gamma.new_zeros(time * channels)
        for rows in ctx.tail.pieces(y):
            x, mapped = _normalised_and_mapped(y[rows], *ctx.fixed)
            d_direct, d_mapped = ctx.tail.backward(rows, x, mapped, d_out)
            torch.addmm(d_direct, d_mapped, weight, out=d_x[rows].view(-1, channels))
            d_weight += d_mapped.T @ x
            d_bias += d_mapped.view(-1, time * channels).sum(0)
        mean, inverse_std, eps = ctx.statistics
        d_y, d_gamma, d_beta = torch.ops.aten.native_batch_norm_backward(
            *(part.view(-1, channels) for part in (d_x, y)),
            *(gamma, None, None, mean, inverse_std, True, eps, (True, True, True)),
        )
        d_y = d_y.view(y.shape)
        if ranks.count() > 1:  # that took its two sums over this process's share alone
            own = torch.stack([d_gamma * inverse_std, d_beta])
            slope, shift = (own - ranks.mean(own)) * gamma * inverse_std * channels / y.numel()
            d_y.addcmul_(y, slope).add_(shift - mean * slope)
        return d_y, None, None, d_gamma, d_beta, d_weight, d_bias.view(time, channels).sum(0)


def _normalised_and_mapped(
    y: Tensor, scale: Tensor, shift: Tensor, weight: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor]:
    x = torch.addcmul(shift, y.flatten(3), scale).view(-1, y.shape[-1])
    return x, F.linear(x, weight, bias)


class _FromPatches(torch.autograd.Function):
    """The tail, where x and its map are `maps` (2, 10, channel) applied to `patches`."""

    @staticmethod
    def forward(ctx: Any, patches: Tensor, tail: _Tail, maps: Tensor) -> Tensor:
        ctx.tail, ctx.maps = tail, maps.to(patches.dtype).unbind()
        ctx.save_for_backward(patches)
        out = tail.output(patches)
        for rows in tail.pieces(patches):
            piece = patches[:, rows].flatten(1).T
            tail.forward(rows, piece @ ctx.maps[0], piece @ ctx.maps[1], out)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (patches,), d_maps = ctx.saved_tensors, torch.zeros(2, *ctx.maps[0].shape)
        for rows in ctx.tail.pieces(patches):
            piece = patches[:, rows].flatten(1).T
            gradients = ctx.tail.backward(rows, piece @ ctx.maps[0], piece @ ctx.maps[1], d_out)
            for d_map, gradient in zip(d_maps, gradients, strict=True):
                d_map += piece.T @ gradient
        return None, None, d_maps


def _patches(padded: Tensor, pool: tuple[int, int]) -> Tensor:
    """Each 3x3 patch of (clip, band, time) and a 1, by pooled cell: (10, row, plane, time)."""
    if padded.shape[1] < pool[0] + 2 or padded.shape[2] < pool[1] + 2:
        return padded.new_empty(10, 0, 1, 1)
    columns = padded.unfold(2, pool[1] + 2, pool[1]).movedim(3, 0).contiguous()
    cells = columns.unfold(2, pool[0] + 2, pool[0]).unfold(4, pool[0], 1).unfold(0, pool[1], 1)
    cells = cells.permute(4, 0, 1, 2, 5, 6, 3)
    patches = padded.new_empty(10, *cells.shape[2:])
    patches[:9].view(cells.shape).copy_(cells)
    patches[9] = 1
    return patches.flatten(3, 4).flatten(1, 2)


def _first_block(x: Tensor, block: "GatedBlock", dtype: torch.dtype) -> Tensor:
    """With one input channel, all that precedes the gate is linear in a 3x3 patch and a constant.

    The batch's statistics follow from the patches' moments, so the largest image is never made.
    """
    conv, norm, linear = block.conv, block.norm, block.linear
    assert isinstance(conv, torch.nn.Conv2d) and conv.bias is not None
    assert norm.running_mean is not None and norm.running_var is not None
    kernel, mean, variance = conv.weight.mT.flatten(1), norm.running_mean, norm.running_var
    # The input is far from centred, so rounding the weights would shift every score. Take out the
    # level that explains the running mean.
    gains = kernel.sum(1)
    level = (gains @ (mean - conv.bias) / (gains @ gains + 1e-8)).clamp(-1, 1).detach()
    bias = conv.bias + level * gains
    padded = F.pad(x[:, 0], (1, 1, 1, 1)).sub_(level).to(dtype).mT
    pool = block.pool[::-1]
    patches = _patches(padded, pool)
    if norm.training:
        bands, time = (n - n % p for n, p in zip(x.shape[:1:-1], pool, strict=True))
        unpooled = padded[:, bands:], padded[:, : bands + 2, time:]
        count, moments = x.numel(), torch.zeros(10, 10, dtype=torch.float64)
        for part in patches, *(_patches(edge, (1, 1)) for edge in unpooled):
            for piece in map(Tensor.float, part.flatten(1).split(PIECE // 64, 1)):
                moments += piece @ piece.T
        centre = moments[9, :9] / count
        covariance = (moments[:9, :9] / count - centre.outer(centre)).float()
        mean, variance = kernel @ centre.float() + bias, (kernel @ covariance * kernel).sum(1)
        mean, variance = whole_batch(norm, mean, variance, count)
    scale = norm.weight * (variance + norm.eps).rsqrt()
    slopes, offset = kernel.T * scale, ((bias - mean) * scale + norm.bias)[None]
    maps = torch.cat([slopes, offset]), torch.cat([slopes @ linear.weight.T, linear(offset)])
    tail = _Tail.of(block, (*patches.shape[1:3], 1, patches.shape[3], len(kernel)), (1, 1))
    return _FromPatches.apply(patches, tail, torch.stack(maps))


def _convolved(x: Tensor, weight: Tensor, bias: Any) -> Tensor:
    """(clip, channel, time, band) to (clip, band, time, channel)."""
    if winograd.pays(image := x.transpose(1, 3)):
        return winograd.convolve(image, weight.mT, bias)
    kernel = weight.mT.to(image.dtype, memory_format=torch.channels_last)
    y = F.conv2d(x.mT, kernel, bias.to(image.dtype), padding=1)
    return y.movedim(1, 3).contiguous()


def _with_norm_folded(x: Tensor, block: "GatedBlock", tail: _Tail) -> Tensor:
    """With fixed statistics, batch norm is part of the kernel."""
    conv, norm, linear = block.conv, block.norm, block.linear
    assert isinstance(conv, torch.nn.Conv2d)
    assert norm.running_mean is not None and norm.running_var is not None
    fixed = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
    y = _convolved(x, *fuse_conv_bn_weights(conv.weight, conv.bias, *fixed)).view(tail.shape)
    out, weight, bias = tail.output(y), linear.weight.to(y.dtype), linear.bias.to(y.dtype)
    for rows in tail.pieces(y):
        flat = y[rows].view(-1, y.shape[-1])
        tail.forward(rows, flat, F.linear(flat, weight, bias), out)
    return out


def _later_block(x: Tensor, block: "GatedBlock", dtype: torch.dtype) -> Tensor:
    conv, norm, linear = block.conv, block.norm, block.linear
    assert norm.running_mean is not None and norm.running_var is not None
    (clips, _, time, bands), channels, x = x.shape, norm.num_features, x.to(dtype)
    rows, rest = ((clips, 1, bands), 2) if bands % 2 else ((clips * bands // 2, 2, 1), 1)
    tail = _Tail.of(block, (*rows, time, channels), (rest, block.pool[0]))
    static = isinstance(conv, torch.nn.Conv2d)
    if static and not norm.training:
        return _with_norm_folded(x, block, tail)
    y = _convolved(x, conv.weight, conv.bias) if static else conv(x).transpose(1, 3).contiguous()
    mean, variance = norm.running_mean, norm.running_var
    if norm.training:
        # Given float32 running statistics, which this leaves alone, it answers in float32.
        own = torch.batch_norm_update_stats(y.detach().view(-1, channels), mean, variance, 0.0)
        mean, variance = whole_batch(norm, *own, y.numel() // channels)
    statistics = mean, (variance + norm.eps).rsqrt(), norm.eps
    parameters = norm.weight, norm.bias, linear.weight, linear.bias
    return _AfterConvolution.apply(y.view(tail.shape), tail, statistics, *parameters)


def fused_block(x: Tensor, block: "GatedBlock", dtype: torch.dtype) -> Tensor:
    """Computes in `dtype`. Statistics are float32. Gradients need training mode."""
    first = x.shape[1] == 1 and not x.requires_grad
    out = (_first_block if first else _later_block)(x, block, dtype)
    return out.view(len(x), -1, *out.shape[2:]).transpose(1, 3)
