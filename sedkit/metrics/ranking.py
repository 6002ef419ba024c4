"""Metrics of how scores rank segments and clips: mpAUC, mAP and accuracy."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from sedkit.core.events import microseconds
from sedkit.metrics.criteria import Settings
from sedkit.metrics.fscores import mean_where, segments_of
from sedkit.metrics.psd_roc import labelled_columns
from sedkit.metrics.reference import Reference, ranges
from sedkit.metrics.sweep import Frames


@dataclass(frozen=True)
class Mean:
    """A mean over classes, each class's value, and the mean in each bootstrap sample."""

    value: float
    classes: dict[str, float]
    samples: np.ndarray = field(repr=False)


def _mean(reference: Reference, table: np.ndarray) -> Mean | None:
    """From values for each (sample, class), which are NaN where they are not defined."""
    means = mean_where(table, ~np.isnan(table))
    pairs = zip(reference.classes, table[0].tolist(), strict=True)
    classes = {name: value for name, value in pairs if not np.isnan(value)}
    return Mean(float(means[0]), classes, means[1:]) if classes else None


def _ranked(
    reference: Reference, scores: np.ndarray, true: np.ndarray, clip: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each sample, the hits and false positives so far at the corners of the ROC curve."""
    order = np.argsort(scores)[::-1]
    scores, true, clip = scores[order], true[order], clip[order]
    ends = np.flatnonzero(np.append(scores[1:] != scores[:-1], True))
    rises = np.diff(np.cumsum(true)[ends], prepend=0) > 0
    ends = ends[rises | np.append(rises[1:], True)]
    sides = [(clip[side], np.cumsum(side)[ends]) for side in (true, ~true)]
    for weights in reference.weights:
        tp, fp = (
            np.append(0, weights[clips].cumsum())[np.append(0, seen)] for clips, seen in sides
        )
        yield tp, fp


def _partial_auc(tp: np.ndarray, fp: np.ndarray, max_fpr: float) -> float:
    """Tied scores make a straight piece of the curve. There is no McClish correction."""
    if not tp[-1] or not fp[-1]:
        return np.nan
    limit = max_fpr * fp[-1]
    width = np.diff(np.minimum(fp, limit))
    rise = np.diff(tp) * width / np.maximum(np.diff(fp), 1)
    return float(np.sum(width * (tp[:-1] + rise / 2)) / limit / tp[-1])


def mpauc(reference: Reference, frames: Frames, settings: Settings) -> Mean | None:
    """The mean partial area under the ROC curves of segments (DCASE 2024)."""
    length = microseconds(settings.segment)
    count = -(-microseconds(reference.durations) // length)
    base = np.cumsum(count) - count
    clip = np.repeat(np.arange(len(count)), count)
    # A piece is the part of one frame that lies in one segment.
    edge, owner = np.arange(len(frames.owner)) + frames.owner, frames.clip[frames.owner]
    start, stop = frames.edges[edge], frames.edges[edge + 1]
    last = np.minimum(-(-stop // length), np.append(count, 0)[owner])
    row, local = ranges(start // length, last)
    weight = np.minimum(stop[row], (local + 1) * length) - np.maximum(start[row], local * length)
    segment = base[owner[row]] + local
    first = np.flatnonzero(np.diff(segment, prepend=-1))
    size, covered = np.diff(first, append=len(row)), np.add.reduceat(weight, first)

    def pool(pieces: np.ndarray) -> np.ndarray:
        if settings.pooling == "max":
            return np.maximum.reduceat(pieces, first)
        # Averaging the differences from one piece keeps equal scores exactly equal.
        pieces = pieces.clip(-1e30, 1e30)
        anchor = pieces[first]
        return anchor + np.add.reduceat((pieces - anchor.repeat(size)) * weight, first) / covered

    events = reference.events
    rows, local = segments_of(events, settings.segment)
    inside = local < count[events.clip[rows]]
    active, labels = (base[events.clip[rows]] + local)[inside], events.label[rows[inside]]
    table = np.where(reference.counts > 0, 0.0, np.nan)  # a class with no scores stays at 0
    for label, column in labelled_columns(reference, frames):
        scores, true = np.full(len(clip), -np.inf), np.zeros(len(clip), bool)
        scores[segment[first]] = pool(column[row])
        true[active[labels == label]] = True
        curves = _ranked(reference, scores, true, clip)
        table[:, label] = [_partial_auc(tp, fp, settings.max_fpr) for tp, fp in curves]
    return _mean(reference, table)


def mean_average_precision(reference: Reference, scores: np.ndarray) -> Mean | None:
    """From scores for each (clip, class). A clip scored minus infinity is never retrieved."""
    table = np.full(reference.counts.shape, np.nan)
    clips = np.arange(len(scores))
    for label in np.flatnonzero(reference.counts[0]):
        true = reference.tracks[label] >= 0
        ranked = _ranked(reference, scores[:, label], true & (scores[:, label] > -np.inf), clips)
        totals = reference.weights[:, true].sum(axis=1)
        for sample, (tp, fp) in enumerate(ranked):
            if totals[sample]:
                precision = tp[1:] / np.maximum(tp[1:] + fp[1:], 1)
                table[sample, label] = np.sum(np.diff(tp) * precision) / totals[sample]
    return _mean(reference, table)


def accuracy(reference: Reference, scores: np.ndarray) -> Mean:
    """Of the clips in which something occurs, the share whose top class is one that does.

    Classes that tie for the top share the credit. A class's own value is over its clips.
    """
    true = reference.tracks.T >= 0
    top = (scores == scores.max(axis=1, keepdims=True)) & (scores > -np.inf)
    right = (top & true).sum(axis=1) / np.maximum(top.sum(axis=1), 1)
    shares = reference.weights * true.any(axis=1)
    totals = shares.sum(axis=1)
    values = (shares * right).sum(axis=1) / np.where(totals, totals, np.nan)
    classes = {
        name: float(right[clips].mean())
        for name, clips in zip(reference.classes, true.T, strict=True)
        if clips.any()
    }
    return Mean(float(values[0]), classes, values[1:])
