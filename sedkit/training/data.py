"""Targets for windows, and the batch for each step."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import count, repeat

import numpy as np
import torch

from sedkit.config import DataConfig
from sedkit.core.clips import Clip
from sedkit.core.prefetch import map_ahead
from sedkit.core.scores import Scores
from sedkit.core.windows import Windows
from sedkit.models import ranks
from sedkit.training.batch import Batch
from sedkit.training.cache import CachedWindows

MAX_REPEATS = 20
EMPTY_PER_EVENTFUL = 2  # the most windows without events, for each with some, once balanced
LOADERS = 4  # threads that read batches for a GPU


def frame_targets(spans: np.ndarray, frames: int, classes: int, mode: str) -> np.ndarray:
    """(frames, classes) from rows of onset, offset, class number and confidence, with times in
    frames.

    `cover` sets every frame that an event touches, as the DCASE baseline does; `share` gives
    the share of the frame that events fill.
    """
    targets, edges = np.zeros((classes, frames), "float32"), np.arange(frames)
    onsets, offsets = spans[:, :2].round(6).T[..., None]
    filled = (np.minimum(offsets, edges + 1) - np.maximum(onsets, edges)).clip(0)
    confidence, label = spans[:, 3:].prod(1, keepdims=True), spans[:, 2].astype(int)
    if mode == "cover":
        np.maximum.at(targets, label, np.ceil(filled) * confidence)
    else:
        np.add.at(targets, label, filled * confidence)
    return targets.clip(max=1).T


def parted(spans: np.ndarray, gap: float) -> np.ndarray:
    """Spans of one class that follow each other closely are shortened, each by at most a quarter
    at an end, until `gap` frames lie between them. Overlapping ones count as one event."""
    spans = spans[np.lexsort((spans[:, 0], spans[:, 2]))]
    for label in np.unique(spans[:, 2]):
        rows = np.flatnonzero(spans[:, 2] == label)
        onsets, offsets = spans[rows, 0], spans[rows, 1]
        reached = np.maximum.accumulate(offsets)[:-1]
        apart, quarter = (onsets[1:] - reached).round(6), (offsets - onsets) / 4
        wanted = np.where(apart >= 0, (gap - apart).clip(0) / 2, 0)
        spans[rows[1:], 0] += np.minimum(wanted, quarter[1:])
        spans[rows[:-1], 1] -= np.minimum(wanted, quarter[:-1]) * (offsets[:-1] == reached)
    return spans


class WindowSet:
    """The cached windows of one set, with their labels. `taught` holds a model's scores for each
    clip in turn, which then stand in for frame labels."""

    def __init__(
        self,
        cached: CachedWindows,
        windows: Windows,
        classes: Sequence[str],
        config: DataConfig,
        taught: Scores | None = None,
    ) -> None:
        self.cached, self.windows, self.mode = cached, windows, config.targets
        self.number = {name: index for index, name in enumerate(classes)}
        self.spans: list[np.ndarray] = []
        self.tags = np.zeros((len(cached.places), len(classes)), "float32")
        for row, (clip, start) in enumerate(cached.places):
            if not row or clip is not cached.places[row - 1][0]:
                spans = self._clip_spans(clip)
                if config.gap and clip.confidences is None:
                    spans = parted(spans, config.gap)
            first = start / windows.hop
            inside = (spans[:, 1] > first) & (spans[:, 0] < first + windows.frames)
            self.spans.append(spans[inside] - [first, first, 0, 0])
            np.maximum.at(self.tags[row], spans[inside, 2].astype(int), spans[inside, 3])
            self.tags[row, [self.number[tag] for tag in clip.tags or ()]] = 1
        self.taught = None if taught is None else self._taught_frames(taught)
        if self.taught is not None:
            self.tags = self.taught.max(1)
        self.pool = np.repeat(np.arange(len(self.tags)), self._repeats(config.balance))

    def _clip_spans(self, clip: Clip) -> np.ndarray:
        """The clip's events in frames, looped along with its audio where that is short."""
        windows = self.windows
        scale, length = windows.rate / windows.hop, windows.length(clip.info)
        period = length / windows.hop
        rows = [
            (e.onset * scale, min(e.offset * scale, period), self.number[e.label], confidence)
            for e, confidence in zip(clip.events or (), clip.confidences or repeat(1), strict=False)
        ]
        loops = -(-windows.size // length) if windows.settings.padding == "repeat" else 1
        shifts = np.arange(loops)[:, None, None] * np.array([period, period, 0, 0])
        return (np.array(rows).reshape(1, -1, 4) + shifts).reshape(-1, 4)

    def _taught_frames(self, scores: Scores) -> np.ndarray:
        """(window, frame, class): the score at each frame's middle, or 0 against a clip's tags."""
        windows, clips = self.windows, iter(scores.clips)
        columns = [scores.classes.index(name) for name in self.number]
        frames = np.zeros((len(self.tags), windows.frames, len(columns)), "float32")
        for row, (clip, start) in enumerate(self.cached.places):
            if not row or clip is not self.cached.places[row - 1][0]:
                edges, values = scores[next(clips)]
            times = (start + (np.arange(windows.frames) + 0.5) * windows.hop) / windows.rate
            times = times % clip.duration if windows.settings.padding == "repeat" else times
            heard = times < edges[-1]
            frames[row, heard] = values[edges.searchsorted(times[heard], "right") - 1][:, columns]
            frames[row] *= 1 if clip.tags is None else self.tags[row]
        return frames

    def _repeats(self, balance: float) -> np.ndarray:
        """A window counts (commonest class's windows / its rarest class's) ** `balance` times, and
        more if windows with events would otherwise be scarce."""
        present = self.tags > 0.5
        counts = present.sum(0, dtype="float32")
        if not (balance and counts.any()):
            return np.ones(len(self.tags), int)
        wanted = (present * (counts.max() / counts.clip(1)) ** balance).max(1)
        wanted *= max(1, (wanted == 0).sum() / EMPTY_PER_EVENTFUL / wanted.sum())
        return wanted.clip(1, MAX_REPEATS).round().astype(int)

    def batch(self, rows: np.ndarray) -> Batch:
        clips = [self.cached.places[row][0] for row in rows]
        shape = self.windows.frames, len(self.number)
        if self.taught is None:
            frames = np.stack([frame_targets(self.spans[row], *shape, self.mode) for row in rows])
        else:
            frames = self.taught[rows]
        timed = np.array([[c.events is not None or self.taught is not None] for c in clips])
        tagged = np.array([[clip.tags is not None] for clip in clips])
        known = np.array([[c.known is None or n in c.known for n in self.number] for c in clips])
        known = known.astype(bool)  # with no classes, it is empty
        arrays = [frames, self.tags[rows], timed & known, tagged & known]
        if clips[0].known is not None:
            arrays += [known, np.array([clip.confidences is not None for clip in clips])]
        return Batch(self.cached.rows(rows), *map(torch.from_numpy, arrays))


def own_share(rows: np.ndarray) -> np.ndarray:
    """This process's rows. Where they do not divide evenly, the first ones are used again."""
    processes = ranks.count()
    return np.resize(rows, (-(-len(rows) // processes), processes))[:, ranks.rank()]


class Sampler:
    """Each set is gone through in a new random order each time. A batch depends only on the seed
    and the step, so a resumed run sees what an uninterrupted one would. Each of several
    processes gets its share of every set's rows."""

    def __init__(
        self,
        sets: Mapping[str, WindowSet],
        sizes: Mapping[str, int],
        seed: int,
        fresh: Callable[[int], Batch] | None = None,
    ) -> None:
        """`fresh` gives further rows for a step, on the device."""
        self.sets, self.seed, self.fresh = sets, seed, fresh
        self.sizes = {name: min(sizes[name], len(one.tags)) for name, one in sets.items()}
        self.steps_per_pass = {name: len(sets[name].pool) // n for name, n in self.sizes.items()}
        self._order = lru_cache(len(sets))(self._shuffled)

    def steps_per_epoch(self, ends_with: str = "shortest") -> int:
        """In the DCASE baseline, an epoch ends when the first set runs out."""
        return (min if ends_with == "shortest" else max)(self.steps_per_pass.values())

    def _shuffled(self, name: str, number: int) -> np.ndarray:
        generator = np.random.default_rng([self.seed, list(self.sets).index(name), number])
        return generator.permutation(self.sets[name].pool)

    def stored(self, step: int) -> Batch:
        parts = []
        for name, size in self.sizes.items():
            number, place = divmod(step - 1, self.steps_per_pass[name])
            rows = self._order(name, number)[place * size :][:size]
            parts.append(self.sets[name].batch(own_share(rows)))
        return Batch.join(parts)

    def batches(self, first: int, device: torch.device) -> Iterator[Batch]:
        """From step `first` on. For a GPU they are read ahead; a CPU has no time to spare."""
        stored: Iterator[Batch] = map(self.stored, count(first))
        if device.type != "cpu":
            stored = map_ahead(lambda n: self.stored(n).pinned(device), count(first), LOADERS)
        for step, batch in enumerate(stored, first):
            batch = batch.to(device)
            yield Batch.join([self.fresh(step), batch]) if self.fresh else batch
