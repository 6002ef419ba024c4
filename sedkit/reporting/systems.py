"""The systems of a report: their names, scores and detections."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sedkit.core.errors import InputError, some
from sedkit.core.events import Events
from sedkit.core.files import PathLike
from sedkit.metrics import Result, score
from sedkit.metrics.inputs import Predictions, System, Truth, align, load_system, load_truth


@dataclass(frozen=True)
class Scored:
    name: str
    result: Result
    truth: Events
    """Of the scored clips, numbered as `detections` is."""
    detections: Events | None
    """Those that F1 was computed from, if they and the truth have times."""
    seconds: dict[str, float]
    """Where each clip's frame scores end, if there are any."""


def named(predictions: Any) -> dict[str, Predictions]:
    """Paths are named by the parts in which they differ, and anything else by its place."""
    if isinstance(predictions, Mapping):
        systems = dict(predictions)
    else:
        several = isinstance(predictions, Sequence) and not isinstance(predictions, str)
        given = list(predictions) if several else [predictions]
        names = [f"System {number}" for number in range(1, len(given) + 1)]
        if given and all(isinstance(each, str | Path) for each in given):
            paths = [Path(each).absolute() for each in given]
            shared = os.path.commonpath([path.parent for path in paths])
            names = [path.relative_to(shared).as_posix() for path in paths]
        systems = dict(zip(names, given, strict=True))
    if not systems:
        raise InputError("A report needs predictions. Give those of one system or more.")
    return systems


def score_systems(
    predictions: Mapping[str, Predictions],
    truth: Truth,
    audio: PathLike | None,
    recorded: Collection[str],
    bootstrap: int,
    options: Mapping[str, Any],
) -> list[Scored]:
    """All are scored on the same clips and bootstrap samples. As in `score`, `audio` gives the
    durations, but only if no table does and the scored clips are all among the `recorded`."""
    listed, timed, _ = load_truth(truth, [])
    skip_missing, classes = options.get("skip_missing", False), options.get("classes")
    systems: list[Scored] = []
    for name, given in predictions.items():
        system, events = align(load_system(given, []), listed, [], skip_missing, classes)
        if systems and (odd := sorted(set(events.clips) ^ set(systems[0].truth.clips))):
            raise InputError(
                f"Only one of {systems[0].name} and {name} has predictions for {some(odd)}. "
                "Predict them too, or remove them from the truth."
            )
        measured = options.get("durations") is None and all(c in recorded for c in events.clips)
        scores = system.scores
        result = score(
            given if scores is None else scores,  # frame scores are slow to read twice
            truth,
            audio=audio if measured else None,
            bootstrap=bootstrap if len(events.clips) > 1 else 0,
            **options,
        )
        found = _detections(system, result.parameters["threshold"])
        found = found.select(events.clips, events.classes) if found is not None else None
        ends = {} if scores is None else dict(zip(scores.clips, scores.ends.tolist(), strict=True))
        systems.append(Scored(name, result, events, found if timed else None, ends))
    return systems


def _detections(system: System, threshold: Any) -> Events | None:
    if system.scores is not None:
        return system.scores.to_events(threshold)
    if len(system.lists) > 1:
        return None if threshold is None else system.lists[system.thresholds.index(threshold)]
    events = system.lists[0]
    if not system.timed:
        return None
    return events if threshold is None else events.take(events.confidence > threshold)
