"""Progress on stderr: a bar in a terminal, and a line now and then in a log file."""

import time
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from sedkit.core.errors import log

LINE_EVERY = 30.0  # seconds


class Display:
    def __init__(self) -> None:
        console = Console(stderr=True)
        self.bar = Progress(
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.description}"),
            console=console,
            refresh_per_second=2,
            redirect_stdout=False,
            disable=not console.is_terminal,
        )
        self.task = self.bar.add_task("", total=1.0)
        self.last_line = -LINE_EVERY

    def show(self, step: int, done: float, loss: float, seconds_left: float) -> None:
        text = f"step {step}, loss {loss:.4f}, {timedelta(seconds=round(seconds_left))} left"
        self.bar.update(self.task, completed=done, description=text)
        if self.bar.disable and time.monotonic() > self.last_line + LINE_EVERY:
            self.last_line = time.monotonic()
            log.info(f"{done:4.0%} {text}")
