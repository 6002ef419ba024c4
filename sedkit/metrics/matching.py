"""Which detections are hits, false positives and cross-triggers, at every step of a sweep."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sedkit.core.events import microseconds
from sedkit.metrics.reference import Overlap, Reference, ranges
from sedkit.metrics.sweep import Sweep


class Changes(NamedTuple):
    """A count over the steps of a sweep: at `step`, a clip and class add `amount` to it."""

    step: np.ndarray
    clip: np.ndarray
    label: np.ndarray
    amount: np.ndarray

    @classmethod
    def lasting(
        cls,
        born: np.ndarray,
        dies: np.ndarray,
        clip: np.ndarray,
        label: np.ndarray,
        amount: np.ndarray | int = 1,
    ) -> "Changes":
        """Amounts that count in the steps ``born:dies``."""
        amount = np.broadcast_to(amount, len(born))
        pairs = (born, dies), (clip, clip), (label, label), (amount, -amount)
        return cls(*map(np.concatenate, pairs))

    @classmethod
    def join(cls, parts: Sequence["Changes"]) -> "Changes":
        none = cls(*np.empty((4, 0), np.int64))
        return cls(*map(np.concatenate, zip(none, *parts, strict=True)))

    def take(self, rows: np.ndarray) -> "Changes":
        return Changes(*(column[rows] for column in self))

    def net(self) -> "Changes":
        """Without the changes that cancel, as when one false positive grows into the next."""
        cell = self.clip * (self.label.max(initial=0) + 1) + self.label
        order, last, total = _running(
            cell * (self.step.max(initial=0) + 1) + self.step, self.amount
        )
        net = self.take(order[last])._replace(amount=np.diff(total, prepend=0))
        return net.take(np.flatnonzero(net.amount))

    def per_step(self, steps: int, weight: np.ndarray | float = 1.0) -> np.ndarray:
        """The count at each step."""
        return np.bincount(self.step, self.amount * weight, steps + 1)[:steps].cumsum()


def _running(key: np.ndarray, amount: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The order of the keys, where in it each key ends, and the sum of amounts up to there."""
    order = np.argsort(key)
    last = np.flatnonzero(np.diff(key[order], append=-1))
    return order, last, np.cumsum(amount[order])[last]


def _needed(share: float, length: np.ndarray) -> np.ndarray:
    return np.maximum(np.rint(share * length), 1)


def _reached(
    reference: Reference,
    sweep: Sweep,
    rows: np.ndarray,
    event: np.ndarray,
    amount: np.ndarray,
    needed: np.ndarray,
) -> Changes:
    """Count the events to which living detections give at least the amount that each needs."""
    base = event * (sweep.steps + 1)
    key = np.concatenate([base + sweep.born[rows], base + sweep.dies[rows]])
    # Each event's amounts sum to zero, so one running sum serves all events.
    order, last, total = _running(key, np.concatenate([amount, -amount]))
    event, step = np.divmod(key[order[last]], sweep.steps + 1)
    flips = np.diff((total >= needed[event]).view(np.int8), prepend=0)
    at = np.flatnonzero(flips)
    events = reference.events
    return Changes(step[at], events.clip[event[at]], events.label[event[at]], flips[at])


def own_overlap(reference: Reference, sweep: Sweep) -> Overlap:
    """How the detections meet the truth of their own class."""
    return reference.overlap(reference.tracks[sweep.label, sweep.clip], sweep.start, sweep.stop)


def false_positives(sweep: Sweep, overlap: Overlap, dtc: float) -> np.ndarray:
    """Whether each detection fails the detection tolerance criterion (Bilen et al., 2020)."""
    false = np.ones(len(sweep.clip), bool)
    false[overlap.rows] = overlap.shared < _needed(dtc, overlap.stop - overlap.start)
    return false


def intersection_hits(
    reference: Reference, sweep: Sweep, overlap: Overlap, passing: np.ndarray, gtc: float
) -> Changes:
    """The true events that the detections in the mask `passing` cover enough."""
    chosen = np.flatnonzero(passing[overlap.rows])
    rows, start, stop, first, last = (column[chosen] for column in overlap[:5])
    # Events between a detection's first and last lie wholly in it. They are hits outright, which
    # keeps the work linear when long detections span thousands of events.
    wide = np.flatnonzero(last - first > 2)
    spanning = sweep.take(rows[wide])
    inner = Changes.lasting(
        spanning.born, spanning.dies, spanning.clip, spanning.label, (last - first)[wide] - 2
    )
    several = np.flatnonzero(last - first > 1)
    pair = np.concatenate([np.arange(len(rows)), several])
    event = np.concatenate([first, last[several] - 1])
    shared = np.minimum(stop[pair], reference.stop[event])
    shared -= np.maximum(start[pair], reference.start[event])
    needed = _needed(gtc, reference.stop - reference.start)
    outer = _reached(reference, sweep, rows[pair], event, shared, needed)
    return Changes.join([inner, outer])


