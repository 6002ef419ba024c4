"""The published augmentations: mixup, RCT's hard mixup and warps, and those of FDY-CRNN.

Spectra are amplitudes shaped (batch, time, band). `strength` is RCT's magnitude, 1 to 5.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor
from torchaudio.functional import phase_vocoder

from sedkit.core.errors import InputError
from sedkit.models.device import pick, send
from sedkit.models.encoders import Encoder
from sedkit.models.features import Features, branches, each, each_spectra, is_hidden, is_spectra
from sedkit.models.network import Network
from sedkit.training.batch import Batch

Warp = Literal["time_shift", "time_mask", "frequency_mask", "filter", "pitch"]
Filter = Literal["rct", "step", "linear"]
# The least and most stretches of bands, their least width, and the lowest and highest gain in dB.
FILTERS = {"rct": (2, 4, 0, -7.5, 6), "step": (2, 4, 4, -4.5, 6), "linear": (3, 5, 6, -6, 6)}


@dataclass(frozen=True)
class View:
    features: Features
    follow: Callable[[Tensor], Tensor] = lambda frames: frames
    """Maps anything shaped (batch, time, class) from the original onto this view."""


def require_spectra(model: Network, user: str, every: bool = False) -> None:
    """In the first branch; with `every`, in all but those that give frozen, finished frames."""
    encoder = model.encoder
    features = encoder.front(torch.zeros(1, encoder.sample_rate, device=model.device))
    parts = branches(encoder.frozen(features) if every and encoder.fixed else features)
    if not all(is_spectra(part) or is_hidden(part) for part in (parts if every else parts[:1])):
        raise InputError(
            f"{user} needs an encoder whose front end gives spectra. "
            "Choose another, or set method.type=mean_teacher."
        )


def integer(low: int, high: int) -> int:
    """Uniform, with both ends included."""
    return int(torch.randint(low, high + 1, ()))


def draw_mixup(rows: int, groups: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Each row's own weight and its partner: one Beta(0.2, 0.2) weight and one permutation for
    each group. Other rows keep to themselves."""
    weights, order = torch.ones(rows), torch.arange(rows)
    for group in groups:
        weights[group] = torch.distributions.Beta(0.2, 0.2).sample()
        order[group] = group[torch.randperm(len(group))]
    return weights, order


def mix_rows(values: Tensor, weights: Tensor, order: Tensor) -> Tensor:
    weights = send(weights.to(values.dtype), values.device).view(-1, *[1] * (values.ndim - 1))
    return torch.lerp(pick(values, order), values, weights)


def mixup(batch: Batch, weights: Tensor, order: Tensor) -> Batch:
    """Inputs and targets become `weights` of their own, and the rest of those in row `order`."""
    mixed = {
        name: each(lambda values: mix_rows(values, weights, order), getattr(batch, name))
        for name in ("inputs", "frames", "tags")
    }
    return replace(batch, **mixed)


def roll_clips(batch: Batch, spread: float) -> Batch:
    """Roll each clip by whole frames, with a deviation of `spread` of the window."""
    frames, device = batch.frames.shape[1], batch.frames.device
    shifts = send((torch.randn(len(batch), 1) * spread * frames).trunc(), device)

    def rolled(values: Tensor) -> Tensor:
        scale = round(values.shape[1] / frames, 1)  # spectra to a frame, the spare ones aside
        steps, end = torch.arange(values.shape[1], device=device), round(scale * frames)
        source = torch.where(steps < end, (steps - (shifts * scale).round().long()) % end, steps)
        rows = torch.arange(len(batch), device=device)[:, None]
        return values[rows, source.clamp(max=values.shape[1] - 1)]

    return replace(batch, inputs=each(rolled, batch.inputs), frames=rolled(batch.frames))


