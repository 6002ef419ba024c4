"""Training on labels alone."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from sedkit.config import Share
from sedkit.models.heads import Prediction
from sedkit.models.network import Network
from sedkit.training.augment import mixup
from sedkit.training.batch import Batch, Progress
from sedkit.training.methods import Method


def masked_bce(probabilities: Tensor, targets: Tensor, known: Tensor) -> Tensor:
    """The mean over the known entries, or 0 if there are none."""
    weights = known.expand_as(targets).to(targets.dtype)
    # BCE would raise on NaN. This way the NaN reaches the weights, where the loop reports it.
    finite = probabilities.nan_to_num(), targets.nan_to_num()
    total = F.binary_cross_entropy(*finite, weights, reduction="sum")
    return total / weights.sum().clamp_min(1)


def label_losses(prediction: Prediction, batch: Batch) -> dict[str, Tensor]:
    return {
        "strong": masked_bce(prediction.frame, batch.frames, batch.has_frames[:, None]),
        "weak": masked_bce(prediction.clip, batch.tags, batch.has_tags),
    }


def mix_labelled(batch: Batch, chance: float) -> Batch:
    """On some steps, mixup within the strong and within the weak rows, with one draw for each."""
    if torch.rand(()) >= chance:
        return batch
    mixed = replace(batch, **{n: getattr(batch, n).clone() for n in ("inputs", "frames", "tags")})
    for name, rows in batch.groups().items():
        if name != "unlabelled":
            weight = float(torch.distributions.Beta(0.2, 0.2).sample())
            part = mixup(batch.rows(rows), weight, torch.randperm(len(rows)))
            mixed.inputs[rows], mixed.frames[rows] = part.inputs, part.frames
            mixed.tags[rows] = part.tags
    return mixed


class Supervised(Method):
    uses_unlabelled = False

    def __init__(self, model: Network, *, mixup: Share = 0.5) -> None:
        super().__init__(model)
        self.mixup = mixup

    def losses(self, model: Network, batch: Batch, progress: Progress) -> dict[str, Tensor]:
        batch = mix_labelled(batch, self.mixup)
        return label_losses(model.from_features(batch.inputs), batch)
