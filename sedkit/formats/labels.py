"""Reading labels in any format, and DCASE's tables of events, clip labels and durations."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from sedkit.core.errors import InputError, log, some
from sedkit.core.events import Event, Events
from sedkit.core.files import PathLike
from sedkit.core.ids import split_id
from sedkit.formats.audacity import first_row, read_audacity
from sedkit.formats.folders import find_labels, recording_of
from sedkit.formats.jams import read_jams
from sedkit.formats.raven import is_raven, read_raven
from sedkit.formats.rows import Rows, check_labels, class_key, confidences, join, spellings
from sedkit.formats.table import (
    Table,
    find_header,
    is_timelike,
    parse_table,
    read_table,
    read_text,
    write_table,
)

__all__ = [
    "Labels",
    "class_key",
    "read_durations",
    "read_groups",
    "read_labels",
    "write_events",
    "write_tags",
]

STRONG = ("filename", "onset", "offset", "event_label")
WEAK = ("filename", "event_labels")
CLASSIFIED = ("filename", "event_label")
TIMES = ("onset", "offset")
LAYOUTS = (STRONG, WEAK, CLASSIFIED, TIMES)
GROUPS = ("filename", "group")
DURATIONS = ("filename", "duration")

# How pandas, R and databases write an empty cell. As a label beside real times, each is a word.
_BLANK = frozenset({"", "na", "nan", "n/a", "#n/a", "none", "null"})
_NAMELIKE = re.compile(r"file|record|audio|wav|clip|path|track|(\b|_)(name|id)\b", re.I)

Value = TypeVar("Value")


@dataclass(frozen=True)
class Labels:
    """What label files say: `events` if they have times, else `tags`.

    `groups` maps clips to the site or speaker in an optional `group` column, and `confidences`
    holds the optional `confidence` of each ``(clip, label)`` in a table without times.
    """

    events: Events | None = None
    tags: dict[str, tuple[str, ...]] | None = None
    groups: dict[str, str] = field(default_factory=dict)
    confidences: dict[tuple[str, str], float] = field(default_factory=dict)
    soft: Events | None = None
    """If confidences grade the events: every row as it was given, with nothing merged."""
    per_recording: bool = False
    """Whether these are recordings' own files, so that one without a file is unlabelled."""
    anonymous: bool = False
    """Whether this is a single file that does not name its recording."""

    @property
    def truth(self) -> Events | None:
        """The events that count as true: of soft labels, those with a confidence above 0.5."""
        return self.events if self.soft is None else self.soft.hardened()


def read_labels(path: PathLike, notices: list[str] | None = None) -> Labels:
    """Read a label file in any format, a folder of them, or one folder of audio for each class.

    Zero-length events are dropped and overlaps within a class are merged. The notices about
    that go to the log, or to `notices` if it is given.
    """
    path, found = Path(path), [] if notices is None else notices
    if path.is_dir():
        labels = _read_folder(path, found)
    elif isinstance(content := _read_file(path, found), Table):
        labels = _tags(content, found)
    else:
        labels = _joined([_named(content, path.name)], path, found)
        own = list(content.clips) == [""]
        labels = replace(labels, per_recording=own or is_raven(content.table), anonymous=own)
    if notices is None:
        for notice in found:
            log.warning(notice)
    return labels


def _read_file(path: Path, notices: list[str], in_folder: bool = False) -> Rows | Table:
    """A file's events, or its table if that has no times."""
    text, suffix = read_text(path), path.suffix.lower()
    if suffix == ".jams" or (suffix == ".json" and text.lstrip().startswith("{")):
        return read_jams(path, text)
    if suffix != ".json":
        # Audacity saves a track without labels as an empty file.
        empty = not text.strip() and (in_folder or suffix == ".txt")
        above = first_row(text)
        if empty or above == 0 or (above and not find_header(text, LAYOUTS)):
            return read_audacity(path, text)
    table = parse_table(path, text, LAYOUTS)
    if is_raven(table):
        return read_raven(table, notices)
    # Times under headings that are not known must not pass for a table without times.
    timelike = sum(map(is_timelike, table.header))
    if table.has("onset") or table.has("offset") or (timelike > 1 and not table.has(*WEAK)):
        return _events(table)
    return table


def _named(rows: Rows, file: str) -> Rows:
    """Rows with clip ids. `file` is their path in the folder, which keeps namesakes apart."""
    own, folder = recording_of(file), file[: file.rfind("/") + 1]
    if not folder and "" not in rows.clips and not is_raven(rows.table):
        return rows
    ids = {clip: clip if len(split_id(clip).parts) > 1 else folder + clip for clip in rows.clips}
    for clip in rows.clips if len(rows.clips) == 1 else ():
        if not clip or split_id(clip).parts[-1] == split_id(own).parts[-1]:
            ids[clip] = own
    return replace(
        rows,
        clip=[ids[clip] for clip in rows.clip],
        clips=list(ids.values()),
        groups={ids[clip]: group for clip, group in rows.groups.items()},
    )


def _read_folder(folder: Path, notices: list[str]) -> Labels:
    files, audio = find_labels(folder)
    if not files:
        return _class_folders(folder, audio)
    parts, found = [], list[str]()
    for name, path in files.items():
        if isinstance(rows := _read_file(path, found, in_folder=True), Table):
            raise InputError(f"{path}: has no onsets and offsets. Move it out of {folder}.")
        parts.append(_named(replace(rows, clips=rows.clips or [""]), name))
    notices += found[:3]
    if len(found) > 3:
        notices.append(f"{folder}: there are {len(found) - 3} more such notices on its files.")
    return replace(_joined(parts, folder, notices), per_recording=True)


