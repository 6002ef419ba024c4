"""A 3x3 convolution in a quarter of the multiplications (Lavin and Gray, 2016).

Each tile of the input and the kernel are evaluated as polynomials at a few points, multiplied
there, and interpolated back. Images are (batch, band, time, channel).
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

TILE = 4  # outputs along each axis
POINTS = (0, 1, -1, 2, -0.5)  # and infinity
PIECE = 1 << 20  # output values made at a time
LEAST_INPUTS = 64  # with fewer channels, the transforms cost more than they save


def pays(x: Tensor) -> bool:
    """bfloat16 is too coarse for it, and with AVX-512 the direct form may be as fast."""
    suited = x.dtype == torch.float32 and torch.backends.cpu.get_cpu_capability() == "AVX2"
    return suited and x.shape[3] >= LEAST_INPUTS


@cache
def _transforms(tile: tuple[int, int]) -> list[Tensor]:
    """From a tile of inputs, of outputs, and from a kernel, to the values at the points."""

    def along(outputs: int) -> tuple[Tensor, ...]:
        points = torch.tensor(POINTS[: outputs + 1], dtype=torch.float64)[:, None]
        inputs, *others = (
            torch.cat([points ** torch.arange(terms), torch.eye(terms)[-1:]])
            for terms in (outputs + 2, outputs, 3)
        )
        return inputs.inverse().T.contiguous(), *others

    with torch.inference_mode(False):
        return [torch.kron(*pair).float() for pair in zip(*map(along, tile), strict=True)]


class _Tiling:
    def __init__(self, y_shape: tuple[int, ...]) -> None:
        self.clips, bands, time, channels = y_shape
        self.tile = min(TILE, bands), TILE
        self.counts = -(-bands // self.tile[0]), -(-time // TILE)
        self.spare = -bands % self.tile[0], -time % TILE
        self.step = max(1, PIECE // (time * bands * channels))
        self.of_inputs, self.of_outputs, self.of_kernel = _transforms(self.tile)

    def pieces(self) -> Iterator[slice]:
        return (slice(start, start + self.step) for start in range(0, self.clips, self.step))

    def at_points(self, image: Tensor, margin: int) -> Tensor:
        """(point, tile, channel), of inputs if `margin` is 1 and of outputs if it is 0."""
        image = F.pad(image, (0, 0, margin, margin + self.spare[1], margin, margin + self.spare[0]))
        for axis, size in enumerate(self.tile, 1):
            image = image.unfold(axis, size + 2 * margin, size)
        tiles = image.movedim(3, 5).flatten(3, 4).flatten(0, 2)
        matrix = self.of_inputs if margin else self.of_outputs
        return torch.bmm(matrix.expand(len(tiles), -1, -1), tiles).transpose(0, 1)


def _convolve(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    clips, bands, time, inputs = x.shape
    tiling = _Tiling((clips, bands, time, len(weight)))
    kernel = (tiling.of_kernel @ weight.flatten(2).permute(2, 1, 0).flatten(1)).unflatten(
        1, (inputs, -1)
    )
    (rows, columns), back = tiling.counts, tiling.of_outputs.T.contiguous()
    y = x.new_empty(clips, rows, tiling.tile[0], columns, TILE, len(weight))
    for piece in tiling.pieces():
        products = torch.bmm(tiling.at_points(x[piece], 1), kernel).transpose(0, 1)
        tiles, out = (
            torch.bmm(back.expand(len(products), -1, -1), products),
            y[piece].transpose(2, 3),
        )
        torch.add(tiles.view(out.shape), bias, out=out)
    return y.flatten(3, 4).flatten(1, 2)[:, :bands, :time]


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _convolve(x, weight, bias).contiguous()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (x, weight), tiling = ctx.saved_tensors, _Tiling(d_y.shape)
        d_kernel = x.new_zeros(len(tiling.of_kernel), x.shape[3], len(weight))
        for piece in tiling.pieces():
            d_kernel.baddbmm_(tiling.at_points(x[piece], 1).mT, tiling.at_points(d_y[piece], 0))
        d_weight = (d_kernel.permute(2, 1, 0) @ tiling.of_kernel).view(weight.shape)
        d_x = _convolve(d_y, weight.transpose(0, 1).flip(2, 3), x.new_zeros(()))
        return d_x, d_weight, d_y.sum((0, 1, 2))


def convolve(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """With one zero of padding on each side. `weight` is (output, input, 3, 3)."""
    return _Convolution.apply(x, weight, bias)
