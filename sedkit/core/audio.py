"""Finding, measuring and decoding audio files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr

from sedkit.core.errors import InputError
from sedkit.core.files import visible_files

SUFFIXES = frozenset(
    {f".{name.lower()}" for name in soundfile.available_formats()} - {".raw"}
    | {".aif", ".aifc", ".bwf", ".oga", ".opus", ".snd", ".sph", ".wave"}
)
BLOCK = 1 << 20  # samples decoded at a time
BLOCK_SECONDS = 120  # which keeps a block small when it is resampled from a very low rate
PART_CHANNELS = 64


@dataclass(frozen=True)
class AudioInfo:
    samples: int
    rate: int

    @property
    def duration(self) -> float:
        return self.samples / self.rate


def find_audio(folder: Path) -> dict[str, Path]:
    """The audio files in and below a folder, sorted, by their path in it. Hidden files and
    folders are passed over, and finding none is an error."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Give the folder that holds the audio files.")
    files = {n: p for n, p in visible_files(folder).items() if p.suffix.lower() in SUFFIXES}
    if not files:
        raise InputError(f"{folder}: holds no audio files. Check the folder.")
    return files


class _File(soundfile.SoundFile):
    def seekable(self) -> bool:
        """soundfile seeks after each read of a seekable file, which garbles the next MP3 frames."""
        return False


@contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    try:
        # Given a name, libsndfile fails on an MP3 beside which macOS has left a `._` file.
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        with _File(descriptor) as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the file.") from error
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"{path}: cannot be read as audio ({error.error_string.rstrip('.')}). "
            "Convert it to WAV or FLAC, or remove it."
        ) from error


def audio_info(path: Path) -> AudioInfo:
    with _opened(path) as file:
        if not 0 < file.frames < 2**62:  # libsndfile's length for "unknown"
            raise InputError(f"{path}: is empty or cut short. Replace it or leave it out.")
        return AudioInfo(file.frames, file.samplerate)


def _mono(samples: np.ndarray, source: object) -> np.ndarray:
    if not np.isfinite(samples).all():
        raise InputError(f"{source}: holds NaN or infinite samples. Repair it or leave it out.")
    channels = samples.shape[1]
    return samples[:, 0] if channels == 1 else samples @ np.full(channels, 1 / channels, "float32")


class Resampler:
    """Resamples consecutive blocks of mono float32. `delay` bounds the seconds that it holds."""

    def __init__(self, from_rate: int, rate: int) -> None:
        self.stream = None if from_rate == rate else soxr.ResampleStream(from_rate, rate, 1)
        self.delay = 2048 / min(from_rate, rate) if self.stream else 0.0

    def push(self, block: np.ndarray, last: bool) -> np.ndarray:
        return self.stream.resample_chunk(block, last=last) if self.stream else block


def _blocks(file: soundfile.SoundFile, path: Path) -> Iterator[tuple[np.ndarray, bool]]:
    size = BLOCK if file.channels <= 2 else max(1, 2 * BLOCK // file.channels)
    size = min(size, BLOCK_SECONDS * file.samplerate)
    last, decoded = False, 0
    while not last:
        block = _mono(file.read(size, dtype="float32", always_2d=True), path)
        last, decoded = len(block) < size, decoded + len(block)
        if last and decoded < file.frames - file.samplerate:  # MP3 lengths are estimates
            raise InputError(f"{path}: ends before its stated length. Repair or replace it.")
        yield block, last


def mono_blocks(path: Path) -> Iterator[tuple[np.ndarray, bool]]:
    """Consecutive blocks of a file as mono float32 at its own rate, and whether each is last."""
    with _opened(path) as file:
        yield from _blocks(file, path)


def stream_audio(path: Path, rate: int) -> Iterator[np.ndarray]:
    """Consecutive blocks of a file as mono float32 at `rate`; memory does not grow with length."""
    with _opened(path) as file:
        resampler = Resampler(file.samplerate, rate)
        for block, last in _blocks(file, path):
            yield resampler.push(block, last)


def read_excerpt(path: Path, start: float, seconds: float, rate: int) -> np.ndarray:
    """Part of a file as mono float32 at `rate`, without decoding the rest."""
    with _opened(path) as file:
        skipped = max(0, round(start * file.samplerate))
        if soundfile.SoundFile.seekable(file):
            file.seek(skipped)
        else:  # GSM and some ADPCM
            file.read(skipped, dtype="int16")
        block = file.read(round(seconds * file.samplerate), dtype="float32", always_2d=True)
        return _resampled(_mono(block, path), file.samplerate, rate)


def _resampled(samples: np.ndarray, from_rate: int, rate: int) -> np.ndarray:
    return samples if from_rate == rate else soxr.resample(samples, from_rate, rate)


def convert_audio(
    samples: np.ndarray, from_rate: int, rate: int, name: str, part: bool = False
) -> np.ndarray:
    """A (samples,) or (samples, channels) array of floats as mono float32 at `rate`.

    A `part` of a recording may have fewer samples than channels.
    """
    if samples.dtype.kind != "f":
        raise InputError(f"{name}: holds {samples.dtype}. Give floats between -1 and 1.")
    if samples.ndim == 1:
        samples = samples[:, None]
    if samples.ndim != 2 or not 0 < samples.shape[1] <= (PART_CHANNELS if part else len(samples)):
        raise InputError(
            f"{name}: has shape {samples.shape}. Give (samples,) or (samples, channels), not empty."
        )
    return _resampled(_mono(samples.astype("float32", copy=False), name), from_rate, rate)
