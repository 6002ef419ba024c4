"""Asks the published scorers, which live in an environment of their own, for their answers."""

import json
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
PYTHON = HERE.parents[1] / ".venv-oracles" / "bin" / "python"


def ask(requests):
    """The answers to a list of (function in witness.py, keyword arguments)."""
    if not PYTHON.exists():
        raise RuntimeError(
            f"{PYTHON} is missing. Build it with: python3 -m venv .venv-oracles && "
            ".venv-oracles/bin/pip install -r tests/oracles/requirements.txt"
        )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "requests.json")
        path.write_text(json.dumps(requests))
        done = subprocess.run([PYTHON, HERE / "witness.py", path], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"The oracle failed:\n{done.stderr}")
    return json.loads(done.stdout)


def plain_events(events):
    return {clip: [event[:3] for event in found] for clip, found in events.by_clip().items()}


def plain_case(truth, durations=None, scores=None, points=()):
    """sedkit's objects as the lists and dicts that witness.py takes."""
    return {
        "truth": plain_events(truth),
        "durations": durations,
        "classes": list((scores or truth).classes),
        "scores": {clip: [part.tolist() for part in scores[clip]] for clip in scores or ()},
        "points": [plain_events(point) for point in points],
    }
