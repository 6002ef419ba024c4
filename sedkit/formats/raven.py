"""Raven's selection tables, for one recording or for a sequence of files."""

from collections.abc import Iterable
from itertools import compress

import numpy as np

from sedkit.core.errors import InputError, some
from sedkit.core.events import MAX_SECONDS, Event
from sedkit.core.files import PathLike, atomic
from sedkit.formats.rows import Rows, confidences
from sedkit.formats.table import Table, plain

SUFFIX = ".Table.1.selections.txt"
HEADER = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)"),
    *("Low Freq (Hz)", "High Freq (Hz)", "Annotation", "Confidence"),
)

# The first of these that is filled in holds the labels.
_LABELS = ("species", "commonname", "annotation", "event_label", "speciescode", "scientificname")
_FILES = ("beginpath", "beginfile", "filename")
_NOT_LABELS = {
    *("", "unnamed:0", "selection", "view", "channel", "confidence", "score", "occupancy"),
    *("note", "notes", "comment", "comments", "annotator", "file", "filename", "path"),
}


def is_raven(table: Table) -> bool:
    own = ("selection", "view", "fileoffset", "beginpath", "beginfile", "lowfreq(hz)")
    if not table.has("begintime", "endtime"):
        return False
    if table.has("filename", "event_label"):  # a plain table, unless its times may run on
        return table.has("fileoffset") or table.has("selection")
    return any(map(table.has, (*own, *_LABELS[:3])))


def _labels(table: Table, notices: list[str]) -> list[str]:
    if known := [name for name in _LABELS if table.has(name) and any(table.text(name))]:
        if known[0] != "annotation" and "annotation" in known:
            heading = table.header[table.position(known[0])]
            notices.append(f"{table.path}: took the labels from '{heading}', not 'Annotation'.")
        return table.text(known[0])
    free = [
        heading
        for heading in table.header
        # Raven's measurements have units, or say where a selection begins or ends.
        if not heading.endswith(")")
        and not heading.lower().startswith(("begin ", "end "))
        and plain(heading) not in _NOT_LABELS
        and any(table.text(plain(heading)))
    ]
    if len(free) > 1:
        raise InputError(
            f"{table.path}: the labels could be in any of {some(free)}. "
            "Rename their column to Annotation."
        )
    return table.text(plain(free[0])) if free else [""] * len(table.rows)


def _once_each(table: Table, labels: list[str]) -> list[bool]:
    """A selection is listed for each view and channel, and perhaps labelled in just one."""
    if not table.has("selection"):
        return [True] * len(labels)
    columns = [table.text(name) for name in ("selection", "onset", *_FILES) if table.has(name)]
    keys = list(zip(*columns, strict=True))
    labelled = set(compress(keys, labels))
    first: dict[object, int] = {}
    return [
        first.setdefault((key, label), row) == row and bool(label or key not in labelled)
        for row, (key, label) in enumerate(zip(keys, labels, strict=True))
    ]


def read_raven(table: Table, notices: list[str]) -> Rows:
    labels = _labels(table, notices)
    keep = _once_each(table, labels)
    table, labels = table.take(keep), list(compress(labels, keep))
    column = next((name for name in _FILES if table.has(name) and any(table.text(name))), None)
    clip = table.names(column) if column else [""] * len(labels)
    clips = list(dict.fromkeys(clip)) or [""]
    if table.has("fileoffset") and any(table.text("fileoffset")):
        begin, onset = table.numbers("onset"), table.seconds("fileoffset")
        offset = np.round(onset + (table.numbers("offset") - begin).clip(-1, MAX_SECONDS), 9)
        if not column and (abs(begin - onset) > 1e-3).any():
            raise InputError(
                f"{table.path}: covers several files but names none. "
                "Add the measurement Begin File in Raven, and save it again."
            )
    elif len(clips) > 1 and column != "filename":
        raise InputError(
            f"{table.path}: covers {len(clips)} files, so its times run on from file to file. "
            "Add the measurement File Offset in Raven, and save it again."
        )
    else:
        onset, offset = table.seconds("onset"), table.seconds("offset")
    return Rows(table, clip, onset, offset, labels, confidences(table), clips)


def write_raven(events: Iterable[Event], path: PathLike, sample_rate: int) -> None:
    """One recording's selection table. Each box spans all the recording's frequencies."""
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        file.write("\t".join(HEADER) + "\n")
        file.writelines(
            f"{number}\tSpectrogram 1\t1\t{e.onset:.6f}\t{e.offset:.6f}\t0.0\t{sample_rate / 2}"
            f"\t{e.label}\t{e.confidence:.6f}\n"
            for number, e in enumerate(events, 1)
        )
