"""Checking a system's output tables. The organisers' tools are strict, so this is too."""

from typing import Any

import numpy as np

from sedkit.core.errors import InputError, some
from sedkit.formats.labels import STRONG


def _parse(data: bytes, text_columns: tuple[str, ...] = ()) -> Any:
    """A pyarrow table, in which all but the named columns are numbers. NaN is null."""
    import pyarrow as pa
    import pyarrow.csv

    try:
        header = data.partition(b"\n")[0].decode("utf-8-sig").rstrip("\r").split("\t")
        names = [name.strip('"') for name in header]
        if len(names) < 3 or len(set(names)) < len(names):
            raise InputError("needs a header of distinct names, separated by tabs.")
        types = {name: "string" if name in text_columns else "float64" for name in names}
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(use_threads=False),
            pyarrow.csv.ParseOptions(delimiter="\t"),
            pyarrow.csv.ConvertOptions(column_types=types),
        ).combine_chunks()
    except (pa.ArrowInvalid, UnicodeDecodeError) as error:
        raise InputError(f"is no tab-separated table of numbers ({str(error)[:120]}).") from error


def _numbers(table: Any) -> np.ndarray:
    return np.asarray(table.to_batches()[0].to_tensor(null_to_nan=True))


def check_score_file(data: bytes) -> tuple[str, ...]:
    """The classes of a file that sed_scores_eval accepts."""
    table = _parse(data)
    onset, offset, *classes = table.column_names
    if (onset, offset) != ("onset", "offset") or not table.num_rows:
        raise InputError("needs the columns onset, offset and the classes, and a row per frame.")
    if odd := [name for name in classes if "\\" in name]:
        raise InputError(f"has a backslash in the class {some(odd)}. Rename it.")
    rows = _numbers(table)
    for row in np.flatnonzero(~np.isfinite(rows).all(axis=1))[:1]:
        raise InputError(f"line {row + 2} has a value that is empty, NaN or infinite.")
    joined = np.append(rows[0, 0] >= 0, rows[1:, 0] == rows[:-1, 1])
    for row in np.flatnonzero(~joined | (rows[:, 1] <= rows[:, 0]))[:1]:
        raise InputError(
            f"the frame on line {row + 2} must have a length, and start exactly where the one "
            "before it ends."
        )
    return tuple(classes)


def check_event_list(data: bytes) -> set[str]:
    """The classes that it names. A row may hold only a file name."""
    table = _parse(data, ("filename", "event_label"))
    if missing := [name for name in STRONG if name not in table.column_names]:
        raise InputError(f"has no column {some(missing)}. Give {', '.join(STRONG)}.")
    if not table.num_rows:
        return set()
    onset, offset = _numbers(table.select(["onset", "offset"])).T
    named, labelled = (np.array(list(map(bool, table[c].to_pylist()))) for c in STRONG[::3])
    timed = (onset >= 0) & (onset < offset) & np.isfinite(offset)
    empty = np.isnan(onset) & np.isnan(offset)
    for row in np.flatnonzero(~(named & np.where(labelled, timed, empty)))[:1]:
        raise InputError(
            f"line {row + 2} needs a file name, a label, and an onset before the offset."
        )
    return set(table["event_label"].unique().to_pylist()) - {""}
