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
    settings = {"transient": True, "redirect_stdout": False}
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=2, **settings) as bar:  # type: ignore[arg-type]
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
def progress(before: float = 0.0, at_once: bool = False) -> Iterator[Show]:
    """Yield a function that shows the share done and a text, with the time left.

    `before` is the share that was done earlier. With `at_once`, a log's first line does not wait.
    """
    started, terminal = time.monotonic(), sys.stderr.isatty() and log.isEnabledFor(logging.INFO)
    with _bar() if terminal else _lines(at_once) as show:

        def with_time(done: float, text: str) -> None:
            left = (time.monotonic() - started) * max(0, 1 - done) / max(1e-6, done - before)
            show(done, f"{text}, {timedelta(seconds=round(left))} left")

        yield with_time
