"""Causal convolution with kernels as long as the input, made of a few basis functions.

The kernel from input i to output o is the sum over h of weight[h, i, o] basis[h, lag]. Transforms
are linear, so only the basis is transformed. The kernels' spectra are formed for a few frequencies
at a time, used in one matrix product per frequency, and never stored.
"""

from typing import Any

import torch
from scipy.fft import next_fast_len
from torch import Tensor

# On a CPU the work is done in pieces that stay in its cache.
CPU_CLIPS, CPU_FREQUENCIES = 1, 128


def _pieces(like: Tensor, count: int, size: int) -> list[slice]:
    size = size if like.is_cpu else count
    return [slice(start, start + size) for start in range(0, count, size)]


def _spectra(x: Tensor, size: int) -> Tensor:
    """(batch, channel, time) to (frequency, batch, channel)."""
    spectra = x.new_empty(size // 2 + 1, *x.shape[:2], dtype=x.dtype.to_complex())
    for clips in _pieces(x, len(x), CPU_CLIPS):
        spectra[:, clips] = torch.fft.rfft(x[clips], size).permute(2, 0, 1)
    return spectra


def _signals(spectra: Tensor, length: int) -> Tensor:
    """The inverse of `_spectra`."""
    x = spectra.real.new_empty(*spectra.shape[1:], length)
    for clips in _pieces(x, len(x), CPU_CLIPS):
        x[clips] = torch.fft.irfft(spectra[:, clips].contiguous().permute(1, 2, 0))[..., :length]
    return x


def _mix(x: Tensor, basis: Tensor, weight: Tensor) -> Tensor:
    """Spectra (frequency, batch, in) through kernels whose basis is (frequency, 1, function)."""
    y, flat = x.new_empty(*x.shape[:2], weight.shape[2]), weight.flatten(1)
    parts = torch.stack([basis.real, basis.imag])[:, :, 0]
    for piece in _pieces(x, len(x), CPU_FREQUENCIES):
        kernels = torch.complex(*(parts[:, piece].contiguous() @ flat))
        torch.bmm(x[piece], kernels.unflatten(1, weight.shape[1:]), out=y[piece])
    return y


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, basis: Tensor, weight: Tensor) -> Tensor:
        length = x.shape[2]
        ctx.size = size = 2 * next_fast_len(length, real=True)
        x, basis = _spectra(x, size), _spectra(basis[None], size)
        ctx.save_for_backward(x, basis, weight)
        return _signals(_mix(x, basis, weight), length)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, basis, weight = ctx.saved_tensors
        length, flat = gradient.shape[2], weight.flatten(1)
        gradient = _spectra(gradient, ctx.size)
        by_basis, by_weight = torch.empty_like(basis), torch.zeros_like(flat)
        # Parseval's sum over lags: each bin but the two outer ones also stands for its mirror.
        shares = torch.stack([basis.real, basis.imag])[:, :, 0] * (2 / ctx.size)
        shares[:, [0, -1]] /= 2
        for piece in _pieces(x, len(x), CPU_FREQUENCIES):
            by_kernel = (x[piece].conj_physical().mT @ gradient[piece]).flatten(1)
            parts = torch.stack([by_kernel.real, by_kernel.imag])
            by_basis[piece, 0] = torch.complex(*(parts @ flat.T))
            by_weight.addmm_(shares[:, piece].flatten(0, 1).T, parts.flatten(0, 1))
        gradient = _mix(gradient, basis.conj_physical(), weight.mT)
        by_x, by_basis = _signals(gradient, length), _signals(by_basis, length)[0]
        return by_x, by_basis, by_weight.view(weight.shape)


def long_convolution(x: Tensor, basis: Tensor, weight: Tensor) -> Tensor:
    """(batch, in, time) to (batch, out, time). `basis` is (function, lag), with lag 0 first, and
    `weight` is (function, in, out)."""
    return _Convolution.apply(x, basis, weight)
