"""Cutting recordings of any length into a network's windows, and joining their scores."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from sedkit.core.audio import AudioInfo

SLIVER = 0.05  # training spends no further window on a remainder under this share of one


class Windowing(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    seconds: Annotated[float, Field(gt=0, le=600)] | None = 10.0
    """None in a config means "choose from the data"."""
    overlap: Annotated[float, Field(ge=0, le=0.9)] = 0.2
    padding: Literal["zeros", "repeat"] = "zeros"
    """With `repeat`, short clips are looped, and the last window of a long one ends with it."""
    stitch: Literal["max", "fade"] = "max"


@dataclass(frozen=True)
class Windows:
    """A Windowing in the samples and frames of one encoder."""

    settings: Windowing
    rate: int
    hop: int
    size: int
    frames: int

    @property
    def step(self) -> int:
        """The samples from one window's start to the next in prediction."""
        return self.hop * max(1, round(self.frames * (1 - self.settings.overlap)))

    def edges(self, first: int, count: int) -> np.ndarray:
        """The boundaries of some frames. They come from sample counts, so no error builds up."""
        return np.arange(first, first + count + 1) * self.hop / self.rate

    def length(self, info: AudioInfo) -> int:
        """A recording's samples after resampling."""
        return max(1, round(info.samples * self.rate / info.rate))

    def training_starts(self, info: AudioInfo) -> list[int]:
        """As few windows as cover the recording, evenly spread."""
        length = self.length(info)
        count = max(1, int(np.ceil(length / self.size - SLIVER)))
        return np.linspace(0, max(0, length - self.size), count).astype(int).tolist()

    def starts(self, info: AudioInfo) -> list[int]:
        """Overlapping windows for prediction; each starts on a frame."""
        if self.length(info) <= self.size:
            return [0]
        beyond = (round(self.length(info) / self.hop) - self.frames) * self.hop
        starts = list(range(0, max(0, beyond) + self.step, self.step))
        if self.settings.padding == "repeat":
            starts[-1] = max(0, beyond)
        return starts

    def cut(self, blocks: Iterable[np.ndarray], starts: Iterable[int]) -> Iterator[np.ndarray]:
        """The windows at rising `starts` of a stream of samples."""
        blocks = iter(blocks)
        held, position = np.empty(0, "float32"), 0
        for start in starts:
            while position + len(held) < start + self.size:
                if (block := next(blocks, None)) is None:
                    break
                spent = min(start - position, len(held))
                held, position = np.concatenate([held[spent:], block]), position + spent
            window = held[start - position :][: self.size]
            if len(window) == self.size:
                yield window
            elif self.settings.padding == "repeat":
                yield np.resize(window, self.size)
            else:
                yield np.pad(window, (0, self.size - len(window)))

    def stitch(
        self, info: AudioInfo, outputs: Iterator[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """One recording's time edges and scores, from the next outputs (frames, classes).

        The last edge is the recording's duration, so the last frame may be shorter or longer.
        """
        stitcher = Stitcher(self)
        done = [stitcher.add(start, next(outputs)) for start in self.starts(info)]
        values = np.concatenate([*done, stitcher.rest(info)])
        edges = self.edges(0, len(values))
        edges[-1] = info.duration
        return edges, values


class Stitcher:
    """Joins the outputs of one recording's windows, holding only those of the latest."""

    def __init__(self, windows: Windows) -> None:
        self.windows, self.first = windows, 0
        self.values = self.weights = np.zeros((0, 1), "float32")
        # The ends of a window have the least context, so they count least.
        rising = np.arange(1, windows.frames + 1, dtype="float32")
        self.fade = np.minimum(rising, rising[::-1])[:, None]

    def add(self, start: int, output: np.ndarray) -> np.ndarray:
        """Take the window at sample `start`, and give the frames before it, which are final."""
        shift = start // self.windows.hop - self.first
        held, values, weights = self.values[shift:], output.astype("float32"), self.fade.copy()
        shared = slice(len(held))
        if self.windows.settings.stitch == "max":
            np.maximum(values[shared], held, out=values[shared])
        else:
            weights[shared] += self.weights[shift:]
            values[shared] = held + (values[shared] - held) * (self.fade / weights)[shared]
        done = self.values[:shift] if shift else values[:0]
        self.first, self.values, self.weights = self.first + shift, values, weights
        return done

    def rest(self, info: AudioInfo) -> np.ndarray:
        """The frames from the last window's start to the recording's end."""
        count = max(1, round(self.windows.length(info) / self.windows.hop))
        return self.values[: count - self.first]
