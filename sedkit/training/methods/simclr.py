"""SimCLR (Chen et al., 2020), the first stage of SelfMatch."""

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from sedkit.models import ranks
from sedkit.models.classification import classification_head
from sedkit.models.encoders.ckcnn import kernel_norms, shared_kernels
from sedkit.models.features import each
from sedkit.models.network import Network
from sedkit.training.batch import Batch, Progress
from sedkit.training.clip_views import THESIS, Spectral, Views, Waveform
from sedkit.training.methods import Method


def nt_xent(projections: Tensor, temperature: float) -> Tensor:
    """Rows i and i + N of the 2N are views of one clip; each must find the other among all,
    those of other processes included."""
    projections = ranks.stack(projections.unflatten(0, (2, -1))).transpose(0, 1).flatten(0, 2)
    unit, count = F.normalize(projections, dim=1), len(projections)
    similarity = (unit @ unit.T / temperature).fill_diagonal_(-torch.inf)
    return F.cross_entropy(similarity, torch.arange(count, device=unit.device).roll(count // 2))


def projector(dim: int) -> nn.Module:
    """The hidden width follows from the thesis's parameter counts."""
    return nn.Sequential(nn.Linear(dim, 64), nn.ReLU(), nn.Linear(64, 32))


class SimClr(Method):
    """`kernel_decay` weighs the norms of any continuous kernels, the thesis's "weight decay"."""

    uses_labels = False

    def __init__(
        self,
        model: Network,
        *,
        temperature: PositiveFloat = 0.1,
        waveform: Waveform = THESIS,
        spectral: Spectral = {},  # noqa: B006
        kernel_decay: NonNegativeFloat = 0.0,
    ) -> None:
        super().__init__(model)
        classification_head(model)
        self.views = Views.checked(model.encoder, waveform, spectral)
        self.needs_audio = self.views.needs_audio
        self.temperature, self.kernel_decay = temperature, kernel_decay
        self.projector = projector(model.encoder.dim)

    def losses(self, model: Network, batch: Batch, progress: Progress) -> dict[str, Tensor]:
        views = (self.views.strong(model.encoder, batch.inputs) for _ in range(2))
        with shared_kernels(model) as kernels:
            both = each(lambda *parts: torch.cat(parts), *views)
            embeddings = classification_head(model).embed(model.encoder, both)
            terms = {"contrast": nt_xent(self.projector(embeddings), self.temperature)}
            if self.kernel_decay and kernels:
                terms["kernels"] = self.kernel_decay * kernel_norms(kernels)
        return terms
