"""Precision, recall, F1 and error rate, by event, segment, intersection or clip."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from sedkit.core.events import Events, microseconds
from sedkit.metrics import matching
from sedkit.metrics.criteria import Settings
from sedkit.metrics.matching import Changes, collar_hits, cross_triggers
from sedkit.metrics.psd_roc import labelled_columns
from sedkit.metrics.reference import Reference, ranges
from sedkit.metrics.sweep import Frames, Sweep


class Counts(NamedTuple):
    """Hits, false positives and misses. A ratio with nothing to divide by is 0."""

    tp: int
    fp: int
    fn: int

    @property
    def precision(self) -> float:
        return self.tp / max(self.tp + self.fp, 1)

    @property
    def recall(self) -> float:
        return self.tp / max(self.tp + self.fn, 1)

    @property
    def f1(self) -> float:
        return float(_f1(*self))

    @property
    def error_rate(self) -> float | None:
        """Misses and false positives for each true one; None if there is no truth."""
        return (self.fn + self.fp) / (self.tp + self.fn) if self.tp + self.fn else None


class ErrorRate(NamedTuple):
    """Errors for each active true segment. In a segment, a miss and a false positive make one
    substitution; the rest are deletions and insertions."""

    total: float
    substitutions: float
    deletions: float
    insertions: float


@dataclass(frozen=True)
class FScore:
    """`macro` is the mean F1 of the classes that have truth, and `micro` the F1 of `total`.

    `samples` holds the macro and micro F1 of each bootstrap sample.
    """

    macro: float
    micro: float
    total: Counts
    classes: dict[str, Counts]
    samples: np.ndarray = field(repr=False)
    errors: ErrorRate | None = None

    def mean(self, measure: str) -> float:
        """The mean `precision`, `recall` or `error_rate` of the classes that have truth."""
        return float(np.mean([getattr(c, measure) for c in self.classes.values() if c.tp + c.fn]))


def _f1(tp: np.ndarray | int, fp: np.ndarray | int, fn: np.ndarray | int) -> np.ndarray:
    return 2 * tp / np.maximum(2 * tp + fp + fn, 1)


def mean_where(values: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Each sample's mean over the classes that are present in it; NaN if none is."""
    count = present.sum(axis=1)
    return np.where(present, values, 0).sum(axis=1) / np.where(count, count, np.nan)


def _fscore(reference: Reference, tp: np.ndarray, fp: np.ndarray, true: np.ndarray) -> FScore:
    """From counts for each (sample, class)."""
    counts = np.array([tp, fp, true - tp], dtype=np.int64)
    macro, micro = mean_where(_f1(*counts), true > 0), _f1(*counts.sum(axis=2))
    classes = dict(zip(reference.classes, map(Counts._make, counts[:, 0].T.tolist()), strict=True))
    total = Counts(*counts[:, 0].sum(axis=1).tolist())
    return FScore(float(macro[0]), float(micro[0]), total, classes, np.array([macro, micro])[:, 1:])


def _at_first_step(reference: Reference, changes: Changes) -> np.ndarray:
    _, clip, label, amount = changes.take(changes.step == 0)
    return reference.totals(clip, label, amount)


def by_event(reference: Reference, events: Events, settings: Settings) -> FScore:
    sweep = Sweep.from_events([events])
    hits = collar_hits(reference, sweep, settings.collar, settings.offset_fraction)
    tp = _at_first_step(reference, hits)
    return _fscore(
        reference, tp, reference.totals(events.clip, events.label) - tp, reference.counts
    )


def _intersect(reference: Reference, events: Events, settings: Settings) -> tuple[Changes, Sweep]:
    sweep = Sweep.from_events([events]).within(reference.durations)
    overlap = matching.own_overlap(reference, sweep)
    false = matching.false_positives(sweep, overlap, settings.dtc)
    hits = matching.intersection_hits(reference, sweep, overlap, ~false, settings.gtc)
    return hits, sweep.take(false)


def by_intersection(reference: Reference, events: Events, settings: Settings) -> FScore:
    hits, false = _intersect(reference, events, settings)
    fp = reference.totals(false.clip, false.label)
    return _fscore(reference, _at_first_step(reference, hits), fp, reference.counts)