def cross_triggers(
    reference: Reference, false: Sweep, cttc: float
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a false positive's row and another class whose truth covers enough of it."""
    track, end = reference.first_track[false.clip], reference.first_track[false.clip + 1]
    rows = np.flatnonzero(track < end)
    found = [np.empty((2, 0), np.int64)]
    while len(rows):  # the first class in each one's clip, then the second...
        label = reference.track_label[track[rows]]
        other = np.where(label == false.label[rows], -1, track[rows])
        met = reference.overlap(other, false.start[rows], false.stop[rows])
        enough = met.rows[met.shared >= _needed(cttc, met.stop - met.start)]
        found.append(np.array([rows[enough], label[enough]]))
        track += 1
        rows = rows[track[rows] < end[rows]]
    rows, label = np.concatenate(found, axis=1)
    return rows, label


def collar_hits(reference: Reference, sweep: Sweep, collar: float, fraction: float) -> Changes:
    """The size of a maximum matching between true events and detections that lie close."""
    slack = microseconds(collar)
    track = reference.tracks[sweep.label, sweep.clip]
    rows, start, stop = reference.place(track, sweep.start, sweep.stop)
    pair, event = ranges(
        reference.start.searchsorted(start - slack),
        reference.start.searchsorted(start + slack, "right"),
    )
    late = np.maximum(slack, np.rint(fraction * (reference.stop - reference.start)))
    close = np.flatnonzero(abs(stop[pair] - reference.stop[event]) <= late[event])
    rows, event = rows[pair[close]], event[close]
    # Events compete only within a chain in which neighbours can take the same detection.
    size = len(reference.start)
    rival = np.flatnonzero(rows[1:] == rows[:-1])
    linked = np.cumsum(
        np.bincount(event[rival] + 1, minlength=size + 1)
        - np.bincount(event[rival + 1] + 1, minlength=size + 1)
    ).astype(bool)
    alone = ~(linked[event] | linked[event + 1])
    ones = np.ones(np.count_nonzero(alone), np.int64)
    hits = _reached(reference, sweep, rows[alone], event[alone], ones, np.ones(size))
    if alone.all():
        return hits
    chain = np.cumsum(~linked)[event[~alone]]
    return Changes.join([hits, _contest(reference, sweep.take(rows[~alone]), event[~alone], chain)])


def _contest(reference: Reference, pairs: Sweep, event: np.ndarray, chain: np.ndarray) -> Changes:
    """Match competing events anew in each *stage*: steps in which a chain's pairs stay the same.

    Detections of a step do not overlap, so those that suit an event are consecutive. Serving
    events in the order of their last choice is then a maximum matching (Glover, 1967).
    """
    born, dies = (chain * (pairs.steps + 1) + step for step in (pairs.born, pairs.dies))
    stages = np.unique(np.concatenate([born, dies]))
    pair, stage = ranges(stages.searchsorted(born), stages.searchsorted(dies))
    order = np.lexsort((pairs.start[pair], stage))
    pair, stage = pair[order], stage[order]
    detection = np.cumsum(np.diff(stage, prepend=-1) | np.diff(pairs.start[pair], prepend=-1) != 0)
    _, first, size = np.unique(
        stage * len(reference.start) + event[pair], return_index=True, return_counts=True
    )
    order = np.argsort(detection[first] + size, kind="stable")
    first, size = first[order], size[order]
    taken, winners = set(), []
    for row, choice, choices in zip(
        first.tolist(), detection[first].tolist(), size.tolist(), strict=True
    ):
        for candidate in range(choice, choice + choices):
            if candidate not in taken:
                taken.add(candidate)
                winners.append(row)
                break
    pair, stage, steps = pair[winners], stage[winners], stages % (pairs.steps + 1)
    return Changes.lasting(steps[stage], steps[stage + 1], pairs.clip[pair], pairs.label[pair])
