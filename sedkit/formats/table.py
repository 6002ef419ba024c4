"""The one reader and writer of tables, which takes them as people and spreadsheets save them."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np

from sedkit.core.errors import InputError, some
from sedkit.core.events import MAX_SECONDS
from sedkit.core.files import PathLike, atomic, visible_files
from sedkit.core.ids import EXTENSIONS

Layout = tuple[str, ...]
"""The columns that a kind of table must have."""

# A column is found under the first of these headings that the table has.
HEADINGS = {
    "filename": ("filename", "file", "audiofile", "audioid", "segmentid", "clip", "path"),
    "onset": ("onset", "start", "starttime", "begintime", "eventonset"),
    "offset": ("offset", "end", "endtime", "eventoffset"),
    "event_label": ("eventlabel", "label", "class", "event", "species", "annotation"),
    "event_labels": ("eventlabels", "labels", "tags"),
}
SEPARATORS = "\t,;| "
TITLE_LINES = 50
MAX_BYTES = 1 << 28
MAX_CELLS = 50_000_000
HEAD_SIZE = csv.field_size_limit()  # characters that are searched for the header

# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe leads it.
_FORMULA = re.compile(r"['\s]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
# A row typed with another separator would pass for the name of a clip in which nothing occurs.
_UNSPLIT = re.compile(
    rf"\.({'|'.join(EXTENSIONS)})[\s,;|]+\S|([\s,;|]+\d+\.\d+){{2}}[\s,;|]+\S", re.IGNORECASE
)
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_TIMELIKE = re.compile(r"start|begin|stop|onset|offset|time|(\b|_)(end|from|to|t[01])(\b|_)", re.I)


def is_timelike(heading: str) -> bool:
    return bool(_TIMELIKE.search(heading))


def bad_line(path: Path, line: int, problem: str) -> InputError:
    return InputError(f"{path}, line {line}: {problem}")


@lru_cache(maxsize=4096)
def plain(heading: str) -> str:
    """A heading without its case, spacing and unit: `Start time (s)` is `starttime`."""
    bare = re.sub(r"[(\[_](s|sec|seconds)[)\]]?$", "", heading.strip().lower())
    return re.sub(r"[\s_#\ufeff-]", "", bare)


def _positions(header: Sequence[str], column: str) -> list[int]:
    names = [plain(heading) for heading in header]
    name = next((name for name in HEADINGS.get(column, (column,)) if name in names), None)
    return [i for i, heading in enumerate(names) if heading == name]


@dataclass(frozen=True)
class Table:
    """Cells as text, with the line on which each row stood (in JSON, its place in the list)."""

    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    separator: str

    def has(self, *columns: str) -> bool:
        return all(_positions(self.header, column) for column in columns)

    def error(self, row: int, problem: str) -> InputError:
        unit = "line" if self.separator else "item"
        return InputError(f"{self.path}, {unit} {self.lines[row]}: {problem}")

    def take(self, keep: Sequence[bool]) -> "Table":
        if all(keep):
            return self
        return replace(
            self, rows=list(compress(self.rows, keep)), lines=list(compress(self.lines, keep))
        )

    def position(self, column: str) -> int:
        first, *others = _positions(self.header, column)
        if others:
            raise InputError(f"{self.path}: has two '{column}' columns. Remove or rename one.")
        return first

    def text(self, column: str) -> list[str]:
        position = self.position(column)
        cells = [row[position].strip() for row in self.rows]
        if self.separator in ("\t", ""):
            return cells
        return [c[1:] if c[:1] == "'" and _FORMULA.match(c) else c for c in cells]

    def names(self, column: str) -> list[str]:
        """A column of text that must be filled in."""
        cells = self.text(column)
        if "" in cells:
            raise self.error(cells.index(""), f"'{column}' is empty. Fill it in or delete the row.")
        return cells

    @cached_property
    def _commas_are_decimal(self) -> bool:
        """Whether the separator, or some number such as 0,5, rules out thousands commas."""
        return self.separator == ";" or any(
            re.fullmatch(r"-?\d+,\d+", cell.strip()) and not _THOUSANDS.fullmatch(cell.strip())
            for row in self.rows
            for cell in row
        )

    def numbers(self, column: str | int) -> np.ndarray:
        """A column of finite numbers, written with decimal points or with decimal commas."""
        position = self.position(column) if isinstance(column, str) else column
        heading = self.header[position]
        cells = written = [row[position] for row in self.rows]
        joined = "".join(cells)
        if "," in joined:
            if "." in joined or not self._commas_are_decimal:
                row = next(i for i, cell in enumerate(cells) if "," in cell)
                raise self.error(
                    row,
                    f"the comma in {heading} '{cells[row]}' could mark decimals or thousands. "
                    "Write all numbers like 1234.5.",
                )
            cells = [cell.replace(",", ".") for cell in cells]
        try:
            values = np.array(cells, dtype=float)
        except ValueError:
            values = np.array([_number(cell) for cell in cells])
        for row in np.flatnonzero(~np.isfinite(values))[:1]:
            found = f"'{written[row]}'" if written[row].strip() else "empty"
            raise self.error(row, f"{heading} is {found}. Give a finite number, such as 1.25.")
        return values

    def seconds(self, column: str) -> np.ndarray:
        values = self.numbers(column)
        for row in np.flatnonzero((values < 0) | (values > MAX_SECONDS))[:1]:
            raise self.error(
                row,
                f"{column} is {values[row]:g}. "
                f"Give seconds from the start of the clip, between 0 and {MAX_SECONDS:.0f}.",
            )
        return values


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan


def read_text(path: Path, head_only: bool = False) -> str:
    if path.is_dir() or not path.exists():
        problem = "is a folder" if path.is_dir() else "no such file"
        raise InputError(f"{path}: {problem}. Check the path.")
    size, text = 0 if head_only else path.stat().st_size, ""
    try:
        with path.open(encoding="utf-8-sig") as file:
            if size <= MAX_BYTES:  # a pipe has no size
                text = file.read(HEAD_SIZE if head_only else size or MAX_BYTES + 1)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise bad_line(path, line, "is not UTF-8 text. Save the table as 'CSV UTF-8'.") from error
    if max(size, len(text)) > MAX_BYTES:
        raise InputError(f"{path}: is over {MAX_BYTES >> 20} MiB, the limit for a table. Split it.")
    return text


def _check_cells(path: Path, rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{path}: has {rows:,} rows of {columns:,} columns, and the limit is "
            f"{MAX_CELLS:,} cells. Split it, or remove columns."
        )


def parse_json(path: Path, text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise bad_line(path, error.lineno, f"{error.msg}. Repair the JSON.") from error
    except (RecursionError, ValueError) as error:
        raise InputError(
            f"{path}: is nested too deeply, or holds too long a number. Repair the JSON."
        ) from error


def split_line(line: str, separator: str) -> list[str]:
    """One line's cells. Audacity and Raven quote nothing, so a lone quotation mark is text."""
    if '"' in line or separator == " ":
        try:
            return next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error:
            pass
    return line.split(separator)