def confusion(reference: Reference, events: Events, settings: Settings) -> np.ndarray:
    """True classes down, detected classes across: hits on the diagonal, cross-triggers off it.

    A last row holds the false positives that are on no other class, a last column the misses.
    """
    hits, false = _intersect(reference, events, settings)
    rows, other = cross_triggers(reference, false, settings.cttc)
    size = len(reference.classes)
    table = np.zeros((size + 1, size + 1), np.int64)
    np.add.at(table, (other, false.label[rows]), 1)
    np.add.at(table[size], np.delete(false.label, rows), 1)
    tp = _at_first_step(reference, hits)[0]
    table[range(size), range(size)] = tp
    table[:size, size] = reference.counts[0] - tp
    return table


def segments_of(events: Events, seconds: float) -> tuple[np.ndarray, np.ndarray]:
    """Each event's row, once with each segment of its clip that it overlaps."""
    length = microseconds(seconds)
    return ranges(microseconds(events.onset) // length, -(-microseconds(events.offset) // length))


def by_segment(reference: Reference, events: Events, settings: Settings) -> FScore:
    sides = [(side, *segments_of(side, settings.segment)) for side in (reference.events, events)]
    width, size = 1 + max(segment.max(initial=0) for *_, segment in sides), len(reference.classes)
    true, found = (
        _distinct((side.clip[rows] * width + segment) * size + side.label[rows])
        for side, rows, segment in sides
    )
    is_hit = np.isin(found, true, assume_unique=True)
    hits, false, missed = found[is_hit], found[~is_hit], np.setdiff1d(true, found, True)
    tp, fp, fn = (reference.totals(c // size // width, c % size) for c in (hits, false, missed))
    # The nth false positive of a segment is a substitution if the segment has n misses or more.
    where, misses = false // size, missed // size
    nth = np.arange(len(where)) - where.searchsorted(where)
    swapped = np.count_nonzero(
        nth < misses.searchsorted(where, "right") - misses.searchsorted(where)
    )
    parts = np.array([swapped, len(missed) - swapped, len(false) - swapped]) / max(len(true), 1)
    errors = ErrorRate(float(parts.sum()), *parts.tolist())
    return replace(_fscore(reference, tp, fp, tp + fn), errors=errors)


def _distinct(values: np.ndarray) -> np.ndarray:
    """As `np.unique` for integers from 0 up, which it hashes, far more slowly than this."""
    values = np.sort(values)
    return values[np.diff(values, prepend=-1) > 0]


def by_clip(reference: Reference, found: np.ndarray) -> FScore:
    """From whether each (clip, class) is detected."""
    true = reference.tracks.T >= 0
    cells = (found & true, found & ~true, true)
    return _fscore(reference, *(reference.totals(*np.nonzero(cell)) for cell in cells))


def _at_least(rising: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return len(rising) - rising.searchsorted(levels)


def best_by_event(
    reference: Reference, frames: Frames, settings: Settings
) -> dict[str, tuple[float, float]]:
    """Each class's threshold with the best event F1, and that F1.

    The threshold lies midway between two scores at which the counts change. Among equally good
    ones, the highest wins.
    """
    best = {}
    for label, column in labelled_columns(reference, frames):
        sweep = frames.sweep(column, label, clips=reference.tracks[label] >= 0)
        hits = collar_hits(reference, sweep, settings.collar, settings.offset_fraction)
        counts = np.append(0, hits.per_step(sweep.steps))
        maxima, minima = frames.turns(column)
        levels = np.unique(np.concatenate([maxima, minima, sweep.levels[np.diff(counts) != 0]]))
        tp = counts[_at_least(sweep.levels[::-1], levels)]
        found = _at_least(maxima, levels) - _at_least(minima, levels)
        f1 = _f1(tp, found - tp, reference.counts[0, label] - tp)
        if not f1.any():
            best[reference.classes[label]] = float(column.max()), 0.0
            continue
        at = np.flatnonzero(f1 == f1.max())[-1]
        lower, upper = levels[[max(at - 1, 0), at]].astype(frames.scores.values.dtype)
        # The midpoint of two neighbouring floats may round up, and then detect too little.
        threshold = min(lower / 2 + upper / 2, np.nextafter(upper, -np.inf))
        best[reference.classes[label]] = float(threshold), float(f1[at])
    return {name: best[name] for name in reference.classes if name in best}
