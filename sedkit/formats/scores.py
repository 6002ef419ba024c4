"""Score folders in the sed_scores_eval format: one table for each clip, one row for each frame."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from sedkit.core.errors import InputError, some
from sedkit.core.events import MAX_SECONDS, microseconds
from sedkit.core.files import PathLike, atomic
from sedkit.core.scores import Scores
from sedkit.formats.folders import file_names
from sedkit.formats.rows import check_class_count
from sedkit.formats.store import is_store, read_store, write_store
from sedkit.formats.table import Table, find_tables, read_table

__all__ = ["read_scores", "stream_scores", "write_scores", "write_store"]

TIMES = ("onset", "offset")
MAX_BYTES = 1 << 31
BATCH_BYTES = 1 << 22  # of text, parsed in one call


def read_scores(path: PathLike) -> Scores:
    """Read a folder of score files, one such file, or a store."""
    if is_store(Path(path)):
        return read_store(path)
    return Scores.join(list(stream_scores(path)))


def stream_scores(path: PathLike) -> Iterator[Scores]:
    """A folder's scores, a few megabytes at a time. Ids are paths in it, less the extension."""
    path = Path(path)
    files, folder = (find_tables(path), path) if path.is_dir() else ([path], path.parent)
    if not files:
        raise InputError(f"{folder}: holds no .tsv or .csv files. Check the path.")
    ids: dict[str, Path] = {}
    for file in files:
        clip = file.as_posix().removeprefix(f"{folder.as_posix()}/").removesuffix(file.suffix)
        if ids.setdefault(clip, file) != file:
            raise InputError(f"{file}: is for the same clip as {ids[clip].name}. Remove one.")
    classes = tuple(_class_columns(read_table(files[0], TIMES, head_only=True)))
    header = _header(classes)
    batch: dict[str, bytes] = {}
    size = 0
    for clip, file in ids.items():
        if file.stat().st_size > MAX_BYTES:
            raise InputError(
                f"{file}: is over {MAX_BYTES >> 30} GiB, the limit for a score file. Use a store."
            )
        batch[clip] = file.read_bytes()
        size += len(batch[clip])
        if size > BATCH_BYTES or file is files[-1]:
            yield _parse_plain(batch, header, classes) or Scores.from_clips(
                classes, {clip: _read_file(ids[clip], classes, files[0]) for clip in batch}
            )
            batch, size = {}, 0


