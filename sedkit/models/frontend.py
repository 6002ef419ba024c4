"""From waveforms to mel spectrograms."""

import math
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torchaudio.functional import melscale_fbanks

PIECE = 1 << 20  # spectrogram values computed at a time on a CPU, to stay in its cache
GROUP = 16  # bands that share one product, over only the bins that they hear


class Mel(nn.Module):
    """(batch, samples) to (batch, 1 + samples // hop, bands), on torchaudio's HTK filter bank
    or the given `bank` (bin, band).

    The result is always an amplitude, so that one gain in dB means the same for every front end:
    with `power`, the bands sum power and the root is returned. Windows are centred.
    """

    window: Tensor
    bank: Tensor
    centres: Tensor
    """Each band's frequency in Hz."""

    def __init__(
        self,
        sample_rate: int,
        n_fft: int,
        hop: int,
        bands: int,
        window: Tensor,
        power: bool = False,
        low: float = 0.0,
        high: float | None = None,
        bank: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.n_fft, self.hop, self.power = n_fft, hop, power
        if bank is None:
            bins, high = n_fft // 2 + 1, high or sample_rate / 2
            bank = melscale_fbanks(bins, low, high, bands, sample_rate)
        self.register_buffer("window", window, persistent=False)
        self.register_buffer("bank", bank, persistent=False)
        self.register_buffer("centres", bank.argmax(0) * sample_rate / n_fft, persistent=False)
        heard = [np.flatnonzero(group.any(1)) for group in bank.split(GROUP, 1)]
        self.bins = [slice(bins[0], bins[-1] + 1) if len(bins) else slice(0) for bins in heard]

    def forward(self, audio: Tensor) -> Tensor:
        per_clip = (1 + audio.shape[1] // self.hop) * len(self.bank)
        rows = max(1, PIECE // per_clip) if audio.is_cpu else len(audio)
        return torch.cat([self._piece(piece) for piece in audio.split(rows)])

    def _piece(self, audio: Tensor) -> Tensor:
        stft = torch.stft(
            audio, self.n_fft, self.hop, len(self.window), self.window, return_complex=True
        ).mT
        # Several times faster than the complex abs(), which guards against overflow.
        power = torch.add(*torch.view_as_real(stft).square_().unbind(3))
        return self._bands(power).sqrt_() if self.power else self._bands(power.sqrt_())

    def _bands(self, spectra: Tensor) -> Tensor:
        if not spectra.is_cpu:
            return spectra @ self.bank
        flat, groups = spectra.flatten(0, 1), zip(self.bins, self.bank.split(GROUP, 1), strict=True)
        bands = torch.cat([flat[:, bins] @ group[bins] for bins, group in groups], 1)
        return bands.unflatten(0, spectra.shape[:2])


def power_mel(sample_rate: int, hop: int, bands: int, length: int) -> Mel:
    """The front end of sedkit's own encoders, for a Hann window of `length` samples at any rate."""
    # Long enough that the narrowest band still holds a bin.
    n_fft = 2 ** math.ceil(math.log2(max(length, sample_rate * bands / 2048, 8 * bands)))
    return Mel(sample_rate, n_fft, hop, bands, torch.hann_window(length), power=True, low=30)


Scaling = Literal["unit", "signed", "fixed", "fixed_clamped"]
ATST_LOWEST, ATST_RANGE = -79.6482, 130.3324  # decibels, as in audiossl


def scaled_decibels(mel: Tensor, scaling: Scaling) -> Tensor:
    """A network's input.

    The DCASE baseline stretches each clip's decibels to [0, 1] (`unit`) or [-1, 1] (`signed`).
    ATST takes `mel` as power, keeps 80 dB under each clip's peak, and has a `fixed` scale;
    ATST-SED and PretrainedSED also clamp.
    """
    if scaling in ("fixed", "fixed_clamped"):
        decibels = 10 * mel.clamp_min(1e-10).log10()
        decibels = torch.maximum(decibels, decibels.amax((1, 2), keepdim=True) - 80)
        decibels = decibels if scaling == "fixed" else decibels.clamp(-50, 80)
        return (decibels - ATST_LOWEST) * (2 / ATST_RANGE) - 1
    decibels = (20 * mel.clamp_min(1e-5).log10()).clamp(-50, 80)
    low, high = decibels.amin((1, 2), keepdim=True), decibels.amax((1, 2), keepdim=True)
    unit = (decibels - low) / (high - low + 1e-8)
    return unit if scaling == "unit" else 2 * unit - 1
