"""The score store: all frame scores in one binary file that opens without being read.

The file holds a 64-byte head with the format version, the values, the edges, a JSON index and
the index's length. Numbers are little-endian. The index comes last so that a writer can stream.
"""

import json
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sedkit.core.errors import InputError
from sedkit.core.files import PathLike, atomic
from sedkit.core.scores import Scores

MAGIC = b"\x93sedkit scores "
VERSION = 1
HEAD = 64
TYPES = ("<f2", "<f4", "<f8")


def is_store(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def write_store(scores: Scores | Iterable[Scores], path: PathLike) -> None:
    """Write scores, or a stream of them with the same classes and type, as one store.

    A long clip may come in consecutive parts, each of which starts where the last one ended.
    """
    path = Path(path)
    if path.exists() and not is_store(path):
        raise InputError(f"{path}: exists and is not a score store. Choose another name.")
    clips: list[str] = []
    frames: list[int] = []
    kinds, end = set(), None
    with (
        atomic(path) as temporary,
        temporary.open("wb") as file,
        tempfile.TemporaryFile(dir=temporary.parent) as edges,
    ):
        file.write((MAGIC + b"%d\n" % VERSION).ljust(HEAD, b"\0"))
        for part in [scores] if isinstance(scores, Scores) else scores:
            dtype = part.values.dtype.newbyteorder("<").str
            kinds.add((part.classes, dtype))
            part.values.astype(dtype, copy=False).tofile(file)
            goes_on = [*part.clips] == clips[-1:] and part.edges[0] == end
            if goes_on:
                frames[-1] += len(part.values)
            else:
                clips += part.clips
                frames += np.diff(part.starts).tolist()
            edges.write(part.edges[int(goes_on) :].astype("<f8").data)
            end = part.edges[-1]
        if len(kinds) != 1 or dtype not in TYPES or len(set(clips)) != len(clips):
            raise InputError(
                f"{path}: a store needs distinct clips that share their classes and float type."
            )
        edges.seek(0)
        shutil.copyfileobj(edges, file)
        index = {"classes": part.classes, "dtype": dtype, "clips": clips, "frames": frames}
        text = json.dumps(index).encode()
        file.write(text + len(text).to_bytes(8, "little"))


def read_store(path: PathLike) -> Scores:
    """Open a store. Its values are memory-mapped and read-only."""
    path = Path(path)
    if not is_store(path):
        raise InputError(f"{path}: is not a score store. Give a store or a folder of score files.")
    data = np.memmap(path, mode="r").view(np.ndarray)
    version = data[len(MAGIC) : HEAD].tobytes().partition(b"\n")[0]
    if version.isdigit() and int(version) > VERSION:
        raise InputError(
            f"{path}: has store format {int(version)}, and this sedkit reads up to {VERSION}. "
            "Upgrade sedkit."
        )
    try:
        end = len(data) - 8 - int.from_bytes(data[-8:].tobytes(), "little")
        index = json.loads(data[end if end >= HEAD else -8 : -8].tobytes())
        classes, clips = tuple(index["classes"]), tuple(index["clips"])
        starts = np.cumsum([0, *index["frames"]])
        middle = end - 8 * (starts[-1] + len(clips))
        dtype = TYPES[TYPES.index(index["dtype"])]
        values = data[HEAD:middle].view(dtype).reshape(starts[-1], len(classes))
        edges = data[middle:end].copy().view("<f8")
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: is damaged or cut short. Copy or write it again.") from error
    return Scores(classes, clips, values, starts, edges)
