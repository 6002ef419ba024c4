"""Augmentations that need only cached spectra, with a separate draw for each clip.

Spectra are amplitudes shaped (batch, time, band).
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from sedkit.training.augment import View

CURVE_POINTS = 6


def _spread(like: Tensor, *shape: int) -> Tensor:
    """Uniform in [-1, 1), shaped (batch, *shape)."""
    return 2 * torch.rand(len(like), *shape, device=like.device) - 1


def _level(spectra: Tensor) -> Tensor:
    return spectra.square().mean((1, 2), keepdim=True).sqrt().clamp_min(1e-12)


def _read_loop(sequence: Tensor, positions: Tensor) -> Tensor:
    """Interpolate (batch, time, any) at (batch, n) positions; its end joins its start."""
    before, rows = positions.floor(), torch.arange(len(sequence), device=sequence.device)[:, None]
    one, other = (sequence[rows, (before.long() + k) % sequence.shape[1]] for k in (0, 1))
    return torch.lerp(one, other, (positions - before)[..., None])


def retime(spectra: Tensor, stretch: Tensor) -> View:
    """Play each clip as a loop, from a random point and up to exp(+-`stretch`) times as fast.

    The first and last spectrum are centred on the two ends of the window.
    """
    speed = (_spread(spectra, 1) * stretch[:, None]).exp()
    start, hops = _spread(spectra, 1), spectra.shape[1] - 1

    def follow(targets: Tensor) -> Tensor:
        frames = targets.shape[1]
        centres = torch.arange(frames, device=targets.device) + 0.5
        return _read_loop(targets, start * frames + speed * centres - 0.5)

    steps = torch.arange(hops + 1, device=spectra.device)
    return View(_read_loop(spectra[:, :hops], start * hops + speed * steps), follow)


def recolour(spectra: Tensor, warp: float, decibels: float) -> Tensor:
    """Scale the band axis by up to +-`warp` and shift it by up to half that share of the bands,
    then apply a smooth gain curve of up to +-`decibels`.

    Only half the clips are warped, so that classes which differ just in pitch can be learnt.
    """
    count = spectra.shape[2]
    bands = torch.arange(count, device=spectra.device)
    extent = warp * (_spread(spectra, 1, 1) > 0)
    source = bands + extent * (bands * _spread(spectra, 1, 1) + count / 2 * _spread(spectra, 1, 1))
    weights = (1 - (source.clamp(0, count - 1) - bands[:, None]).abs()).relu()
    points = _spread(spectra, 1, CURVE_POINTS) * decibels / 20
    return spectra @ (
        weights * 10 ** F.interpolate(points, count, mode="linear", align_corners=True)
    )


def overlay(spectra: Tensor, partner: Tensor) -> Tensor:
    """Add the power of row `partner`, within 6 dB of a clip's own. A row's own number adds nothing
    but loudness."""
    unit = spectra / _level(spectra)
    return (unit.square() + (unit[partner] * 2 ** _spread(spectra, 1, 1)).square()).sqrt()


def mask_bands(spectra: Tensor, share: float) -> Tensor:
    """Replace a stretch of up to `share` of the bands with the clip's typical level."""
    count = spectra.shape[2]
    start, width = torch.rand(2, len(spectra), 1, 1, device=spectra.device) * count
    place = torch.arange(count, device=spectra.device) - start
    typical = (spectra[:, ::4] + 1e-5 * _level(spectra)).log().mean((1, 2), keepdim=True).exp()
    return torch.where((place >= 0) & (place < width * share), typical, spectra)
