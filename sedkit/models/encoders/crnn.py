"""The convolutional half of the DCASE task 4 baseline. Its GRU is part of the head."""

from itertools import pairwise
from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from sedkit.core.errors import InputError
from sedkit.models.device import autocast
from sedkit.models.dynamic import DynamicConv
from sedkit.models.encoders import Encoder
from sedkit.models.frontend import Mel, Scaling, scaled_decibels
from sedkit.models.fused import fused_block

Gate = Literal["glu", "cg"]
TIME_POOLED_BLOCKS = 2


class GatedBlock(nn.Module):
    """Convolution, batch norm, gate, dropout and average pooling on (batch, channel, time, band).

    With L a linear map of the channels, `glu` is L(x) sigmoid(x) and `cg` is x sigmoid(L(x)).
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        gate: Gate,
        dropout: float,
        pool: int,
        dynamic: bool = False,
    ) -> None:
        super().__init__()
        self.conv = DynamicConv(inputs, outputs) if dynamic else nn.Conv2d(inputs, outputs, 3, 1, 1)
        # The baseline passes Keras's momentum to PyTorch, where 0.99 means "nearly the last batch".
        self.norm = nn.BatchNorm2d(outputs, eps=1e-3, momentum=0.99)
        self.linear = nn.Linear(outputs, outputs)
        self.gate, self.dropout, self.pool = gate, dropout, (pool, 2)

    def forward(self, x: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        portable = not x.is_cpu or torch.compiler.is_exporting()
        if not (portable or (torch.is_grad_enabled() and not self.norm.training)):
            return fused_block(x, self, dtype)
        # The first block's input is far from centred, so rounding its weights shifts every score,
        # unless batch norm takes the shift out again.
        dtype = torch.float32 if x.shape[1] == 1 and not self.norm.training else dtype
        with autocast(x.device, dtype):
            return self.plain(x.to(dtype))

    def plain(self, x: Tensor) -> Tensor:
        """The block in stock layers: the definition that the fused form is tested against."""
        x = self.norm(self.conv(x))
        mapped = self.linear(x.movedim(1, -1)).movedim(-1, 1)
        x = mapped * x.sigmoid() if self.gate == "glu" else x * mapped.sigmoid()
        return F.avg_pool2d(F.dropout(x, self.dropout, self.training), self.pool)


class CrnnEncoder(Encoder):
    """Each block halves the bands, and the first two also halve time.

    With `dynamic`, all blocks but the first have frequency dynamic convolutions.
    """

    free = frozenset({"dropout", "mel_hop"})

    def __init__(
        self,
        *,
        sample_rate: PositiveInt = 16000,
        n_fft: PositiveInt = 2048,
        mel_hop: PositiveInt = 256,
        bands: PositiveInt = 128,
        scaling: Scaling = "unit",
        filters: Annotated[
            tuple[Annotated[int, Field(gt=0, multiple_of=8)], ...],
            Field(min_length=TIME_POOLED_BLOCKS),
        ] = (16, 32, 64, 128, 128, 128, 128),
        gate: Gate = "glu",
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.5,
        dynamic: bool = False,
    ) -> None:
        super().__init__()
        if bands < 2 ** len(filters):
            raise InputError(
                f"encoder.bands: {len(filters)} blocks need at least {2 ** len(filters)} bands. "
                "Raise it, or shorten encoder.filters."
            )
        self.sample_rate, self.scaling = sample_rate, scaling
        self.hop = mel_hop * 2**TIME_POOLED_BLOCKS
        self.dim = filters[-1] * (bands >> len(filters))
        window = torch.hamming_window(n_fft, periodic=False)
        self.mel = Mel(sample_rate, n_fft, mel_hop, bands, window)
        self.blocks = nn.Sequential()
        for depth, widths in enumerate(pairwise((1, *filters))):
            pool = 2 if depth < TIME_POOLED_BLOCKS else 1
            self.blocks.append(GatedBlock(*widths, gate, dropout, pool, dynamic and depth > 0))

    def front(self, audio: Tensor) -> Tensor:
        return self.mel(audio)

    def body(self, features: Tensor) -> Tensor:
        x = scaled_decibels(features, self.scaling)[..., None].permute(0, 3, 1, 2)
        for block in self.blocks:
            x = block(x, self.compute_dtype)
        return x.permute(0, 2, 3, 1).flatten(2).float()

    def frames(self, samples: int) -> int:
        return (samples + self.mel.hop) // self.hop
