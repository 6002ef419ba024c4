"""Augmentations that need only cached spectra, with a separate draw for each clip.

Spectra are amplitudes shaped (batch, time, band). `retime` and `overlay` also take the finished
frames of a frozen encoder.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from sedkit.models.features import Features, each, is_hidden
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


def retime(features: Features, stretch: Tensor) -> View:
    """Play each clip as a loop, from a random point and up to exp(+-`stretch`) times as fast.

    The first and last spectrum are centred on the two ends of the window.
    """
    speed, start = (_spread(stretch, 1) * stretch[:, None]).exp(), _spread(stretch, 1)

    def follow(targets: Tensor) -> Tensor:
        frames = targets.shape[1]
        centres = torch.arange(frames, device=targets.device) + 0.5
        return _read_loop(targets, start * frames + speed * centres - 0.5)

    def play(part: Tensor) -> Tensor:
        if is_hidden(part):
            return follow(part.flatten(2)).view_as(part)
        hops = part.shape[1] - 1
        steps = torch.arange(hops + 1, device=part.device)
        return _read_loop(part[:, :hops], start * hops + speed * steps)

    return View(each(play, features), follow)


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
    but loudness. Frozen frames are averaged."""
    if is_hidden(spectra):
        return spectra[partner].lerp_(spectra, 0.5)
    unit = spectra / _level(spectra)
    return (unit.square() + (unit[partner] * 2 ** _spread(spectra, 1, 1)).square()).sqrt()


def mask_bands(spectra: Tensor, share: float) -> Tensor:
    """Replace a stretch of up to `share` of the bands with the clip's typical level."""
    count = spectra.shape[2]
    start, width = torch.rand(2, len(spectra), 1, 1, device=spectra.device) * count
    place = torch.arange(count, device=spectra.device) - start
    typical = (spectra[:, ::4] + 1e-5 * _level(spectra)).log().mean((1, 2), keepdim=True).exp()
    return torch.where((place >= 0) & (place < width * share), typical, spectra)


def excerpt(spectra: Tensor, length: int | None, stretch: float) -> Tensor:
    """Up to `length` spectra of the looped clip, played up to exp(+-`stretch`) times as fast.

    Their middle is drawn in proportion to loudness, so that a brief sound is seldom missed. With
    no `length`, the clip keeps its length and its middle.
    """
    total = spectra.shape[1]
    count = min(length or total, total)
    middle = torch.multinomial(spectra.sum(2) + 1e-20, 1) if length else total // 2
    steps = torch.arange(count, device=spectra.device) - count // 2
    return _read_loop(spectra, middle + steps * (_spread(spectra, 1) * stretch).exp())


def coloured_noise(like: Tensor) -> Tensor:
    """Steady noise under a smooth gain curve of up to +-10 dB."""
    points = _spread(like, 1, CURVE_POINTS) / 2
    curve = 10 ** F.interpolate(points, like.shape[2], mode="linear", align_corners=True)
    return curve * (0.5 + torch.rand_like(like))


def underlay(spectra: Tensor, other: Tensor, level: float, span: float) -> Tensor:
    """Add the power of `other`, at `level` times a clip's amplitude or up to `span` dB less."""
    gain = level * 10 ** ((_spread(spectra, 1, 1) - 1) * span / 40)
    added = other * (gain * _level(spectra) / _level(other))
    return torch.addcmul(spectra * spectra, added, added).sqrt_()
