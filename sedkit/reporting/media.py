"""A stretch of a recording as a picture and a sound that a page can hold."""

import base64
import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from PIL import Image

from sedkit.core.audio import audio_info, convert_audio, read_excerpt

WIDTH, HEIGHT = 900, 128
RANGE_DB = (25, 70)  # the colours reach down to the noise, within these limits
KNEE = 700  # Hz, where the mel scale turns from linear to logarithmic
MP3_RATES = (8000, 16000, 24000, 32000, 44100, 48000)
COLOURS = np.array([(8, 6, 24), (74, 20, 110), (178, 52, 100), (246, 130, 50), (252, 246, 180)])


class Media(NamedTuple):
    picture: str
    sound: str
    """Both are data URLs."""
    ticks: dict[str, float]
    """Frequencies, with their height in the picture as a share."""


def excerpt(path: Path, start: float, seconds: float) -> Media:
    rate = audio_info(path).rate
    samples = read_excerpt(path, start, seconds, rate)
    samples = 0.8 * samples / max(np.abs(samples).max(initial=0), 1e-9)
    picture, sound = io.BytesIO(), io.BytesIO()
    Image.fromarray(_spectrogram(samples, rate)).save(picture, "JPEG", quality=80)
    played = min(MP3_RATES, key=lambda other: abs(other - rate))
    converted = convert_audio(np.append(samples, 0), rate, played, str(path))
    soundfile.write(sound, converted, played, format="MP3")
    ticks = {
        f"{hertz / 1000:g} kHz": np.log1p(hertz / KNEE) / np.log1p(rate / 2 / KNEE)
        for hertz in (1000, 4000, 16000, 64000)
        if hertz < 0.4 * rate
    }
    return Media(_url("image/jpeg", picture), _url("audio/mpeg", sound), ticks)


def _url(kind: str, content: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def _spectrogram(samples: np.ndarray, rate: int) -> np.ndarray:
    """(HEIGHT, WIDTH, 3) colours, on a mel scale. Frames overlap, so no click is passed over."""
    size = max(512, 2 * len(samples) // WIDTH, round(0.016 * rate))
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, (size // 2, size)), size)
    centres = ((np.arange(WIDTH) + 0.5) * len(samples) / WIDTH).astype(int)
    spectra = np.abs(np.fft.rfft(frames[centres] * np.hanning(size)))
    edges = KNEE * np.expm1(np.arange(HEIGHT) / HEIGHT * np.log1p(rate / 2 / KNEE))
    bands = np.maximum.reduceat(spectra, np.rint(edges / rate * size).astype(int), axis=1)
    level = 20 * np.log10(bands.T[::-1] + 1e-9)
    top = max(level.max(), -60)  # digital silence stays dark
    shade = 1 + (level - top) / np.clip(top - np.quantile(level, 0.15), *RANGE_DB)
    stops = np.linspace(0, 1, len(COLOURS))
    return np.stack([np.interp(shade, stops, channel) for channel in COLOURS.T], -1).astype("uint8")
