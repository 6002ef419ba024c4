"""Choosing each class's post-processing on development data.

A class starts from settings that suit the length of its events, and changes one at a time.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import ndimage

from sedkit.core.errors import InputError, choices, log, some
from sedkit.core.events import Events
from sedkit.core.scores import Scores
from sedkit.metrics import PSDS1, PSDS2, best_thresholds, psds
from sedkit.postprocess.judge import Judge, OutOfTime
from sedkit.postprocess.mixing import mean_frame
from sedkit.postprocess.settings import PostProcessing, of_class

METHODS, METRICS = ("median", "csebb"), ("psds1", "psds2", "f1")
LENGTHS = (1, 3, 5, 7, 11, 15, 21, 31, 45, 65, 91, 131)
TEMPERATURES = (0.5, 1.0, 2.0, 3.0)
CLIP_SECONDS = 10.0  # the gate's widest context
# The grid of Ebbers et al.: the step filter's length in seconds, and the limits for merging.
STEP_FILTERS = (0.32, 0.48, 0.64)
MERGES = ((0.15, None), (0.2, None), (0.3, None), (None, 1.5), (None, 2.0), (None, 3.0))
MIN_EVENTS = 5  # a class with fewer keeps its settings
# What a change must gain, times the root of the count that its figure rests on.
MARGIN, CSEBB_MARGIN = 0.05, 0.25


@dataclass
class _Search:
    """One class's settings for one purpose. They count as `tuned` once they detect something."""

    measure: Callable[[PostProcessing], tuple[float, float]]
    """The figure of a candidate, and its threshold."""
    start: PostProcessing
    count: float
    """What the figure rests on: its events, or the false positives that PSDS allows if fewer."""
    length: float
    """The median event, in frames."""
    frame_seconds: float
    clip: int
    """The gate's widest reach, in frames."""

    def __post_init__(self) -> None:
        self.measure, self.best, self.tuned = cache(self.measure), self.start, False

    def _figures(self, candidates: Sequence[PostProcessing]) -> np.ndarray:
        return np.array([self.measure(candidate)[0] for candidate in candidates])

    def _offer(self, candidates: Sequence[PostProcessing], margin: float = MARGIN) -> None:
        candidates = [self.best, *candidates]
        figures = self._figures(candidates)
        figures[0] += margin / math.sqrt(self.count)
        self.best = candidates[figures.argmax()]

    def _vary(self, key: str, values: Sequence[Any]) -> None:
        self._offer([self.best.model_copy(update={key: value}) for value in values])

    def median(self, lifted: bool) -> None:
        """Each length's figure is averaged with its neighbours', so that no fluke wins."""
        lengths = [n for n in LENGTHS if n <= max(11, 2 * self.length)]
        lift = min(round(self.length / 2), self.clip) if lifted else 0
        candidates = [PostProcessing(gate=self.clip, median=n, lift=lift) for n in lengths]
        figures = self._figures(candidates)
        if figures.any():
            steady = ndimage.convolve1d(figures, [0.25, 0.5, 0.25], mode="nearest")
            distance = abs(np.log(np.divide(lengths, max(5, self.length / 6))))
            steady -= distance * MARGIN / math.sqrt(self.count)
            self.best, self.tuned = candidates[np.where(figures, steady, -1).argmax()], True

    def gate(self) -> None:
        self._vary("gate", [min(round(n * self.length), self.clip) for n in (0, 1, 4)])

    def lift(self) -> None:
        self._vary("lift", [min(round(n * self.length), self.clip) for n in (0, 0.5, 1.5)])

    def temperature(self) -> None:
        self._vary("temperature", TEMPERATURES)

    def unchanged(self) -> None:
        """All changes together must also gain the margin over the settings that there were."""
        if not self.start.csebb:
            self._offer([self.start], -MARGIN)

    def _boxes(self, gate: int) -> list[PostProcessing]:
        # Events shorter than the paper's filters get filters in proportion.
        frames = np.array(STEP_FILTERS) / 2 / self.frame_seconds
        halves = np.ceil(frames * min(1, self.length / frames[-1]) - 0.1).clip(1).astype(int)
        return [
            PostProcessing(gate=gate, median=1, csebb=half, merge_abs=drop, merge_rel=ratio)
            for half in halves.tolist()
            for drop, ratio in MERGES
        ]

    def _steadiest_boxes(self, gate: int) -> tuple[PostProcessing, float]:
        candidates = self._boxes(gate)
        figures = self._figures(candidates).reshape(len(STEP_FILTERS), 2, -1)
        for axis in (0, 2):
            figures = ndimage.convolve1d(figures, [0.25, 0.5, 0.25], axis, mode="nearest")
        return candidates[figures.argmax()], figures.max()

    def csebb(self) -> None:
        best, figure = max(map(self._steadiest_boxes, (0, self.clip)), key=lambda pair: pair[1])
        if figure:
            self.best, self.tuned = best, True

    def csebb_if_better(self) -> None:
        gate, figure = of_class(self.best.gate, ""), self.measure(self.best)[0]
        # The whole grid is worth its time only if some of it is already ahead.
        if self._figures(self._boxes(gate)[1::4]).max() > figure:
            candidate, rival = self._steadiest_boxes(gate)
            if rival > figure + CSEBB_MARGIN / math.sqrt(self.count):
                self.best = candidate

    @property
    def result(self) -> PostProcessing:
        if not self.tuned:
            return self.start
        return self.best.model_copy(update={"threshold": self.measure(self.best)[1]})


