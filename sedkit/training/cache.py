"""Windows decoded once, kept on disk and memory-mapped, so that data may exceed memory."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from sedkit.core.audio import AudioInfo, stream_audio
from sedkit.core.clips import Clip
from sedkit.core.files import atomic, fingerprint, stamp
from sedkit.core.windows import Windows
from sedkit.inference.batching import batches
from sedkit.models.network import Network

LAYOUT_VERSION = 1  # raise it when the same settings would give other values


@dataclass(frozen=True)
class CachedWindows:
    values: np.ndarray
    """One row a window: audio, or the output of the encoder's front end."""
    places: list[tuple[Clip, int]]
    """Each row's clip, and the sample at which it starts."""


@dataclass(frozen=True)
class Cache:
    """An entry is named after everything that decides its content, and appears whole or not at
    all, so runs can share a folder."""

    folder: Path
    network: Network
    windows: Windows

    def get(
        self,
        clips: Sequence[Clip],
        starts: Callable[[AudioInfo], list[int]],
        features: bool,
        deadline: float = math.inf,
    ) -> CachedWindows:
        """The clips' windows in order: all of them, or those that were decoded by the deadline."""
        windows, device = self.windows, self.network.device
        convert = self.network.encoder.front if features else torch.nn.Identity()
        shape = convert(torch.zeros(1, windows.size, device=device)).shape[1:]
        cuts = [(clip, starts(clip.info)) for clip in clips]
        places = [(clip, start) for clip, firsts in cuts for start in firsts]
        key = fingerprint(
            [
                (LAYOUT_VERSION, windows.rate, windows.size, windows.settings.padding),
                features and self.network.encoder_settings,
                [(stamp(clip.path), firsts) for clip, firsts in cuts],
            ]
        )

        def decoded() -> Iterator[np.ndarray]:
            for clip, firsts in cuts:
                yield from windows.cut(stream_audio(clip.path, windows.rate), firsts)

        path, row_bytes = self.folder / f"{key}.f32", 4 * shape.numel()
        if not path.exists() or path.stat().st_size != len(places) * row_bytes:
            with atomic(path) as temporary, temporary.open("wb") as file:
                for batch in batches(decoded(), device):
                    file.write(convert(batch).float().cpu().contiguous().numpy().data)
                    if time.monotonic() > deadline:
                        break
        values = np.memmap(path, "float32", "r").reshape(-1, *shape)
        return CachedWindows(values, places[: len(values)])
