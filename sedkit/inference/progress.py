"""A prediction job's progress on stderr: a bar in a terminal, and a line now and then in a log."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from sedkit.core.errors import log

LINE_EVERY = 10.0  # seconds


@contextmanager
def progress(recordings: int, seconds: float) -> Iterator[Callable[[int, float], None]]:
    """Yield a function that takes how many more recordings and seconds of audio are done."""
    console = Console(stderr=True)
    shown = console.is_terminal and log.isEnabledFor(logging.INFO)
    columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}")
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task, files, heard = bar.add_task("", total=seconds), 0, 0.0
    started = last_line = time.monotonic()

    def advance(more_files: int, more_seconds: float) -> None:
        nonlocal files, heard, last_line
        files, heard, now = files + more_files, heard + more_seconds, time.monotonic()
        left = timedelta(seconds=round((now - started) * max(0, seconds / max(heard, 1e-3) - 1)))
        text = f"{files} of {recordings} recordings, {left} left"
        bar.update(task, completed=heard, description=text)
        if not shown and now > last_line + LINE_EVERY:
            last_line = now
            log.info(f"{heard / seconds:4.0%} {text}")

    if shown:
        with bar:
            yield advance
    else:
        yield advance
