"""Reading one set: a folder of audio, with or without labels."""

from dataclasses import replace
from pathlib import Path

from sedkit.core.audio import audio_info, find_audio
from sedkit.core.clips import Clip
from sedkit.core.errors import InputError, log, some
from sedkit.core.ids import match_ids
from sedkit.formats.labels import read_labels


def read_unlabelled(folder: Path) -> list[Clip]:
    return [Clip(name, path, audio_info(path)) for name, path in find_audio(folder).items()]


def read_labelled(folder: Path, labels: Path, skip_missing: bool = False) -> list[Clip]:
    """The clips that `labels` lists: a strong or weak table, or one folder per class."""
    if labels.is_dir():
        return _read_class_folders(labels)
    table, files = read_labels(labels), find_audio(folder)
    events = {} if table.events is None else table.events.by_clip()
    tags = table.tags or {}
    listed = [*events, *tags]
    if not listed:
        raise InputError(f"{labels}: lists no clips. Add a row for each event or recording.")
    found = match_ids(listed, files)
    if missing := [name for name in listed if name not in found]:
        what = f"{labels}: {len(missing)} of {len(listed)} recordings are not in {folder}"
        if not found:
            raise InputError(
                f"{what}. It lists {some(missing, 3)}; the folder has {some(files, 3)}."
            )
        if not skip_missing:
            raise InputError(f"{what}: {some(missing)}. Add them, or pass --skip-missing.")
        log.warning(f"{what} and are left out: {some(missing)}.")
    if unlisted := len(files) - len(found):
        log.warning(f"{folder}: {unlisted} recordings have no row in {labels} and are not used.")
    clips = [
        Clip(
            file,
            files[file],
            audio_info(files[file]),
            events=tuple(sorted(events[name])) if name in events else None,
            tags=tags.get(name),
            group=table.groups.get(name) or None,
        )
        for name, file in found.items()
    ]
    return _without_late_events(sorted(clips, key=lambda clip: clip.id), labels)


def _read_class_folders(folder: Path) -> list[Clip]:
    clips = read_unlabelled(folder)
    if loose := [clip.id for clip in clips if "/" not in clip.id]:
        raise InputError(
            f"{folder}: labels given as a folder need one subfolder per class, but {some(loose)} "
            "lie outside any. Move them, or give a label table."
        )
    return [replace(clip, tags=(clip.id.split("/")[0],)) for clip in clips]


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
