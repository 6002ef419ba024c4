"""Progress on stderr: a bar in a terminal, and a line now and then in a log file."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from sedkit.core.errors import log

LINE_EVERY = 30.0  # seconds

Show = Callable[[float, str], None]


@contextmanager
def _bar() -> Iterator[Show]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}")
    console = Console(stderr=True)
    with Progress(
        *columns, console=console, refresh_per_second=2, transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=1.0)
        yield lambda done, text: bar.update(task, completed=done, description=text)


@contextmanager
def _lines(at_once: bool) -> Iterator[Show]:
    due = time.monotonic() + (0 if at_once else LINE_EVERY)

    def show(done: float, text: str) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + LINE_EVERY
            log.info(f"{done:4.0%} {text}")

    yield show


@contextmanager
def progress(before: float = 0.0, lengthy: bool = False) -> Iterator[Show]:
    """Yield a function that shows the share done and a text, with the time left.

    `before` is the share that was done earlier. A `lengthy` job has its bar unless warnings are
    off too, and its first line at once.
    """
    started, level = time.monotonic(), logging.WARNING if lengthy else logging.INFO
    with _bar() if sys.stderr.isatty() and log.isEnabledFor(level) else _lines(lengthy) as show:

        def with_time(done: float, text: str) -> None:
            left = (time.monotonic() - started) * max(0, 1 - done) / max(1e-6, done - before)
            show(done, f"{text}, {timedelta(seconds=round(left))} left")

        yield with_time
