"""The events of one label file, whatever its format, and joining those of several."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from sedkit.core.errors import InputError, some
from sedkit.core.events import Events, encode, microseconds
from sedkit.formats.table import Table

MAX_CLASSES = 20_000
MAX_LABEL = 500  # characters
NAMELESS = "event"  # the class, where no event has a label

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


@dataclass(frozen=True)
class Rows:
    """One entry for each row of `table`. The clip "" is the one that the file is named after."""

    table: Table
    clip: Sequence[str]
    onset: np.ndarray
    offset: np.ndarray
    label: Sequence[str]
    confidence: np.ndarray
    clips: Sequence[str] = ("",)
    """All that the file speaks for, with or without events."""
    soft: bool = False
    """Whether the confidences grade the labels. A detector's score on a selection does not."""
    groups: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        onset, offset = self.onset, self.offset
        for row in np.flatnonzero(microseconds(offset) < microseconds(onset))[:1]:
            raise self.table.error(
                row,
                f"the offset {offset[row]} is before the onset {onset[row]}. Correct the times.",
            )
        check_labels(self.table, ([label] for label in self.label))


def confidences(table: Table) -> np.ndarray:
    values = np.ones(len(table.rows))
    if table.has("confidence"):
        given = [cell != "" for cell in table.text("confidence")]
        values[given] = table.take(given).numbers("confidence")
    return values


def check_labels(table: Table, rows: Iterable[Iterable[str]]) -> None:
    seen: set[str] = set()
    for row, names in enumerate(rows):
        for name in names:
            if name in seen:
                continue
            seen.add(name)
            if len(name) > MAX_LABEL:
                raise table.error(row, f"the label is over {MAX_LABEL} characters. Shorten it.")
            if _CONTROL.search(name):
                raise table.error(row, f"the label {name!r} holds a control character. Remove it.")


def class_key(name: str) -> str:
    """What the spellings of one class share. Case counts only in codes such as `a` and `A`."""
    name = unicodedata.normalize("NFKC", name)
    return name.casefold() if len(name) > 2 else name


def check_class_count(count: int, source: object) -> None:
    if count > MAX_CLASSES:
        raise InputError(
            f"{source}: has {count:,} classes, and the limit is {MAX_CLASSES:,}. "
            "Check that the labels are class names."
        )


def spellings(labels: Iterable[str], source: object, notices: list[str]) -> dict[str, str]:
    """Each label's class: the commonest among the ways in which it is spelt."""
    counts, usual = Counter(labels), dict[str, str]()
    check_class_count(len(counts), source)
    spelt = {name: usual.setdefault(class_key(name), name) for name, _ in counts.most_common()}
    if pairs := [f"'{name}' as '{other}'" for name, other in spelt.items() if name != other]:
        notices.append(f"{source}: read {some(pairs)}.")
    return spelt


def join(files: Sequence[Rows], source: object, notices: list[str]) -> Events:
    """All rows in order. Labels may be left out of every event, but not of just some."""
    labels = [label for file in files for label in file.label]
    spelt = spellings(labels, source, notices)
    if "" in spelt:
        blank = [
            (file.table, row)
            for file in files
            for row in np.flatnonzero(microseconds(file.offset) > microseconds(file.onset)).tolist()
            if not file.label[row]
        ]
        if blank and len(spelt) > 1:
            raise blank[0][0].error(
                blank[0][1],
                f"the event has no label, unlike others ({len(blank)} of {len(labels)} have none). "
                "Label or delete each one.",
            )
        if blank:
            notices.append(f"{source}: no event has a label, so their class is '{NAMELESS}'.")
        spelt[""] = NAMELESS
    clips = tuple(dict.fromkeys(chain.from_iterable(file.clips for file in files)))
    classes = tuple(sorted(set(spelt.values())))
    return Events(
        clips,
        classes,
        encode([clip for file in files for clip in file.clip], clips),
        np.concatenate([file.onset for file in files]),
        np.concatenate([file.offset for file in files]),
        encode([spelt[name] for name in labels], classes),
        np.concatenate([file.confidence for file in files]),
    )
