"""Dropout from one random bit a value. On a CPU, the stock layer draws a whole number for each."""

import torch
from torch import Tensor, nn

INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}  # by size in bytes


def keep_bits(rows: int, values: int, dropout: float) -> Tensor:
    """Random bytes, (rows, values / 8), each bit of which is 0 with probability `dropout`."""
    count = rows * values // 8
    words = torch.empty(-(-count // 8), dtype=torch.int64)
    kept = torch.zeros_like(words)
    # From the last binary digit of the probability to the first, OR or AND with fair bits.
    for digit in f"{min(round((1 - dropout) * 2**16), 2**16 - 1):016b}".rstrip("0")[::-1]:
        words.random_(-(2**63), None)
        kept = kept | words if digit == "1" else kept & words
    return kept.view(torch.uint8)[:count].view(rows, -1)


def unpack_bits(bits: Tensor, dtype: torch.dtype) -> Tensor:
    """(rows, values) integers, 0 or 1. Each eighth of a row is one bit of all its bytes."""
    places = torch.arange(8, dtype=dtype)[:, None]
    return (bits[:, None].to(dtype) >> places).bitwise_and_(1).flatten(1)


def drop_(x: Tensor, bits: Tensor) -> Tensor:
    """Zero the values whose bit is 0. Multiplying them as integers saves a conversion."""
    integers = x.view(len(bits), -1).view(INTEGERS[x.element_size()])
    integers.mul_(unpack_bits(bits, integers.dtype))
    return x


class Dropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p and x.is_cpu) or x.numel() % 8:
            return super().forward(x)
        mask = x.new_full(x.shape, 1 / (1 - self.p))
        return x * drop_(mask, keep_bits(1, x.numel(), self.p))
