"""What a Method is given at each step."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

import torch
from torch import Tensor

from sedkit.models.device import pinned, send
from sedkit.models.features import Features, each

KINDS = ("strong", "weak", "unlabelled", "soft")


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
    kinds: Tensor = field(default_factory=lambda: torch.empty(0))
    """Each row's place in KINDS, from the masks that it was first given. It stays on the host, so
    that choosing rows never waits for a GPU."""

    def __post_init__(self) -> None:
        if len(self.kinds) != len(self):
            kinds = torch.where(self.has_frames.any(1), 0, torch.where(self.has_tags.any(1), 1, 2))
            self.kinds = (kinds if self.soft is None else kinds.masked_fill(self.soft, 3)).cpu()

    def __len__(self) -> int:
        return len(self.tags)

    def _columns(self) -> list[Any]:
        return [getattr(self, column.name) for column in fields(self)]

    def _changed(self, function: Callable[[Tensor], Tensor], kinds: Tensor) -> "Batch":
        return Batch(*[*(_each(function, column) for column in self._columns()[:-1]), kinds])

    def pinned(self, device: torch.device) -> "Batch":
        return self._changed(lambda part: pinned(part, device), self.kinds)

    def to(self, device: torch.device) -> "Batch":
        return self._changed(lambda part: send(part, device), self.kinds)

    def rows(self, index: Tensor) -> "Batch":
        there = send(index, self.tags.device)
        return self._changed(lambda part: part[there], self.kinds[index.cpu()])

    @staticmethod
    def join(batches: "list[Batch]") -> "Batch":
        columns = zip(*(batch._columns() for batch in batches), strict=True)
        return Batch(*(_each(lambda *parts: torch.cat(parts), *column) for column in columns))

    def where(self, *kinds: str) -> Tensor:
        """The numbers of the rows of these kinds, on the host."""
        return torch.isin(self.kinds, torch.tensor([*map(KINDS.index, kinds)])).nonzero()[:, 0]

    def groups(self) -> dict[str, Tensor]:
        """The row numbers of each kind that occurs."""
        return {kind: rows for kind in KINDS if len(rows := self.where(kind))}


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
