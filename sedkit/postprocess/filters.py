"""Operations on one class's scores, for all clips at once.

`column` is flat; clip i has the frames ``starts[i]:starts[i + 1]``.
"""

import numpy as np


def soften(column: np.ndarray, temperature: float) -> np.ndarray:
    """Divide the logits by `temperature`."""
    if temperature == 1:
        return column
    with np.errstate(divide="ignore", over="ignore"):
        odds_against = (1 / column.astype(float) - 1) ** (1 / temperature)
    return (1 / (1 + odds_against)).astype(column.dtype)


def median_filter(column: np.ndarray, starts: np.ndarray, length: int) -> np.ndarray:
    """SciPy's median filter on each clip: reflected edges, and the upper median if even."""
    if length == 1:
        return column
    from scipy import ndimage

    # One call filters all clips, laid end to end with their own reflections between them.
    sizes, margin = np.diff(starts), length // 2
    clip = np.repeat(np.arange(len(sizes)), sizes + 2 * margin)
    size, first = sizes[clip], starts[clip]
    place = np.arange(len(clip)) - first - (2 * clip + 1) * margin
    folded = place % (2 * size)
    padded = column[first + np.minimum(folded, 2 * size - 1 - folded)]
    return ndimage.median_filter(padded, length)[(place >= 0) & (place < size)]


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
    frame, sizes = np.arange(len(column)), np.diff(starts)
    low = np.maximum(frame - reach, np.repeat(starts[:-1], sizes))
    high = np.minimum(frame + reach + 1, np.repeat(starts[1:], sizes))
    running = running_sum(column), running_sum(np.square(column, dtype=float))
    total, squares = (sums[high] - sums[low] for sums in running)
    return np.sqrt(column * (squares / np.maximum(total, 1))).astype(column.dtype)
