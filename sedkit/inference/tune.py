"""Tuning a model's post-processing."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from sedkit.core.errors import InputError, some
from sedkit.core.events import Events
from sedkit.core.files import PathLike
from sedkit.core.scores import Scores
from sedkit.inference.detector import Detector, check_output, store
from sedkit.inference.development import Labelled, figures, read_probabilities, truth_for
from sedkit.inference.model import load_detector
from sedkit.postprocess.tuning import check_choices, tune_postprocessing

AnyDetector = TypeVar("AnyDetector", bound=Detector)


def tune(
    model: Detector | PathLike,
    *,
    labels: PathLike,
    audio: PathLike | None = None,
    scores: Scores | PathLike | None = None,
    output: PathLike | None = None,
    method: str | None = None,
    metric: str = "psds1",
    grid: Sequence[float] | None = None,
    skip_missing: bool = False,
    force: bool = False,
) -> Detector:
    """A model or ensemble with its post-processing chosen on development data.

    Args:
        audio: The folder of the recordings that `labels` lists.
        scores: The model's raw scores for them, instead of `audio`.
        output: Where to save the result, if anywhere. It may be the model's own folder; any
            other model is replaced only with `force`.
        method: `median` or `csebb`. By default each class's scores get the better one.
        metric: `psds1`, `psds2` or `f1`, for scores. Events are always tuned for event F1.
        grid: Thresholds on which to take PSDS, such as `GRID_2022`, instead of all.
    """
    check_choices(method, metric)
    if (audio is None) == (scores is None):
        raise InputError("Give either the development audio (--audio) or its scores (--scores).")
    if output is not None:
        own = isinstance(model, str | Path) and Path(model).resolve() == Path(output).resolve()
        check_output(Path(output), force or own)
    model = load_detector(model)
    if scores is None:
        assert audio is not None
        labelled = Labelled.read(audio, labels, model.classes, skip_missing)
        raw, truth = labelled.raw_scores(model), labelled.truth
    else:
        raw = read_probabilities(scores)
        check_scores(model, raw, scores)
        truth = truth_for(raw, labels, skip_missing)
    model = tuned(model, raw, truth, method, metric, grid)
    if output is not None:
        store(model, Path(output))
    return model


def check_scores(model: Detector, raw: Scores, source: object) -> None:
    """Lengths are tuned in frames, so stored scores must have the model's."""
    longest = raw[raw.clips[raw.ends.argmax()]][0]
    step = longest[1] - longest[0]
    if set(raw.classes) != set(model.classes) or abs(step - model.frame_seconds) > 6e-4:
        raise InputError(
            f"{source}: has {some(raw.classes)} in frames of {step:.3g} s, but the model has "
            f"{some(model.classes)} in frames of {model.frame_seconds:.3g} s. "
            "Give this model's scores, from sedkit predict --raw."
        )


def tuned(
    model: AnyDetector,
    raw: Scores,
    truth: Events,
    method: str | None,
    metric: str,
    grid: Sequence[float] | None = None,
) -> AnyDetector:
    """The model's provenance gains the development figures before and after."""
    before = model.card.for_scores, model.card.for_events
    after = tune_postprocessing(
        raw, truth, before[0], start_events=before[1], method=method, metric=metric, grid=grid
    )
    record = {
        "method": method,
        "metric": metric,
        "psds_mode": "exact" if grid is None else "operating_points",
        "clips": len(truth.clips),
        "before": figures(raw, truth, *before, grid),
        "after": figures(raw, truth, *after, grid),
    }
    provenance = model.card.provenance | {"tuning": record}
    return model.with_card(for_scores=after[0], for_events=after[1], provenance=provenance)
