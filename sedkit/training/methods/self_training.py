"""The default method: a teacher labels clean clips, and the student learns on distorted ones."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor

from sedkit.config import Share
from sedkit.core.parts import Settings
from sedkit.models.device import send
from sedkit.models.features import each, each_spectra
from sedkit.models.network import Network
from sedkit.training import spectral
from sedkit.training.augment import require_spectra
from sedkit.training.batch import Batch, Progress
from sedkit.training.methods import Method
from sedkit.training.methods.supervised import masked_bce
from sedkit.training.methods.teacher import Teacher

SHARPENING = 2.0  # multiplies the teacher's logits
BRIEF = 0.2  # seconds
EDGE = 5  # frames around an onset or offset that count as its edge
FAINTEST = 0.05  # a tagged class's pseudo-labels are scaled up from no lower a peak than this


def edges(targets: Tensor) -> Tensor:
    """How much the targets (batch, time, class) change within a few frames of each frame."""
    high, low = (F.max_pool1d(sign * targets.mT, EDGE, 1, EDGE // 2).mT for sign in (1, -1))
    return high + low


class SelfTraining(Method):
    """Until the share `start` of the budget is spent, only labels are used. After that the teacher,
    a moving average that is also the saved result, supplies all that the labels leave open."""

    def __init__(
        self,
        model: Network,
        *,
        start: Share = 0.25,
        decay: Share = 0.99,
        weak_weight: NonNegativeFloat = 0.3,
        edge_weight: NonNegativeFloat = 0.0,
        stretch: Share = 0.25,
        band_warp: Share = 0.08,
        filter_db: NonNegativeFloat = 6.0,
        mix: Share = 0.5,
        mix_alike: bool = True,
        band_mask: Share = 0.15,
    ) -> None:
        super().__init__(model)
        self.takes_frozen = model.encoder.fixed
        require_spectra(model, "method.type: self_training", every=True)
        self.start, self.weak_weight, self.stretch = start, weak_weight, stretch
        self.band_warp, self.filter_db = band_warp, filter_db
        self.mix, self.band_mask, self.edge_weight = mix, band_mask, edge_weight
        self.mix_alike = mix_alike
        self.teacher = Teacher(model, decay, evaluating=True)

    @classmethod
    def suited_to(cls, event_length: float | None) -> Settings:
        """Brief events come in quick runs, which are told apart only at their edges, and which
        merge when two clips of one class are mixed."""
        brief = event_length is not None and event_length < BRIEF
        return {"edge_weight": 4.0, "mix_alike": False} if brief else {}

    def losses(self, model: Network, batch: Batch, progress: Progress) -> dict[str, Tensor]:
        if progress.done > self.start:
            batch = self.pseudo_labelled(batch)
        else:
            batch = batch.rows(batch.where("strong", "weak", "soft"))
        batch = self.distorted(batch)
        prediction = model.from_features(batch.inputs)
        weights = batch.has_frames[:, None]
        if self.edge_weight:
            weights = weights * (1 + self.edge_weight * edges(batch.frames))
        return {
            "strong": masked_bce(prediction.frame, batch.frames, weights),
            "weak": self.weak_weight * masked_bce(prediction.clip, batch.tags, batch.has_tags),
        }

    @torch.no_grad()
    def pseudo_labelled(self, batch: Batch) -> Batch:
        """Tags outrank the teacher: an absent class is 0 throughout, a present one peaks at 1."""
        open_rows = batch.where("weak", "unlabelled")
        if not len(open_rows):
            return batch
        part, open_rows = batch.rows(open_rows), send(open_rows, batch.tags.device)
        guess = self.teacher.network.from_features(part.inputs)
        frame, clip = ((SHARPENING * output.logit(1e-6)).sigmoid() for output in guess)
        by_tags = part.tags[:, None] * frame / frame.amax(1, keepdim=True).clamp_min(FAINTEST)
        frame = torch.where(part.has_tags[:, None], by_tags, frame)
        frames, tags = batch.frames.clone(), batch.tags.clone()
        frames[open_rows] = torch.where(part.has_frames[:, None], part.frames, frame)
        tags[open_rows] = torch.where(part.has_frames | part.has_tags, part.tags, clip)
        counted = torch.ones_like(batch.has_frames) if batch.known is None else batch.known
        return replace(batch, frames=frames, tags=tags, has_frames=counted)

    def distorted(self, batch: Batch) -> Batch:
        """Every row comes out with tags, since frame targets imply them."""
        timed, device = batch.has_frames.any(1), batch.tags.device
        # Slowing a clip cuts part of it off, which only frame targets can follow.
        view = spectral.retime(batch.inputs, self.stretch * timed)
        frames = view.follow(batch.frames)
        kept = frames.amax(1) / batch.frames.amax(1).clamp_min(1e-6)
        tags = torch.where(timed[:, None], batch.tags * kept.clamp(max=1), batch.tags)
        inputs = each_spectra(
            lambda part: spectral.recolour(part, self.band_warp, self.filter_db), view.features
        )

        own, other = (
            torch.arange(len(batch), device=device),
            send(torch.randperm(len(batch)), device),
        )
        mixing = (torch.rand(len(batch), device=device) < self.mix) & (timed[other] | ~timed)
        if not self.mix_alike:
            mixing &= ~((tags > 0.5) & (tags[other] > 0.5)).any(1)
        if batch.soft is not None:
            mixing &= batch.soft == batch.soft[other]
        partner = torch.where(mixing, other, own)
        inputs = each(lambda part: spectral.overlay(part, partner), inputs)
        return Batch(
            each_spectra(lambda part: spectral.mask_bands(part, self.band_mask), inputs),
            torch.maximum(frames, frames[partner]),
            torch.maximum(tags, tags[partner]),
            batch.has_frames,
            batch.has_frames | batch.has_tags,
            kinds=batch.kinds,
        )

    def after_step(self, model: Network) -> None:
        self.teacher.follow(model)

    def result(self, model: Network) -> Network:
        return self.teacher.network
