"""Windows decoded once, kept on disk and memory-mapped, so that data may exceed memory."""

import hashlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from sedkit.core.audio import AudioInfo, stream_audio
from sedkit.core.clips import Clip
from sedkit.core.errors import InputError
from sedkit.core.files import atomic, fingerprint, stamp
from sedkit.core.windows import Windows
from sedkit.inference.batching import batches
from sedkit.models import ranks
from sedkit.models.device import send
from sedkit.models.features import Features, branches, is_hidden
from sedkit.models.network import Network

LAYOUT_VERSION = 1  # raise it when the same settings would give other values
CPU = torch.device("cpu")

Depth = Literal["audio", "front", "frozen"]


@dataclass(frozen=True)
class CachedWindows:
    values: np.ndarray
    """One record a window, with a field for each branch of the encoder."""
    places: list[tuple[Clip, int]]
    """Each row's clip, and the sample at which it starts."""

    def rows(self, index: np.ndarray, device: torch.device = CPU) -> Features:
        parts = [
            send(torch.from_numpy(self.values[name][index]), device).float()
            for name in self.values.dtype.names or ()
        ]
        return parts[0] if len(parts) == 1 else tuple(parts)


@dataclass(frozen=True)
class Cache:
    """An entry is named after everything that decides its content, and appears whole or not at
    all, so runs can share a folder."""

    folder: Path
    network: Network
    windows: Windows

    @cached_property
    def frozen_weights(self) -> str | None:
        """A digest of the encoder's weights that do not learn, if it has any."""
        digest, found = hashlib.sha256(), False
        for module in self.network.encoder.modules():
            own = list(module.parameters(recurse=False))
            if own and not any(parameter.requires_grad for parameter in own):
                found = True
                for tensor in (*own, *module.buffers(recurse=False)):
                    digest.update(tensor.detach().cpu().contiguous().numpy().data)
        return digest.hexdigest() if found else None

    def features(self, audio: torch.Tensor, depth: Depth) -> Features:
        encoder = self.network.encoder
        features = audio if depth == "audio" else encoder.front(audio)
        return encoder.frozen(features) if depth == "frozen" else features

    def _convert(self, audio: torch.Tensor, depth: Depth) -> list[np.ndarray]:
        parts = branches(self.features(audio, depth))
        return [(part.half() if is_hidden(part) else part.float()).cpu().numpy() for part in parts]

    def get(
        self,
        clips: Sequence[Clip],
        starts: Callable[[AudioInfo], list[int]],
        depth: Depth,
        deadline: float = math.inf,
    ) -> CachedWindows:
        """The clips' windows in order: all of them, or those that were done by the deadline."""
        windows, device, encoder = self.windows, self.network.device, self.network.encoder
        sample = self._convert(torch.zeros(1, windows.size, device=device), depth)
        record = np.dtype([("", part.dtype, part.shape[1:]) for part in sample])
        cuts = [(clip, starts(clip.info)) for clip in clips]
        places = [(clip, start) for clip, firsts in cuts for start in firsts]
        frozen = self.frozen_weights if depth == "frozen" else None
        key = fingerprint(
            [
                (LAYOUT_VERSION, windows.rate, windows.size, windows.settings.padding),
                depth != "audio" and self.network.encoder_settings,
                frozen and (frozen, encoder.compute_dtype),
                [(stamp(clip.path), firsts) for clip, firsts in cuts],
            ]
        )

        def decoded() -> Iterator[np.ndarray]:
            for clip, firsts in cuts:
                yield from windows.cut(stream_audio(clip.path, windows.rate), firsts)

        def filled() -> Path:
            path = self.folder / f"{key}.windows"
            if not path.exists() or path.stat().st_size != len(places) * record.itemsize:
                with atomic(path) as temporary, temporary.open("wb") as file:
                    for batch in batches(decoded(), device):
                        file.write(np.rec.fromarrays(self._convert(batch, depth), record).tobytes())
                        if time.monotonic() > deadline:
                            break
            return path

        path = ranks.on_first(filled)
        if not all(ranks.from_each(path.exists())):
            raise InputError(f"{self.folder}: not every process sees it. Choose a shared folder.")
        values = np.memmap(path, record, "r")
        return CachedWindows(values, places[: len(values)])