def blank_span(batch: Batch, longest: float) -> Batch:
    """In the strong rows, zero the spectra and targets of one span, which is between a quarter of
    `longest` and `longest` of the window."""
    frames, timed = batch.frames.shape[1], batch.has_frames.any(1)[:, None, None]
    length = integer(int(frames * longest / 4), int(frames * longest))
    start = integer(0, frames - length)

    def blanked(values: Tensor) -> Tensor:
        frame = torch.arange(values.shape[1], device=timed.device)[:, None]
        frame = frame / round(values.shape[1] / frames, 1)
        return values.masked_fill(timed & (frame >= start) & (frame < start + length), 0.0)

    return replace(batch, inputs=each_spectra(blanked, batch.inputs), frames=blanked(batch.frames))


def draw_sources(rows: int) -> Tensor:
    """For hard mixup, (2 or 3, rows): each row itself, then one or two permutations."""
    return torch.stack([torch.arange(rows), *(torch.randperm(rows) for _ in range(integer(1, 2)))])


def hard_mixup(batch: Batch, sources: Tensor) -> Batch:
    """The sources' waveforms are added unscaled, and their labels joined."""
    sources = send(sources, batch.tags.device)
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
    silenced = send(starts, audio.device) + torch.arange(span, device=audio.device)
    return audio.scatter(1, silenced.flatten(1), 0.0)


def frequency_mask(spectra: Tensor, strength: int) -> Tensor:
    """Zero 2 x `strength` adjacent bands, placed anew in each clip."""
    bands, width = spectra.shape[2], 2 * strength
    place = torch.arange(bands) - torch.randint(max(1, bands - width + 1), (len(spectra), 1, 1))
    return spectra.masked_fill(send((place >= 0) & (place < width), spectra.device), 0.0)


def filter_augment(spectra: Tensor, kind: Filter = "rct") -> Tensor:
    """FilterAugment (Nam et al., 2022). The batch shares the edges of a few stretches of bands, and
    each clip has its own gains: one for each stretch or, if `linear`, for each edge."""
    fewest, most, width, low, high = FILTERS[kind]
    bands, steps = spectra.shape[2], integer(fewest, most)
    width, band = min(width, bands // steps), torch.arange(bands)
    if kind == "rct":
        edges = torch.randint(1, bands - 1, (steps - 1,))
    else:
        edges = torch.randint(bands - steps * width + 1, (steps - 1,)).sort().values
        edges += width * torch.arange(1, steps)
    stretch = (band >= edges[:, None]).sum(0)
    points = torch.empty(len(spectra), 1, steps + (kind == "linear")).uniform_(low, high)
    decibels = points[..., stretch]
    if kind == "linear":
        ends = F.pad(F.pad(edges, (1, 0)), (0, 1), value=bands)
        along = (band - ends[stretch]) / (ends.diff()[stretch] - 1).clamp_min(1)
        decibels = decibels.lerp(points[..., stretch + 1], along)
    return spectra * send(10 ** (decibels / 20), spectra.device)


def in_hertz(encoder: Any, features: Features, scale: Callable[[Tensor], Tensor]) -> Features:
    """Scale the first branch's bands, and those of a second by the same gains at their
    frequencies."""
    if not isinstance(features, tuple):
        return scale(features)
    first, second = features
    gains = scale(torch.ones_like(first[:, :1]))
    if is_spectra(second):
        apart = encoder.pretrained.mel.centres[:, None] - encoder.cnn.mel.centres
        second = second * gains[..., apart.abs().argmin(1)]
    return first * gains, second


def filtered(encoder: Encoder, features: Features, kind: Filter = "rct") -> Features:
    return in_hertz(encoder, features, lambda spectra: filter_augment(spectra, kind))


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


def warp(kind: Warp, strength: int, encoder: Encoder, audio: Tensor, features: Features) -> View:
    """One of RCT's warps. `features` is the front end's output for `audio`, reused if possible."""
    match kind:
        case "time_shift":
            return time_shift(encoder, audio, strength)
        case "time_mask":
            return View(encoder.front(time_mask(audio, encoder.sample_rate, strength)))
        case "frequency_mask":
            return View(in_hertz(encoder, features, lambda part: frequency_mask(part, strength)))
        case "filter":
            return View(filtered(encoder, features))
        case "pitch":
            return View(encoder.front(pitch_shift(audio, 50 * strength * (2 * integer(0, 1) - 1))))
