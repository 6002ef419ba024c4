"""Label files with no header: Audacity's `start end label`, and MAESTRO's, with a confidence."""

import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from sedkit.core.events import Event
from sedkit.core.files import PathLike, atomic
from sedkit.formats.rows import Rows, confidences
from sedkit.formats.table import HEAD_SIZE, TITLE_LINES, Table, bad_line, is_timelike, split_line

SUFFIX = ".txt"
COLUMNS = ["onset", "offset", "event_label", "confidence"]

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?|nan|-?inf", re.IGNORECASE)
# A backslash leads a label's frequency range. `#N/A` and `#REF!` are no comments.
_PASSED_OVER = re.compile(r' *("?\\|```|#(?!N/A|[A-Z/0]+[!?]))')


def _separator(line: str) -> str | None:
    """The one that splits two numbers off the start of a line, if any does."""
    for separator in "\t;|, ":
        cells = split_line(line[:200].strip(), separator)
        if len(cells) > 1 and all(_NUMBER.fullmatch(cell.strip()) for cell in cells[:2]):
            return separator
    return None


def first_row(text: str) -> int | None:
    """How many lines stand above the first that starts with two times, if one does."""
    head = text[:HEAD_SIZE].split("\n", TITLE_LINES)[:TITLE_LINES]
    return next((above for above, line in enumerate(head) if _separator(line)), None)


def read_audacity(path: Path, text: str) -> Rows:
    lines, above = text.split("\n"), first_row(text) or 0
    separator = "\t" if any("\t" in line for line in lines[above:]) else _separator(lines[above])
    rows, numbers = [], []
    for number, line in islice(enumerate(lines, 1), above, None):
        if line.strip(' \t,;|"') and not _PASSED_OVER.match(line):
            cells = split_line(line.strip(" "), separator or "\t")
            stray = len(cells) > 3 and cells[3].strip() and not _NUMBER.fullmatch(cells[3].strip())
            if len(cells) < 2 or stray or "".join(cells[4:]).strip():
                raise bad_line(
                    path,
                    number,
                    f"{line[:80]!r} is not a start, an end, a label and perhaps a confidence. "
                    "Give just those, separated by tabs.",
                )
            rows.append([*cells, "", ""][:4])
            numbers.append(number)
    for number, line in enumerate(lines[:above], 1):
        # Headings that are not known, such as `start length name`, must not pass for a title.
        cells = [cell for cell in split_line(line, separator or "\t") if cell.strip()]
        alike = len(cells) == sum(map(bool, rows[0])) and separator not in (" ", ",")
        timed = separator != " " and any(_NUMBER.fullmatch(cell) for cell in cells)
        odd = alike or timed or any(map(is_timelike, cells))
        if odd and len(cells) > 1 and not _PASSED_OVER.match(line):
            raise bad_line(
                path,
                number,
                f"{line[:80]!r} is neither an event nor a known header. "
                "Give times in seconds, under onset, offset and event_label or under no header.",
            )
    table = Table(path, COLUMNS, rows, numbers, "\t")
    times = table.seconds("onset"), table.seconds("offset")
    labels = table.text("event_label")
    return Rows(table, [""] * len(rows), *times, labels, confidences(table), soft=True)


def write_audacity(events: Iterable[Event], path: PathLike) -> None:
    """One recording's label track."""
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        file.writelines(f"{e.onset:.6f}\t{e.offset:.6f}\t{e.label}\n" for e in events)