def check_choices(method: str | None, metric: str) -> None:
    if method is not None and method not in METHODS:
        raise InputError(f"'{method}' is no tuning method. {choices(method, METHODS)}")
    if metric not in METRICS:
        raise InputError(f"'{metric}' is no metric to tune for. {choices(metric, METRICS)}")


def _widest_reach(raw: Scores) -> int:
    """Half a clip, so that a frame has no more context in a long recording than it had here."""
    return round(min(CLIP_SECONDS / mean_frame(raw), float(np.median(np.diff(raw.starts)))) / 2)


def quick_figure(raw: Scores, truth: Events, metric: str) -> float:
    """A figure that ranks systems without tuning each.

    The classes' mean area is added to PSDS, as it still differs where that is 0.
    """
    scores = PostProcessing(gate=_widest_reach(raw), median=5).apply(raw)
    if metric == "f1":
        return float(np.mean([f1 for _, f1 in best_thresholds(scores, truth).values()]))
    result = psds(scores, truth, PSDS2 if metric == "psds2" else PSDS1)
    return result.value + float(np.mean(list(result.classes.values())))


def _stages(method: str | None, for_psds: bool, on_grid: bool) -> list[Callable[[_Search], None]]:
    """The most useful come first, in case the time runs out."""
    stages: list[Callable[[_Search], None]] = [_Search.csebb]
    if method != "csebb":
        stages = [partial(_Search.median, lifted=not for_psds), _Search.gate, _Search.lift]
    if for_psds and (on_grid or method == "csebb"):
        stages.append(_Search.temperature)
    if method != "csebb":
        stages.append(_Search.unchanged)
    if for_psds and method is None:
        stages.append(_Search.csebb_if_better)
    return stages


def _run(plans: Sequence[tuple[_Search, list[Callable[[_Search], None]]]]) -> None:
    """Every class finishes one stage before any begins the next."""
    try:
        for turn in range(max((len(stages) for _, stages in plans), default=0)):
            for search, stages in plans:
                if turn < len(stages) and (search.tuned or not turn):
                    stages[turn](search)
    except OutOfTime:
        if not turn:
            log.warning("The time ran out before all post-processing was tuned. Run sedkit tune.")


def tune_postprocessing(
    raw: Scores,
    truth: Events,
    start: PostProcessing,
    deadline: float = math.inf,
    *,
    start_events: PostProcessing | None = None,
    method: str | None = None,
    metric: str = "psds1",
    grid: Sequence[float] | None = None,
) -> tuple[PostProcessing, PostProcessing]:
    """The post-processing for scores, by `metric`, and that for events, by event F1.

    A class that cannot be tuned keeps `start`, or for events `start_events` if given. With no
    `method`, scores get cSEBB where it is clearly better, and events never. PSDS is exact, or
    taken on a `grid` of thresholds. The search stops short of `deadline` (`time.monotonic`).
    """
    check_choices(method, metric)
    judge = Judge(raw, truth, deadline)
    frame_seconds, clip = mean_frame(raw), _widest_reach(raw)
    criteria = PSDS2 if metric == "psds2" else PSDS1
    purposes = [(judge.f1, start_events or start, False)]
    if metric != "f1":
        purposes.insert(0, (partial(judge.area, criteria=criteria, grid=grid), start, True))
    searches: list[dict[str, _Search]] = [{} for _ in purposes]
    plans, rare, allowed = [], [], criteria.e_max * judge.reference.hours[0]
    for name in raw.classes:
        lengths = judge.lengths(name) / frame_seconds
        typical = max(1.0, float(np.median(lengths))) if len(lengths) else 1.0
        for found, (measure, settings, for_psds) in zip(searches, purposes, strict=True):
            found[name] = _Search(
                partial(measure, name),
                settings.for_class(name),
                min(len(lengths), allowed) if for_psds else len(lengths),
                typical,
                frame_seconds,
                clip,
            )
            if len(lengths) >= MIN_EVENTS:
                plans.append((found[name], _stages(method, for_psds, grid is not None)))
        if len(lengths) < MIN_EVENTS:
            rare.append(name)
    if rare:
        log.warning(f"With under {MIN_EVENTS} development events, not tuned: {some(rare)}.")
    _run(plans)
    if plans and not any(search.tuned for search, _ in plans):
        return start, start_events or start
    joined = [PostProcessing.join({n: s.result for n, s in found.items()}) for found in searches]
    return joined[0], joined[-1]
