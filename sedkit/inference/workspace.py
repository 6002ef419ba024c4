"""Where an unfinished prediction job keeps its parts, and how they become the output.

A file appears only by renaming. Just before that, a receipt with its size and time is recorded, so
a rerun can tell the job's own files from any others, and from those edited since.
"""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from sedkit.core.errors import InputError
from sedkit.core.files import fingerprint, remove, stamp
from sedkit.core.locks import exclusive
from sedkit.inference.sources import Item


def part_name(clip: str, item: Item) -> str:
    """Which recording it is, a hyphen, and what changes with its content."""
    if isinstance(item, np.ndarray):
        return f"{fingerprint(clip)}-{hashlib.sha256(item.tobytes()).hexdigest()[:20]}"
    place, *state = stamp(item) if item.exists() else (str(item),)
    return f"{fingerprint([clip, place])}-{fingerprint(state)}"


def origin(part: str) -> str:
    return part.partition("-")[0]


def workspace_folder(output: Path, shard: str) -> Path:
    """Beside the output, where other tools do not meet it, if files can be renamed from there."""
    inside = output.is_dir() and (os.path.ismount(output) or not os.access(output.parent, os.W_OK))
    name = output.name if len(output.name) <= 50 else fingerprint(output.name)
    return (output if inside else output.parent) / f".sedkit-{name}{shard}.unfinished"


class Workspace:
    """One job's folder. `job` stands for the model and every setting that affects the result."""

    def __init__(self, root: Path, job: str) -> None:
        self.folder = root / job
        self.journal = self.folder / "receipts"
        self.receipts = set(self.journal.read_bytes().split() if self.journal.exists() else ())

    def _receipt(self, path: Path, source: str) -> bytes:
        return fingerprint([source, stamp(path)[1:]]).encode()

    def wrote(self, path: Path, source: str) -> bool:
        return path.is_file() and self._receipt(path, source) in self.receipts

    def holds_only(self, parts: Mapping[str, str]) -> bool:
        """Whether every recording that this job has done is among these."""
        origins = set(map(origin, parts.values()))
        return all(origin(path.name) in origins for path in self.folder.glob("[!.]*-*"))

    def publish(self, part: Path, target: Path, *sources: str) -> None:
        receipts = [self._receipt(part, source) for source in sources]
        with self.journal.open("ab") as file:
            file.write(b"\n" + b" ".join(receipts))  # a line that was cut short spoils no other
        self.receipts.update(receipts)
        target.parent.mkdir(parents=True, exist_ok=True)
        part.replace(target)


@contextmanager
def open_workspace(root: Path, job: str, output: Path) -> Iterator[Workspace]:
    """The folder is deleted on success, and kept on failure if it holds any work."""
    root.mkdir(parents=True, exist_ok=True)
    locked = finished = False
    try:
        with exclusive(root):
            locked = True
            for leftover in root.glob("*/.sedkit-*"):
                remove(leftover)
            yield Workspace(root, job)
            finished = True
    except InputError as error:
        if locked:
            raise
        raise InputError(
            f"{output}: another process is writing it. Wait for that, or choose another name."
        ) from error
    except OSError as error:
        raise OSError(
            error.errno,
            f"{output}: cannot be written ({error.strerror or error}). Finished recordings are "
            "kept, and the same command does the rest.",
        ) from error
    finally:
        if finished or (locked and not any(root.glob("*/[!.]*"))):
            remove(root)
