"""Bootstrap samples of the clips, and the intervals that they give."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sedkit.core.errors import InputError, some
from sedkit.core.ids import match_ids
from sedkit.metrics.criteria import require


class Interval(NamedTuple):
    low: float
    high: float


def interval(samples: np.ndarray, confidence: float) -> Interval:
    """The central share of the samples. Those in which the metric is undefined are left out."""
    defined = samples[~np.isnan(samples)]
    if not len(defined):
        raise InputError("No bootstrap sample holds a true event. Ask for more samples.")
    return Interval(*np.quantile(defined, [(1 - confidence) / 2, (1 + confidence) / 2]).tolist())


def draw(
    clips: Sequence[str], groups: Mapping[str, str], samples: int, seed: int
) -> tuple[np.ndarray, int]:
    """How often each (sample, clip) is drawn, after a row of ones; and the number of units.

    Whole groups are drawn, if there are any. The order of the clips does not matter.
    """
    require("The number of bootstrap samples", samples, 2)
    require("seed", seed, 0, 2**63)
    names = list(clips)
    if groups:
        partner = match_ids(clips, groups)
        if missing := [clip for clip in clips if clip not in partner]:
            raise InputError(
                f"There is no group for {some(missing)}. "
                "Give every clip a group, or draw single clips with --by-clip."
            )
        names = [groups[partner[clip]] for clip in clips]
    units, unit = np.unique(names, return_inverse=True)
    if len(units) < 2:
        remedy = "Draw single clips with --by-clip." if len(clips) > 1 else "Score more clips."
        raise InputError(
            f"A bootstrap needs two {'groups' if groups else 'clips'} or more. {remedy}"
        )
    rng = np.random.default_rng(seed)
    weights = np.ones((samples + 1, len(clips)))
    for row in weights[1:]:
        row[:] = np.bincount(rng.integers(len(units), size=len(units)), minlength=len(units))[unit]
    return weights, len(units)
