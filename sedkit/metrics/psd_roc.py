"""The polyphonic sound detection score and its curves.

A class's curve is kept as its *costs*: for the first, second, ... hit, the lowest effective
false positive rate of any operating point with that many hits.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sedkit.core.events import Events
from sedkit.metrics.criteria import Criteria
from sedkit.metrics.matching import (
    Changes,
    cross_triggers,
    false_positives,
    intersection_hits,
    own_overlap,
)
from sedkit.metrics.median import median_filtered
from sedkit.metrics.reference import Overlap, Reference
from sedkit.metrics.sweep import Frames, Sweep


class Curve(NamedTuple):
    """A staircase: `tpr[i]` holds from `efpr[i]` (per hour) to the next. It ends at e_max."""

    efpr: np.ndarray
    tpr: np.ndarray

    @property
    def area(self) -> float:
        """The mean height."""
        return float(np.sum(self.tpr[:-1] * np.diff(self.efpr)) / self.efpr[-1])


@dataclass(frozen=True)
class Psds:
    """`value` is the area under `curve`, and `classes` the area under each of `curves`."""

    value: float
    classes: dict[str, float]
    criteria: Criteria
    curve: Curve = field(repr=False)
    curves: dict[str, Curve] = field(repr=False)
    samples: np.ndarray = field(repr=False)


def _costs(
    reference: Reference, label: int, sweep: Sweep, overlap: Overlap, criteria: Criteria
) -> Iterator[np.ndarray]:
    """One class's costs in each sample."""
    fails = false_positives(sweep, overlap, criteria.dtc)
    false = sweep.take(np.flatnonzero(fails))
    # Steps whose false positives alone pass e_max need no more work. A sample may leave any
    # of them out, though, so a bootstrap skips nothing.
    most = criteria.e_max * reference.hours[0] if len(reference.weights) == 1 else np.inf
    matters = sweep.during(false.sparse_steps(most))
    hits = intersection_hits(reference, sweep, overlap, matters & ~fails, criteria.gtc)
    # A false positive is charged to its own class, and a cross-trigger to the class that it hit.
    parts = [Changes.lasting(false.born, false.dies, false.clip, false.label)]
    if criteria.alpha_ct:
        false = sweep.take(np.flatnonzero(matters & fails))
        rows, other = cross_triggers(reference, false, criteria.cttc)
        parts.append(Changes.lasting(false.born[rows], false.dies[rows], false.clip[rows], other))
    errors, steps = Changes.join(parts), sweep.steps
    if len(reference.weights) > 1:  # worth a sort, when each sample goes through what is left
        hits, errors = hits.net(), errors.net()
        used = np.union1d(hits.step, errors.step)
        hits, errors = (c._replace(step=used.searchsorted(c.step)) for c in (hits, errors))
        steps = len(used)
    for weights, counts, hours, class_hours in zip(
        reference.weights, reference.counts, reference.hours, reference.class_hours, strict=True
    ):
        others = max(int(np.count_nonzero(counts)) - 1, 1)
        rate = criteria.alpha_ct / others / np.where(counts > 0, class_hours, np.inf)
        rate[label] = 1 / hours
        efpr = errors.per_step(steps, weights[errors.clip] * rate[errors.label])
        costs = np.full(counts[label] + 1, np.inf)
        np.minimum.at(costs, hits.per_step(steps, weights[hits.clip]).astype(np.int64), efpr)
        # Rates that cancel can leave a rounding error on either side of zero.
        costs[costs < 1e-9 * rate[label]] = 0
        yield np.minimum.accumulate(costs[:0:-1])[::-1]


def _curve(classes: Sequence[np.ndarray], e_max: float, alpha_st: float) -> Curve:
    """The mean of the classes' staircases, less `alpha_st` standard deviations."""
    efpr = np.unique(np.minimum(np.concatenate([[0, e_max], *classes]), e_max))
    mean, squares = np.zeros((2, len(efpr)))
    for seen, costs in enumerate(classes, 1):  # Welford's update needs no (classes, points) array
        deviation = costs.searchsorted(efpr, "right") / len(costs) - mean
        mean += deviation / seen
        squares += deviation**2 * (1 - 1 / seen)
    return Curve(efpr, np.maximum(mean - alpha_st * np.sqrt(squares / max(len(classes), 1)), 0))


