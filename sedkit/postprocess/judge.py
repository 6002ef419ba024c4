"""Measuring candidate settings on development data, a class at a time."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy import ndimage

from sedkit.core.events import Events
from sedkit.core.scores import Scores
from sedkit.metrics.criteria import DCASE, Criteria
from sedkit.metrics.inputs import align, clip_durations, load_system, load_truth
from sedkit.metrics.matching import Changes, collar_hits
from sedkit.metrics.psd_roc import psds_of_frames
from sedkit.metrics.reference import Reference
from sedkit.metrics.sweep import Frames
from sedkit.postprocess.settings import PostProcessing, Step

THRESHOLDS = np.arange(1, 50) / 50
CACHE_BYTES = 1 << 27
BLUR = 2.5  # thresholds over which F1 is averaged, as the deviation of a Gaussian


class OutOfTime(Exception):
    """The next measurement would end after the deadline."""


def line_up(scores: Scores, truth: Events) -> tuple[Reference, Frames]:
    system, truth = align(load_system(scores, []), load_truth(truth, [])[0], [])
    assert system.scores is not None
    seconds = clip_durations(truth.clips, None, None, system.scores)
    return Reference(truth, seconds), Frames(system.scores, truth.clips)


class Judge:
    """Each measure gives a figure, and the threshold for events that goes with it."""

    def __init__(self, raw: Scores, truth: Events, deadline: float = math.inf) -> None:
        self.reference, self.frames = line_up(raw, truth)
        self.raw, self.deadline = self.frames.scores, deadline
        self.spelt = dict(zip(raw.classes, self.raw.classes, strict=True))
        # Candidates share their first steps, and the two measures share many candidates.
        self._after = lru_cache(CACHE_BYTES // raw.values[:, 0].nbytes + 1)(self._compute)
        self._last, self._longest = time.monotonic(), 0.0

    def lengths(self, name: str) -> np.ndarray:
        """The seconds that each true event of a class lasts."""
        events = self.reference.events.select(classes=[self.spelt[name]])
        return events.offset - events.onset

    def _compute(self, name: str, *steps: Step) -> np.ndarray:
        if not steps:
            column = self.raw.values[:, self.raw.classes.index(self.spelt[name])]
            return column.astype(np.promote_types(column.dtype, np.float32))
        function, *arguments = steps[-1]
        return function(self._after(name, *steps[:-1]), self.raw.starts, *arguments)

    def _filtered(self, name: str, settings: PostProcessing) -> np.ndarray:
        now = time.monotonic()
        self._last, self._longest = now, max(self._longest, now - self._last)
        if now + self._longest > self.deadline:
            raise OutOfTime
        return self._after(name, *settings.steps(name))

    def area(
        self, name: str, settings: PostProcessing, criteria: Criteria, grid: Sequence[float] | None
    ) -> tuple[float, float]:
        """The area under one class's PSD-ROC."""
        column, name = self._filtered(name, settings), self.spelt[name]
        self.frames.scores = replace(self.raw, classes=(name,), values=column[:, None])
        return psds_of_frames(self.reference, self.frames, [criteria], grid)[0].classes[name], 0.5

    def f1(self, name: str, settings: PostProcessing) -> tuple[float, float]:
        """The best event F1 once it is averaged over nearby thresholds, and its threshold."""
        column = self._filtered(name, settings)
        label = self.reference.classes.index(self.spelt[name])
        sweep = self.frames.sweep(column, label, grid=THRESHOLDS.astype(column.dtype))
        hits = collar_hits(self.reference, sweep, DCASE.collar, DCASE.offset_fraction)
        found = Changes.lasting(sweep.born, sweep.dies, sweep.clip, sweep.label)
        step = (sweep.levels[:, None] > np.arange(len(THRESHOLDS))).sum(axis=0)
        tp, detected = (np.append(0, each.per_step(sweep.steps))[step] for each in (hits, found))
        f1 = 2 * tp / (detected + self.reference.counts[0, label])
        steady = np.where(f1 > 0, ndimage.gaussian_filter1d(f1, BLUR, mode="nearest"), 0)
        best = THRESHOLDS[steady >= steady.max() - 1e-9]
        return float(steady.max()), float(best[len(best) // 2])
