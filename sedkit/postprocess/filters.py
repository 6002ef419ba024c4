"""Operations on one class's scores, for all clips at once.

`column` is flat; clip i has the frames ``starts[i]:starts[i + 1]``.
"""

from collections.abc import Callable

import numpy as np


def soften(column: np.ndarray, starts: np.ndarray, temperature: float) -> np.ndarray:
    """Divide the logits by `temperature`."""
    if temperature == 1:
        return column
    with np.errstate(divide="ignore", over="ignore"):
        odds_against = (1 / column.astype(float) - 1) ** (1 / temperature)
    return (1 / (1 + odds_against)).astype(column.dtype)


def _sliding(
    kind: Callable[[np.ndarray, int], np.ndarray],
    column: np.ndarray,
    starts: np.ndarray,
    length: int,
) -> np.ndarray:
    """Filter all clips in one call, laid end to end with their own reflections between them."""
    margin, clips = length // 2, np.arange(len(starts) - 1)[:, None]
    first, size = starts[:-1, None], np.diff(starts)[:, None]
    outside = np.hstack([np.arange(-margin, 0) + 0 * size, size + np.arange(margin)])
    place, folded = first + (2 * clips + 1) * margin + outside, outside % (2 * size)
    inside = np.ones(len(column) + place.size, bool)
    inside[place] = False
    padded = np.empty(len(inside), column.dtype)
    padded[inside] = column
    padded[place] = column[first + np.minimum(folded, 2 * size - 1 - folded)]
    return kind(padded, length)[inside]


def median_filter(column: np.ndarray, starts: np.ndarray, length: int) -> np.ndarray:
    """SciPy's median filter on each clip: reflected edges, and the upper median if even."""
    if length == 1:
        return column
    from scipy import ndimage

    return _sliding(ndimage.median_filter, column, starts, length)


def lift(column: np.ndarray, starts: np.ndarray, reach: int) -> np.ndarray:
    """Raise each score that is over half of the highest within `reach` nearly to that one.

    An event then keeps the edges that it has at half its height, whatever the threshold.
    """
    if not reach:
        return column
    from scipy import ndimage

    peak = _sliding(ndimage.maximum_filter1d, column, starts, 2 * reach + 1)
    return np.where(2 * column > peak, peak + (column - peak) / 10, column)


def running_sum(values: np.ndarray) -> np.ndarray:
    """The sums before each frame edge, in units of 2^-40.

    Whole numbers sum exactly, even if the running total wraps, so no clip affects another.
    """
    return np.append(
        0, np.rint(np.multiply(values, 2.0**40, dtype=float)).astype(np.int64).cumsum()
    )


def gate(column: np.ndarray, starts: np.ndarray, reach: int) -> np.ndarray:
    """The geometric mean of each score and its context, the frames within `reach` in its clip.

    The context's score is sum(p^2) / sum(p), which is high only if the class is clear somewhere.
    """
    if not reach:
        return column
    sizes = np.diff(starts)
    running = running_sum(column), running_sum(np.square(column, dtype=float))
    if reach >= sizes.max() - 1:
        low, high, frames = starts[:-1], starts[1:], sizes
    else:
        frame, frames = np.arange(len(column)), np.array(1)
        low = np.maximum(frame - reach, np.repeat(starts[:-1], sizes))
        high = np.minimum(frame + reach + 1, np.repeat(starts[1:], sizes))
    total, squares = (sums[high] - sums[low] for sums in running)
    return np.sqrt(column * (squares / np.maximum(total, 1)).repeat(frames)).astype(column.dtype)
