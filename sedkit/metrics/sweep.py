"""Every detection that a system makes at any threshold, found without trying thresholds.

As the threshold falls, a run of frames appears, grows and joins its neighbours. Each frame is
the lowest one of just one such run: the widest around it with no lower score. So there are no
more detections over all thresholds than there are frames, and each lives from its lowest score
down to the higher of the two scores that bound it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sedkit.core.events import Events, encode, microseconds
from sedkit.core.scores import Scores


@dataclass(frozen=True)
class Sweep:
    """Detections, each of which exists in the steps ``born:dies`` out of `steps`.

    A step is one operating point. Times are microseconds. For frame scores, step `s` detects
    what scores ``levels[s]`` or more.
    """

    clip: np.ndarray
    label: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    born: np.ndarray
    dies: np.ndarray
    steps: int
    levels: np.ndarray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def from_events(cls, points: Sequence[Events]) -> "Sweep":
        """One step for each event list. All must have the reference's clips and classes."""
        born = np.repeat(np.arange(len(points)), [len(events) for events in points])
        return cls(
            np.concatenate([events.clip for events in points]),
            np.concatenate([events.label for events in points]),
            microseconds(np.concatenate([events.onset for events in points])),
            microseconds(np.concatenate([events.offset for events in points])),
            born,
            born + 1,
            len(points),
        )

    def take(self, rows: np.ndarray) -> "Sweep":
        clip, label, start, stop = (a[rows] for a in (self.clip, self.label, self.start, self.stop))
        born, dies = self.born[rows], self.dies[rows]
        return Sweep(clip, label, start, stop, born, dies, self.steps, self.levels)

    def sparse_steps(self, most: float) -> np.ndarray:
        """Whether each step has at most so many detections."""
        born, died = (np.bincount(a, minlength=self.steps + 1) for a in (self.born, self.dies))
        return np.cumsum(born - died)[:-1] <= most

    def during(self, steps: np.ndarray) -> np.ndarray:
        """Whether each detection exists in any of the steps that a mask picks."""
        before = np.append(0, np.cumsum(steps))
        return before[self.dies] > before[self.born]

    def within(self, durations: np.ndarray) -> "Sweep":
        """Without the detections that start once their clip has ended, as in psds_eval."""
        return self.take(np.flatnonzero(self.start < np.rint(durations * 1e6)[self.clip]))


class Frames:
    """Scores whose clips are numbered as in the reference; -1 marks a clip that it lacks."""

    def __init__(self, scores: Scores, clips: Sequence[str]) -> None:
        self.scores, self.clip = scores, encode(scores.clips, clips)
        self.edges = microseconds(scores.edges)
        self.owner = np.repeat(np.arange(len(scores)), np.diff(scores.starts))

    def _above(self, column: np.ndarray, floor: float, clips: np.ndarray | None) -> np.ndarray:
        """Whether each frame is above the floor and in one of the chosen reference clips."""
        chosen = self.clip >= 0 if clips is None else np.append(clips, False)[self.clip]
        above = column > floor
        return above if chosen.all() else above & chosen.repeat(np.diff(self.scores.starts))

    def peaks(self, values: np.ndarray) -> np.ndarray:
        """Each reference clip's highest score."""
        order = np.argsort(self.clip)[np.count_nonzero(self.clip < 0) :]
        return np.maximum.reduceat(values, self.scores.starts[:-1])[order]

    def turns(self, column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sorted scores of local maxima, where a run appears, and minima, where two join."""
        rises = np.append(True, column[1:] > column[:-1])
        rises[self.scores.starts[:-1]] = True
        falls = np.append(~rises[1:], True)
        falls[self.scores.starts[1:] - 1] = True
        counted = self._above(column, -np.inf, None)
        maxima, minima = counted & rises & falls, counted & ~(rises | falls)
        return np.sort(column.compress(maxima)), np.sort(column.compress(minima))

    def sweep(
        self,
        column: np.ndarray,
        label: int,
        floor: float = -np.inf,
        grid: np.ndarray | None = None,
        clips: np.ndarray | None = None,
    ) -> Sweep:
        """One class's detections at every threshold from `floor` up, or at a rising grid.

        `clips` is a mask that limits them to some of the reference's clips.
        """
        rows = np.flatnonzero(self._above(column, floor if grid is None else grid[0], clips))
        values, owner = column[rows], self.owner[rows]
        if grid is not None:
            values = grid.searchsorted(values)
        edge = rows + owner  # skips a number between clips, so that no run crosses them
        opens = np.diff(edge, prepend=-2) > 1
        # A plateau of equal scores acts as one long frame.
        first = np.flatnonzero(opens | np.append(True, values[1:] != values[:-1])[: len(rows)])
        last = np.append(first[1:], len(rows))[: len(first)] - 1
        levels, born = _rank(values[first])
        kept, left, right, dies = _runs(born, opens[first], len(levels))
        clip = self.clip[owner[first[kept]]]
        start, stop = self.edges[edge[first[left]]], self.edges[edge[last[right]] + 1]
        labels = np.broadcast_to(label, len(kept))
        return Sweep(clip, labels, start, stop, born[kept], dies, len(levels), levels)


def _rank(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, falling, and each value's place among them."""
    order = np.argsort(values)[::-1]
    falling = values[order]
    new = np.append(True, falling[1:] != falling[:-1])[: len(values)]
    ranks = np.empty(len(values), np.int64)
    ranks[order] = np.cumsum(new) - 1
    return falling[new], ranks


def _runs(
    ranks: np.ndarray, opens: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each distinct run: its lowest frame, its first and last frames, and its last step + 1.

    `opens` marks where a stretch of adjacent frames starts. A run's ends are found by a binary
    search in tables of sliding maxima, for all frames at once.
    """
    shift = np.cumsum(opens)
    place = np.arange(len(ranks)) + shift
    # A wall, which no run passes, stands before each stretch and after the last.
    walled = np.full(len(ranks) + np.count_nonzero(opens) + 1, steps, np.int32)
    walled[place] = own = ranks.astype(np.int32)
    longest = int(np.diff(np.flatnonzero(opens), append=len(ranks)).max(initial=1))
    tables = [walled]  # tables[k][i] is the highest rank in walled[i : i + 2**k]
    for k in range((longest - 1).bit_length() - 1):
        table = tables[-1].copy()
        np.maximum(table[: -(1 << k)], tables[-1][1 << k :], out=table[: -(1 << k)])
        tables.append(table)
    left = place.copy()
    for k, table in reversed(list(enumerate(tables))):
        left -= (table.take(left - (1 << k), mode="clip") < own) * (1 << k)
    # Where a run has several equally low frames, the first one stands for it.
    kept = np.flatnonzero(walled[left - 1] != own)
    left, right, own, shift = left[kept], place[kept] + 1, own[kept], shift[kept]
    for k, table in reversed(list(enumerate(tables))):
        right += (table.take(right, mode="clip") <= own) * (1 << k)
    dies = np.minimum(walled[left - 1], walled[right]).astype(np.int64)
    return kept, left - shift, right - 1 - shift, dies
