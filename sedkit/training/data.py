"""Targets for windows, and the batch for each step."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
import torch

from sedkit.config import DataConfig
from sedkit.core.clips import Clip
from sedkit.core.windows import Windows
from sedkit.training.batch import Batch
from sedkit.training.cache import CachedWindows

MAX_REPEATS = 20
EMPTY_PER_EVENTFUL = 2  # the most windows without events, for each with some, once balanced


def frame_targets(spans: np.ndarray, frames: int, classes: int, mode: str) -> np.ndarray:
    """(frames, classes) from rows of onset, offset and class number, with times in frames.

    `cover` sets every frame that an event touches, as the DCASE baseline does; `share` gives
    the share of the frame that events fill.
    """
    targets, edges = np.zeros((classes, frames), "float32"), np.arange(frames)
    onsets, offsets = spans[:, :2].round(6).T[..., None]
    filled = (np.minimum(offsets, edges + 1) - np.maximum(onsets, edges)).clip(0)
    np.add.at(targets, spans[:, 2].astype(int), filled)
    return (np.ceil(targets) if mode == "cover" else targets).clip(max=1).T


class WindowSet:
    """The cached windows of one set, with their labels."""

    def __init__(
        self, cached: CachedWindows, windows: Windows, classes: Sequence[str], config: DataConfig
    ) -> None:
        self.cached, self.windows, self.mode = cached, windows, config.targets
        self.number = {name: index for index, name in enumerate(classes)}
        self.spans: list[np.ndarray] = []
        self.tags = np.zeros((len(cached.places), len(classes)), "float32")
        for row, (clip, start) in enumerate(cached.places):
            if not row or clip is not cached.places[row - 1][0]:
                spans = self._clip_spans(clip)
            first = start / windows.hop
            inside = (spans[:, 1] > first) & (spans[:, 0] < first + windows.frames)
            self.spans.append(spans[inside] - [first, first, 0])
            self.tags[row, self.spans[-1][:, 2].astype(int)] = 1
            self.tags[row, [self.number[tag] for tag in clip.tags or ()]] = 1
        self.pool = np.repeat(np.arange(len(self.tags)), self._repeats(config.balance))

    def _clip_spans(self, clip: Clip) -> np.ndarray:
        """The clip's events in frames, looped along with its audio where that is short."""
        windows = self.windows
        scale, length = windows.rate / windows.hop, windows.length(clip.info)
        period = length / windows.hop
        rows = [
            (event.onset * scale, min(event.offset * scale, period), self.number[event.label])
            for event in clip.events or ()
        ]
        loops = -(-windows.size // length) if windows.settings.padding == "repeat" else 1
        shifts = np.arange(loops)[:, None, None] * np.array([period, period, 0])
        return (np.array(rows).reshape(1, -1, 3) + shifts).reshape(-1, 3)

    def _repeats(self, balance: float) -> np.ndarray:
        """A window counts (commonest class's windows / its rarest class's) ** `balance` times, and
        more if windows with events would otherwise be scarce."""
        counts = self.tags.sum(0)
        if not (balance and counts.any()):
            return np.ones(len(self.tags), int)
        wanted = (self.tags * (counts.max() / counts.clip(1)) ** balance).max(1)
        wanted *= max(1, (wanted == 0).sum() / EMPTY_PER_EVENTFUL / wanted.sum())
        return wanted.clip(1, MAX_REPEATS).round().astype(int)

    def batch(self, rows: np.ndarray) -> Batch:
        clips = [self.cached.places[row][0] for row in rows]
        shape = self.windows.frames, len(self.number)
        frames = np.stack([frame_targets(self.spans[row], *shape, self.mode) for row in rows])
        masks = (
            np.array([[getattr(clip, kind) is not None] * shape[1] for clip in clips])
            for kind in ("events", "tags")
        )
        arrays = np.array(self.cached.values[rows]), frames, self.tags[rows], *masks
        return Batch(*map(torch.from_numpy, arrays))


class Sampler:
    """Each set is gone through in a new random order each time. A batch depends only on the seed
    and the step, so a resumed run sees what an uninterrupted one would."""

    def __init__(self, sets: Mapping[str, WindowSet], sizes: Mapping[str, int], seed: int) -> None:
        self.sets, self.seed = sets, seed
        self.sizes = {name: min(sizes[name], len(one.tags)) for name, one in sets.items()}
        self.steps_per_pass = {name: len(sets[name].pool) // n for name, n in self.sizes.items()}
        self._order = lru_cache(len(sets))(self._shuffled)

    @property
    def steps_per_epoch(self) -> int:
        """As in the DCASE baseline, an epoch ends when the first set runs out."""
        return min(self.steps_per_pass.values())

    def _shuffled(self, name: str, number: int) -> np.ndarray:
        generator = np.random.default_rng([self.seed, list(self.sets).index(name), number])
        return generator.permutation(self.sets[name].pool)

    def batch(self, step: int) -> Batch:
        parts = []
        for name, size in self.sizes.items():
            number, place = divmod(step - 1, self.steps_per_pass[name])
            parts.append(self.sets[name].batch(self._order(name, number)[place * size :][:size]))
        return Batch.join(parts)
