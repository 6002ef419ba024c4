"""Combining the scores of systems that differ in frame rate and in the order of their classes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from sedkit.core.events import encode, microseconds
from sedkit.core.scores import Scores

CLIP_BITS = 42  # each clip has this many bits of one axis of microseconds


def mean_frame(scores: Scores) -> float:
    """Seconds."""
    return float(scores.ends.sum() / len(scores.values))


def _onsets(scores: Scores) -> np.ndarray:
    """Where each frame starts, with all clips on one axis."""
    clip = np.repeat(np.arange(len(scores)), np.diff(scores.starts))
    return (clip << CLIP_BITS) + microseconds(scores.edges[np.arange(len(clip)) + clip])


def on_frames(scores: Scores, like: Scores) -> np.ndarray:
    """The mean score over each frame of `like`, which has the same clips and classes.

    A clip's first and last scores also hold before and after its frames.
    """
    values = scores.values[:, encode(like.classes, scores.classes)]
    if np.array_equal(scores.starts, like.starts) and np.array_equal(scores.edges, like.edges):
        return values
    theirs, ours = _onsets(scores), _onsets(like)
    origins = np.arange(len(like)) << CLIP_BITS
    theirs[scores.starts[:-1]] = origins
    begins, ends = ours[like.starts[:-1]], origins + microseconds(like.ends)
    within = theirs[(theirs > begins[theirs >> CLIP_BITS]) & (theirs < ends[theirs >> CLIP_BITS])]
    # Pieces lie in one frame of each. Those cut at a shared edge are empty, and weigh nothing.
    pieces = np.sort(np.concatenate([ours, within]))
    stops = np.minimum(np.append(pieces[1:], ends[-1]), ends[pieces >> CLIP_BITS])
    width, first = (stops - pieces).astype(float), pieces.searchsorted(ours)
    source, total = theirs.searchsorted(pieces, "right") - 1, np.add.reduceat(width, first)
    means = np.empty((len(ours), values.shape[1]), np.promote_types(values.dtype, np.float32))
    for index, column in enumerate(values.T):
        means[:, index] = np.add.reduceat(column[source] * width, first) / total
    return means


def mix(parts: Iterable[tuple[Scores, float]], classes: Sequence[str]) -> Scores:
    """The weighted mean of scores with the same clips, on the frames of the first."""
    parts = iter(parts)
    first, total = next(parts)
    like = replace(first, classes=tuple(classes))
    values = on_frames(first, like).astype(np.promote_types(first.values.dtype, np.float32))
    for scores, weight in parts:
        total += weight
        values += (on_frames(scores, like) - values) * float(weight / total)
    return replace(like, values=values)
