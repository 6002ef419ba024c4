"""Choosing each class's post-processing on development data."""

import math
import time

import numpy as np

from sedkit.core.errors import log
from sedkit.core.events import Events
from sedkit.core.scores import Scores
from sedkit.metrics import PSDS1, best_thresholds, psds
from sedkit.postprocess.settings import PostProcessing, of_class

LENGTHS = (1, 3, 5, 7, 11, 15, 21, 31, 45, 65)
MIN_EVENTS = 5  # a class with fewer keeps its settings
THRESHOLDS = (0.1, 0.9)  # a best threshold outside these is luck more often than not


def _steady_best(figures: list[float]) -> int:
    """The best place once each figure is averaged with its neighbours, so that no fluke wins."""
    return int(np.convolve(np.pad(figures, 1, "edge"), [1, 2, 1], "valid").argmax())


def tune_postprocessing(
    raw: Scores, truth: Events, start: PostProcessing, deadline: float = math.inf
) -> tuple[PostProcessing, PostProcessing]:
    """The median lengths for PSDS1, and the median lengths and thresholds for event F1.

    A search that would end after `deadline` (`time.monotonic`) is cut short.
    """
    lengths, areas, points = [], [], []
    for length in LENGTHS:
        began = time.monotonic()
        scores = start.model_copy(update={"median": length}).apply(raw)
        lengths.append(length)
        areas.append(psds(scores, truth, PSDS1).classes)
        points.append(best_thresholds(scores, truth))
        if 2 * time.monotonic() - began > deadline and length != LENGTHS[-1]:
            log.warning(f"The time allowed for tuning median lengths up to {length} frames only.")
            if len(lengths) < 4:
                return start, start
            break
    for_scores = {name: of_class(start.median, name) for name in raw.classes}
    for_events = dict(for_scores)
    thresholds = {name: of_class(start.threshold, name) for name in raw.classes}
    counts = np.bincount(truth.label, minlength=len(truth.classes))
    for name, count in zip(truth.classes, counts, strict=True):
        if count >= MIN_EVENTS:
            for_scores[name] = lengths[_steady_best([area[name] for area in areas])]
            best = _steady_best([point[name][1] for point in points])
            for_events[name] = lengths[best]
            threshold, f1 = points[best][name]
            if f1:
                thresholds[name] = float(np.clip(threshold, *THRESHOLDS))
    return (
        start.model_copy(update={"median": for_scores}),
        start.model_copy(update={"median": for_events, "threshold": thresholds}),
    )
