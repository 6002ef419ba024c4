"""Reading one set: a folder of audio, with or without labels."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sedkit.core.audio import audio_info, find_audio
from sedkit.core.clips import Clip
from sedkit.core.errors import InputError, log, some
from sedkit.core.events import Event
from sedkit.core.ids import match_ids
from sedkit.formats.labels import Labels, read_labels

_EXCERPT = re.compile(r"(.+)-\d{6}-\d{6}\.\w+")  # how DCASE 2024 names a MAESTRO recording's clips


class LabelledSet(NamedTuple):
    clips: list[Clip]
    rest: dict[str, Path]
    """Where each recording has its own label file: those that have none."""


def read_unlabelled(folder: Path) -> list[Clip]:
    return [Clip(name, path, audio_info(path)) for name, path in find_audio(folder).items()]


def read_labelled(folder: Path, labels: Path, skip_missing: bool = False) -> list[Clip]:
    """The clips that `labels` speaks for, in any format that `read_labels` reads."""
    clips, rest = read_set(folder, labels, skip_missing)
    if rest:
        log.warning(f"{folder}: {len(rest)} recordings have no label file and are not used.")
    return clips


def read_set(
    folder: Path, labels: Path, skip_missing: bool = False, soft: bool = False
) -> LabelledSet:
    """With `soft` the clips keep their confidences; otherwise what is above 0.5 is an event."""
    table = read_labels(labels)
    if labels.is_dir() and table.tags:
        folder = labels
    files = {folder.name: folder} if folder.is_file() else find_audio(folder)
    events, tags = _events(table, labels, soft), table.tags or {}
    listed = [*events, *tags]
    if not listed:
        raise InputError(f"{labels}: lists no clips. Add a row for each event or recording.")
    found = match_ids(listed, files)
    if table.anonymous and len(files) == 1 and not found:
        found = dict(zip(listed, files, strict=True))
        log.warning(f"{labels}: taken to be for {some(files)}, the only recording.")
    if missing := [name for name in listed if name not in found]:
        what = f"{labels}: {len(missing)} of {len(listed)} recordings are not in {folder}"
        if not found:
            remedy = " Name each label file after its recording." * table.per_recording
            raise InputError(
                f"{what}. It lists {some(missing, 3)}; the folder has {some(files, 3)}.{remedy}"
            )
        if not skip_missing:
            raise InputError(f"{what}: {some(missing)}. Add them, or pass --skip-missing.")
        log.warning(f"{what} and are left out: {some(missing)}.")
    used = set(found.values())
    rest = {name: path for name, path in files.items() if name not in used}
    if rest and not table.per_recording:
        log.warning(f"{folder}: {len(rest)} recordings have no row in {labels} and are not used.")
        rest = {}
    clips = [
        Clip(
            file,
            files[file],
            audio_info(files[file]),
            events=tuple(sorted(events[name])) if name in events else None,
            tags=tags.get(name),
            group=table.groups.get(name) or _cut_from(file),
        )
        for name, file in found.items()
    ]
    clips = _without_late_events(sorted(clips, key=lambda clip: clip.id), labels)
    return LabelledSet([with_confidences(clip) for clip in clips] if soft else clips, rest)


def with_confidences(clip: Clip) -> Clip:
    return replace(clip, confidences=tuple(event.confidence for event in clip.events or ()))


def _cut_from(file: str) -> str | None:
    """Overlapping clips of one recording must stay together when some are held out."""
    return match[1] if (match := _EXCERPT.fullmatch(file)) else None


def _events(table: Labels, path: Path, soft: bool) -> dict[str, list[Event]]:
    if table.events is None:
        if soft:
            raise InputError(f"{path}: has no times. Give clip labels as --weak-labels.")
        return {}
    if table.soft is None:
        events = table.events.by_clip().items()
        return {clip: [e._replace(confidence=1.0) for e in found] for clip, found in events}
    if not soft:
        log.warning(f"{path}: has confidences, so only what is above 0.5 counts as an event.")
        return table.soft.hardened().by_clip()
    levels = table.soft.confidence
    for level in levels[(levels < 0) | (levels > 1)][:1]:
        raise InputError(f"{path}: has a confidence of {level:g}. Give them from 0 to 1.")
    return table.soft.flattened().by_clip()


def _without_late_events(clips: list[Clip], labels: Path) -> list[Clip]:
    events = [(clip, event) for clip in clips for event in clip.events or ()]
    late = [(clip, event) for clip, event in events if event.onset >= clip.duration]
    if not late:
        return clips
    clip, event = late[0]
    what = (
        f"{labels}: {len(late)} of {len(events)} events start after their recording ends, such as "
        f"{event.label} at {event.onset:g} s in {clip.id}, which lasts {clip.duration:g} s"
    )
    if 2 * len(late) > len(events):
        raise InputError(f"{what}. Times must be seconds from the start of each file.")
    log.warning(f"{what}. They are left out.")
    return [
        replace(clip, events=tuple(e for e in clip.events or () if e.onset < clip.duration))
        for clip in clips
    ]
