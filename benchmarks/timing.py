"""Running other interpreters, for their time and peak memory (Linux and macOS).

A child's peak is at least its parent's size when it began, so the parent must stay small.
"""

import os
import subprocess
import sys
import tempfile
import time


class Child:
    """A new interpreter. Its standard error is kept, in case it fails."""

    def __init__(self, *arguments, folder=None):
        self.command = [sys.executable, *map(str, arguments)]
        self.errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self.errors}
        self.process = subprocess.Popen(self.command, cwd=folder, text=True, bufsize=1, **pipes)

    def read(self):
        if not (line := self.process.stdout.readline()):
            self.finish()
        return line

    def ask(self):
        print(file=self.process.stdin)
        return self.read()

    def finish(self):
        """Its peak GiB and the rest of its output."""
        self.process.stdin.close()
        printed = self.process.stdout.read()
        _, self.process.returncode, usage = os.wait4(self.process.pid, 0)
        if self.process.returncode:
            self.errors.seek(0)
            raise ChildProcessError(
                f"{' '.join(self.command)} failed:\n{self.errors.read()[-2000:]}"
            )
        return usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20), printed


def run_python(*arguments, folder=None):
    """Wall seconds, peak GiB and standard output."""
    start = time.perf_counter()
    result = Child(*arguments, folder=folder).finish()
    return time.perf_counter() - start, *result
