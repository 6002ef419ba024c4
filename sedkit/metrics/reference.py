"""The truth, laid out so that many detections can be held against it at once."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from sedkit.core.errors import InputError
from sedkit.core.events import Events, microseconds

TRACK_BITS = 42  # each track has this many bits of the shared axis, enough for MAX_SECONDS


def ranges(first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All of ``range(first[i], last[i])`` end to end, as (i, value)."""
    size = np.maximum(last - first, 0)
    owner = np.repeat(np.arange(len(size)), size)
    return owner, np.arange(len(owner)) + (first + size - np.cumsum(size))[owner]


class Overlap(NamedTuple):
    """The intervals that meet true events: their rows, their place on the shared axis, the
    events ``first:last`` that each meets, and the microseconds that it shares with them."""

    rows: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    first: np.ndarray
    last: np.ndarray
    shared: np.ndarray


class Reference:
    """True events, with each clip's duration and its weight in each sample.

    A *track* is the events of one class in one clip. The tracks lie one after another on a
    single axis of microseconds, so that one binary search serves every clip and class.
    Row 0 of `weights` is the data as they are; further rows are bootstrap samples.
    """

    def __init__(
        self,
        truth: Events,
        durations: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> None:
        self.clips, self.classes = truth.clips, truth.classes
        self.events = events = truth.take(np.lexsort((truth.onset, truth.label, truth.clip)))
        self.durations = np.full(len(self.clips), np.inf) if durations is None else durations
        self.weights = np.ones((1, len(self.clips))) if weights is None else weights
        opens = np.diff(events.clip * len(self.classes) + events.label, prepend=-1) != 0
        self.track_clip, self.track_label = events.clip[opens], events.label[opens]
        if len(self.track_clip) >> (63 - TRACK_BITS):
            raise InputError("The truth has over 2 million pairs of clip and class. Split it.")
        origin = (np.cumsum(opens) - 1) << TRACK_BITS
        self.start = origin + microseconds(events.onset)
        self.stop = origin + microseconds(events.offset)
        self._before = np.concatenate([[0], np.cumsum(self.stop - self.start)])

    @cached_property
    def tracks(self) -> np.ndarray:
        """The track of each (class, clip), or -1 where the class does not occur."""
        tracks = np.full((len(self.classes), len(self.clips)), -1, np.int32)
        tracks[self.track_label, self.track_clip] = np.arange(len(self.track_clip))
        return tracks

    @cached_property
    def first_track(self) -> np.ndarray:
        """Clip `i` has the tracks ``first_track[i]:first_track[i + 1]``."""
        return np.searchsorted(self.track_clip, np.arange(len(self.clips) + 1))

    def totals(
        self, clip: np.ndarray, label: np.ndarray, amount: np.ndarray | int = 1
    ) -> np.ndarray:
        """Weighted sums for each (sample, class)."""
        size = len(self.classes)
        return np.array([np.bincount(label, row[clip] * amount, size) for row in self.weights])

    @cached_property
    def counts(self) -> np.ndarray:
        """True events for each (sample, class)."""
        return self.totals(self.events.clip, self.events.label).astype(np.int64)

    @cached_property
    def class_hours(self) -> np.ndarray:
        events = self.events
        return self.totals(events.clip, events.label, (events.offset - events.onset) / 3600)

    @cached_property
    def hours(self) -> np.ndarray:
        return (self.weights * self.durations).sum(axis=1) / 3600

    def place(
        self, track: np.ndarray, start: np.ndarray, stop: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows that have a track, and their intervals on the shared axis."""
        rows = np.flatnonzero(track >= 0)
        origin = track[rows].astype(np.int64) << TRACK_BITS
        return rows, origin + start[rows], origin + stop[rows]

    def overlap(self, track: np.ndarray, start: np.ndarray, stop: np.ndarray) -> Overlap:
        """How intervals, in microseconds of their clips, meet the events of the given tracks."""
        rows, start, stop = self.place(track, start, stop)
        first, last = self.stop.searchsorted(start, "right"), self.start.searchsorted(stop)
        met = np.flatnonzero(last > first)
        rows, start, stop, first, last = (a[met] for a in (rows, start, stop, first, last))
        shared = self._before[last] - self._before[first]
        shared -= np.maximum(start - self.start[first], 0)
        shared -= np.maximum(self.stop[last - 1] - stop, 0)
        return Overlap(rows, start, stop, first, last, shared)
