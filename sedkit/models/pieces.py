"""Running large batches in bounded memory."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

CPU_ACTIVATIONS = 2 << 30  # bytes that one part of a network may keep for its backward pass
GPU_SHARE = 0.3  # the same, as a share of a GPU's memory
CPU_PIECE = 1 << 30


def in_pieces(function: Callable[..., Tensor], row_bytes: int, *inputs: Tensor | None) -> Tensor:
    """`function(*inputs)`, for a function that treats each row alone and keeps about `row_bytes`
    of activations for one.

    A batch that would keep too much runs in pieces, which the backward pass computes again.
    Results and gradients are those of the whole batch.
    """
    first = inputs[0]
    assert first is not None
    allowed, piece = CPU_ACTIVATIONS, CPU_PIECE
    if first.is_cuda:
        memory = torch.cuda.get_device_properties(first.device).total_memory
        allowed = piece = int(GPU_SHARE * memory)
    learning = torch.is_grad_enabled()
    if torch.compiler.is_exporting() or len(first) * row_bytes <= (allowed if learning else piece):
        return function(*inputs)
    rows = max(1, piece // row_bytes)
    count = -(-len(first) // rows)
    parts = zip(
        *([None] * count if one is None else one.split(rows) for one in inputs), strict=True
    )
    run = partial(checkpoint, function, use_reentrant=False) if learning else function
    return torch.cat([run(*part) for part in parts])
