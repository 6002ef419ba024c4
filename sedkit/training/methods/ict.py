"""Interpolation consistency training (Verma et al., 2019), as in ATST-SED's second stage."""

from dataclasses import replace

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from sedkit.config import Share
from sedkit.models.device import send
from sedkit.models.features import Features, branches, is_spectra
from sedkit.models.heads import Prediction
from sedkit.models.network import Network
from sedkit.training.augment import draw_mixup, mix_rows, mixup
from sedkit.training.batch import Batch, Progress
from sedkit.training.methods import Method
from sedkit.training.methods.mean_teacher import disagreement
from sedkit.training.methods.supervised import label_losses
from sedkit.training.methods.teacher import Teacher
from sedkit.training.views import resized_crop

GROUP_SCALE = 1 / 24  # ATST-SED takes a quarter of the weight, and divides by its six terms
HEIGHTS = (0.6, 1.0)


def frequency_warped(features: Features, groups: list[Tensor]) -> Features:
    """Stretch part of the bands over all of them, in the last branch, with one draw a group."""
    *others, spectra = branches(features)
    if not is_spectra(spectra):
        return features
    # Scaling keeps 80 dB, so no deeper value may ring through the interpolation.
    floor = (1e-4 * spectra.amax((1, 2), keepdim=True)).clamp_min(1e-5)
    log = torch.maximum(spectra, floor).log()
    for rows in (send(rows, log.device) for rows in groups):
        log[rows] = resized_crop(log[rows], HEIGHTS)
    return (*others, log.exp_()) if others else log.exp_()


class Ict(Method):
    """On the share `mixup` of the steps, every group of rows is mixed, and the targets are the
    teacher's outputs for the unmixed rows, mixed alike. Other steps are MeanTeacher's. On the share
    `warp`, the pretrained branch's bands are warped. The teacher is the result."""

    def __init__(
        self,
        model: Network,
        *,
        weight: NonNegativeFloat = 70.0,
        decay: Share = 0.999,
        mixup: Share = 0.5,
        warp: Share = 0.5,
        weak_weight: NonNegativeFloat = 0.5,
    ) -> None:
        super().__init__(model)
        self.weight, self.mixup, self.warp, self.weak_weight = weight, mixup, warp, weak_weight
        self.teacher = Teacher(model, decay)

    def losses(self, model: Network, batch: Batch, progress: Progress) -> dict[str, Tensor]:
        groups, weight = list(batch.groups().values()), self.weight * progress.ramp
        mixing, warping = torch.rand(()) < self.mixup, torch.rand(()) < self.warp
        if not (mixing or warping):
            batch = replace(batch, inputs=model.encoder.frozen(batch.inputs))

        def predict(network: Network, inputs: Features) -> Prediction:
            inputs = frequency_warped(inputs, groups) if warping else inputs
            return network.from_features(inputs, batch.known)

        with torch.no_grad():
            teacher = predict(self.teacher.network, batch.inputs)
        if mixing:
            draw = draw_mixup(len(batch), groups)
            batch, teacher = mixup(batch, *draw), Prediction(*(mix_rows(t, *draw) for t in teacher))
        student = predict(model, batch.inputs)
        terms = label_losses(student, batch, self.weak_weight)
        if not mixing:
            return terms | disagreement(student, teacher, batch, weight, self.weak_weight)
        for rows in groups:
            pair = student.rows(rows), teacher.rows(rows)
            plain = replace(batch, soft=None)
            own = disagreement(*pair, plain, GROUP_SCALE * weight, self.weak_weight)
            terms |= {name: terms.get(name, 0) + term for name, term in own.items()}
        return terms

    def after_step(self, model: Network) -> None:
        self.teacher.follow(model, self.teacher.decay)

    def result(self, model: Network) -> Network:
        return self.teacher.network
