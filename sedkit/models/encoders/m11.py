"""M11, a deep convolutional network for raw waveforms (Dai et al., 2017)."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from sedkit.models.encoders.waveform import WaveformEncoder, as_image

STAGES = ((1, 2), (2, 2), (4, 3), (8, 2))  # channels as multiples of the width, and convolutions


def _conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, (1, kernel), (1, stride), (0, kernel // 2), bias=False)
    nn.init.kaiming_normal_(conv.weight, nonlinearity="linear")
    return [conv, nn.BatchNorm2d(outputs, eps=2e-5), nn.ReLU(inplace=True)]


class M11Encoder(WaveformEncoder):
    def __init__(self, *, sample_rate: PositiveInt = 16000, width: PositiveInt = 64) -> None:
        super().__init__(sample_rate, 4 * 4 ** len(STAGES), STAGES[-1][0] * width)
        self.stack, inputs = nn.Sequential(*_conv(1, width, 80, 4)), width
        for multiple, count in STAGES:
            self.stack.append(nn.MaxPool2d((1, 4)))
            for _ in range(count):
                self.stack.extend(_conv(inputs, multiple * width))
                inputs = multiple * width
        self.to(memory_format=torch.channels_last)

    def frames(self, samples: int) -> int:
        return (samples + 4) // self.hop  # the first layer's even kernel adds one step

    def body(self, features: Tensor) -> Tensor:
        with self.autocast(features):
            return self.stack(as_image(self.scaled(features)))[:, :, 0].mT.float()
