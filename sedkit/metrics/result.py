"""What scoring returns."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from sedkit.core.errors import InputError
from sedkit.metrics.bootstrap import Interval, interval
from sedkit.metrics.fscores import Counts, FScore
from sedkit.metrics.psd_roc import Curve, Psds
from sedkit.metrics.ranking import Mean

F_SCORES = ("event_f1", "segment_f1", "intersection_f1", "clip_f1")
MEANS = ("mpauc", "map", "accuracy")
NOTHING = "(nothing)"


@dataclass(frozen=True, repr=False)
class Result:
    """Every metric that the predictions and the truth allow, as fractions.

    `events` counts each class's true events. `psds`, `f_scores` and `means` hold the details
    under the names that `to_dict` uses. `confusion` has true classes down and detected classes
    across, in the order of `events`, and then a row and a column for nothing.
    """

    clip_ids: tuple[str, ...]
    listed_clips: int
    events: dict[str, int]
    parameters: dict[str, Any]
    psds_mode: Literal["exact", "operating_points"] | None = None
    psds: dict[str, Psds] = field(default_factory=dict)
    f_scores: dict[str, FScore] = field(default_factory=dict)
    means: dict[str, Mean] = field(default_factory=dict)
    best_thresholds: dict[str, tuple[float, float]] = field(default_factory=dict)
    confusion: np.ndarray | None = None
    notices: tuple[str, ...] = ()

    def __repr__(self) -> str:
        figures = "".join(f", {name}={value:.4f}" for name, value in self.summary.items())
        return f"Result(clips={self.clips}, psds_mode={self.psds_mode!r}{figures})"

    @property
    def clips(self) -> int:
        return len(self.clip_ids)

    @property
    def psds1(self) -> float | None:
        return self.summary.get("psds1")

    @property
    def psds2(self) -> float | None:
        return self.summary.get("psds2")

    @property
    def mpauc(self) -> float | None:
        return self.summary.get("mpauc")

    @property
    def map(self) -> float | None:
        return self.summary.get("map")

    @property
    def accuracy(self) -> float | None:
        return self.summary.get("accuracy")

    def _f_score(self, name: str) -> FScore:
        if name not in self.f_scores:
            raise InputError(f"These inputs give no {name}, only {', '.join(self.summary)}.")
        return self.f_scores[name]

    @property
    def event_f1(self) -> FScore:
        return self._f_score("event_f1")

    @property
    def segment_f1(self) -> FScore:
        return self._f_score("segment_f1")

    @property
    def intersection_f1(self) -> FScore:
        return self._f_score("intersection_f1")

    @property
    def clip_f1(self) -> FScore:
        return self._f_score("clip_f1")

    def _figures(self) -> dict[str, tuple[float, np.ndarray]]:
        figures = {name: (each.value, each.samples) for name, each in self.psds.items()}
        for name, score in self.f_scores.items():
            figures[f"{name}.macro"] = score.macro, score.samples[0]
            figures[f"{name}.micro"] = score.micro, score.samples[1]
        return figures | {name: (each.value, each.samples) for name, each in self.means.items()}

    @property
    def summary(self) -> dict[str, float]:
        """The overall figures, under names such as `psds1` and `event_f1.macro`."""
        return {name: value for name, (value, _) in self._figures().items()}

    @property
    def samples(self) -> dict[str, np.ndarray]:
        """Each figure of `summary` in each bootstrap sample; empty without a bootstrap."""
        return {name: samples for name, (_, samples) in self._figures().items() if len(samples)}

    @property
    def intervals(self) -> dict[str, Interval]:
        return {
            name: interval(samples, self.parameters["bootstrap"]["confidence"])
            for name, samples in self.samples.items()
        }

    def _class_dict(self, name: str) -> dict[str, Any]:
        found: dict[str, Any] = {"events": self.events[name]}
        found |= {key: each.classes.get(name) for key, each in self.psds.items()}
        found |= {key: _counts_dict(each.classes[name]) for key, each in self.f_scores.items()}
        found |= {key: each.classes.get(name) for key, each in self.means.items()}
        if name in self.best_thresholds:
            found["best_threshold"], found["best_event_f1"] = self.best_thresholds[name]
        return found

    def to_dict(self, curves: bool = False) -> dict[str, Any]:
        """The layout of `sedkit score --json`. What the inputs do not allow is None."""
        found: dict[str, Any] = {"clips": self.clips, "listed_clips": self.listed_clips}
        found |= {
            "psds_mode": self.psds_mode,
            **dict.fromkeys(("psds1", "psds2", *F_SCORES, *MEANS)),
        }
        found |= {name: each.value for name, each in self.psds.items()}
        found |= {name: _f_score_dict(each) for name, each in self.f_scores.items()}
        found |= {name: each.value for name, each in self.means.items()}
        found["intervals"] = {name: list(each) for name, each in self.intervals.items()}
        found["classes"] = {name: self._class_dict(name) for name in self.events}
        found["confusion"] = None
        if self.confusion is not None:
            labels = [*self.events, NOTHING]
            found["confusion"] = {"labels": labels, "counts": self.confusion.tolist()}
        if curves:
            found["curves"] = {
                name: _curve_dict(each.curve)
                | {"classes": {label: _curve_dict(curve) for label, curve in each.curves.items()}}
                for name, each in self.psds.items()
            }
        return found | {"parameters": self.parameters, "notices": list(self.notices)}


def _curve_dict(curve: Curve) -> dict[str, Any]:
    return {"efpr": curve.efpr.tolist(), "tpr": curve.tpr.tolist()}


def _counts_dict(counts: Counts) -> dict[str, Any]:
    ratios = ("f1", "precision", "recall", "error_rate")
    return {name: getattr(counts, name) for name in ratios} | counts._asdict()


def _f_score_dict(score: FScore) -> dict[str, Any]:
    found: dict[str, Any] = {"macro": score.macro, "micro": score.micro}
    for name in ("precision", "recall", "error_rate"):
        found[name] = {"macro": score.mean(name), "micro": getattr(score.total, name)}
    if score.errors is not None:
        parts = score.errors._asdict()
        found["error_rate"] |= {"micro": parts.pop("total"), **parts}
    return found | score.total._asdict()
