"""Four kinds of generated sound, alone or over noise, for the demo and for tests."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import soundfile
from numpy.random import Generator

from sedkit.core.events import Event, Events
from sedkit.formats.labels import write_events, write_tags
from sedkit.synth.mixer import Noise

RATE = 16000


def _harmonics(hertz: np.ndarray, count: int) -> np.ndarray:
    phase = 2 * np.pi * np.cumsum(hertz) / RATE
    return np.sum([np.sin(k * phase) / k for k in range(1, count + 1)], axis=0)


def _noise(size: int, gain: Callable[[np.ndarray], np.ndarray], rng: Generator) -> np.ndarray:
    spectrum = np.fft.rfft(rng.standard_normal(size))
    return np.fft.irfft(spectrum * gain(np.fft.rfftfreq(size, 1 / RATE)), size)


def _beep(time: np.ndarray, rng: Generator) -> np.ndarray:
    return _harmonics(np.full_like(time, rng.uniform(800, 2400)), 2)


def _siren(time: np.ndarray, rng: Generator) -> np.ndarray:
    swing = 1 + 0.25 * np.sin(2 * np.pi * rng.uniform(2, 5) * time)
    return _harmonics(rng.uniform(600, 1500) * swing, 3)


def _engine(time: np.ndarray, rng: Generator) -> np.ndarray:
    throb = 1 + 0.5 * np.sin(2 * np.pi * rng.uniform(8, 16) * time)
    return throb * _harmonics(np.full_like(time, rng.uniform(70, 160)), 12)


def _hiss(time: np.ndarray, rng: Generator) -> np.ndarray:
    centre = rng.uniform(3000, 6000)
    return _noise(len(time), lambda hertz: np.exp(-(((hertz - centre) / 1200) ** 2)), rng)


# Each class's generator, and its shortest and longest length in seconds.
SOUNDS = {
    "beep": (_beep, 0.25, 0.7),
    "engine": (_engine, 1.0, 2.5),
    "hiss": (_hiss, 0.4, 1.5),
    "siren": (_siren, 0.8, 2.0),
}


def _sound(label: str, rng: Generator, limit: float = np.inf) -> np.ndarray:
    make, shortest, longest = SOUNDS[label]
    time = np.arange(min(limit, round(rng.uniform(shortest, longest) * RATE))) / RATE
    return make(time, rng) * np.minimum(1, np.minimum(time, time[::-1]) / 0.01)


def write_toy_bank(folder: Path, count: int, seed: int) -> None:
    """`count` isolated events of each class, in a folder for each."""
    rng = np.random.default_rng(seed)
    for label in SOUNDS:
        (folder / label).mkdir(parents=True)
        for number in range(count):
            sound, path = _sound(label, rng), folder / label / f"{label}_{number:03d}.wav"
            soundfile.write(path, 0.5 * sound / np.abs(sound).max(), RATE, "PCM_16")


def toy_scene(rng: Generator, seconds: float = 5.0) -> tuple[np.ndarray, list[Event]]:
    """Up to three events of different classes, from 6 dB under the noise to 12 dB over it."""
    size = round(seconds * RATE)
    scene, events = Noise(size, RATE, rng).samples, []
    for label in rng.choice(list(SOUNDS), rng.choice(4, p=[0.05, 0.3, 0.4, 0.25]), replace=False):
        sound = _sound(label, rng, size)
        start = int(rng.integers(size - len(sound) + 1))
        scene[start : start + len(sound)] += sound / sound.std() * 10 ** (rng.uniform(-6, 12) / 20)
        events.append(Event(start / RATE, (start + len(sound)) / RATE, str(label)))
    return scene / np.abs(scene).max() * rng.uniform(0.1, 0.9), sorted(events)


def write_toy_set(
    folder: Path, count: int, kind: str, seed: int | Sequence[int], seconds: float = 5.0
) -> None:
    """Clips in a new `folder`, with `folder`.tsv beside it if `kind` is strong or weak."""
    folder.mkdir(parents=True)
    rng, labels = np.random.default_rng(seed), {}
    for number in range(count):
        name = f"{folder.name}_{number:04d}.wav"
        audio, labels[name] = toy_scene(rng, seconds)
        soundfile.write(folder / name, audio, RATE, "PCM_16")
    table = folder.with_suffix(".tsv")
    if kind == "strong":
        write_events(Events.from_clips(labels), table)
    elif kind == "weak":
        write_tags(
            {name: sorted(e.label for e in events) for name, events in labels.items()}, table
        )