def _header(classes: Sequence[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerow((*TIMES, *classes))
    return text.getvalue().encode()


def _frame_faults(onset: np.ndarray, offset: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """The rows that are empty, or do not start where the row before ends."""
    start, stop = microseconds(onset), microseconds(offset)
    joined = abs(start - np.roll(stop, 1)) <= 1
    joined[firsts] = True
    return np.flatnonzero(~joined | (stop <= start))


def _parse_plain(files: dict[str, bytes], header: bytes, classes: tuple[str, ...]) -> Scores | None:
    """Parse many faultless files in one call. For any others, the table reader has the say."""
    import pyarrow as pa
    import pyarrow.csv

    bodies = []
    for data in files.values():
        first, _, body = data.partition(b"\n")
        if first.rstrip(b"\r") != header[:-1] or not body:
            return None
        bodies.append(body if body.endswith(b"\n") else body + b"\n")
    names = [str(i) for i in range(len(classes) + 2)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(b"".join(bodies)),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, "float64"), null_values=[]
            ),
        )
    except pa.ArrowInvalid:
        return None
    # Going through a tensor, unlike `to_numpy`, does not import pandas.
    rows = np.concatenate([np.asarray(batch.to_tensor()) for batch in table.to_batches()])
    newlines = (np.count_nonzero(np.frombuffer(body, np.uint8) == 10) for body in bodies)
    starts = np.cumsum([0, *newlines])
    onset, offset = rows[:, 0], rows[:, 1]
    if (
        starts[-1] != len(rows)
        or not np.isfinite(rows).all()
        or not 0 <= rows[:, :2].min() <= rows[:, :2].max() <= MAX_SECONDS
        or len(_frame_faults(onset, offset, starts[:-1]))
    ):
        return None
    edges = np.insert(onset, starts[1:], offset[starts[1:] - 1])
    return Scores(classes, tuple(files), rows[:, 2:], starts, edges)


def _class_columns(table: Table) -> dict[str, int]:
    times = [table.position(column) for column in TIMES]
    columns: dict[str, int] = {}
    for i, name in enumerate(table.header):
        is_index = name in ("", "Unnamed: 0") or (name == "index" and i < min(times))
        if i not in times and not is_index and columns.setdefault(name, i) != i:
            raise InputError(f"{table.path}: has two '{name}' columns. Remove or rename one.")
    if not columns:
        raise InputError(f"{table.path}: has no scores. Add a column for each class.")
    check_class_count(len(columns), table.path)
    return columns


def _read_file(path: Path, classes: tuple[str, ...], first: Path) -> tuple[np.ndarray, np.ndarray]:
    table = read_table(path, TIMES)
    columns = _class_columns(table)
    if odd := sorted(set(columns) ^ set(classes)):
        raise InputError(
            f"{path}: only one of this file and {first.name} has the column(s) {some(odd)}. "
            "Keep just one system's score files in the folder."
        )
    if not table.rows:
        raise InputError(f"{path}: has no frames. Write this clip's scores again.")
    onset, offset = table.seconds("onset"), table.seconds("offset")
    for row in _frame_faults(onset, offset, np.array([0]))[:1]:
        raise table.error(
            row,
            f"the frame runs from {onset[row]} to {offset[row]}. "
            "Each frame must have a length, and start where the one before it ends.",
        )
    values = np.column_stack([table.numbers(columns[name]) for name in classes])
    return np.append(onset, offset[-1]), values


def holds_scores(path: Path) -> bool:
    """Whether a file starts as `write_scores` starts one: the times, then numbers only."""
    with path.open("rb") as file:
        header, row = file.readline(1 << 20), file.readline(1 << 20)
    try:
        numbers = [float(cell) for cell in row.split(b"\t")]
    except ValueError:
        return False
    names = header.rstrip().split(b"\t")
    is_labels = b"event_label" in names
    return names[:2] == [b"onset", b"offset"] and len(numbers) == len(names) and not is_labels


def check_score_folder(folder: PathLike) -> None:
    """Make sure that writing scores to a folder would replace nothing but earlier scores."""
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file. Give a folder for the score files.")
    for path in folder.rglob("*"):
        if path.relative_to(folder).parts[0].startswith(".sedkit"):
            continue
        ours = path.is_dir() or (path.is_file() and path.suffix == ".tsv" and holds_scores(path))
        if path.is_symlink() or not ours:
            raise InputError(
                f"{folder}: holds {path.relative_to(folder)}, which is not a score file. "
                "Choose a new or empty folder."
            )


def write_scores(scores: Scores, folder: PathLike) -> None:
    """Write ``<id>.tsv`` for each clip, in place of any earlier score folder."""
    check_score_folder(folder)
    names = file_names(scores.clips, ".tsv")
    with atomic(folder) as temporary:
        for clip, name in names.items():
            (temporary / name).parent.mkdir(parents=True, exist_ok=True)
            write_score_file(scores.classes, [scores[clip]], temporary / name)


def write_score_file(
    classes: Sequence[str], pieces: Iterable[tuple[np.ndarray, np.ndarray]], path: Path
) -> None:
    """A new file from one clip's consecutive ``(edges, values)``. The caller makes it atomic."""
    import pyarrow as pa
    import pyarrow.csv

    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t")
    with path.open("xb") as file:  # where case is ignored, names can clash
        file.write(_header(classes))
        for edges, values in pieces:
            edges = np.round(edges, 6)
            values = np.ascontiguousarray(values.T, np.promote_types(values.dtype, np.float32))
            columns = [  # `pa.array` would import pandas
                pa.Array.from_buffers(pa.from_numpy_dtype(c.dtype), len(c), [None, pa.py_buffer(c)])
                for c in (edges[:-1], edges[1:], *values)
            ]
            batch = pa.RecordBatch.from_arrays(columns, [*TIMES, *classes])
            pyarrow.csv.write_csv(batch, file, options)
