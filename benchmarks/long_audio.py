"""Speed and peak memory of `sedkit predict` on single long recordings (Linux and macOS).

    python benchmarks/long_audio.py MODEL [--hours 1 10] [--audio DIR] [--format tsv]

Each recording is a 16-bit WAV at the model's rate. It loops the recordings in `--audio`, or else
generated noise bursts. Times cover the whole command, with its start.
"""

import argparse
import json
import tempfile
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import soundfile
from timing import run_python

from sedkit.core.audio import find_audio, stream_audio


def material(folder: Path | None, rate: int) -> list[np.ndarray]:
    if folder:
        paths = islice(find_audio(folder).values(), 60)
        return [next(stream_audio(path, rate)) for path in paths]
    rng = np.random.default_rng(0)
    return [rng.normal(0, rng.choice([0.01, 0.1]), rate) for _ in range(60)]


def write_recording(path: Path, pieces: list[np.ndarray], samples: int, rate: int) -> None:
    whole_numbers = [(piece.clip(-1, 1) * 32767).astype("int16") for piece in pieces]
    with soundfile.SoundFile(path, "w", rate, 1, "PCM_16", format="RF64") as file:
        for piece in cycle(whole_numbers):
            file.write(piece[:samples])
            if (samples := samples - len(piece)) <= 0:
                break


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--hours", type=float, nargs="+", default=[1, 10])
    parser.add_argument("--audio", type=Path)
    parser.add_argument("--format", default="tsv")
    parser.add_argument("--rate", type=int, help="Of the recording, if not the model's.")
    options = parser.parse_args()
    card = json.loads((options.model / "model.json").read_text())
    rate = options.rate or card.get("encoder", {}).get("sample_rate", 16000)
    pieces = material(options.audio, rate)
    print("hours  wall s  x real time  peak MiB")
    for hours in options.hours:
        with tempfile.TemporaryDirectory() as folder:
            path, seconds = Path(folder, "long.wav"), hours * 3600
            write_recording(path, pieces, round(seconds * rate), rate)
            output = "-o", Path(folder, "out"), "--format", options.format
            wall, peak, _ = run_python("-m", "sedkit", "predict", options.model, path, *output)
        print(f"{hours:5g} {wall:7.1f} {seconds / wall:12.0f} {1024 * peak:9.0f}", flush=True)


if __name__ == "__main__":
    main()
