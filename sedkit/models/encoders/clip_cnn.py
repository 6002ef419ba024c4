"""A small encoder for telling whole clips apart."""

from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from sedkit.core.parts import Settings
from sedkit.models.encoders import Encoder
from sedkit.models.frontend import power_mel

DYNAMIC_RANGE = 1e-3  # amplitudes 60 dB under a window's level count as silence
Pair = int | tuple[int, int]


def _conv(
    inputs: int, outputs: int, kernel: Pair, stride: Pair, padding: Pair, dilation: Pair = 1
) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class ClipCnnEncoder(Encoder):
    """Three strided convolutions over a log-mel image, then residual ones over time alone.

    A frame covers four spectra. The result does not depend on a recording's loudness.
    """

    def __init__(
        self,
        *,
        sample_rate: PositiveInt = 16000,
        spectrum_step: Annotated[float, Field(ge=0.001, le=1)] = 0.025,
        bands: Annotated[int, Field(gt=0, multiple_of=8)] = 48,
        width: PositiveInt = 16,
    ) -> None:
        super().__init__()
        mel_hop = max(1, round(sample_rate * spectrum_step))
        self.sample_rate, self.hop, self.dim = sample_rate, 4 * mel_hop, 6 * width
        self.mel = power_mel(sample_rate, mel_hop, bands, round(1.5 * mel_hop))
        self.stem = nn.Sequential(
            _conv(2, width, 5, 2, (1, 2)),
            _conv(width, 2 * width, 3, 2, 1),
            _conv(2 * width, 4 * width, 3, (1, 2), 1),
        )
        self.project = _conv(4 * width * bands // 8, self.dim, 1, 1, 0)
        self.context = nn.ModuleList(
            _conv(self.dim, self.dim, (3, 1), 1, (gap, 0), (gap, 1)) for gap in (1, 2)
        )
        self.to(memory_format=torch.channels_last)

    @classmethod
    def suited_to(cls, sample_rate: int, event_length: float | None) -> Settings:
        return {"sample_rate": sample_rate}

    def frames(self, samples: int) -> int:
        return (samples + self.hop // 2) // self.hop

    def front(self, audio: Tensor) -> Tensor:
        return self.mel(audio)

    def body(self, features: Tensor) -> Tensor:
        level = features.square().mean((1, 2), keepdim=True).sqrt()
        log = (features / level.clamp_min(1e-12) + DYNAMIC_RANGE).log()
        # Channels: the level within the window, and the level over the band's own mean.
        image = torch.stack([log / 2 + 1, (log - log.mean(1, keepdim=True)) / 1.5], -1)
        with self.autocast(image):
            x = self.stem(image.movedim(-1, 1)).movedim(1, -1).flatten(2)
            x = self.project(x[:, :, None].movedim(-1, 1))
            for layer in self.context:
                x = x + layer(x)
        return x[..., 0].mT.float()
