"""Mixing one strongly labelled scene from a bank."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveInt

from sedkit.core.audio import read_excerpt
from sedkit.core.errors import InputError, choices, log
from sedkit.core.events import Event
from sedkit.synth.bank import Bank, Stretch, pieces

BLOCK = 0.01  # seconds; sound and silence are told apart, and events placed, in such blocks
FADE = 0.004  # seconds, inside each event's ends
SILENCE = 1e-10  # the power of a block under which nothing sounds: -100 dB
CACHE_BYTES = 1 << 30
TRIES = 5  # recordings that are tried for one event
NOISES, NOISE_SIZE = 16, 1 << 18

Pair = TypeVar("Pair", bound=tuple[float, float])


def _rising(pair: Pair) -> Pair:
    if pair[0] > pair[1]:
        raise ValueError("give the lower value first")
    return pair


Count = Annotated[int, Field(ge=0, le=1000)]
Decibels = Annotated[float, Field(ge=-60, le=120)]


class SceneSettings(BaseModel):
    """Pairs are ranges, which are drawn from evenly. docs/synthesis.md explains each."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    seconds: Annotated[float, Field(ge=0.5, le=600)] = 10.0
    rate: Annotated[int, Field(ge=1000, le=500_000)] = 16000
    events: Annotated[tuple[Count, Count], AfterValidator(_rising)] = (1, 4)
    snr: Annotated[tuple[Decibels, Decibels], AfterValidator(_rising)] = (3.0, 24.0)
    polyphony: PositiveInt = 3
    trim: Annotated[float, Field(gt=0, le=200)] = 30.0
    gap: Annotated[float, Field(ge=BLOCK, le=600)] = 0.15
    shortest: NonNegativeFloat = 0.0
    sustained: tuple[str, ...] = ()


class Sound(NamedTuple):
    blocks: np.ndarray
    """(block, sample)."""
    active: np.ndarray
    """Whether each block is part of an event."""


class Scene(NamedTuple):
    audio: np.ndarray
    events: list[Event]
    sources: list[tuple[Event, Stretch, float]]
    """Each placed sound from its first onset to its last offset, its recording and its SNR."""
    unplaced: int
    """How many more sounds were drawn, but found no room."""


def _runs(mask: np.ndarray) -> list[list[int]]:
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()


class Noise:
    """Between nearly white and nearly brown, at unit level. It is coloured only when needed."""

    def __init__(self, size: int, rate: int, rng: Generator) -> None:
        self.rate, self.slope, self.white = rate, rng.uniform(0.2, 0.8), rng.standard_normal(size)

    @cached_property
    def samples(self) -> np.ndarray:
        size = len(self.white)
        gains = (np.fft.rfftfreq(size, 1 / self.rate) + 50) ** -self.slope
        noise = np.fft.irfft(np.fft.rfft(self.white) * gains, size)
        return noise / noise.std()


