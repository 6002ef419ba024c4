"""Sound event bounding boxes by change detection: cSEBB (Ebbers et al., arXiv 2406.04212).

A box fixes an event's edges, so that a threshold only decides whether it is reported. The paper
works in continuous time; here the step filter and the edges lie on whole frames.
"""

import math

import numpy as np

from sedkit.postprocess.filters import running_sum

FLOOR = 1e-3  # added to both scores of a ratio, as in the paper's code


def _changes(column: np.ndarray, starts: np.ndarray, half: int) -> tuple[np.ndarray, np.ndarray]:
    """The frames at which boxes open and close, in turn, and the clip of each box."""
    sizes = np.diff(starts) + 1
    clip = np.repeat(np.arange(len(sizes)), sizes)
    edge, total = np.arange(len(clip)) - clip, running_sum(column)
    before, after = np.maximum(edge - half, starts[clip]), np.minimum(edge + half, starts[clip + 1])
    step = total[after] + total[before] - 2 * total[edge]
    rises = np.append(step[1:] > step[:-1], False)  # from each edge to the next
    last = np.cumsum(sizes) - 1
    rises[last] = True
    turns = np.flatnonzero(rises != np.append(True, rises[:-1]))
    # Within a level stretch of a slope, a maximum at its start and a minimum at its end make a box.
    return edge[turns], clip[turns[::2]]


def boxes(
    column: np.ndarray, starts: np.ndarray, half: int, drop: float | None, ratio: float | None
) -> np.ndarray:
    """Each frame's score becomes the mean of its box, and 0 outside any.

    A box opens where the mean of the next `half` frames most exceeds that of the previous ones,
    and closes where it is furthest below. Neighbours merge if the higher one's peak is less than
    `drop` above the lowest score between them, and less than `ratio` times it.
    """
    if not half:
        return column
    bounds, clip = _changes(column, starts, half)
    padded = np.append(column, 0).astype(float)
    peak = np.maximum.reduceat(padded, bounds)[::2]
    high = np.maximum(peak[:-1], peak[1:]) + FLOOR
    low = np.minimum.reduceat(padded, bounds)[1:-1:2] + FLOOR
    merge = (high - low < (drop or math.inf)) & (high < low * (ratio or math.inf))
    apart = ~merge | (clip[1:] != clip[:-1])
    bounds = bounds[np.concatenate([[True], apart.repeat(2), [True]])]
    sizes = np.diff(bounds, prepend=0, append=len(column))
    levels = np.zeros(len(sizes), column.dtype)
    levels[1::2] = np.add.reduceat(padded, bounds)[::2] / sizes[1::2]
    return levels.repeat(sizes)
