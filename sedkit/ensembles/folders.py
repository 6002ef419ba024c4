"""Ensembles of stored scores. No torch."""

from collections.abc import Sequence
from pathlib import Path

from sedkit.core.errors import InputError, log
from sedkit.core.files import PathLike
from sedkit.core.scores import Scores
from sedkit.ensembles.fitting import (
    Plan,
    announce,
    check_classes,
    combine,
    fit_weights,
    read_members,
)
from sedkit.formats.scores import check_score_folder, write_scores, write_store
from sedkit.postprocess import PostProcessing
from sedkit.postprocess.mixing import mean_frame
from sedkit.postprocess.tuning import tune_postprocessing


def _check_output(output: Path, force: bool) -> None:
    if output.suffix != ".scores":
        check_score_folder(output)
    if (any(output.iterdir()) if output.is_dir() else output.exists()) and not force:
        raise InputError(f"{output}: already exists. Choose another name, or pass --force.")


def ensemble_scores(
    members: Sequence[Scores | PathLike], output: Path | None, plan: Plan, raw: bool, force: bool
) -> Scores:
    plan.check(len(members))
    if plan.audio:
        raise InputError("Score folders need no --audio. Give --labels, with --scores if need be.")
    if output:
        _check_output(output, force)
    parts = read_members(members)
    weights, steps = plan.given_weights(len(parts)), list(map(mean_frame, parts))
    settings = None
    if plan.labels is not None:
        development, truth = plan.stored_development(None if plan.scores else parts)
        if not plan.scores:
            log.warning("The result is fitted to the labelled clips, so do not test it on them.")
        for source, own, part in zip(plan.scores, development, parts, strict=False):
            check_classes([source, members[0]], [own.classes, part.classes])
            if not 0.9 < mean_frame(own) / mean_frame(part) < 1.1:
                raise InputError(f"{source}: has another frame rate than its member. Order alike.")
        weights = fit_weights(plan, development, truth, steps)
        if not raw:
            settings, _ = tune_postprocessing(
                combine(development, weights, steps),
                truth,
                PostProcessing(),
                method=plan.method,
                metric=plan.metric,
            )
    announce(members, weights)
    scores = combine(parts, weights, steps)
    scores = settings.apply(scores) if settings else scores
    if output:
        (write_store if output.suffix == ".scores" else write_scores)(scores, output)
    return scores
