"""The clips in which the systems go most wrong."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sedkit.core.audio import audio_info
from sedkit.core.events import Event, Events, encode, microseconds
from sedkit.metrics.reference import Reference
from sedkit.reporting.media import Media, excerpt
from sedkit.reporting.systems import Scored

LONGEST = 20.0  # seconds shown of a clip
STEPS = 50_000  # at which a longer clip is searched for its worst stretch


@dataclass(frozen=True)
class WorstClip:
    name: str
    start: float
    stop: float
    duration: float
    errors: dict[int, tuple[float, float]]
    """The missed and the false seconds in the whole clip, by the number of the system."""
    rows: dict[str, dict[int, list[Event]]]
    """For each class, the events shown, by the number of the system; 0 is the truth."""
    media: Media | None


def wrong_seconds(truth: Events, found: Events) -> np.ndarray:
    """(clip, 2): the seconds of true events not detected, and of detections not true."""
    reference, size = Reference(truth), len(truth.clips)
    track = reference.tracks[found.label, found.clip]
    overlap = reference.overlap(track, microseconds(found.onset), microseconds(found.offset))
    shared = np.bincount(found.clip[overlap.rows], overlap.shared, size)
    totals = (
        np.bincount(side.clip, microseconds(side.offset) - microseconds(side.onset), size)
        for side in (truth, found)
    )
    return np.stack([total - shared for total in totals], axis=1) / 1e6


def worst_clips(
    systems: Sequence[Scored], files: Mapping[str, Path], count: int
) -> list[WorstClip]:
    """By wrong seconds, summed over the systems. If some clips have audio, only those count."""
    sides, errors = {0: systems[0].truth}, {}
    for number, system in enumerate(systems, 1):
        if system.detections is not None:
            sides[number] = system.detections
            errors[number] = wrong_seconds(system.truth, system.detections)
    if not errors:
        return []
    clips, total = sides[0].clips, np.sum(list(errors.values()), axis=(0, 2))
    ranked = [clips[i] for i in np.argsort(-total, kind="stable") if total[i] > 0]
    chosen = [clip for clip in ranked if clip in files or not files][:count]
    events = {number: side.select(chosen).by_clip() for number, side in sides.items()}
    worst = []
    for name, row in zip(chosen, encode(chosen, clips), strict=True):
        own = {number: by_clip[name] for number, by_clip in events.items()}
        ends = [event.offset for side in own.values() for event in side]
        duration = max(*ends, *(system.seconds.get(name, 0) for system in systems))
        duration = audio_info(files[name]).duration if files else duration
        start = _worst_start(own, duration) if duration > LONGEST else 0.0
        stop = min(duration, start + LONGEST)
        rows: dict[str, dict[int, list[Event]]] = {}
        for number, side in own.items():
            for event in side:
                if event.offset > start and event.onset < stop:
                    rows.setdefault(event.label, {}).setdefault(number, []).append(event)
        media = excerpt(files[name], start, stop - start) if files else None
        wrong = {number: (each[row, 0], each[row, 1]) for number, each in errors.items()}
        worst.append(WorstClip(name, start, stop, duration, wrong, rows, media))
    return worst


def _worst_start(sides: Mapping[int, list[Event]], duration: float) -> float:
    """Where the stretch with the most wrong seconds starts; the middle one, of equals."""
    step = min(duration / STEPS, LONGEST)
    size, width = int(duration / step), int(LONGEST / step)
    wrong = np.zeros(size + 1, int)
    for label in {event.label for side in sides.values() for event in side}:
        active = np.zeros((len(sides), size), bool)
        for row, side in zip(active, sides.values(), strict=True):
            for event in side:
                if event.label == label:
                    row[int(event.onset / step) : int(event.offset / step) + 1] = True
        wrong[1:] += (active[1:] != active[0]).sum(axis=0).cumsum()
    within = np.append(wrong[width:] - wrong[:-width], -1)
    first = int(within.argmax())
    equals = int((within[first:] < within[first]).argmax())
    return round((first + equals // 2) * step, 1)
