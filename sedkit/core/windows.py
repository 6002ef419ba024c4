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
        step = self.hop * max(1, round(self.frames * (1 - self.settings.overlap)))
        if self.length(info) <= self.size:
            return [0]
        beyond = (round(self.length(info) / self.hop) - self.frames) * self.hop
        starts = list(range(0, max(0, beyond) + step, step))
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
            if self.settings.padding == "repeat":
                yield np.resize(window, self.size)
            else:
                yield np.pad(window, (0, self.size - len(window)))

    def stitch(
        self, info: AudioInfo, outputs: Iterator[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """One recording's time edges and scores, from the next outputs (frames, classes).

        The last edge is the recording's duration, so the last frame may be shorter or longer.
        """
        firsts = [start // self.hop for start in self.starts(info)]
        covered = firsts[-1] + self.frames
        # The ends of a window have the least context, so they count least.
        fade = np.minimum(np.arange(self.frames) + 1, np.arange(self.frames, 0, -1))[:, None]
        weights = np.zeros((covered, 1), "float32")
        for first in firsts:
            output, rows = next(outputs), slice(first, first + self.frames)
            if not first:
                values = np.zeros((covered, output.shape[1]), "float32")
            if self.settings.stitch == "max":
                np.maximum(values[rows], output, out=values[rows])
            else:
                weights[rows] += fade
                values[rows] += (output - values[rows]) * (fade / weights[rows])
        count = min(covered, max(1, round(self.length(info) / self.hop)))
        edges = np.arange(count + 1) * self.hop / self.rate
        edges[-1] = info.duration
        return edges, values[:count]
