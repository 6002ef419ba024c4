"""MeanTeacher (Tarvainen and Valpola, 2017), as in the DCASE task 4 baseline."""

from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor

from sedkit.config import Share
from sedkit.models.heads import Prediction
from sedkit.models.network import Network
from sedkit.training import augment
from sedkit.training.batch import Batch, Progress
from sedkit.training.methods import Method
from sedkit.training.methods.supervised import label_losses, mix_labelled
from sedkit.training.methods.teacher import Teacher


def disagreement(
    student: Prediction, teacher: Prediction, batch: Batch, weight: float, weak_weight: float = 1
) -> dict[str, Tensor]:
    """As in the DCASE 2024 baseline, softly labelled rows are left out."""
    if batch.soft is not None:
        rows = batch.where("strong", "weak", "unlabelled")
        student, teacher = student.rows(rows), teacher.rows(rows)
    return {
        "teacher_strong": weight * F.mse_loss(student.frame, teacher.frame),
        "teacher_weak": weight * weak_weight * F.mse_loss(student.clip, teacher.clip),
    }


class MeanTeacher(Method):
    """`shift`, `time_mask` and `filter` are FDY-CRNN's augmentations. Student and teacher get
    different filters. `keep` says which of the two is scored and saved."""

    def __init__(
        self,
        model: Network,
        *,
        weight: NonNegativeFloat = 2.0,
        decay: Share = 0.999,
        mixup: Share = 0.5,
        weak_weight: NonNegativeFloat = 1.0,
        shift: Share = 0.0,
        time_mask: Share = 0.0,
        filter: augment.Filter | None = None,
        keep: Literal["student", "teacher"] = "student",
    ) -> None:
        super().__init__(model)
        self.weight, self.mixup, self.weak_weight, self.keep = weight, mixup, weak_weight, keep
        self.shift, self.time_mask, self.filter = shift, time_mask, filter
        if shift or time_mask or filter:
            augment.require_spectra(model, "method.shift, time_mask or filter")
        self.takes_frozen = not (mixup or shift or time_mask or filter)
        self.teacher = Teacher(model, decay)

    def losses(self, model: Network, batch: Batch, progress: Progress) -> dict[str, Tensor]:
        batch = augment.roll_clips(batch, self.shift) if self.shift else batch
        batch = mix_labelled(batch, self.mixup)
        batch = augment.blank_span(batch, self.time_mask) if self.time_mask else batch
        return self.taught(model, batch, progress)[1]

    def taught(
        self, model: Network, batch: Batch, progress: Progress
    ) -> tuple[Prediction, dict[str, Tensor]]:
        """The student's prediction for features, with its label and teacher losses."""
        if self.filter:
            for_teacher, for_student = (
                augment.filtered(model.encoder, batch.inputs, self.filter) for _ in range(2)
            )
        else:
            for_teacher = for_student = model.encoder.frozen(batch.inputs)
        with torch.no_grad():  # first, so that its memory is free again for the student
            teacher = self.teacher.network.from_features(for_teacher, batch.known)
        student = model.from_features(for_student, batch.known)
        return student, {
            **label_losses(student, batch, self.weak_weight),
            **disagreement(student, teacher, batch, self.weight * progress.ramp),
        }

    def after_step(self, model: Network) -> None:
        self.teacher.follow(model)

    def result(self, model: Network) -> Network:
        return model if self.keep == "student" else self.teacher.network
