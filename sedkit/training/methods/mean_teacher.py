"""MeanTeacher (Tarvainen and Valpola, 2017), as in the DCASE task 4 baseline."""

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor

from sedkit.config import Share
from sedkit.models.heads import Prediction
from sedkit.models.network import Network
from sedkit.training.batch import Batch, Progress
from sedkit.training.methods import Method
from sedkit.training.methods.supervised import label_losses, mix_labelled
from sedkit.training.methods.teacher import Teacher


class MeanTeacher(Method):
    def __init__(
        self,
        model: Network,
        *,
        weight: NonNegativeFloat = 2.0,
        decay: Share = 0.999,
        mixup: Share = 0.5,
    ) -> None:
        super().__init__(model)
        self.weight, self.mixup = weight, mixup
        self.teacher = Teacher(model, decay)

    def losses(self, model: Network, batch: Batch, progress: Progress) -> dict[str, Tensor]:
        return self.taught(model, mix_labelled(batch, self.mixup), progress)[1]

    def taught(
        self, model: Network, batch: Batch, progress: Progress
    ) -> tuple[Prediction, dict[str, Tensor]]:
        """The student's prediction for features, with its label and teacher losses."""
        with torch.no_grad():  # first, so that its memory is free again for the student
            teacher = self.teacher.network.from_features(batch.inputs)
        student = model.from_features(batch.inputs)
        weight = self.weight * progress.ramp
        return student, {
            **label_losses(student, batch),
            "teacher_strong": weight * F.mse_loss(student.frame, teacher.frame),
            "teacher_weak": weight * F.mse_loss(student.clip, teacher.clip),
        }

    def after_step(self, model: Network) -> None:
        self.teacher.follow(model)
