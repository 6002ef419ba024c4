"""The metrics of sound event detection. No torch."""

from sedkit.metrics.comparison import Comparison, compare
from sedkit.metrics.criteria import GRID_2022, MEDIAN_LENGTHS, PSDS1, PSDS2, Criteria, Settings
from sedkit.metrics.fscores import Counts, FScore
from sedkit.metrics.psd_roc import Curve, Psds
from sedkit.metrics.result import Result
from sedkit.metrics.scorer import score
from sedkit.metrics.single import (
    best_thresholds,
    event_f1,
    intersection_f1,
    psds,
    psds_each,
    segment_f1,
)

__all__ = [
    "GRID_2022",
    "MEDIAN_LENGTHS",
    "PSDS1",
    "PSDS2",
    "Comparison",
    "Counts",
    "Criteria",
    "Curve",
    "FScore",
    "Psds",
    "Result",
    "Settings",
    "best_thresholds",
    "compare",
    "event_f1",
    "intersection_f1",
    "psds",
    "psds_each",
    "score",
    "segment_f1",
]
