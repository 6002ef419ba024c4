"""ATST's augmentations, on scaled log spectra shaped (batch, time, band)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sedkit.training.augment import integer

Range = tuple[float, float]
SPAN, MASK_RATE = 5, 0.65


def resized_crop(x: Tensor, heights: Range, widths: Range = (1, 1), canvas: float = 1) -> Tensor:
    """One random window of x, centred on zeros `canvas` times as long, resized to x's size."""
    _, time, bands = x.shape
    length = int(canvas * time)
    before = (length - time) // 2
    height, width = (
        min(max(1, int(size * float(torch.empty(()).uniform_(*share)))), most)
        for size, share, most in ((bands, heights, bands), (time, widths, length))
    )
    top, left = integer(0, bands - height), integer(0, length - width)
    if (height, width, length) == (bands, time, time):
        return x
    window = F.pad(x[..., top : top + height], (0, 0, before - left, left + width - before - time))
    return F.interpolate(window[:, None], (time, bands), mode="bicubic", align_corners=True)[:, 0]


class MixupBank(nn.Module):
    """Mixes each clip with one of the last `size` from earlier steps, by up to `most`.

    As in ATST, the exponential acts on the scaled values, and not on real power.
    """

    clips: Tensor
    seen: Tensor

    def __init__(self, size: int, time: int, bands: int, most: float) -> None:
        super().__init__()
        self.most = most
        self.register_buffer("clips", torch.zeros(size, time, bands, dtype=torch.float16))
        self.register_buffer("seen", torch.zeros((), dtype=torch.int64))

    def forward(self, x: Tensor) -> Tensor:
        size, seen, mixed = len(self.clips), int(self.seen), x
        if seen:
            other = self.clips[torch.randint(min(seen, size), (len(x),))].float()
            share = self.most * torch.rand(len(x), 1, 1, device=x.device)
            mixed = x.exp().lerp_(other.exp_(), share).add_(torch.finfo(torch.float32).eps).log_()
        newest = x[-size:]
        self.clips[(seen + torch.arange(len(newest))) % size] = newest.half()
        self.seen += len(newest)
        return mixed


def span_mask(lengths: Tensor, tokens: int) -> Tensor:
    """(batch, tokens): spans of five that may overlap, and so cover about half of each length."""
    lengths, place = lengths[:, None], torch.arange(tokens, device=lengths.device)
    spans = (MASK_RATE * lengths / SPAN + torch.rand(lengths.shape, device=lengths.device)).floor()
    allowed = place < (lengths - SPAN).clamp_min(1)
    ranks = (torch.rand(allowed.shape, device=lengths.device) + ~allowed).argsort(1).argsort(1)
    starts = (ranks < spans.clamp_min(2)) & allowed
    return F.pad(starts, (SPAN - 1, 0)).unfold(1, SPAN, 1).any(2) & (place < lengths)
