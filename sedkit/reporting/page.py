"""Laying out the report. The template escapes every value."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from sedkit.metrics import Curve, Result
from sedkit.metrics.bootstrap import Interval, interval
from sedkit.metrics.result import NOTHING
from sedkit.metrics.text import TITLES
from sedkit.reporting.systems import Scored
from sedkit.reporting.worst import WorstClip

MATRIX_CLASSES = 30  # with more, the commonest confusions are listed instead
CURVE_STEPS = 400


class Figure(NamedTuple):
    value: float
    interval: Interval | None


def render(title: str, systems: Sequence[Scored], worst: Sequence[WorstClip]) -> str:
    results = [system.result for system in systems]
    names = dict.fromkeys(name for result in results for name in result.summary)
    metrics = [name for name in names if not name.endswith(".micro")]
    timed = [name for name in metrics if name not in ("clip_f1.macro", "map", "accuracy")]
    metrics = (
        timed if timed and all(result.confusion is not None for result in results) else metrics
    )
    first = results[0]
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"heading": _heading, "staircase": _staircase, "ticks": _ticks}
    return environment.get_template("page.html").render(
        title=title,
        version=version("sedkit"),
        systems=systems,
        first=first,
        metrics=metrics,
        figures=[{name: _figure(result, name) for name in metrics} for result in results],
        gains=[{name: _gain(result, first, name) for name in metrics} for result in results[1:]],
        curves=[name for name in metrics if any(name in result.psds for result in results)],
        classes={name: count for name, count in first.events.items() if count},
        by_class={name: [_by_class(result, name) for result in results] for name in metrics[:3]},
        confusions=[_confusions(result) for result in results],
        matrix_classes=MATRIX_CLASSES,
        nothing=NOTHING,
        worst=worst,
    )


def _heading(metric: str) -> str:
    return TITLES[metric.removesuffix(".macro")]


def _figure(result: Result, metric: str) -> Figure | None:
    if metric not in result.summary:
        return None
    return Figure(result.summary[metric], result.intervals.get(metric))


def _gain(result: Result, first: Result, metric: str) -> Figure | None:
    """The paired difference. Exact PSDS is not set against PSDS at operating points."""
    if metric not in result.samples.keys() & first.samples.keys():
        return None
    if metric in result.psds and result.psds_mode != first.psds_mode:
        return None
    gains = result.samples[metric] - first.samples[metric]
    bounds = interval(gains.round(12), first.parameters["bootstrap"]["confidence"])
    return Figure(result.summary[metric] - first.summary[metric], bounds)


def _by_class(result: Result, metric: str) -> dict[str, float]:
    name = metric.removesuffix(".macro")
    if name in result.f_scores:
        return {label: counts.f1 for label, counts in result.f_scores[name].classes.items()}
    found = result.psds.get(name) or result.means.get(name)
    return found.classes if found else {}


def _confusions(result: Result) -> list[tuple[str, str, int]]:
    """The commonest errors, as true class, detected class and count."""
    if result.confusion is None:
        return []
    labels, errors = [*result.events, NOTHING], result.confusion.copy()
    np.fill_diagonal(errors, 0)
    cells = np.unravel_index(np.argsort(-errors, None, "stable")[:MATRIX_CLASSES], errors.shape)
    return [
        (labels[i], labels[j], errors[i, j]) for i, j in zip(*cells, strict=True) if errors[i, j]
    ]


def _staircase(curve: Curve) -> str:
    """An SVG path in a box of 100 by 100."""
    across = np.linspace(0, 100, CURVE_STEPS + 1)
    at = curve.efpr.searchsorted(across / 100 * curve.efpr[-1], "right") - 1
    down = (100 * (1 - curve.tpr[at])).round(1)
    steps = "".join(f"H{across[i]:g}V{down[i]:g}" for i in np.flatnonzero(np.diff(down)) + 1)
    return f"M0 {down[0]:g}{steps}H100"


def _ticks(clip: WorstClip) -> list[float]:
    """Round times to mark under a clip."""
    step = next(s for s in (0.01, 0.1, 0.5, 1, 2, 5) if (clip.stop - clip.start) / s <= 12)
    return (np.arange(np.ceil(clip.start / step), clip.stop / step) * step).round(2).tolist()
