"""Scoring a system with every metric that its output allows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from sedkit.core.errors import InputError, log, some
from sedkit.core.events import Events, encode
from sedkit.core.files import PathLike
from sedkit.core.scores import Threshold
from sedkit.formats.labels import read_groups
from sedkit.metrics import fscores, ranking
from sedkit.metrics.bootstrap import draw
from sedkit.metrics.criteria import DCASE, PSDS1, PSDS2, Criteria, Settings, require
from sedkit.metrics.inputs import (
    Durations,
    Predictions,
    System,
    Truth,
    align,
    clip_durations,
    load_system,
    load_truth,
)
from sedkit.metrics.psd_roc import psds_of_frames, psds_of_points
from sedkit.metrics.reference import Reference
from sedkit.metrics.result import Result
from sedkit.metrics.sweep import Frames

FEW_UNITS = 10  # with fewer, a percentile interval is clearly too narrow


def score(
    predictions: Predictions,
    truth: Truth,
    durations: Durations | None = None,
    *,
    audio: PathLike | None = None,
    threshold: Threshold | None = None,
    criteria: Criteria | None = None,
    grid: Sequence[float] | None = None,
    median_lengths: Sequence[float] | None = None,
    best_thresholds: bool = False,
    settings: Settings = DCASE,
    classes: Iterable[str] | None = None,
    skip_missing: bool = False,
    bootstrap: int = 0,
    groups: Mapping[str, str] | PathLike | None = None,
    confidence: float = 0.9,
    seed: int = 0,
) -> Result:
    """Score predictions on the clips that the truth lists.

    Args:
        predictions: Frame scores, one system's events or clip labels, a list of event lists
            (operating points), or the path of any of these.
        truth: Events or clip labels, or the path of their table.
        durations: Seconds for each clip, or the path of their table. By default they come from
            the files in `audio`, or else from where each clip's scores end.
        threshold: For F1, one or one per class; 0.5 by default. It also picks among tables that
            have thresholds in their names, and drops events whose confidence is not above it.
        criteria: A further PSDS to compute, named `psds`.
        grid: Thresholds to use for PSDS instead of all, such as `GRID_2022`.
        median_lengths: Seconds, such as `MEDIAN_LENGTHS`. Adds median-filter-independent PSDS.
        best_thresholds: Also find each class's best threshold for event F1.
        classes: Score only these.
        skip_missing: Leave out the listed clips that the predictions lack.
        bootstrap: How many samples to draw for intervals.
        groups: Each clip's group, or a table of them, to draw whole groups. By default the
            truth's `group` column, if it has one; `{}` draws single clips.
    """
    require("confidence", confidence, 0.5, 0.999)
    for length in median_lengths or ():
        require("A median filter's length", length, 0)
    if grid is not None and not (len(grid) and np.isfinite(grid).all()):
        raise InputError("The grid of thresholds must hold at least one number, and no NaN.")
    notices: list[str] = []
    listed, timed, own_groups = load_truth(truth, notices)
    system, events = align(
        load_system(predictions, notices), listed, notices, skip_missing, classes
    )
    timed = timed and system.timed
    frames = None if system.scores is None else Frames(system.scores, events.clips)
    if (grid is not None or median_lengths or best_thresholds) and not (frames and timed):
        raise InputError(
            "A grid, median filters and best thresholds need frame scores and a truth with times. "
            "Give those, or leave the option out."
        )
    if criteria and not (timed and (frames or system.has_points)):
        raise InputError("PSDS needs frame scores or operating points, and a truth with times.")
    seconds = clip_durations(events.clips, durations, audio, system.scores)
    if seconds is None and system.has_points and timed:
        raise InputError(
            f"{system.name}: PSDS counts false positives per hour, so it needs each clip's length. "
            "Give --durations FILE or --audio DIR."
        )
    given = "audio" if audio is not None else "table" if durations is not None else None
    parameters: dict[str, Any] = {"durations": given or ("scores" if frames else None)}
    weights = None
    if bootstrap:
        groups = own_groups if groups is None else groups
        groups = groups if isinstance(groups, Mapping) else read_groups(groups)
        weights, units = draw(events.clips, groups, bootstrap, seed)
        by = "group" if groups else "clip"
        parameters["bootstrap"] = {"samples": bootstrap, "by": by, "units": units}
        parameters["bootstrap"] |= {"confidence": confidence, "seed": seed}
        if units < FEW_UNITS:
            notices.append(f"With only {units} {by}s to draw from, the intervals are too narrow.")
    reference = Reference(events, seconds, weights)
    if seconds is not None and timed:
        parameters["hours"] = float(reference.hours[0])
        _check_lengths(reference, frames, notices)

    detections, parameters["threshold"] = _detections(system, events, threshold, notices)
    counts = dict(zip(events.classes, reference.counts[0].tolist(), strict=True))
    result = Result(events.clips, len(listed.clips), counts, parameters)
    if timed and (frames or system.has_points):
        named = {"psds1": PSDS1, "psds2": PSDS2} | ({"psds": criteria} if criteria else {})
        result = _with_psds(result, reference, frames or system.lists, named, grid, median_lengths)
    if timed and detections is not None:
        result = _with_f_scores(result, reference, detections, settings)
    if timed and frames:
        if mpauc := ranking.mpauc(reference, frames, settings):
            result.means["mpauc"] = mpauc
        parameters["mpauc"] = _some_of(settings, "segment", "max_fpr", "pooling")
        if best_thresholds:
            result.best_thresholds.update(fscores.best_by_event(reference, frames, settings))
    if detections is not None:
        _add_clip_metrics(result, reference, frames, detections, system)
    for notice in notices:
        log.warning(notice)
    return replace(result, notices=tuple(notices))


def _some_of(settings: Settings, *names: str) -> dict[str, Any]:
    return {name: getattr(settings, name) for name in names}


def _check_lengths(reference: Reference, frames: Frames | None, notices: list[str]) -> None:
    """Times that do not fit the durations often mean another unit, or scores cut short."""
    if frames:
        ends = frames.scores.ends[encode(reference.clips, frames.scores.clips)]
        if short := [reference.clips[i] for i in np.flatnonzero(reference.durations > ends + 1)]:
            notices.append(
                f"The scores of {len(short)} clip(s) stop over 1 s before the clip's end: "
                f"{some(short)}. The rest of each counts as time in which nothing is detected."
            )
    events = reference.events
    late = events.clip[events.onset >= reference.durations[events.clip]]
    if len(late):
        clips = some(reference.clips[clip] for clip in dict.fromkeys(late.tolist()))
        notices.append(
            f"{len(late)} true event(s) start after their clip's end, and still count: {clips}. "
            "Check that times and durations are in seconds."
        )


def _detections(
    system: System, truth: Events, threshold: Threshold | None, notices: list[str]
) -> tuple[Events | None, Any]:
    """The one list of detections that F1 is computed from, and the threshold behind it."""
    if system.scores is not None:
        threshold = 0.5 if threshold is None else threshold
        events = system.scores.to_events(threshold).select(truth.clips, truth.classes)
        if isinstance(threshold, int | float):
            return events, threshold
        return events, dict(
            zip(system.scores.classes, system.scores.thresholds(threshold).tolist(), strict=True)
        )
    if threshold is not None and not (isinstance(threshold, int | float) and threshold < np.inf):
        raise InputError(f"{system.name}: holds no frame scores, so give one number as threshold.")
    if len(system.lists) == 1:
        events = system.lists[0]
        if threshold is None:
            return events, None
        if (events.confidence == 1).all():
            notices.append(f"{system.name}: has no confidences, so the threshold changes nothing.")
            return events, None
        return events.take(events.confidence > threshold), threshold
    if not system.thresholds:
        notices.append(f"{system.name}: states no thresholds in file names, so there is no F1.")
        return None, None
    distance = np.round(
        abs(np.array(system.thresholds) - (0.5 if threshold is None else threshold)), 9
    )
    nearest = int(distance.argmin())
    if distance[nearest]:
        notices.append(f"F1 is from the table nearest in threshold, {system.thresholds[nearest]}.")
    return system.lists[nearest], system.thresholds[nearest]


def _with_psds(
    result: Result,
    reference: Reference,
    source: Frames | list[Events],
    named: dict[str, Criteria],
    grid: Sequence[float] | None,
    median_lengths: Sequence[float] | None,
) -> Result:
    criteria, parameters = list(named.values()), result.parameters
    parameters |= {name: asdict(each) for name, each in named.items()}
    if not isinstance(source, Frames):
        parameters["operating_points"] = len(source)
        found = dict(zip(named, psds_of_points(reference, source, criteria), strict=True))
        return replace(result, psds_mode="operating_points", psds=found)
    found = dict(zip(named, psds_of_frames(reference, source, criteria, grid), strict=True))
    if median_lengths:
        parameters["median_lengths"] = [float(length) for length in median_lengths]
        pooled = psds_of_frames(reference, source, criteria, grid, median_lengths)
        found |= {f"mi_{name}": each for name, each in zip(named, pooled, strict=True)}
    if grid is not None:
        parameters |= {"operating_points": len(grid), "grid": [float(level) for level in grid]}
    return replace(result, psds_mode="exact" if grid is None else "operating_points", psds=found)


def _with_f_scores(
    result: Result, reference: Reference, detections: Events, settings: Settings
) -> Result:
    for name, measure, used in (
        ("event_f1", fscores.by_event, ("collar", "offset_fraction")),
        ("segment_f1", fscores.by_segment, ("segment",)),
        ("intersection_f1", fscores.by_intersection, ("dtc", "gtc")),
    ):
        result.f_scores[name] = measure(reference, detections, settings)
        result.parameters[name] = _some_of(settings, *used)
    result.parameters["confusion"] = _some_of(settings, "dtc", "gtc", "cttc")
    return replace(result, confusion=fscores.confusion(reference, detections, settings))


def _add_clip_metrics(
    result: Result, reference: Reference, frames: Frames | None, detections: Events, system: System
) -> None:
    """A clip's score for a class is its highest frame score, or its highest confidence."""
    shape = len(reference.clips), len(reference.classes)
    found, scores = np.zeros(shape, bool), np.full(shape, -np.inf)
    found[detections.clip, detections.label] = True
    result.f_scores["clip_f1"] = fscores.by_clip(reference, found)
    if frames:
        labels = encode(frames.scores.classes, reference.classes)
        scores[:, labels[labels >= 0]] = frames.peaks(frames.scores.values)[:, labels >= 0]
    else:
        events = system.lists[0] if len(system.lists) == 1 else detections
        np.maximum.at(scores, (events.clip, events.label), events.confidence)
    # Ranking needs real scores. A bare list of labels still has a top class where it names one.
    graded = frames is not None or (events.confidence != 1).any()
    if graded and (precision := ranking.mean_average_precision(reference, scores)):
        result.means["map"] = precision
    if graded or not system.timed:
        result.means["accuracy"] = ranking.accuracy(reference, scores)
