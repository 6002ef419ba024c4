"""What passes from an encoder's front end to its body.

The number of axes says what a tensor holds: waveforms are (batch, samples), spectra are
amplitudes (batch, time, band), and the output of frozen layers is (batch, time, layer, dim).
An encoder with several branches has a tuple, with one such tensor for each.
"""

from collections.abc import Callable
from typing import Any

import torch.nn.functional as F
from torch import Tensor

Features = Tensor | Any


def branches(features: Features) -> tuple[Tensor, ...]:
    return features if isinstance(features, tuple) else (features,)


def each(function: Callable[..., Tensor], *features: Features) -> Features:
    """Apply a function branch by branch; it gets one tensor from each argument."""
    if isinstance(features[0], tuple):
        return tuple(function(*parts) for parts in zip(*features, strict=True))
    return function(*features)


def is_spectra(part: Tensor) -> bool:
    return part.ndim == 3


def is_hidden(part: Tensor) -> bool:
    return part.ndim == 4


def each_spectra(function: Callable[[Tensor], Tensor], features: Features) -> Features:
    """Apply a function to the branches that are spectra."""
    return each(lambda part: function(part) if is_spectra(part) else part, features)


def pooled(sequence: Tensor, frames: int) -> Tensor:
    """Adaptive average pooling of the last axis. MPS needs one length to divide the other."""
    if sequence.is_mps:
        return F.adaptive_avg_pool1d(sequence.cpu(), frames).to(sequence.device)
    return F.adaptive_avg_pool1d(sequence, frames)