def _fits(header: Sequence[str], layouts: Sequence[Layout]) -> bool:
    return any(all(_positions(header, column) for column in layout) for layout in layouts)


def no_header(path: Path, found: str, layouts: Sequence[Layout]) -> InputError:
    wanted = " or ".join(f"({', '.join(layout)})" for layout in layouts)
    found = found[:HEAD_SIZE].lstrip().partition("\n")[0]
    seen = f"It starts with {found[:120]!r}" if found else "It is empty"
    return InputError(f"{path}: needs a header with the columns {wanted}. {seen}.")


def _from_json(path: Path, text: str, layouts: Sequence[Layout]) -> Table:
    items = parse_json(path, text)
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise InputError(f"{path}: must be a list of objects, one for each row of the table.")
    header = list(dict.fromkeys(key for item in items for key in item)) or list(layouts[0])
    if not _fits(header, layouts):
        raise no_header(path, ", ".join(header), layouts)
    _check_cells(path, len(items), len(header))
    rows = [["" if item.get(key) is None else str(item[key]) for key in header] for item in items]
    return Table(path, header, rows, list(range(1, len(rows) + 1)), separator="")


def find_header(text: str, layouts: Sequence[Layout]) -> tuple[int, str] | None:
    """How many lines stand above the header, and the separator that splits it."""
    head = text[:HEAD_SIZE].split("\n", TITLE_LINES)[:TITLE_LINES]
    # Spaces come last, since a title is a line of words that could pass for a header.
    for separators in (SEPARATORS[:-1], SEPARATORS[-1]):
        for above, line in enumerate(head):
            for separator in separators:
                if separator in line and _fits(split_line(line, separator), layouts):
                    return above, separator
    return None


