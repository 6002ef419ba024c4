"""Choosing each class's post-processing on development data."""

import math
import time

import numpy as np
from scipy import ndimage

from sedkit.core.errors import log
from sedkit.core.events import Events
from sedkit.core.scores import Scores
from sedkit.metrics import PSDS1, event_f1, psds
from sedkit.postprocess.settings import PostProcessing, of_class

LENGTHS = (1, 3, 5, 7, 11, 15, 21, 31, 45, 65)
THRESHOLDS = tuple(level / 20 for level in range(2, 19))
MIN_EVENTS = 5  # a class with fewer keeps its settings
MIN_LENGTHS = 4  # a search that is cut shorter than this is not used


def _steady_best(figures: np.ndarray) -> np.ndarray:
    """The best place on a grid once each figure is averaged with its neighbours, so that no fluke
    wins. Of equally good places, it is the one nearest their middle."""
    for axis in range(figures.ndim):
        figures = ndimage.convolve1d(figures, [0.25, 0.5, 0.25], axis, mode="nearest")
    best = np.argwhere(figures >= figures.max() - 1e-9)
    return best[abs(best - best.mean(0)).sum(1).argmin()]


def tune_postprocessing(
    raw: Scores, truth: Events, start: PostProcessing, deadline: float = math.inf
) -> tuple[PostProcessing, PostProcessing]:
    """The median lengths for PSDS1, and the median lengths and thresholds for event F1.

    A search that would end after `deadline` (`time.monotonic`) is cut short.
    """
    areas, f1s = [], []
    for length in LENGTHS:
        began = time.monotonic()
        scores = start.model_copy(update={"median": length}).apply(raw)
        areas.append(psds(scores, truth, PSDS1).classes)
        f1s.append([event_f1(scores.to_events(level), truth).classes for level in THRESHOLDS])
        if 2 * time.monotonic() - began > deadline and length != LENGTHS[-1]:
            if len(areas) < MIN_LENGTHS:
                log.warning("No time was left to tune the post-processing.")
                return start, start
            log.warning(f"The time allowed for tuning median lengths up to {length} frames only.")
            break
    for_scores = {name: of_class(start.median, name) for name in raw.classes}
    for_events = dict(for_scores)
    thresholds = {name: of_class(start.threshold, name) for name in raw.classes}
    counts = np.bincount(truth.label, minlength=len(truth.classes))
    for name, count in zip(truth.classes, counts, strict=True):
        area = np.array([by_class[name] for by_class in areas])
        f1 = np.array([[by_class[name].f1 for by_class in row] for row in f1s])
        if count >= MIN_EVENTS and area.any():
            for_scores[name] = LENGTHS[_steady_best(area)[0]]
        if count >= MIN_EVENTS and f1.any():
            row, column = _steady_best(f1)
            for_events[name], thresholds[name] = LENGTHS[row], THRESHOLDS[column]
    return (
        start.model_copy(update={"median": for_scores}),
        start.model_copy(update={"median": for_events, "threshold": thresholds}),
    )
