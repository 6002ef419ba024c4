"""What the SelfMatch thesis's encoders of raw waveforms share."""

import torch
from torch import Tensor

from sedkit.models.encoders import Encoder


class WaveformEncoder(Encoder):
    """Scales its input by one mean and one deviation, both taken from the training set."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, sample_rate: int, hop: int, dim: int) -> None:
        super().__init__()
        self.sample_rate, self.hop, self.dim = sample_rate, hop, dim
        self.register_buffer("mean", torch.zeros(()))
        self.register_buffer("deviation", torch.ones(()))

    def calibrate(self, features: Tensor) -> None:
        self.mean.copy_(features.mean())
        self.deviation.copy_(features.std().clamp_min(1e-5))

    def scaled(self, audio: Tensor) -> Tensor:
        return (audio - self.mean) / self.deviation


def as_image(audio: Tensor) -> Tensor:
    """(batch, 1, 1, time), channels last: CPUs convolve this layout fastest."""
    return audio[:, None, :, None].permute(0, 3, 1, 2)
