"""Labelled recordings, or stored scores for them, on which a model is tuned or measured."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sedkit.core.errors import InputError, log, some
from sedkit.core.events import Events
from sedkit.core.files import PathLike
from sedkit.core.scores import Scores
from sedkit.corpora.sets import read_labelled
from sedkit.formats.labels import class_key
from sedkit.formats.scores import read_scores
from sedkit.inference.detector import Detector
from sedkit.metrics import PSDS1, PSDS2, event_f1
from sedkit.metrics.inputs import System, align, load_truth
from sedkit.metrics.psd_roc import psds_of_frames
from sedkit.postprocess import PostProcessing
from sedkit.postprocess.judge import line_up

NO_TIMES = "has no onsets and offsets. Give a table of events."


def _known(truth: Events, classes: Sequence[str], labels: object) -> Events:
    """The events of the model's classes, as it spells them."""
    spelt = {class_key(name): name for name in classes} | {name: name for name in classes}
    names = [spelt.get(name, spelt.get(class_key(name), name)) for name in truth.classes]
    unknown = [name for name in names if name not in classes]
    if len(unknown) == len(names):
        raise InputError(
            f"{labels}: has {some(names) or 'no events'}, but the classes to detect are "
            f"{some(classes)}. Give labels for those."
        )
    if unknown:
        log.warning(f"{labels}: ignored the classes that cannot be detected: {some(unknown)}.")
    return replace(truth, classes=tuple(names)).select(classes=set(names) - set(unknown))


@dataclass(frozen=True)
class Labelled:
    truth: Events
    files: list[Path]
    """One for each of the truth's clips."""

    @classmethod
    def read(
        cls, audio: PathLike, labels: PathLike, classes: Sequence[str], skip_missing: bool = False
    ) -> "Labelled":
        clips = read_labelled(Path(audio), Path(labels), skip_missing)
        if any(clip.events is None for clip in clips):
            raise InputError(f"{labels}: {NO_TIMES}")
        truth = Events.from_clips({clip.id: clip.events or () for clip in clips})
        return cls(_known(truth, classes, labels), [clip.path for clip in clips])

    def raw_scores(self, model: Detector) -> Scores:
        return replace(model.predict(self.files, raw=True), clips=self.truth.clips)


def read_probabilities(source: Scores | PathLike) -> Scores:
    if not isinstance(source, Scores) and not Path(source).exists():
        raise InputError(f"{source}: no such file or folder. Check the path.")
    scores = source if isinstance(source, Scores) else read_scores(source)
    if not (scores.values.min() >= 0 and scores.values.max() <= 1):
        raise InputError(f"{source}: has scores outside 0 to 1. Give probabilities, not logits.")
    return scores


def truth_for(scores: Scores, labels: Events | PathLike, skip_missing: bool = False) -> Events:
    """The labels of the clips that have scores."""
    notices: list[str] = []
    truth, timed, _ = load_truth(labels, notices)
    if not timed:
        raise InputError(f"{labels}: {NO_TIMES}")
    truth = _known(truth, scores.classes, labels)
    _, truth = align(System("The scores", scores), truth, notices, skip_missing)
    for notice in notices:
        log.warning(notice)
    return truth


def figures(
    raw: Scores,
    truth: Events,
    for_scores: PostProcessing,
    for_events: PostProcessing,
    grid: Sequence[float] | None = None,
) -> dict[str, float]:
    """PSDS1, PSDS2 and macro event F1."""
    first, second = psds_of_frames(*line_up(for_scores.apply(raw), truth), (PSDS1, PSDS2), grid)
    f1 = event_f1(for_events.events(raw), truth).macro
    return {"psds1": first.value, "psds2": second.value, "event_f1": f1}
