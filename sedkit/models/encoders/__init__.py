"""Encoders turn a waveform into a sequence of feature vectors."""

import torch
from torch import Tensor, nn

from sedkit.core.errors import InputError
from sedkit.core.parts import Registry, Settings
from sedkit.core.windows import Windowing, Windows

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

    @classmethod
    def suited_to(cls, sample_rate: int, event_length: float | None) -> Settings:
        """Settings for audio at this rate whose briefest class has this median length in seconds.

        Training uses them for the keys that the config leaves out.
        """
        return {}

    def front(self, audio: Tensor) -> Tensor:
        """The part without weights or randomness, whose output may be cached.

        Spectral augmentations expect amplitudes shaped (batch, time, band).
        """
        return audio

    def body(self, features: Tensor) -> Tensor:
        raise NotImplementedError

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
        return Windows(settings, self.sample_rate, self.hop, size, self.frames(size))

    def forward(self, audio: Tensor) -> Tensor:
        return self.body(self.front(audio))


ENCODERS = Registry(
    "encoder",
    Encoder,
    {
        "crnn": "sedkit.models.encoders.crnn:CrnnEncoder",
        "quick": "sedkit.models.encoders.quick:QuickEncoder",
    },
)
