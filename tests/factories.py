"""Small inputs that several test files need."""

import numpy as np
import soundfile
from click.testing import CliRunner

_SMALL = {"batch.strong": 4, "batch.weak": 2, "batch.unlabelled": 2, "selection.checks": 2}
_CRNN = {"encoder.filters": [8, 8], "encoder.bands": 16, "head.rnn_size": 8, "window.seconds": 2}
TINY = {
    "quick": {**_SMALL, "encoder.width": 8, "encoder.bands": 32},
    "crnn": {**_SMALL, **_CRNN},
    "crnn_rct": {**_SMALL, **_CRNN},
}


def write_noise(path, seconds=1.0, seed=0, rate=16000, channels=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    samples = np.random.default_rng(seed).uniform(-0.3, 0.3, (round(seconds * rate), channels))
    soundfile.write(path, samples, rate)
    return path


def options(keywords):
    return [str(part) for k, v in keywords.items() for part in ("--" + k.replace("_", "-"), v)]


def cli(*arguments):
    from sedkit.cli import main

    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
