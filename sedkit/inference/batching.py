"""Running a network over a stream of windows."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from sedkit.core.prefetch import ahead
from sedkit.core.windows import Windows
from sedkit.inference.sources import Audio, open_sources
from sedkit.models.device import pinned, send
from sedkit.models.heads import Prediction

T = TypeVar("T")


def batch_size(device: torch.device) -> int:
    return 32 if device.type == "cpu" else 64


def batches(windows: Iterable[np.ndarray], device: torch.device) -> Iterator[Tensor]:
    """The next one is decoded while the network works on this one."""

    def stacked(windows: Iterator[np.ndarray]) -> Iterator[Tensor]:
        while batch := list(islice(windows, batch_size(device))):
            yield pinned(torch.from_numpy(np.stack(batch)), device)

    return (send(batch, device) for batch in ahead(stacked(iter(windows))))


@torch.no_grad()
def window_means(
    forward: Callable[[Tensor], Tensor],
    windows: Windows,
    device: torch.device,
    audio: Audio,
    sample_rate: int | None,
) -> dict[str, np.ndarray]:
    """For each recording, the mean of the vectors that `forward` gives for its windows."""
    sources = open_sources(audio, sample_rate, windows.rate)
    starts = {name: windows.starts(source.info) for name, source in sources.items()}
    cut = (w for name, one in sources.items() for w in windows.cut(one.blocks(), starts[name]))
    vectors = (row for batch in batches(cut, device) for row in forward(batch).cpu().numpy())
    return {name: np.mean([next(vectors) for _ in own], 0) for name, own in starts.items()}


def outputs(
    forward: Callable[[T], Prediction], inputs: Iterable[T]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each window's frame and clip probabilities, from batches of inputs."""
    for batch in inputs:
        with torch.no_grad():
            prediction = forward(batch)
        yield from zip(*(part.cpu().numpy() for part in prediction), strict=True)
