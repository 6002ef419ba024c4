"""The median filters over which median-filter-independent PSDS pools its operating points."""

from collections.abc import Iterator, Sequence

import numpy as np

from sedkit.core.errors import InputError
from sedkit.metrics.sweep import Frames


def _frame_lengths(frames: Frames) -> np.ndarray:
    """Each clip's frame length in microseconds. Only its last frame may have another."""
    starts, clips = frames.scores.starts, np.arange(len(frames.scores))
    count = np.maximum(np.diff(starts) - 1, 1)
    first = starts[:-1] + clips
    usual = (frames.edges[first + count] - frames.edges[first]) / count
    lengths = np.diff(frames.edges)[np.arange(starts[-1]) + frames.owner]
    uneven = abs(lengths - usual[frames.owner]) > 1000  # edges may be rounded to milliseconds
    uneven[starts[1:] - 1] = False
    if uneven.any():
        raise InputError(
            f"{frames.scores.clips[frames.owner[uneven.argmax()]]}: has frames of several lengths. "
            "Median-filter-independent PSDS needs the raw scores, with evenly spaced frames."
        )
    return usual


def _filter(column: np.ndarray, owner: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """The median of each frame and its clip's `reach` frames on both sides."""
    from scipy.ndimage import median_filter

    filtered = column.copy()
    for half in np.unique(reach[reach > 0]).tolist():
        rows = np.flatnonzero((reach == half)[owner])
        # Clips lie end to end, with enough minus infinity between them that none sees another.
        place = np.arange(len(rows)) + half * np.cumsum(np.diff(owner[rows], prepend=-1) > 0)
        padded = np.full(place[-1] + half + 1, -np.inf, column.dtype)
        padded[place] = column[rows]
        filtered[rows] = median_filter(padded, 2 * half + 1)[place]
    return filtered


def _hold(a: np.ndarray, b: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """A signal that starts low in each clip, and moves only to stay between `a` and `b`."""
    low, high = np.minimum(a, b), np.maximum(a, b)
    high[firsts] = low[firsts]
    back = 1
    while (low != high).any():  # two limits in a row act as one, so each pass sees twice as far
        low[back:], high[back:] = (x[:-back].clip(low[back:], high[back:]) for x in (low, high))
        back *= 2
    return low


def median_filtered(
    frames: Frames, column: np.ndarray, lengths: Sequence[float]
) -> Iterator[np.ndarray]:
    """The scores after each distinct filter, given in seconds, padded with minus infinity.

    On even frames, a median in continuous time equals that of the nearest odd number of frames.
    At an even number, any value between the two nearest odd medians is a median; as in
    sed_scores_eval, the output then changes only when it must.
    """
    usual, most = _frame_lengths(frames), np.diff(frames.scores.starts)
    seen = set()
    for seconds in lengths:
        half = np.minimum(np.round(seconds * 1e6 / usual / 2, 6), most + 1)
        wide, narrow = np.floor(half).astype(int), np.maximum(np.ceil(half) - 1, 0).astype(int)
        if (key := wide.tobytes() + narrow.tobytes()) not in seen:
            seen.add(key)
            filtered = _filter(column, frames.owner, wide)
            if (narrow != wide).any():
                other = _filter(column, frames.owner, narrow)
                filtered = _hold(filtered, other, frames.scores.starts[:-1])
            yield filtered