class Mixer:
    """An endless row of scenes. Each depends only on the bank, settings, seed and its number."""

    def __init__(self, bank: Bank, settings: SceneSettings, seed: Sequence[int]) -> None:
        for name in sorted(set(settings.sustained) - bank.events.keys()):
            raise InputError(f"sustained: '{name}' is no class. {choices(name, bank.events)}")
        self.bank, self.settings, self.seed = bank, settings, seed
        self.classes = sorted(bank.events)
        self.block = round(BLOCK * settings.rate)
        self.size = round(settings.seconds * settings.rate)
        self.gap = round(settings.gap / BLOCK)
        self._backgrounds = [pieces(each, settings.seconds) for each in bank.backgrounds]
        self._decoded: dict[Stretch, np.ndarray] = {}
        self._active: dict[tuple[Stretch, str], np.ndarray] = {}
        self._room = CACHE_BYTES

    def scene(self, number: int) -> Scene:
        rng, settings = np.random.default_rng([*self.seed, 1, number]), self.settings
        audio = self._background(rng)
        canvas = audio[: self.size - self.size % self.block].reshape(-1, self.block)
        sounding = np.zeros(len(canvas), int)
        taken = np.zeros((len(self.classes), len(canvas)), bool)
        events, sources, count = [], [], rng.integers(*settings.events, endpoint=True)
        for index in rng.integers(len(self.classes), size=count):
            label, blocked = self.classes[index], taken[index] | (sounding >= settings.polyphony)
            if not (found := self._place(label, blocked, rng)):
                continue
            stretch, sound, at = found
            snr, end = rng.uniform(*settings.snr), at + len(sound.active)
            canvas[at:end] += self._faded(sound, 10 ** (snr / 20))
            sounding[at:end] += sound.active
            taken[index, max(0, at - self.gap) : end + self.gap] = True
            events += [self._event(at + a, at + b, label) for a, b in _runs(sound.active)]
            sources.append((self._event(at, end, label), stretch, snr))
        audio *= rng.uniform(0.1, 0.9) / max(audio.max(), -audio.min(), 1e-9)
        return Scene(audio, sorted(events), sorted(sources), int(count) - len(sources))

    def _event(self, first: int, last: int, label: str) -> Event:
        rate = self.settings.rate
        return Event(first * self.block / rate, last * self.block / rate, label)

    def _decode(self, stretch: Stretch) -> np.ndarray:
        if (samples := self._decoded.get(stretch)) is None:
            samples = read_excerpt(*stretch, self.settings.rate)
            if samples.nbytes <= self._room:
                self._decoded[stretch], self._room = samples, self._room - samples.nbytes
        return samples

    @cached_property
    def _noises(self) -> list[Noise]:
        rng = np.random.default_rng([*self.seed, 2])
        return [Noise(NOISE_SIZE, self.settings.rate, rng) for _ in range(NOISES)]

    def _background(self, rng: Generator) -> np.ndarray:
        """At unit level. One that is too short is looped."""
        if self._backgrounds:
            parts = self._backgrounds[rng.integers(len(self._backgrounds))]
            samples = self._decode(parts[rng.integers(len(parts))])
        else:
            samples = self._noises[rng.integers(NOISES)].samples.astype("float32")
        if len(samples) < self.size:
            samples = np.resize(samples, self.size + len(samples))
        audio = samples[rng.integers(len(samples) - self.size + 1) :][: self.size]
        return (audio - audio.mean()) / max(audio.std(), SILENCE**0.5)

    def _sound(self, stretch: Stretch, label: str) -> Sound:
        samples, settings = self._decode(stretch), self.settings
        blocks = np.pad(samples, (0, -len(samples) % self.block)).reshape(-1, self.block)
        if (stretch, label) not in self._active:
            power = blocks.var(axis=1)  # not the mean square: a constant offset is no sound
            active = power > max(power.max(initial=0) * 10 ** (-settings.trim / 10), SILENCE)
            if not active.any():
                log.warning(f"{stretch.path}: is silent, and is not used.")
            for first, _ in _runs(active):
                active[first : first + round(settings.shortest / BLOCK)] = True
            for first, last in _runs(~active):
                brief = last - first < self.gap or label in settings.sustained
                active[first:last] = brief and first > 0 and last < len(active)
            self._active[stretch, label] = active
        return Sound(blocks, self._active[stretch, label])

    def _place(
        self, label: str, blocked: np.ndarray, rng: Generator
    ) -> tuple[Stretch, Sound, int] | None:
        """A recording, the part of it to use, and a block at which that meets nothing blocked."""
        recordings, before = self.bank.events[label], np.append(0, blocked.cumsum())
        for _ in range(TRIES):
            stretch = recordings[rng.integers(len(recordings))]
            blocks, active = self._sound(stretch, label)
            sounds = np.flatnonzero(active)
            if not len(sounds):
                continue
            length = min(sounds[-1] + 1 - sounds[0], len(blocked))
            if label in self.settings.sustained:
                length = int(np.ceil(rng.uniform(0.3, 1) * length))
            sounds = sounds[rng.integers(sounds.searchsorted(sounds[-1] + 1 - length, "right")) :]
            part = slice(sounds[0], sounds[sounds < sounds[0] + length][-1] + 1)
            length = part.stop - part.start
            if len(free := np.flatnonzero(before[length:] == before[:-length])):
                return stretch, Sound(blocks[part], active[part]), int(rng.choice(free))
        return None

    def _faded(self, sound: Sound, level: float) -> np.ndarray:
        """Silent outside its events, so that the labels are exact, and at `level` within them."""
        blocks = sound.blocks * sound.active[:, None]
        fade = np.minimum(1, np.arange(1, self.block + 1) / (FADE * self.settings.rate))
        offset = blocks.sum() / (sound.active.sum() * self.block)
        for first, last in _runs(sound.active):
            blocks[first:last] -= offset
            blocks[first] *= fade
            blocks[last - 1] *= fade[::-1]
        power = np.vdot(blocks, blocks) / (sound.active.sum() * self.block)
        return blocks * np.float32(level / max(power, SILENCE) ** 0.5)
