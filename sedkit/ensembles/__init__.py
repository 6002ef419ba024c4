"""Making one system of several. Only members that are models load torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sedkit.core.errors import InputError
from sedkit.core.files import PathLike
from sedkit.core.scores import Scores
from sedkit.ensembles.fitting import Plan
from sedkit.ensembles.folders import ensemble_scores
from sedkit.inference.detector import Detector
from sedkit.models.folder import CARD

__all__ = ["ensemble"]

Member = Detector | Scores | PathLike


def _is_scores(member: Member) -> bool:
    if not isinstance(member, str | Path):
        return isinstance(member, Scores)
    path = Path(member)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    marks = (CARD, f"model/{CARD}", "run.json", "checkpoints")
    return not any((path / mark).exists() for mark in marks)


def ensemble(
    members: Sequence[Member] | PathLike,
    output: PathLike | None = None,
    *,
    audio: PathLike | None = None,
    labels: PathLike | None = None,
    scores: Sequence[Scores | PathLike] = (),
    weights: str | Sequence[float] = "mean",
    select: bool = False,
    average: bool = False,
    method: str | None = None,
    metric: str = "psds1",
    raw: bool = False,
    skip_missing: bool = False,
    force: bool = False,
) -> Any:
    """Combine models into a model, or raw scores into `Scores`, and write that to `output`.

    With development `labels`, it ends by tuning, as `sedkit.tune` does by `method` and `metric`.

    Args:
        members: Models and ensembles, or score folders, stores and `Scores`.
        audio: The development recordings, for models.
        scores: Each member's raw scores on the development recordings, instead of `audio`.
        weights: `mean`, `learned` on the development data, or a number for each member.
        select: Keep only the members that improve `metric` on the development data.
        average: Average the networks' weights instead, which gives a single network. A run
            folder then stands for the checkpoints that it kept.
        raw: Leave combined scores without post-processing.
    """
    given: list[Any] = [members] if isinstance(members, str | Path) else list(members)
    plan = Plan(audio, labels, list(scores), weights, select, method, metric, skip_missing)
    output = None if output is None else Path(output)
    kinds = [_is_scores(member) for member in given]
    if not given:
        raise InputError("An ensemble needs members. Give two or more.")
    if any(kinds) and (average or not all(kinds)):
        raise InputError(
            f"{given[kinds.index(True)]}: is no model, as it has no {CARD}. "
            "Give only models or, without --average, only scores."
        )
    if all(kinds):
        return ensemble_scores(given, output, plan, raw, force)
    if raw:
        raise InputError("--raw is for score folders. For a model, pass it to sedkit predict.")
    from sedkit.ensembles.models import ensemble_models

    return ensemble_models(given, output, plan, average, force)
