"""Frame scores: how sure a system is of each class in each frame of each clip."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from sedkit.core.errors import InputError, choices, some
from sedkit.core.events import MAX_SECONDS, Events, encode, microseconds

Threshold = float | Mapping[str, float] | Sequence[float] | np.ndarray
BLOCK_BYTES = 1 << 28  # of a memory-mapped store, this much is copied at a time


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    """The scores of many clips in one flat ``(frames, classes)`` array.

    Clip `i` has the rows ``starts[i]:starts[i + 1]``. `edges` holds each clip's frame
    boundaries in seconds, one more than it has frames, clip after clip.
    """

    classes: tuple[str, ...]
    clips: tuple[str, ...]
    values: np.ndarray
    starts: np.ndarray
    edges: np.ndarray

    @classmethod
    def from_clips(
        cls, classes: Sequence[str], clips: Mapping[str, tuple[ArrayLike, ArrayLike]]
    ) -> "Scores":
        """Join each clip's ``(edges, values)``, shaped ``(frames + 1,)``, ``(frames, classes)``."""
        if not clips or len(set(classes)) != len(classes) or not len(classes):
            raise InputError("Scores need at least one clip, and class names that all differ.")
        edges = [np.asarray(clip[0], dtype=float) for clip in clips.values()]
        values = [np.asarray(clip[1]) for clip in clips.values()]
        for name, times, rows in zip(clips, edges, values, strict=True):
            if rows.shape != (times.size - 1, len(classes)) or times.ndim != 1 or not len(rows):
                raise InputError(
                    f"{name}: has edges of shape {times.shape} and scores of shape {rows.shape}. "
                    f"Give (frames + 1,) and (frames, {len(classes)}), with one frame or more."
                )
            in_range = times[0] >= 0 and times[-1] <= MAX_SECONDS and np.isfinite(times).all()
            if not (in_range and (np.diff(microseconds(times)) > 0).all()):
                raise InputError(f"{name}: frame edges must rise. Give seconds, from 0 or later.")
        flat = np.concatenate(values)
        return cls(
            tuple(classes),
            tuple(clips),
            flat if flat.dtype.kind == "f" else flat.astype(float),
            np.cumsum([0, *map(len, values)]),
            np.concatenate(edges),
        )

    @classmethod
    def join(cls, parts: Sequence["Scores"]) -> "Scores":
        """The clips of several sets of scores that have the same classes."""
        clips = tuple(clip for part in parts for clip in part.clips)
        if len({part.classes for part in parts}) != 1 or len(set(clips)) != len(clips):
            raise InputError("Scores can be joined only with the same classes and other clips.")
        return cls(
            parts[0].classes,
            clips,
            np.concatenate([part.values for part in parts]),
            np.cumsum(np.concatenate([[0], *(np.diff(part.starts) for part in parts)])),
            np.concatenate([part.edges for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.clips)

    def __iter__(self) -> Iterator[str]:
        return iter(self.clips)

    def __repr__(self) -> str:
        return f"Scores({len(self)} clips, {len(self.values)} frames, {len(self.classes)} classes)"

    @cached_property
    def _position(self) -> dict[str, int]:
        return {clip: i for i, clip in enumerate(self.clips)}

    def __getitem__(self, clip: str) -> tuple[np.ndarray, np.ndarray]:
        """Views of one clip's edges and values."""
        i = self._position[clip]
        first, last = self.starts[i : i + 2]
        return self.edges[first + i : last + i + 1], self.values[first:last]

    @property
    def ends(self) -> np.ndarray:
        """The time at which each clip's last frame ends."""
        return self.edges[self.starts[1:] + np.arange(len(self))]

    def with_values(self, values: np.ndarray) -> "Scores":
        """The same clips, frames and classes with other scores."""
        if values.shape != self.values.shape:
            raise InputError(f"Scores of shape {values.shape} must be {self.values.shape}.")
        return replace(self, values=values if values.dtype.kind == "f" else values.astype(float))

    def columns(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each class with its scores in contiguous memory. NaN is an error."""
        frames = len(self.values)
        dtype = np.promote_types(self.values.dtype, np.float32)
        width = max(1, BLOCK_BYTES // (frames * dtype.itemsize))
        for first in range(0, len(self.classes), width):
            names = self.classes[first : first + width]
            block = np.empty((len(names), frames), dtype)
            for row in range(0, frames, 2048):  # tiles that fit the cache transpose much faster
                block[:, row : row + 2048] = self.values[row : row + 2048, first : first + width].T
            for name, column in zip(names, block, strict=True):
                if np.isnan(column.max()):
                    row = int(np.isnan(column).argmax())
                    clip = np.searchsorted(self.starts, row, "right") - 1
                    raise InputError(
                        f"{self.clips[clip]}: the score of '{name}' in frame "
                        f"{row - self.starts[clip]} is NaN. Check the model that made it."
                    )
                yield name, column

    def thresholds(self, threshold: Threshold) -> np.ndarray:
        """One threshold per class, in the scores' precision: a score of 0.3 is not above 0.3."""
        if isinstance(threshold, Mapping):
            if missing := [name for name in self.classes if name not in threshold]:
                unknown = [name for name in threshold if name not in self.classes]
                hint = choices(unknown[0], self.classes) if unknown else "Give one for each class."
                raise InputError(f"There is no threshold for {some(missing)}. {hint}")
            threshold = [threshold[name] for name in self.classes]
        levels = np.asarray(threshold, dtype=self.values.dtype)
        if levels.shape not in ((), (len(self.classes),)) or np.isnan(levels).any():
            raise InputError(f"Give one number as the threshold, or {len(self.classes)}.")
        return np.broadcast_to(levels, len(self.classes))

    def to_events(self, threshold: Threshold = 0.5) -> Events:
        """Each run of frames with score > threshold, with its mean score as the confidence."""
        classes = tuple(sorted(self.classes))
        labels, levels = encode(self.classes, classes), self.thresholds(threshold)
        opens_clip = np.zeros(len(self.values), bool)
        opens_clip[self.starts[:-1]] = True
        parts = []
        for label, level, (_, column) in zip(labels, levels, self.columns(), strict=True):
            rows = np.flatnonzero(column > level)
            runs = np.flatnonzero((np.diff(rows, prepend=-2) > 1) | opens_clip[rows])
            first, size = rows[runs], np.diff(runs, append=len(rows))
            clip = np.searchsorted(self.starts, first, "right") - 1
            onset, offset = self.edges[first + clip], self.edges[first + clip + size]
            mean = np.add.reduceat(column[rows], runs, dtype=float) / size
            parts.append((clip, onset, offset, np.full(len(runs), label), mean))
        events = Events(self.clips, classes, *map(np.concatenate, zip(*parts, strict=True)))
        return events.take(np.lexsort((events.label, events.onset, events.clip)))
