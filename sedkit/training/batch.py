"""What a Method is given at each step."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import Tensor

from sedkit.models.features import Features, each


def _each(function: Callable[..., Tensor], *columns: Any) -> Any:
    return None if columns[0] is None else each(function, *columns)


@dataclass
class Batch:
    """Equally long windows. Masks say which labels are known; row order means nothing."""

    inputs: Features
    """Audio (batch, samples) if the Method asks for it, and otherwise the front end's output."""
    frames: Tensor
    """Targets, (batch, time, class)."""
    tags: Tensor
    """Targets, (batch, class)."""
    has_frames: Tensor
    """(batch, class), true in strongly labelled rows."""
    has_tags: Tensor
    """(batch, class), true in weakly labelled rows."""
    known: Tensor | None = None
    """With two data sets: (batch, class), the classes that each row's data set annotates."""
    soft: Tensor | None = None
    """With two data sets: (batch,), true in rows from the softly labelled one."""

    def __len__(self) -> int:
        return len(self.tags)

    def _columns(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]

    def rows(self, index: Tensor) -> "Batch":
        return Batch(*(_each(lambda part: part[index], column) for column in self._columns()))

    @staticmethod
    def join(batches: "list[Batch]") -> "Batch":
        columns = zip(*(batch._columns() for batch in batches), strict=True)
        return Batch(*(_each(lambda *parts: torch.cat(parts), *column) for column in columns))

    def groups(self) -> dict[str, Tensor]:
        """The row numbers of the strong, weak, unlabelled and soft windows, if there are any."""
        timed, tagged = self.has_frames.any(1), self.has_tags.any(1)
        masks = {"strong": timed, "weak": tagged & ~timed, "unlabelled": ~(timed | tagged)}
        if self.soft is not None:
            masks |= {"strong": timed & ~self.soft, "soft": self.soft}
        return {name: mask.nonzero()[:, 0] for name, mask in masks.items() if mask.any()}


@dataclass(frozen=True)
class Progress:
    step: int
    """Counted from 1."""
    done: float
    """The share of the budget that is spent with this step."""
    ramp_length: float
    """The share of the budget over which `ramp` rises."""
    epoch: int = 0
    """Counted from 0."""

    @property
    def ramp(self) -> float:
        """Rises from exp(-5) to 1 (Laine and Aila, 2017)."""
        if self.done >= self.ramp_length:
            return 1.0
        return math.exp(-5 * (1 - self.done / self.ramp_length) ** 2)


def cosine(start: float, end: float, done: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * done)) / 2
