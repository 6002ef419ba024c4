"""Keeping two processes out of one folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from sedkit.core.errors import InputError


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """The system frees the lock when its process ends, however it ends."""
    try:
        lock = filelock.FileLock(folder / ".sedkit.lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(
            f"{folder}: is in use by another process. Wait for it, or choose another folder."
        ) from error
    with lock:
        yield
