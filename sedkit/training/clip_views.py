"""Random views of clips that keep their class, with a separate draw for each clip.

Augmentations are given as strengths by name; one that is absent or 0 is off.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor

from sedkit.core.errors import InputError
from sedkit.models.device import pick, send
from sedkit.models.encoders import Encoder
from sedkit.models.features import Features, is_spectra
from sedkit.training import spectral

Strength = Annotated[float, Field(ge=0, le=60)]
Waveform = dict[Literal["mix", "shift", "roll", "mask"], Strength]
Spectral = dict[
    Literal["crop", "stretch", "warp", "filter", "overlay", "noise", "band_mask", "time_mask"],
    Strength,
]
THESIS: Waveform = {"mix": 2.0, "shift": 0.15, "mask": 0.5}
NOT_SHARES = {"mix", "crop", "filter"}


def _others(clips: Tensor) -> Tensor:
    """For each clip another one of the batch, if there is one."""
    count = len(clips)
    return pick(clips, (torch.arange(count) + torch.randint(1, max(2, count), (count,))) % count)


def mix(audio: Tensor, rows: Tensor, beta: float) -> Tensor:
    """A clip keeps a share of Beta(5, `beta`), and another clip supplies the rest."""
    own = torch.distributions.Beta(5.0, beta).sample((len(rows), 1))
    return torch.lerp(_others(audio)[rows], audio[rows], send(own.to(audio.dtype), audio.device))


def _moved(audio: Tensor, share: float, wrap: bool) -> Tensor:
    by = round(share * audio.shape[1])
    later, earlier = audio.roll(by, 1), audio.roll(-by, 1)
    if not wrap:
        later[:, :by] = earlier[:, audio.shape[1] - by :] = 0
    return torch.where(torch.rand_like(audio[:, :1]) < 0.5, later, earlier)


def shift(audio: Tensor, rows: Tensor, share: float) -> Tensor:
    """By exactly `share` of the length, either way, filling with zeros."""
    return _moved(audio[rows], share, wrap=False)


def roll(audio: Tensor, rows: Tensor, share: float) -> Tensor:
    """As `shift`, but what leaves at one end comes in at the other."""
    return _moved(audio[rows], share, wrap=True)


def mask(audio: Tensor, rows: Tensor, chance: float) -> Tensor:
    """Zero each sample by itself, with no rescaling."""
    return audio[rows] * (torch.rand(len(rows), audio.shape[1], device=audio.device) >= chance)


CHANGES: dict[str, Callable[[Tensor, Tensor, float], Tensor]] = {
    change.__name__: change for change in (mix, shift, roll, mask)
}


def change_waveforms(audio: Tensor, strengths: Waveform, picks: int) -> Tensor:
    """Each clip gets `picks` different augmentations in a random order."""
    active = [(CHANGES[name], strength) for name, strength in strengths.items() if strength]
    for turn in torch.rand(len(active), len(audio)).argsort(0)[:picks]:
        before, audio = audio, torch.empty_like(audio)
        for number, (change, strength) in enumerate(active):
            rows = send((turn == number).nonzero()[:, 0], audio.device)
            audio[rows] = change(before, rows, strength)
    return audio


@dataclass(frozen=True)
class Views:
    """As in the thesis, a weak view has one waveform augmentation and a strong view two. Of the
    spectral ones, a weak view has only `crop`, and a strong view all."""

    waveform: Waveform
    spectral: Spectral
    spectra_per_second: int = 0

    @classmethod
    def checked(cls, encoder: Encoder, waveform: Waveform, spectral: Spectral) -> "Views":
        for kind, strengths in (("waveform", waveform), ("spectral", spectral)):
            for name, strength in strengths.items():
                if strength > 1 and name not in NOT_SHARES:
                    raise InputError(f"method.{kind}.{name}: is a share. Give at most 1.")
        if not any(spectral.values()):
            return cls(waveform, {})
        second = encoder.front(next(encoder.parameters()).new_zeros(1, encoder.sample_rate))
        if isinstance(second, tuple) or not is_spectra(second):
            raise InputError(
                "method.spectral needs an encoder whose front end gives plain spectra. For others, "
                "start from a config with waveform augmentations, such as selfmatch_m11."
            )
        return cls(waveform, spectral, second.shape[1] - 1)

    @property
    def needs_audio(self) -> bool:
        return any(self.waveform.values())

    def weak(self, encoder: Encoder, inputs: Features) -> Features:
        return self._excerpt(self._features(encoder, inputs, 1), 0)

    def strong(self, encoder: Encoder, inputs: Features) -> Features:
        get = self.spectral.get
        x = self._excerpt(self._features(encoder, inputs, 2), get("stretch", 0))
        if get("warp") or get("filter"):
            x = spectral.recolour(x, get("warp", 0), get("filter", 0))
        if level := get("overlay"):
            x = spectral.underlay(x, _others(x), level, span=20)
        if level := get("noise"):
            x = spectral.underlay(x, spectral.coloured_noise(x), level, span=30)
        if share := get("band_mask"):
            x = spectral.mask_bands(x, share)
        if share := get("time_mask"):
            x = spectral.mask_bands(x.mT, share).mT
        return x

    def _features(self, encoder: Encoder, inputs: Features, picks: int) -> Features:
        if not self.needs_audio:
            return inputs
        return encoder.front(change_waveforms(inputs, self.waveform, picks))

    def _excerpt(self, features: Features, stretch: float) -> Features:
        if seconds := self.spectral.get("crop"):
            length = 1 + round(seconds * self.spectra_per_second)
            return spectral.excerpt(features, length, stretch)
        return spectral.excerpt(features, None, stretch) if stretch else features
