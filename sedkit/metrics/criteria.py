"""The parameters of the metrics. The defaults are those of DCASE Task 4."""

from dataclasses import dataclass

from sedkit.core.errors import InputError


def require(name: str, value: float, low: float, high: float = 1e5, above: bool = False) -> None:
    """Check that a setting lies between two bounds; `above` rules out the lower one."""
    if not (low < value <= high if above else low <= value <= high):
        least = f"above {low:g}" if above else f"from {low:g}"
        raise InputError(f"{name} is {value}. Give a number {least}, up to {high:g}.")


@dataclass(frozen=True)
class Criteria:
    """What PSDS counts (Bilen et al., 2020).

    `dtc`, `gtc` and `cttc` are the shares of overlap that make a detection pass, an event a hit
    and a false positive a cross-trigger. `alpha_ct` weighs cross-triggers, `alpha_st` the spread
    between classes, and `e_max` is the highest rate of false positives per hour.
    """

    dtc: float = 0.7
    gtc: float = 0.7
    cttc: float = 0.3
    alpha_ct: float = 0.0
    alpha_st: float = 1.0
    e_max: float = 100.0

    def __post_init__(self) -> None:
        for name in ("dtc", "gtc", "cttc"):
            require(name, getattr(self, name), 0, 1, above=True)
        require("alpha_ct", self.alpha_ct, 0)
        require("alpha_st", self.alpha_st, 0)
        require("e_max", self.e_max, 0, 1e9, above=True)


PSDS1 = Criteria()
PSDS2 = Criteria(dtc=0.1, gtc=0.1, cttc=0.3, alpha_ct=0.5)
GRID_2022 = tuple(percent / 100 for percent in range(1, 100, 2))
MEDIAN_LENGTHS = (
    *(i / 20 for i in range(20)),
    *(i / 10 for i in range(10, 20)),
    *(i / 5 for i in range(10, 15)),
    *(i / 2 for i in range(6, 11)),
)
"""Forty lengths from 0 to 5 seconds, in steps that widen."""


@dataclass(frozen=True)
class Settings:
    """The parameters of every metric but PSDS. Times are seconds.

    Event F1 allows onsets to be off by `collar`, and offsets by that or by `offset_fraction` of
    the true length. `dtc` and `gtc` are for intersection F1, and with `cttc` for the confusion
    table. `max_fpr` and `pooling` (of the frames in a segment: mean or max) are for mpAUC.
    """

    collar: float = 0.2
    offset_fraction: float = 0.2
    segment: float = 1.0
    dtc: float = 0.5
    gtc: float = 0.5
    cttc: float = 0.3
    max_fpr: float = 0.1
    pooling: str = "mean"

    def __post_init__(self) -> None:
        require("collar", self.collar, 0)
        require("offset_fraction", self.offset_fraction, 0)
        require("segment", self.segment, 0.001)
        for name in ("dtc", "gtc", "cttc", "max_fpr"):
            require(name, getattr(self, name), 0, 1, above=True)
        if self.pooling not in ("mean", "max"):
            raise InputError(f"pooling is '{self.pooling}'. Choose from: mean, max.")


DCASE = Settings()
