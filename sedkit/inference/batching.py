"""Running a network over a stream of windows."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from sedkit.core.audio import AudioInfo
from sedkit.core.scores import Scores
from sedkit.core.windows import Windows
from sedkit.inference.sources import Audio, open_sources
from sedkit.models.heads import Prediction
from sedkit.models.network import Network


def batches(windows: Iterable[np.ndarray], device: torch.device) -> Iterator[Tensor]:
    windows = iter(windows)
    size = 16 if device.type == "cpu" else 64
    while batch := list(islice(windows, size)):
        yield torch.from_numpy(np.stack(batch)).to(device)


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


def score_windows(
    network: Network,
    forward: Callable[[Tensor], Prediction],
    inputs: Iterable[np.ndarray],
    windows: Windows,
    clips: Mapping[str, AudioInfo],
) -> tuple[Scores, np.ndarray]:
    """Raw frame scores, and clip probabilities (clips, classes): the highest of any window.

    `inputs` holds the windows of each clip in turn; `forward` is the network, or its part after
    the front end.
    """
    tags: list[np.ndarray] = []

    def outputs() -> Iterator[np.ndarray]:
        for batch in batches(inputs, network.device):
            with torch.no_grad():
                prediction = forward(batch)
            for frame, clip in zip(*(part.cpu().numpy() for part in prediction), strict=True):
                tags.append(clip)
                yield frame

    stream, frames, clip_tags = outputs(), {}, []
    for name, info in clips.items():
        frames[name] = windows.stitch(info, stream)
        clip_tags.append(np.max(tags, axis=0))
        tags.clear()
    return Scores.from_clips(network.classes, frames), np.stack(clip_tags)
