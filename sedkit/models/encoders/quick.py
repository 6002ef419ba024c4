"""A small encoder that learns much in minutes on a CPU."""

import math
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from sedkit.core.parts import Settings
from sedkit.models.dropout import Dropout
from sedkit.models.encoders import Encoder
from sedkit.models.frontend import power_mel

FRAME_STEPS = (0.04, 0.02, 0.01)  # seconds
FRAMES_PER_EVENT = 6
DYNAMIC_RANGE = 1e-4  # amplitudes 80 dB under a window's level count as silence


def _conv(
    inputs: int, outputs: int, stride: tuple[int, int], kernel: tuple[int, int] = (3, 3)
) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding=1, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class QuickEncoder(Encoder):
    """A coarse path says what sounds, and a fine path places the edges.

    The coarse path runs at half the frame rate, and ends in a bidirectional LSTM, which CPUs run
    much faster than a GRU. The result does not depend on a recording's loudness.
    """

    def __init__(
        self,
        *,
        sample_rate: PositiveInt = 16000,
        frame_step: Annotated[float, Field(ge=0.001, le=1)] = 0.04,
        bands: Annotated[int, Field(gt=0, multiple_of=16)] = 64,
        width: PositiveInt = 16,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1,
    ) -> None:
        super().__init__()
        mel_hop = max(1, round(sample_rate * frame_step / 2))
        self.sample_rate, self.hop = sample_rate, 2 * mel_hop
        self.mel = power_mel(sample_rate, mel_hop, bands, max(self.hop, round(0.016 * sample_rate)))
        wide, narrow = 8 * width, 2 * width
        self.dim = wide + narrow
        self.stem = nn.Sequential(_conv(3, width, (2, 2), (5, 4)), _conv(width, narrow, (1, 2)))
        self.deep = nn.Sequential(
            _conv(narrow, 4 * width, (2, 2)), _conv(4 * width, 6 * width, (1, 2))
        )
        self.project = nn.Sequential(
            Dropout(dropout),
            nn.Linear(6 * width * bands // 16, wide),
            nn.LayerNorm(wide),
            nn.ReLU(),
        )
        self.context = nn.LSTM(wide, wide // 2, batch_first=True, bidirectional=True)
        self.dropout = Dropout(dropout)
        self.detail, self.guide = nn.Linear(narrow * bands // 4, narrow), nn.Linear(wide, narrow)
        self.norm = nn.LayerNorm(narrow)
        self.to(memory_format=torch.channels_last)

    @classmethod
    def suited_to(cls, sample_rate: int, event_length: float | None) -> Settings:
        """The recordings' own rate, and the longest frames that resolve the briefest class."""
        longest = (event_length or math.inf) / FRAMES_PER_EVENT
        step = next((step for step in FRAME_STEPS if step <= longest), FRAME_STEPS[-1])
        return {"sample_rate": sample_rate, "frame_step": step}

    def front(self, audio: Tensor) -> Tensor:
        return self.mel(audio)

    def body(self, features: Tensor) -> Tensor:
        image = self._image(features)
        with self.autocast(image):
            fine = self.stem(image)
            coarse = self.project[:2](self.deep(fine).permute(0, 2, 3, 1).flatten(2))
            detail = self.detail(fine.permute(0, 2, 3, 1).flatten(2))
        # A CPU would sum the layer norm's weight gradients in bfloat16, and lose part of them.
        coarse = self.project[2:](coarse.float())
        coarse = self.dropout(coarse + self.context(coarse)[0])
        coarse = coarse.repeat_interleave(2, 1)[:, : detail.shape[1]]
        return torch.cat([coarse, self.norm(detail + self.guide(coarse)).relu()], -1)

    @staticmethod
    def _image(mel: Tensor) -> Tensor:
        """Channels: level within the window, level over the band's noise floor, and band number."""
        level = mel.square().mean((1, 2), keepdim=True).sqrt()
        log = (mel / level.clamp_min(1e-12) + DYNAMIC_RANGE).log()
        sample = log[:, ::4]
        floor = sample.kthvalue(1 + sample.shape[1] // 10, 1, keepdim=True).values
        band = torch.linspace(-1, 1, mel.shape[2], device=mel.device).expand_as(mel)
        return torch.stack([log / 2 + 1, (log - floor) / 1.5 - 0.5, band], -1).permute(0, 3, 1, 2)
