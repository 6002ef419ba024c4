"""Building an ensemble of models."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np

from sedkit.core.errors import InputError, log
from sedkit.core.files import PathLike
from sedkit.ensembles.averaging import averaged, check_related, checkpoints
from sedkit.ensembles.fitting import (
    Plan,
    announce,
    check_classes,
    combine,
    fit_weights,
    select_greedily,
)
from sedkit.inference.detector import Detector, check_output, store
from sedkit.inference.development import Labelled
from sedkit.inference.ensemble import Ensemble, EnsembleCard
from sedkit.inference.model import load_detector
from sedkit.inference.tune import check_scores, tuned
from sedkit.postprocess.tuning import quick_figure


def ensemble_models(
    members: Sequence[Detector | PathLike],
    output: Path | None,
    plan: Plan,
    average: bool,
    force: bool,
) -> Detector:
    if average:
        members = [
            each
            for member in members
            for each in (checkpoints(Path(member)) if isinstance(member, str | Path) else [member])
        ]
    plan.check(len(members))
    if plan.labels is not None and not (plan.audio or plan.scores):
        raise InputError("--labels needs --audio. Give both.")
    if average and (plan.learns or plan.scores):
        raise InputError("--average takes neither --weights learned nor --scores. Leave them out.")
    if output:
        check_output(output, force)
    names = [m if isinstance(m, str | Path) else f"Member {n}" for n, m in enumerate(members, 1)]
    models = [load_detector(member) for member in members]
    check_classes(names, [model.classes for model in models])
    labelled = None
    if plan.audio and plan.labels:
        labelled = Labelled.read(plan.audio, plan.labels, models[0].classes, plan.skip_missing)
    model = (_average if average else _mix)(names, models, plan, labelled)
    if plan.labels is None:
        log.info("The post-processing is a member's. Choose the result's own with sedkit tune.")
    if output:
        store(model, output)
    return model


def _mix(
    names: Sequence[object], models: list[Detector], plan: Plan, labelled: Labelled | None
) -> Detector:
    weights, steps = plan.given_weights(len(models)), [model.frame_seconds for model in models]
    if labelled:
        parts, truth = [labelled.raw_scores(model) for model in models], labelled.truth
    elif plan.scores:
        parts, truth = plan.stored_development()
        for model, part, source in zip(models, parts, plan.scores, strict=True):
            check_scores(model, part, source)
    if plan.labels is not None:
        weights = fit_weights(plan, parts, truth, steps)
    announce(names, weights)
    kept = tuple(models[index] for index in np.flatnonzero(weights))
    # Lengths are in frames, so only this member's settings mean the same in the ensemble.
    finest = min(kept, key=lambda model: model.frame_seconds)
    card = EnsembleCard(
        classes=models[0].classes,
        weights=tuple((weights[weights > 0] / weights.sum()).tolist()),
        for_scores=finest.card.for_scores,
        for_events=finest.card.for_events,
        provenance={"sedkit": version("sedkit")},
    )
    if plan.labels is None:
        return Ensemble(kept, card)
    raw = combine(parts, weights, steps)
    return tuned(Ensemble(kept, card), raw, truth, plan.method, plan.metric)


def _average(
    names: Sequence[object], members: list[Detector], plan: Plan, labelled: Labelled | None
) -> Detector:
    models, weights = check_related(names, members), plan.given_weights(len(members))
    if labelled and plan.select:

        def figure(mask: np.ndarray) -> float:
            raw = labelled.raw_scores(averaged(models, weights * mask))
            return quick_figure(raw, labelled.truth, plan.metric)

        weights *= select_greedily(len(models), figure)
    announce(names, weights)
    model = averaged(models, weights)
    # These describe a single checkpoint.
    outdated = ("development", "tuning", "selected_step")
    provenance = {k: v for k, v in model.card.provenance.items() if k not in outdated}
    model = model.with_card(provenance=provenance | {"averaged": int(np.count_nonzero(weights))})
    if not labelled:
        return model
    return tuned(model, labelled.raw_scores(model), labelled.truth, plan.method, plan.metric)
