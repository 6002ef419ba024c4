"""Training on labels alone."""

import torch
import torch.nn.functional as F
from torch import Tensor

from sedkit.config import Share
from sedkit.models import ranks
from sedkit.models.heads import Prediction
from sedkit.models.network import Network
from sedkit.training.augment import draw_mixup, mixup
from sedkit.training.batch import Batch, Progress
from sedkit.training.methods import Method


def masked_bce(probabilities: Tensor, targets: Tensor, known: Tensor) -> Tensor:
    """The mean over the known entries, or 0 if there are none. Over several processes, the mean of
    their results is that of the whole batch."""
    weights = known.expand_as(targets).to(targets.dtype)
    # BCE would raise on NaN. This way the NaN reaches the weights, where the loop reports it.
    finite = probabilities.nan_to_num(), targets.nan_to_num()
    total = F.binary_cross_entropy(*finite, weights, reduction="sum")
    return total * ranks.count() / ranks.total(weights.sum()).clamp_min(1)


def label_losses(prediction: Prediction, batch: Batch, weak_weight: float = 1) -> dict[str, Tensor]:
    return {
        "strong": masked_bce(prediction.frame, batch.frames, batch.has_frames[:, None]),
        "weak": weak_weight * masked_bce(prediction.clip, batch.tags, batch.has_tags),
    }


def mix_labelled(batch: Batch, chance: float) -> Batch:
    """On some steps, mixup within each group of labelled rows, with one draw for each."""
    if torch.rand(()) >= chance:
        return batch
    labelled = [rows for name, rows in batch.groups().items() if name != "unlabelled"]
    return mixup(batch, *draw_mixup(len(batch), labelled))


class Supervised(Method):
    uses_unlabelled = False

    def __init__(self, model: Network, *, mixup: Share = 0.5) -> None:
        super().__init__(model)
        self.mixup, self.takes_frozen = mixup, not mixup

    def losses(self, model: Network, batch: Batch, progress: Progress) -> dict[str, Tensor]:
        batch = mix_labelled(batch, self.mixup)
        return label_losses(model.from_features(batch.inputs, batch.known), batch)
