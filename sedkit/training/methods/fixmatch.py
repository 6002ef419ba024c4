"""FixMatch (Sohn et al., 2020), the second stage of SelfMatch."""

from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor

from sedkit.config import Share
from sedkit.models import ranks
from sedkit.models.classification import classification_head
from sedkit.models.encoders.ckcnn import kernel_norms, shared_kernels
from sedkit.models.features import each
from sedkit.models.network import Network
from sedkit.training.batch import Batch, Progress
from sedkit.training.clip_views import THESIS, Spectral, Views, Waveform
from sedkit.training.methods import Method
from sedkit.training.methods.simclr import nt_xent, projector
from sedkit.training.methods.teacher import Teacher

COOLED = 0.1  # the threshold after a cooldown
ALIGNMENT_RATE = 0.1


def pseudo_label_loss(logits: Tensor, guesses: Tensor, threshold: float) -> tuple[Tensor, Tensor]:
    """The loss, in whose mean rejected clips count as 0, and the share of clips accepted."""
    confidence, labels = guesses.max(1)
    accepted = (confidence > threshold).float()
    return (accepted * F.cross_entropy(logits, labels, reduction="none")).mean(), accepted.mean()


class FixMatch(Method):
    """A confident guess on a clip's weak view becomes the label of its strong view. Without
    unlabelled rows this is supervised training with the same augmentations.

    The defaults are the thesis's, and three additions are off. With `decay`, a moving average of
    the network is the result. With `alignment`, guesses have their logits shifted by up to that
    much, until each class is guessed as often as the labels have it. With `contrast`, SimCLR's
    loss goes on between the weak and the strong view, with that weight.
    """

    pools_labelled = True
    seen: Tensor
    offsets: Tensor

    def __init__(
        self,
        model: Network,
        *,
        threshold: Share = 0.9,
        cooldown: NonNegativeInt = 0,
        unlabelled_weight: NonNegativeFloat = 1.0,
        labelled_view: Literal["weak", "strong"] = "weak",
        waveform: Waveform = THESIS,
        spectral: Spectral = {},  # noqa: B006
        kernel_decay: NonNegativeFloat = 0.0,
        decay: Share = 0.0,
        alignment: NonNegativeFloat = 0.0,
        contrast: NonNegativeFloat = 0.0,
        temperature: PositiveFloat = 0.2,
    ) -> None:
        super().__init__(model)
        classification_head(model)
        self.views = Views.checked(model.encoder, waveform, spectral)
        self.needs_audio = self.views.needs_audio
        self.threshold, self.cooldown, self.weight = threshold, cooldown, unlabelled_weight
        self.labelled_view, self.kernel_decay = getattr(self.views, labelled_view), kernel_decay
        self.alignment, self.contrast, self.temperature = alignment, contrast, temperature
        self.teacher = Teacher(model, decay, evaluating=True) if decay else None
        self.projector = projector(model.encoder.dim) if contrast else None
        self.register_buffer("seen", torch.ones(len(model.classes)))
        self.register_buffer("offsets", torch.zeros(len(model.classes)))

    def threshold_at(self, epoch: int) -> float:
        """Falls in a straight line over `cooldown` epochs, and then stays."""
        fallen = min(1.0, epoch / self.cooldown) if self.cooldown else 0.0
        return self.threshold + fallen * (COOLED - self.threshold)

    def losses(self, model: Network, batch: Batch, progress: Progress) -> dict[str, Tensor]:
        head, encoder = classification_head(model), model.encoder
        labelled, unlabelled = (batch.rows(batch.where(kind)) for kind in ("weak", "unlabelled"))
        count, others = len(labelled), len(unlabelled)
        self.seen += ranks.total(labelled.tags.sum(0))
        views = [self.labelled_view(encoder, labelled.inputs)]
        if others:
            weak = self.views.weak(encoder, unlabelled.inputs)
            views += [self.views.strong(encoder, unlabelled.inputs)]
            views += [weak] if self.contrast else []
        with shared_kernels(model) as kernels:
            embeddings = head.embed(encoder, each(lambda *parts: torch.cat(parts), *views))
            logits = head.logits(embeddings[: count + others])
            terms = {"labelled": F.cross_entropy(logits[:count], labelled.tags)}
            if others:
                with torch.no_grad():
                    clean = embeddings[-others:] if self.contrast else head.embed(encoder, weak)
                    guesses = self.aligned(head.dense(clean))
                threshold = self.threshold_at(progress.epoch)
                loss, accepted = pseudo_label_loss(logits[count:], guesses, threshold)
                terms["unlabelled"], self.figures["accepted"] = self.weight * loss, accepted
            if others and self.projector is not None:
                projections = self.projector(embeddings[count:])
                terms["contrast"] = self.contrast * nt_xent(projections, self.temperature)
            if self.kernel_decay and kernels:
                terms["kernels"] = self.kernel_decay * kernel_norms(kernels)
        return terms

    def aligned(self, logits: Tensor) -> Tensor:
        """Probabilities. The limit on the offsets leaves sure guesses alone, in case the classes
        are not as common among the unlabelled clips as among the labelled."""
        guesses = (logits + self.offsets).softmax(1)
        excess = ranks.mean(guesses.mean(0)) * self.seen.sum() / self.seen - 1
        self.offsets.sub_(ALIGNMENT_RATE * excess).clamp_(-self.alignment, self.alignment)
        return guesses

    def after_step(self, model: Network) -> None:
        if self.teacher is not None:
            self.teacher.follow(model)

    def result(self, model: Network) -> Network:
        return model if self.teacher is None else self.teacher.network