def read_table(path: PathLike, *layouts: Layout, head_only: bool = False) -> Table:
    """Read a table whose header has all the columns of one of the layouts.

    Titles above the header, blank rows, `# comments` and repeats of the header are passed over.
    """
    path = Path(path)
    head_only = head_only and path.suffix.lower() != ".json"
    return parse_table(path, read_text(path, head_only), layouts, head_only)


def _records(path: Path, text: str, above: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The header and then the rows, each with the line on which it starts."""
    header = split_line(text[:HEAD_SIZE].split("\n", above + 1)[above], separator)
    source = islice(io.StringIO(text), above, None)
    if separator == "\t" and _fits(header, [("selection", "begintime")]):  # Raven
        for line, row in enumerate(source, above + 1):
            yield line, split_line(row.rstrip("\n"), separator)
        return
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
    line = above + 1
    try:
        for cells in reader:
            yield line, cells
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise bad_line(path, line, f"{error}. Check the quotation marks in this row.") from error


def parse_table(path: Path, text: str, layouts: Sequence[Layout], head_only: bool = False) -> Table:
    if path.suffix.lower() == ".json":
        return _from_json(path, text, layouts)
    if not (found := find_header(text, layouts)):
        raise no_header(path, text, layouts)
    above, separator = found
    records = _records(path, text, above, separator)
    _, header = next(records)
    rows, lines, width = [], [], len(header)
    _check_cells(path, text.count("\n"), width)
    for line, row in () if head_only else records:
        if len(row) != width:
            if row and row[0].startswith(("# ", "```")):
                continue
            if len(row) == 1 and _UNSPLIT.search(row[0][:300]):
                raise bad_line(
                    path,
                    line,
                    f"{row[0][:80]!r} is one cell. "
                    f"Separate its values with {separator!r}, as in the header.",
                )
            if "".join(row[width:]).strip():
                raise bad_line(
                    path,
                    line,
                    f"has {len(row)} cells, but the header has {width} ({some(header)}). "
                    f"Put quotes round cells that hold {separator!r}.",
                )
            row = (row + [""] * width)[:width]
        if "".join(row).strip() and row != header:
            rows.append(row)
            lines.append(line)
    return Table(path, [heading.strip() for heading in header], rows, lines, separator)


def find_tables(folder: Path) -> list[Path]:
    """The tables in and below a folder, sorted. Text files count only where no others are."""
    found = visible_files(folder)
    for endings in ((".tsv", ".csv"), (".txt",)):
        if tables := [path for name, path in found.items() if name.lower().endswith(endings)]:
            return tables
    return []


def write_table(
    path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]], format: str = "tsv"
) -> None:
    """Write tsv, csv or json; None is an empty cell. In csv, text never turns into a formula."""
    if format not in ("tsv", "csv", "json"):
        raise InputError(f"'{format}' is no table format. Choose from: tsv, csv, json.")
    if Path(path).is_dir():
        raise InputError(f"{path}: is a folder. Give the name of the file to write.")
    if format == "csv":
        rows = (
            [f"'{c}" if isinstance(c, str) and _FORMULA.match(c) else c for c in row]
            for row in rows
        )
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        if format == "json":
            file.write("[")
            for number, row in enumerate(rows):
                item = json.dumps(dict(zip(header, row, strict=True)), ensure_ascii=False)
                file.write(f"{',' if number else ''}\n{item}")
            file.write("\n]\n")
        else:
            writer = csv.writer(
                file, delimiter="," if format == "csv" else "\t", lineterminator="\n"
            )
            writer.writerow(header)
            writer.writerows(rows)
