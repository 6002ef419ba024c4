"""Writing files so that an interruption never leaves half of one."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | Path


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path; the file or folder made there becomes `path` on success.

    Whatever stood at `path` is replaced, so callers first make sure that it is theirs.
    """
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".sedkit-{uuid.uuid4().hex[:12]}")
    scratch.mkdir()
    new, old = scratch / path.name, scratch / scratch.name
    try:
        yield new
        if new.is_dir() and path.is_dir():  # a folder cannot be renamed onto a full one
            path.rename(old)
        new.replace(path)
    finally:
        if old.exists() and not path.exists():
            old.rename(path)
        shutil.rmtree(scratch)


def visible_files(folder: Path) -> dict[str, Path]:
    """The files in and below a folder, sorted, by their path in it. Hidden ones are passed over."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        parts = Path(parent).relative_to(folder).parts
        found += [(*parts, name) for name in names if not name.startswith(".")]
    return {"/".join(parts): folder.joinpath(*parts) for parts in sorted(found)}


def write_json(path: PathLike, value: object) -> None:
    with atomic(path) as temporary:
        temporary.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def fingerprint(value: object) -> str:
    """A short digest of anything that JSON can hold."""
    text = json.dumps(value, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def stamp(path: Path) -> tuple[str, int, int]:
    """What changes when a file is edited or replaced."""
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns


def remove(path: Path) -> None:
    """Delete a file or a whole folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
