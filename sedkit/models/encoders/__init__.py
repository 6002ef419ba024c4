"""Encoders turn a waveform into a sequence of feature vectors."""

from collections.abc import Iterator
from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn

from sedkit.core.errors import InputError
from sedkit.core.parts import Registry, Settings
from sedkit.core.windows import Windowing, Windows
from sedkit.models.device import autocast
from sedkit.models.features import Features

MIN_FRAMES = 8


class Encoder(nn.Module):
    """Waveforms (batch, samples) to (batch, frames, dim).

    Frame i describes samples [i * hop, (i + 1) * hop). The keyword-only arguments of a
    subclass's constructor are its settings in a config.
    """

    sample_rate: int
    hop: int
    dim: int
    compute_dtype: torch.dtype = torch.float32
    """For the heavy layers; set from outside, to suit the hardware. Outputs stay float32."""
    max_samples: int | None = None
    """The longest window that it takes."""
    fixed = False
    """Whether `frozen` gives finished frames, which may be moved and mixed like targets."""
    free: frozenset[str] = frozenset({"dropout"})
    """The settings that may change under trained weights. `--init` brings the others along."""

    @classmethod
    def suited_to(cls, sample_rate: int, event_length: float | None) -> Settings:
        """Settings for audio at this rate whose briefest class has this median length in seconds.

        Training uses them for the keys that the config leaves out.
        """
        return {}

    @classmethod
    def resolved(cls, settings: Settings, sample_rate: int, event_length: float | None) -> Settings:
        """A config's settings with all that a saved model must state."""
        return {**cls.suited_to(sample_rate, event_length), **settings}

    @classmethod
    def rate_of(cls, settings: Settings) -> int:
        """The sample rate, from complete settings."""
        return settings.get("sample_rate") or getattr(cls, "sample_rate", None) or 16000

    def fetch_weights(self) -> str | None:
        """Before training, load published weights if the settings name any, and say which."""
        return None

    def calibrate(self, features: Features) -> None:
        """Before training from scratch, take any statistics from a sample of `front`'s output."""

    def layers(self) -> Iterator[list[nn.Parameter]]:
        """A pretrained encoder's parameters from its output to its input, for their learning
        rates. Others have none."""
        return iter(())

    def autocast(self, like: Tensor) -> AbstractContextManager[object]:
        """A context in which stock layers compute in `compute_dtype`."""
        return autocast(like.device, self.compute_dtype)

    def front(self, audio: Tensor) -> Features:
        """The part without weights or randomness, whose output may be cached.

        Spectral augmentations expect amplitudes shaped (batch, time, band).
        """
        return audio

    def frozen(self, features: Features) -> Features:
        """The layers after `front` that do not learn, whose output may be shared and cached.

        `body` takes this output, (batch, time, layer, dim), as well as `front`'s.
        """
        return features

    def body(self, features: Features) -> Tensor:
        raise NotImplementedError

    def summary(self, features: Features) -> Tensor:
        """One vector for each window, (batch, any), for linear probes."""
        return self.body(features).mean(1)

    def frames(self, samples: int) -> int:
        """How many frames come out for a waveform of this length."""
        return samples // self.hop

    def windows(self, settings: Windowing) -> Windows:
        assert settings.seconds is not None
        size = round(settings.seconds * self.sample_rate)
        if self.frames(size) < MIN_FRAMES:
            raise InputError(
                f"window.seconds: {settings.seconds} is too short for this encoder. "
                f"Give at least {MIN_FRAMES * self.hop / self.sample_rate:.3f}."
            )
        if size > (self.max_samples or size):
            raise InputError(
                f"window.seconds: {settings.seconds} is too long for this encoder. "
                f"Give at most {(self.max_samples or 0) / self.sample_rate:g}."
            )
        return Windows(settings, self.sample_rate, self.hop, size, self.frames(size))

    def forward(self, audio: Tensor) -> Tensor:
        return self.body(self.front(audio))


ENCODERS = Registry(
    "encoder",
    Encoder,
    {
        "crnn": "sedkit.models.encoders.crnn:CrnnEncoder",
        "quick": "sedkit.models.encoders.quick:QuickEncoder",
        "atst": "sedkit.models.encoders.atst:AtstEncoder",
        "hf": "sedkit.models.encoders.hf:HfEncoder",
        "fusion": "sedkit.models.encoders.fusion:FusionEncoder",
        "clip_cnn": "sedkit.models.encoders.clip_cnn:ClipCnnEncoder",
        "tcn": "sedkit.models.encoders.tcn:TcnEncoder",
        "ckcnn": "sedkit.models.encoders.ckcnn:CkcnnEncoder",
        "gabor": "sedkit.models.encoders.ckcnn:GaborEncoder",
        "m11": "sedkit.models.encoders.m11:M11Encoder",
    },
)
