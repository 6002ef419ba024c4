"""Timing calls and whole processes (Linux and macOS)."""

import os
import subprocess
import sys
import tempfile
import time


def seconds_each(work, repeats, wait=lambda: None):
    """The seconds of each call after one that warms up. `wait` lets a GPU finish."""
    seconds = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        work()
        wait()
        seconds.append(time.perf_counter() - start)
    return seconds[1:]


def run_python(*arguments, folder=None):
    """A new interpreter's wall seconds, peak GiB and standard output.

    A child's peak is at least its parent's size when it began, so the parent must stay small.
    """
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
        child = subprocess.Popen(command, stdout=output, stderr=errors, cwd=folder)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0), errors.seek(0)
        if child.returncode:
            raise ChildProcessError(f"{' '.join(command)} failed:\n{errors.read()[-2000:]}")
        return (
            seconds,
            usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20),
            output.read(),
        )
