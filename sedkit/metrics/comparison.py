"""Whether one system beats another, by a bootstrap in which both get the same samples."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sedkit.core.errors import InputError, log, some
from sedkit.metrics.bootstrap import interval
from sedkit.metrics.criteria import require
from sedkit.metrics.inputs import Durations, Predictions, Truth
from sedkit.metrics.result import Result
from sedkit.metrics.scorer import score


class Difference(NamedTuple):
    """The first system less the second. `winner` is None if the interval includes 0."""

    first: float
    second: float
    difference: float
    low: float
    high: float
    winner: Literal["first", "second"] | None


@dataclass(frozen=True)
class Comparison:
    first: Result
    second: Result
    metrics: dict[str, Difference]

    def to_dict(self) -> dict[str, Any]:
        return {
            "clips": self.first.clips,
            "metrics": {name: each._asdict() for name, each in self.metrics.items()},
            "first": self.first.to_dict(),
            "second": self.second.to_dict(),
        }


def compare(
    first: Predictions,
    second: Predictions,
    truth: Truth,
    durations: Durations | None = None,
    *,
    bootstrap: int = 1000,
    confidence: float = 0.95,
    **options: Any,
) -> Comparison:
    """Score two systems on the same clips. The options are those of `score`."""
    require("The number of bootstrap samples", bootstrap, 2)
    a, b = (
        score(system, truth, durations, bootstrap=bootstrap, confidence=confidence, **options)
        for system in (first, second)
    )
    if odd := sorted(set(a.clip_ids) ^ set(b.clip_ids)):
        raise InputError(
            f"Only one of the systems has predictions for {some(odd)}. "
            "Predict them too, or remove them from the truth."
        )
    names = [name for name in a.summary if name in b.summary]
    if a.psds and b.psds and a.psds_mode != b.psds_mode:
        log.warning("PSDS is not compared: it is exact for one system and not for the other.")
        names = [name for name in names if name not in a.psds]
    if not names:
        raise InputError("The two systems have no metric in common. Give the same kind of output.")
    metrics = {}
    for name in names:
        low, high = interval(a.samples[name] - b.samples[name], confidence)
        x, y = a.summary[name], b.summary[name]
        # Two routes to the same value can differ by a rounding error, which is no win.
        ahead, behind = low > 1e-12, high < -1e-12
        metrics[name] = Difference(
            x, y, x - y, low, high, "first" if ahead else "second" if behind else None
        )
    return Comparison(a, b, metrics)