def _psds(
    reference: Reference, sweeps: Iterable[tuple[int, Sweep]], criteria: Sequence[Criteria]
) -> list[Psds]:
    """PSDS under each of the criteria. The points of a class's several sweeps are pooled."""
    counts = reference.counts
    tables = [[[np.full(n, np.inf) for n in sample] for sample in counts] for _ in criteria]
    for label, sweep in sweeps:
        overlap = own_overlap(reference, sweep)
        for table, each in zip(tables, criteria, strict=True):
            found = _costs(reference, label, sweep, overlap, each)
            for sample, costs in zip(table, found, strict=True):
                np.minimum(sample[label], costs, out=sample[label])
    results = []
    for table, each in zip(tables, criteria, strict=True):
        curve, *resampled = (
            _curve([costs for costs in sample if len(costs)], each.e_max, each.alpha_st)
            for sample in table
        )
        curves = {
            name: _curve([costs], each.e_max, 0)
            for name, costs in zip(reference.classes, table[0], strict=True)
            if len(costs)
        }
        areas = {name: curve.area for name, curve in curves.items()}
        samples = np.where(counts[1:].any(axis=1), [curve.area for curve in resampled], np.nan)
        results.append(Psds(curve.area, areas, each, curve, curves, samples))
    return results


def _floor(reference: Reference, label: int, peaks: np.ndarray, e_max: float) -> float:
    """A threshold below which no operating point lies within e_max, in any sample.

    A clip without the class holds a false positive at every threshold under its peak.
    """
    absent = np.flatnonzero(reference.tracks[label] < 0)
    absent = absent[np.argsort(peaks[absent])[::-1]]
    within = reference.weights[:, absent].cumsum(axis=1) <= e_max * reference.hours[:, None]
    allowed = within.sum(axis=1).max()
    return peaks[absent[allowed]] if allowed < len(absent) else -np.inf


def labelled_columns(reference: Reference, frames: Frames) -> Iterator[tuple[int, np.ndarray]]:
    """The scores of each class that has truth, with its number in the reference."""
    labels = {name: i for i, name in enumerate(reference.classes) if reference.counts[0, i]}
    return ((labels[name], column) for name, column in frames.scores.columns() if name in labels)


def psds_of_frames(
    reference: Reference,
    frames: Frames,
    criteria: Sequence[Criteria],
    grid: Sequence[float] | None = None,
    median_lengths: Sequence[float] | None = None,
) -> list[Psds]:
    """PSDS over all thresholds or a grid of them, and over median filters if lengths are given."""
    e_max = max(each.e_max for each in criteria)

    def sweep(label: int, column: np.ndarray) -> Sweep:
        if grid is None:
            floor = _floor(reference, label, frames.peaks(column), e_max)
            return frames.sweep(column, label, floor)
        levels = np.unique(np.array(grid, frames.scores.values.dtype))
        return frames.sweep(column, label, grid=levels).within(reference.durations)

    sweeps = (
        (label, sweep(label, column))
        for label, raw in labelled_columns(reference, frames)
        for column in (median_filtered(frames, raw, median_lengths) if median_lengths else [raw])
    )
    return _psds(reference, sweeps, criteria)


def psds_of_points(
    reference: Reference, points: Sequence[Events], criteria: Sequence[Criteria]
) -> list[Psds]:
    """PSDS over operating points, each of which is a list of detections."""
    sweep = Sweep.from_events(points).within(reference.durations)
    labels = np.flatnonzero(reference.counts[0]).tolist()
    sweeps = ((label, sweep.take(np.flatnonzero(sweep.label == label))) for label in labels)
    return _psds(reference, sweeps, criteria)
