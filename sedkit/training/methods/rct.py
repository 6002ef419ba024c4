"""Random consistency training (Shao, Loweimi and Li, 2022), as in the ATST-RCT report."""

from dataclasses import replace
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from sedkit.config import Share
from sedkit.models.device import pick
from sedkit.models.heads import Prediction
from sedkit.models.network import Network
from sedkit.training import augment
from sedkit.training.batch import Batch, Progress
from sedkit.training.methods.mean_teacher import MeanTeacher

SURE = 0.95


def warp_consistency(original: Prediction, warped: Prediction, view: augment.View) -> Tensor:
    """Summed over both outputs. Both sides get a gradient."""
    frame = F.mse_loss(warped.frame, view.follow(original.frame))
    return frame + F.mse_loss(warped.clip, original.clip)


def mix_consistency(original: Prediction, mixed: Prediction, sources: Tensor) -> Tensor:
    """A mixture has a class if any source surely has it, and lacks it if all surely lack it.

    Other entries add nothing, but count in the mean. Summed over both outputs.
    """
    terms = []
    for alone, together in zip(original, mixed, strict=True):
        highest = pick(alone.detach(), sources).amax(0)
        present, absent = highest > SURE, highest < 1 - SURE
        terms.append(F.mse_loss(together * (present | absent), present.to(together.dtype)))
    return terms[0] + terms[1]


class Rct(MeanTeacher):
    """Each group of rows is joined by a hard-mixed and a warped copy.

    Labels and the teacher cover all three. Self-consistency weights a group by its share of the
    batch, which for the published batch gives the published 1/4, 1/4 and 1/2.
    """

    needs_audio = True

    def __init__(
        self,
        model: Network,
        *,
        weight: NonNegativeFloat = 2.0,
        decay: Share = 0.999,
        warps: Annotated[tuple[augment.Warp, ...], Field(min_length=1)] = (
            "time_shift",
            "time_mask",
            "filter",
            "frequency_mask",
        ),
    ) -> None:
        super().__init__(model, weight=weight, decay=decay)
        self.warps = warps
        for kind in {"filter", "frequency_mask"}.intersection(warps):
            augment.require_spectra(model, f"method.warps: {kind}")

    def losses(self, model: Network, batch: Batch, progress: Progress) -> dict[str, Tensor]:
        front, copies, draws = model.encoder.front, [], []
        for rows in batch.groups().values():
            group, sources = batch.rows(rows), augment.draw_sources(len(rows))
            features, mixed = front(group.inputs), augment.hard_mixup(group, sources)
            kind = self.warps[augment.integer(0, len(self.warps) - 1)]
            view = augment.warp(kind, augment.integer(1, 5), model.encoder, group.inputs, features)
            copies += [
                replace(group, inputs=features),
                replace(mixed, inputs=front(mixed.inputs)),
                replace(group, inputs=view.features, frames=view.follow(group.frames)),
            ]
            draws.append((len(rows) / len(batch), sources, view))
        student, losses = self.taught(model, Batch.join(copies), progress)

        sizes = [len(copy) for copy in copies]
        outputs = map(Prediction, student.frame.split(sizes), student.clip.split(sizes))
        warp_terms, mix_terms = [], []
        for share, sources, view in draws:
            original, of_mixed, of_warped = next(outputs), next(outputs), next(outputs)
            warp_terms.append(share * warp_consistency(original, of_warped, view))
            mix_terms.append(share * mix_consistency(original, of_mixed, sources))
        weight = self.weight * progress.ramp / 2
        return {
            **losses,
            "self_warp": weight * torch.stack(warp_terms).sum(),
            "self_mix": weight * torch.stack(mix_terms).sum(),
        }
