"""The temporal convolutional network (Bai et al., 2018), computed only where it is read."""

import math
from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm

from sedkit.models.dropout import Dropout
from sedkit.models.encoders.waveform import WaveformEncoder, as_image


def _causal(conv: nn.Conv1d, x: Tensor, dilation: int, stride: int) -> Tensor:
    """Every `stride`-th output of a causal convolution, counted back from the last."""
    skipped = (x.shape[3] - 1) % stride
    x = F.pad(x, ((conv.kernel_size[0] - 1) * dilation - skipped, 0))
    weight = conv.weight[:, :, None].to(memory_format=torch.channels_last)
    return F.conv2d(x, weight, conv.bias, (1, stride), 0, (1, dilation))


class _Block(nn.Module):
    def __init__(self, inputs: int, width: int, kernel: int, dropout: float) -> None:
        super().__init__()
        self.first = weight_norm(nn.Conv1d(inputs, width, kernel))
        self.second = weight_norm(nn.Conv1d(width, width, kernel))
        self.skip = nn.Identity() if inputs == width else nn.Linear(inputs, width)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, dilation: int, stride: int) -> Tensor:
        y = self.dropout(_causal(self.first, x, dilation, 1).relu_())
        y = self.dropout(_causal(self.second, y, dilation, stride).relu_())
        kept = x[..., (x.shape[3] - 1) % stride :: stride]
        return (y + self.skip(kept.movedim(1, -1)).movedim(-1, 1)).relu_()


class TcnEncoder(WaveformEncoder):
    """Block i has dilation 2^i. A frame is the output at the last sample of its hop.

    Outputs 2^i samples apart depend only on block i's inputs at those same samples. So each block
    halves the rate, until it reaches that of the outputs wanted, and the result is unchanged.
    """

    def __init__(
        self,
        *,
        sample_rate: PositiveInt = 16000,
        blocks: Annotated[int, Field(ge=1, le=24)] = 11,
        width: PositiveInt = 30,
        kernel: Annotated[int, Field(ge=2)] = 7,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0,
        hop: Literal[16, 32, 64, 128, 256, 512, 1024, 2048] = 256,
    ) -> None:
        super().__init__(sample_rate, hop, width)
        self.blocks = nn.ModuleList(
            _Block(width if depth else 1, width, kernel, dropout) for depth in range(blocks)
        )

    def _outputs(self, audio: Tensor, spacing: float) -> Tensor:
        """(batch, time, dim) at the last sample and at every `spacing` samples before it."""
        x, held = as_image(self.scaled(audio)), 1
        with self.autocast(x):
            for depth, block in enumerate(self.blocks):
                stride = 2 if held < spacing else 1
                x = block(x, 2**depth // held, stride)
                held *= stride
        step = int(min(spacing / held, x.shape[3]))
        return x[:, :, 0, (x.shape[3] - 1) % step :: step].mT.float()

    def body(self, features: Tensor) -> Tensor:
        return self._outputs(features[:, : self.frames(features.shape[1]) * self.hop], self.hop)

    def last_step(self, features: Tensor) -> Tensor:
        """(batch, dim), at the very last sample."""
        return self._outputs(features, math.inf)[:, -1]
