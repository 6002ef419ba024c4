"""DCASE tables: strong labels and detections, clip labels, and durations."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from sedkit.core.errors import InputError, log, some
from sedkit.core.events import Events, encode, microseconds
from sedkit.core.files import PathLike
from sedkit.formats.table import Table, read_table, write_table

STRONG = ("filename", "onset", "offset", "event_label")
WEAK = ("filename", "event_labels")
CLASSIFIED = ("filename", "event_label")
GROUPS = ("filename", "group")
DURATIONS = ("filename", "duration")

# How pandas, R and databases write an empty cell. As a label beside real times, each is a word.
_BLANK = frozenset({"", "na", "nan", "n/a", "#n/a", "none", "null"})
_TIMELIKE = re.compile(r"start|begin|stop|onset|offset|time|(\b|_)(end|from|to|t[01])(\b|_)", re.I)

Value = TypeVar("Value")


@dataclass(frozen=True)
class Labels:
    """What a label table says: `events` if it has times, else `tags`.

    `groups` maps clips to the site or speaker in an optional `group` column, and `confidences`
    holds the optional `confidence` of each ``(clip, label)`` in a table without times.
    """

    events: Events | None = None
    tags: dict[str, tuple[str, ...]] | None = None
    groups: dict[str, str] = field(default_factory=dict)
    confidences: dict[tuple[str, str], float] = field(default_factory=dict)


def read_labels(path: PathLike, notices: list[str] | None = None) -> Labels:
    """Read a table of events, or of clip labels, as its header says.

    Zero-length events are dropped and overlaps within a class are merged. The notices about
    that go to the log, or to `notices` if it is given.
    """
    table = read_table(path, STRONG, WEAK, CLASSIFIED)
    found = [] if notices is None else notices
    groups = _per_clip(table, "group", table.text("group")) if table.has("group") else {}
    # Times under headings that are not known must not pass for a table without times.
    timelike = sum(bool(_TIMELIKE.search(heading)) for heading in table.header)
    if table.has("onset") or table.has("offset") or (timelike > 1 and not table.has(*WEAK)):
        if missing := [column for column in STRONG if not table.has(column)]:
            raise InputError(
                f"{path}: has times but no '{missing[0]}' column, only {some(table.header, 10)}. "
                f"Name the columns {', '.join(STRONG)}, with times in seconds."
            )
        labels = Labels(events=_events(table, found), groups=groups)
    else:
        labels = _tags(table, groups, found)
    if notices is None:
        for notice in found:
            log.warning(notice)
    return labels


def class_key(name: str) -> str:
    """What the spellings of one class share. Case counts only in codes such as `a` and `A`."""
    name = unicodedata.normalize("NFKC", name)
    return name.casefold() if len(name) > 2 else name


def _spellings(table: Table, labels: Iterable[str], notices: list[str]) -> dict[str, str]:
    """Each label's class: the commonest among the ways in which the table spells it."""
    usual: dict[str, str] = {}
    spelt = {n: usual.setdefault(class_key(n), n) for n, _ in Counter(labels).most_common()}
    for name in spelt:
        if any(unicodedata.category(letter) == "Cc" for letter in name):
            row = next(i for i, cells in enumerate(table.rows) if name in "".join(cells))
            raise table.error(row, f"the label {name!r} holds a control character. Remove it.")
    if pairs := [f"'{name}' as '{other}'" for name, other in spelt.items() if name != other]:
        notices.append(f"{table.path}: read {some(pairs)}.")
    return spelt


def _per_clip(table: Table, column: str, values: Sequence[Value]) -> dict[str, Value]:
    """A column that has one value for each clip, on any of its rows."""
    found: dict[str, Value] = {}
    for row, (clip, value) in enumerate(zip(table.names("filename"), values, strict=True)):
        if value != "" and found.setdefault(clip, value) != value:
            raise table.error(
                row, f"{clip} has {column} {value} here, but {found[clip]} above. Keep one."
            )
    return found


def _confidences(table: Table) -> np.ndarray:
    values = np.ones(len(table.rows))
    if table.has("confidence"):
        given = [cell != "" for cell in table.text("confidence")]
        values[given] = table.take(given).numbers("confidence")
    return values


def _events(table: Table, notices: list[str]) -> Events:
    names = table.names("filename")
    clips = tuple(dict.fromkeys(names))
    filled = [cell.lower() not in _BLANK for cell in table.text("onset")]
    if not all(filled):
        rest = zip(filled, table.text("offset"), table.text("event_label"), strict=True)
        filled = [timed or not {b.lower(), c.lower()} <= _BLANK for timed, b, c in rest]
    table, clip = table.take(filled), encode(names, clips)[filled]
    onset, offset = table.seconds("onset"), table.seconds("offset")
    for row in np.flatnonzero(microseconds(offset) < microseconds(onset))[:1]:
        raise table.error(
            row, f"the offset {offset[row]} is before the onset {onset[row]}. Correct the times."
        )
    labels = table.names("event_label")
    spelt = _spellings(table, labels, notices)
    classes = tuple(sorted(set(spelt.values())))
    label = encode([spelt[name] for name in labels], classes)
    events = Events(clips, classes, clip, onset, offset, label, _confidences(table))
    events, found = events.cleaned(table.path, table.lines)
    notices += found
    return events.select(classes=events.occurring)


def _tags(table: Table, groups: dict[str, str], notices: list[str]) -> Labels:
    if table.has("event_labels"):
        rows = [[tag.strip() for tag in cell.split(",")] for cell in table.text("event_labels")]
    else:
        rows = [[cell] for cell in table.text("event_label")]
    spelt = _spellings(table, (tag for row in rows for tag in row), notices)
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for clip, row, confidence in zip(
        table.names("filename"), rows, _confidences(table).tolist(), strict=True
    ):
        found[clip].update((spelt[tag], confidence) for tag in row if tag)
    confidences = {(clip, label): c for clip in found for label, c in found[clip].items()}
    return Labels(
        tags={clip: tuple(labels) for clip, labels in found.items()},
        groups=groups,
        confidences=confidences if table.has("confidence") else {},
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


def write_events(events: Events, path: PathLike, format: str = "tsv") -> None:
    """Write a table of events; a clip with none gets a row with only its name.

    tsv has exactly DCASE's four columns. csv and json add `confidence`.
    """
    header = STRONG if format == "tsv" else (*STRONG, "confidence")
    rows: list[Sequence[object]] = []
    for clip, found in events.by_clip().items():
        rows += [
            (clip, round(e.onset, 6), round(e.offset, 6), e.label, round(e.confidence, 6))
            for e in found
        ] or [(clip, None, None, None, None)]
    write_table(path, header, (row[: len(header)] for row in rows), format)


def write_tags(tags: Mapping[str, Iterable[str]], path: PathLike) -> None:
    """Write DCASE's weak table, in which commas join a clip's labels."""
    listed = {clip: list(labels) for clip, labels in tags.items()}
    if bad := sorted({label for labels in listed.values() for label in labels if "," in label}):
        raise InputError(f"{path}: commas separate the labels here, so rename '{bad[0]}'.")
    write_table(path, WEAK, ((clip, ",".join(labels)) for clip, labels in listed.items()))
