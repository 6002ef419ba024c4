"""What a Method is given at each step."""

import math
from dataclasses import dataclass, fields

import torch
from torch import Tensor


@dataclass
class Batch:
    """Equally long windows. Masks say which labels are known; row order means nothing."""

    inputs: Tensor
    """Audio (batch, samples) if the Method asks for it, and otherwise the front end's output."""
    frames: Tensor
    """Targets, (batch, time, class)."""
    tags: Tensor
    """Targets, (batch, class)."""
    has_frames: Tensor
    """(batch, class), true in strongly labelled rows."""
    has_tags: Tensor
    """(batch, class), true in weakly labelled rows."""

    def __len__(self) -> int:
        return len(self.inputs)

    def rows(self, index: Tensor) -> "Batch":
        return Batch(*(getattr(self, field.name)[index] for field in fields(self)))

    @staticmethod
    def join(batches: "list[Batch]") -> "Batch":
        return Batch(*(torch.cat([getattr(b, f.name) for b in batches]) for f in fields(Batch)))

    def groups(self) -> dict[str, Tensor]:
        """The row numbers of the strong, weak and unlabelled windows, for the kinds present."""
        strong, tagged = self.has_frames.any(1), self.has_tags.any(1)
        masks = {"strong": strong, "weak": tagged & ~strong, "unlabelled": ~(strong | tagged)}
        return {name: mask.nonzero()[:, 0] for name, mask in masks.items() if mask.any()}


@dataclass(frozen=True)
class Progress:
    step: int
    """Counted from 1."""
    done: float
    """The share of the budget that is spent with this step."""
    ramp_length: float
    """The share of the budget over which `ramp` rises."""

    @property
    def ramp(self) -> float:
        """Rises from exp(-5) to 1 (Laine and Aila, 2017)."""
        if self.done >= self.ramp_length:
            return 1.0
        return math.exp(-5 * (1 - self.done / self.ramp_length) ** 2)
