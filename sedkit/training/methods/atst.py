"""Pretraining ATST-Clip and ATST-Frame."""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from sedkit.config import Share
from sedkit.core.errors import InputError, log
from sedkit.models import ranks
from sedkit.models.encoders.atst import BANDS, PATCH, AtstEncoder
from sedkit.models.network import Network
from sedkit.models.pieces import in_pieces
from sedkit.training.batch import Batch, Progress, cosine
from sedkit.training.methods import Method
from sedkit.training.methods.teacher import Teacher
from sedkit.training.views import MixupBank, resized_crop, span_mask

SIZES, CANVAS = (0.6, 1.5), 1.5
COLLAPSED = 0.1  # a spread under this means that all inputs get nearly the same output


class Projector(nn.Module):
    """Linear, batch norm on the whole batch's own statistics, ReLU, linear.

    The statistics follow from the inputs' covariance, so the wide layer can run in pieces.
    """

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = (
            nn.Linear(inputs, hidden, False),
            nn.Linear(hidden, outputs, False),
        )
        self.gain, self.bias = nn.Parameter(torch.ones(hidden)), nn.Parameter(torch.zeros(hidden))

    def forward(self, x: Tensor) -> Tensor:
        rows = ranks.total(x.new_full((), len(x)))
        x, weight = x - ranks.total(x.sum(0)) / rows, self.first.weight
        variance = (weight @ (ranks.total(x.T @ x) / rows) * weight).sum(1).clamp_min(0)
        weight = weight * (self.gain * (variance + 1e-5).rsqrt())[:, None]
        return in_pieces(
            lambda rows: self.second(F.linear(rows, weight, self.bias).relu_()), 16 * len(weight), x
        )


def cross_view_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """Each half of the rows predicts the other half. From 0 to 4."""
    return 2 - 2 * F.cosine_similarity(predicted, target.roll(len(target) // 2, 0)).mean()


class Atst(Method):
    """A student predicts its moving average's projection of another view of the same audio.

    For a `clip` encoder the views are two crops of `crop` seconds, each mixed and resized. For a
    `frame` encoder they are one crop, clean and also mixed and warped in frequency, and the student
    must predict the tokens that it does not see. `momentum` rises to 1 along a cosine.
    """

    uses_labels = False

    def __init__(
        self,
        model: Network,
        *,
        crop: Annotated[float, Field(ge=0.4, le=10)] = 6.0,
        momentum: Share = 0.99,
        hidden: PositiveInt = 4096,
        outputs: PositiveInt = 256,
        bank: PositiveInt = 2000,
        mixup: Share = 0.4,
    ) -> None:
        super().__init__(model)
        encoder = model.encoder
        if not isinstance(encoder, AtstEncoder) or encoder.frozen_blocks is not None:
            raise InputError("method.type: atst needs encoder.type=atst, with tuned_blocks=all.")
        self.by_clip = encoder.cls_token is not None
        self.length = 1 + round(crop * encoder.sample_rate) // encoder.mel.hop
        self.projector = Projector(encoder.dim, hidden, outputs)
        self.predictor = Projector(outputs, hidden, outputs)
        self.teacher = Teacher(model, momentum)
        self.teacher_projector = Teacher(self.projector, momentum)
        self.banks = nn.ModuleList(
            MixupBank(bank, self.length, BANDS, mixup) for _ in range(1 + self.by_clip)
        )
        self.momentum, self.warned = momentum, False

    def _crop(self, encoder: AtstEncoder, spectra: Tensor) -> tuple[Tensor, Tensor]:
        """A scaled crop of each clip, and how many of its tokens are not padding."""
        device = spectra.device
        sounding = spectra.amax(2) > 0
        lengths = (sounding * torch.arange(1, 1 + spectra.shape[1], device=device)).amax(1)
        spare = (lengths - self.length).clamp_min(0)
        starts = (torch.rand(len(spectra), device=device) * (spare + 1)).long().minimum(spare)
        spectra = F.pad(spectra, (0, 0, 0, max(0, self.length - spectra.shape[1])))
        rows = torch.arange(len(spectra), device=device)[:, None]
        crops = spectra[rows, starts[:, None] + torch.arange(self.length, device=device)]
        return encoder.scaled(crops), (lengths.clamp(max=self.length) // PATCH).clamp_min(1)

    def views(self, encoder: AtstEncoder, spectra: Tensor) -> tuple[Tensor, Tensor]:
        """All first views and then all second views, with their lengths in tokens."""
        crops = [self._crop(encoder, spectra) for _ in self.banks]
        in_time = (SIZES, CANVAS) if self.by_clip else ((1.0, 1.0), 1.0)
        views = [
            torch.cat([resized_crop(clip, SIZES, *in_time) for clip in bank(crop).split(1)])
            for (crop, _), bank in zip(crops, self.banks, strict=True)
        ]
        views = views if self.by_clip else [crops[0][0], *views]
        return torch.cat(views), torch.cat([crops[0][1], crops[-1][1]])

    def losses(self, model: Network, batch: Batch, progress: Progress) -> dict[str, Tensor]:
        encoder, tokens = model.encoder, self.length // PATCH
        assert isinstance(encoder, AtstEncoder)
        views, lengths = self.views(encoder, batch.inputs)
        present = torch.arange(tokens, device=views.device) < lengths[:, None]
        keys = None if present.all() else present
        masked = None if self.by_clip else span_mask(lengths[: len(batch)], tokens).repeat(2, 1)
        with torch.no_grad():
            target = self.teacher.network.encoder.pretext(views, keys, masked)
            target = self.teacher_projector.network(target)
        predicted = self.predictor(self.projector(encoder.pretext(views, keys, masked, hide=True)))
        self.momentum = cosine(self.teacher.decay, 1, progress.done)
        self._monitor(predicted.detach(), target, progress)
        return {"atst": cross_view_loss(predicted, target)}

    def _monitor(self, student: Tensor, teacher: Tensor, progress: Progress) -> None:
        """The spread is the mean deviation of normalised outputs: 1 if they fill the sphere."""
        for name, outputs in (("student_spread", student), ("teacher_spread", teacher)):
            unit = F.normalize(outputs)
            mean, square = ranks.mean(torch.stack([unit.mean(0), unit.square().mean(0)]))
            self.figures[name] = (square - mean**2).relu().sqrt().mean() * unit.shape[1] ** 0.5
        if not self.warned and (spread := min(map(float, self.figures.values()))) < COLLAPSED:
            self.warned = True
            log.warning(
                f"Pretraining is collapsing at step {progress.step}: all audio gets nearly the "
                f"same output (spread {spread:.3f}, where 1 is ideal). Check that the recordings "
                "differ, lower optimiser.lr, or raise method.momentum."
            )

    def after_step(self, model: Network) -> None:
        self.teacher.follow(model, self.momentum)
        self.teacher_projector.follow(self.projector, self.momentum)

    def result(self, model: Network) -> Network:
        return self.teacher.network
