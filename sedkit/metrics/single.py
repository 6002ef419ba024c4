"""One metric at a time, on data in memory and with no notices: for selection and tuning."""

from collections.abc import Mapping, Sequence

from sedkit.core.events import Events
from sedkit.core.scores import Scores
from sedkit.metrics import fscores
from sedkit.metrics.criteria import DCASE, PSDS1, Criteria, Settings
from sedkit.metrics.fscores import FScore
from sedkit.metrics.inputs import align, clip_durations, load_system, load_truth
from sedkit.metrics.psd_roc import Psds, psds_of_frames
from sedkit.metrics.reference import Reference
from sedkit.metrics.sweep import Frames

Seconds = Mapping[str, float] | None


def _frames(scores: Scores, truth: Events, durations: Seconds = None) -> tuple[Reference, Frames]:
    system, truth = align(load_system(scores, []), load_truth(truth, [])[0], [])
    assert system.scores is not None
    seconds = clip_durations(truth.clips, durations, None, system.scores)
    return Reference(truth, seconds), Frames(system.scores, truth.clips)


def _events(events: Events, truth: Events, durations: Seconds = None) -> tuple[Reference, Events]:
    system, truth = align(load_system(events, []), load_truth(truth, [])[0], [])
    return Reference(truth, clip_durations(truth.clips, durations, None, None)), system.lists[0]


def psds(
    scores: Scores, truth: Events, criteria: Criteria = PSDS1, durations: Seconds = None
) -> Psds:
    """PSDS over all thresholds. Without durations, a clip lasts until its scores end."""
    return psds_each(scores, truth, [criteria], durations)[0]


def psds_each(
    scores: Scores, truth: Events, criteria: Sequence[Criteria], durations: Seconds = None
) -> list[Psds]:
    """PSDS under several criteria, which share much of the work."""
    return psds_of_frames(*_frames(scores, truth, durations), criteria)


def event_f1(events: Events, truth: Events, settings: Settings = DCASE) -> FScore:
    return fscores.by_event(*_events(events, truth), settings)


def segment_f1(events: Events, truth: Events, settings: Settings = DCASE) -> FScore:
    return fscores.by_segment(*_events(events, truth), settings)


def intersection_f1(
    events: Events, truth: Events, settings: Settings = DCASE, durations: Seconds = None
) -> FScore:
    """With durations, a detection that starts after its clip has ended does not count."""
    return fscores.by_intersection(*_events(events, truth, durations), settings)


def best_thresholds(
    scores: Scores, truth: Events, settings: Settings = DCASE
) -> dict[str, tuple[float, float]]:
    """For each scored class that has truth: the threshold with the best event F1, and that F1."""
    return fscores.best_by_event(*_frames(scores, truth), settings)