def _class_folders(folder: Path, audio: list[str]) -> Labels:
    if not audio:
        raise InputError(f"{folder}: holds no label files and no audio files. Check the path.")
    if loose := [name for name in audio if "/" not in name]:
        raise InputError(
            f"{folder}: holds no label files named after its recordings, so it needs one "
            f"subfolder per class, but {some(loose)} lie outside any. Move them, or give labels."
        )
    return Labels(tags={name: (name.split("/")[0],) for name in audio})


def _joined(parts: list[Rows], source: Path, notices: list[str]) -> Labels:
    rows = join(parts, source, notices)
    lines: Sequence[object] = parts[0].table.lines
    if source.is_dir():
        lines = [f"{part.table.path.name}:{line}" for part in parts for line in part.table.lines]
    events, found = rows.cleaned(source, lines)
    soft = None
    if any(part.soft and (part.confidence != 1).any() for part in parts):
        graded = np.concatenate([np.where(part.soft, part.confidence, 1) for part in parts])
        soft = replace(rows, confidence=graded)
    notices += found
    groups = {clip: group for part in parts for clip, group in part.groups.items()}
    return Labels(events.select(classes=events.occurring), groups=groups, soft=soft)


def _groups(table: Table) -> dict[str, str]:
    return _per_clip(table, "group", table.text("group")) if table.has("filename", "group") else {}


def _per_clip(table: Table, column: str, values: Sequence[Value]) -> dict[str, Value]:
    """A column that has one value for each clip, on any of its rows."""
    found: dict[str, Value] = {}
    for row, (clip, value) in enumerate(zip(table.names("filename"), values, strict=True)):
        if value != "" and found.setdefault(clip, value) != value:
            raise table.error(
                row, f"{clip} has {column} {value} here, but {found[clip]} above. Keep one."
            )
    return found


def _events(table: Table) -> Rows:
    """DCASE's and AudioSet's tables, and a recording's own, which has no column of file names."""
    # The recordings could be named under a heading that is not known.
    needed = STRONG if any(map(_NAMELIKE.search, table.header)) else STRONG[1:]
    if missing := [column for column in needed if not table.has(column)]:
        raise InputError(
            f"{table.path}: has times but no '{missing[0]}' column, only {some(table.header, 10)}. "
            f"Name the columns {', '.join(STRONG)}, with times in seconds."
        )
    names = table.names("filename") if table.has("filename") else [""] * len(table.rows)
    clips = list(dict.fromkeys(names)) if table.has("filename") else [""]
    filled = [cell.lower() not in _BLANK for cell in table.text("onset")]
    if not all(filled):
        rest = zip(filled, table.text("offset"), table.text("event_label"), strict=True)
        filled = [timed or not {b.lower(), c.lower()} <= _BLANK for timed, b, c in rest]
    groups, table = _groups(table), table.take(filled)
    return Rows(
        table,
        [name for name, timed in zip(names, filled, strict=True) if timed],
        table.seconds("onset"),
        table.seconds("offset"),
        table.names("event_label"),
        confidences(table),
        clips,
        soft=True,
        groups=groups,
    )


def _tags(table: Table, notices: list[str]) -> Labels:
    if table.has("event_labels"):
        rows = [[tag.strip() for tag in cell.split(",")] for cell in table.text("event_labels")]
    else:
        rows = [[cell] for cell in table.text("event_label")]
    check_labels(table, rows)
    spelt = spellings((tag for row in rows for tag in row), table.path, notices)
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for clip, row, confidence in zip(
        table.names("filename"), rows, confidences(table).tolist(), strict=True
    ):
        found[clip].update((spelt[tag], confidence) for tag in row if tag)
    given = {(clip, label): c for clip in found for label, c in found[clip].items()}
    return Labels(
        tags={clip: tuple(labels) for clip, labels in found.items()},
        groups=_groups(table),
        confidences=given if table.has("confidence") else {},
    )


def read_durations(path: PathLike) -> dict[str, float]:
    """Each clip's length in seconds, from a table with the columns filename and duration."""
    table = read_table(path, DURATIONS)
    seconds = table.seconds("duration")
    for row in np.flatnonzero(seconds == 0)[:1]:
        raise table.error(row, "the duration is 0. Give the clip's length in seconds.")
    return _per_clip(table, "duration", seconds.tolist())


def read_groups(path: PathLike) -> dict[str, str]:
    """Each clip's site, speaker or the like, from a table with the columns filename and group."""
    table = read_table(path, GROUPS)
    return _per_clip(table, "group", table.names("group"))


def write_events(
    events: Events | Iterable[tuple[str, Iterable[Event]]], path: PathLike, format: str = "tsv"
) -> None:
    """Write a table of events, which may come clip by clip. A clip with none gets a row with
    only its name. tsv has exactly DCASE's four columns; csv and json add `confidence`."""
    header = STRONG if format == "tsv" else (*STRONG, "confidence")

    def rows() -> Iterator[Sequence[object]]:
        for clip, found in events.by_clip().items() if isinstance(events, Events) else events:
            e = None
            for e in found:
                yield clip, round(e.onset, 6), round(e.offset, 6), e.label, round(e.confidence, 6)
            if e is None:
                yield clip, None, None, None, None

    write_table(path, header, (row[: len(header)] for row in rows()), format)


def write_tags(tags: Mapping[str, Iterable[str]], path: PathLike) -> None:
    """Write DCASE's weak table, in which commas join a clip's labels."""
    listed = {clip: list(labels) for clip, labels in tags.items()}
    if bad := sorted({label for labels in listed.values() for label in labels if "," in label}):
        raise InputError(f"{path}: commas separate the labels here, so rename '{bad[0]}'.")
    write_table(path, WEAK, ((clip, ",".join(labels)) for clip, labels in listed.items()))
