"""The published augmentations: mixup, and RCT's hard mixup and warps.

Spectra are amplitudes shaped (batch, time, band). `strength` is RCT's magnitude, 1 to 5.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor
from torchaudio.functional import phase_vocoder

from sedkit.core.errors import InputError
from sedkit.models.encoders import Encoder
from sedkit.models.network import Network
from sedkit.training.batch import Batch

Warp = Literal["time_shift", "time_mask", "frequency_mask", "filter", "pitch"]


@dataclass(frozen=True)
class View:
    features: Tensor
    follow: Callable[[Tensor], Tensor] = lambda frames: frames
    """Maps anything shaped (batch, time, class) from the original onto this view."""


def require_spectra(model: Network, user: str) -> None:
    silence = torch.zeros(1, model.encoder.sample_rate, device=model.device)
    if model.encoder.front(silence).ndim != 3:
        raise InputError(
            f"{user} needs an encoder whose front end gives spectra. "
            "Choose another, or set method.type=mean_teacher."
        )


def integer(low: int, high: int) -> int:
    """Uniform, with both ends included."""
    return int(torch.randint(low, high + 1, ()))


def mixup(batch: Batch, weight: float, order: Tensor) -> Batch:
    """Inputs and targets become `weight` of their own, and the rest of those in row `order`."""
    other = batch.rows(order)
    mixed = {
        name: torch.lerp(getattr(other, name), getattr(batch, name), weight)
        for name in ("inputs", "frames", "tags")
    }
    return replace(batch, **mixed)


def draw_sources(rows: int) -> Tensor:
    """For hard mixup, (2 or 3, rows): each row itself, then one or two permutations."""
    return torch.stack([torch.arange(rows), *(torch.randperm(rows) for _ in range(integer(1, 2)))])


def hard_mixup(batch: Batch, sources: Tensor) -> Batch:
    """The sources' waveforms are added unscaled, and their labels joined."""
    return replace(
        batch,
        inputs=batch.inputs[sources].sum(0),
        frames=batch.frames[sources].amax(0),
        tags=batch.tags[sources].amax(0),
    )


def time_shift(encoder: Encoder, audio: Tensor, strength: int) -> View:
    """Roll right by `strength` tenths of the window, in whole frames.

    Samples after the last frame stay there; rolling them too would put the wrapped part out of
    step with its labels.
    """
    frames = encoder.frames(audio.shape[1])
    shift, end = frames * strength // 10, frames * encoder.hop
    rolled = torch.cat([audio[:, :end].roll(shift * encoder.hop, 1), audio[:, end:]], 1)
    return View(encoder.front(rolled), lambda targets: targets.roll(shift, 1))


def time_mask(audio: Tensor, rate: int, strength: int) -> Tensor:
    """Silence 5 x `strength` spans of 0.1 s in each clip; they may overlap."""
    span = min(rate // 10, audio.shape[1])
    starts = torch.randint(audio.shape[1] - span + 1, (len(audio), 5 * strength, 1))
    return audio.scatter(1, (starts + torch.arange(span)).flatten(1).to(audio.device), 0.0)


def frequency_mask(spectra: Tensor, strength: int) -> Tensor:
    """Zero 2 x `strength` adjacent bands, placed anew in each clip."""
    bands, width = spectra.shape[2], 2 * strength
    place = torch.arange(bands) - torch.randint(max(1, bands - width + 1), (len(spectra), 1, 1))
    return spectra.masked_fill(((place >= 0) & (place < width)).to(spectra.device), 0.0)


def filter_augment(spectra: Tensor) -> Tensor:
    """Step FilterAugment (Nam et al., 2022) with RCT's ranges: 2 to 4 stretches of bands, whose
    edges the batch shares, each with a gain of -7.5 to 6 dB per clip."""
    bands, steps = spectra.shape[2], integer(2, 4)
    edges = torch.randint(1, bands - 1, (steps - 1, 1))
    decibels = torch.empty(len(spectra), 1, steps).uniform_(-7.5, 6)
    gains = 10 ** (decibels[..., (torch.arange(bands) >= edges).sum(0)] / 20)
    return spectra * gains.to(spectra.device)


def pitch_shift(audio: Tensor, cents: float) -> Tensor:
    """Stretch with a phase vocoder, then resample to the first length.

    The resampling is by FFT: torchaudio's needs a huge kernel for nearly equal rates.
    """
    n_fft, hop, length = 512, 128, audio.shape[1]
    ratio, window = 2 ** (cents / 1200), torch.hann_window(n_fft, device=audio.device)
    stft = torch.stft(audio, n_fft, hop, window=window, return_complex=True)
    advance = torch.linspace(0, math.pi * hop, n_fft // 2 + 1, device=audio.device)[:, None]
    stft = phase_vocoder(stft, 1 / ratio, advance)
    stretched = torch.istft(stft, n_fft, hop, window=window, length=round(length * ratio))
    return torch.fft.irfft(torch.fft.rfft(stretched, norm="forward"), length, norm="forward")


def warp(kind: Warp, strength: int, encoder: Encoder, audio: Tensor, features: Tensor) -> View:
    """One of RCT's warps. `features` is the front end's output for `audio`, reused if possible."""
    match kind:
        case "time_shift":
            return time_shift(encoder, audio, strength)
        case "time_mask":
            return View(encoder.front(time_mask(audio, encoder.sample_rate, strength)))
        case "frequency_mask":
            return View(frequency_mask(features, strength))
        case "filter":
            return View(filter_augment(features))
        case "pitch":
            return View(encoder.front(pitch_shift(audio, 50 * strength * (2 * integer(0, 1) - 1))))
