"""The head that gives a clip exactly one class."""

from typing import Annotated, Literal

from pydantic import Field
from torch import Tensor, nn

from sedkit.core.errors import InputError
from sedkit.models.encoders import Encoder
from sedkit.models.features import Features, is_hidden, is_spectra, pooled
from sedkit.models.heads import Head, Prediction
from sedkit.models.network import Network


class ClassificationHead(Head):
    """A linear layer and a softmax on one vector per window: the `mean` of its frames, the `last`
    time step of a causal encoder, or a mean weighted by `loudness`, in which a brief sound is not
    lost among long quiet stretches.

    The Prediction has a single frame, for the whole window.
    """

    kind = "classifier"

    def __init__(
        self,
        dim: int,
        classes: int,
        *,
        pooling: Literal["mean", "loudness", "last"] = "mean",
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0,
    ) -> None:
        super().__init__()
        if classes == 1:
            raise InputError("A classifier needs two classes or more. Add clips of other sounds.")
        self.pooling, self.dropout = pooling, nn.Dropout(dropout)
        self.dense = nn.Linear(dim, classes)
        nn.init.normal_(self.dense.weight, std=0.01)

    def _pool(self, frames: Tensor) -> Tensor:
        return frames[:, -1] if self.pooling == "last" else frames.mean(1)

    def embed(self, encoder: Encoder, features: Features) -> Tensor:
        """(batch, dim). An encoder with a `last_step` method is spared all the other steps."""
        if self.pooling == "last" and (last_step := getattr(encoder, "last_step", None)):
            return last_step(features)
        frames = encoder.body(features)
        if self.pooling != "loudness":
            return self._pool(frames)
        if isinstance(features, tuple) or is_hidden(features):
            raise InputError("head.pooling: this encoder hides the loudness. Set it to mean.")
        level = features.sum(2) if is_spectra(features) else features.abs()
        weights = pooled(level, frames.shape[1])[..., None] + 1e-12
        return (frames * weights).sum(1) / weights.sum(1)

    def logits(self, embedding: Tensor) -> Tensor:
        return self.dense(self.dropout(embedding))

    def _predict(self, embedding: Tensor) -> Prediction:
        clip = self.logits(embedding).softmax(1)
        return Prediction(clip[:, None], clip)

    def read(self, encoder: Encoder, features: Features) -> Prediction:
        return self._predict(self.embed(encoder, features))

    def forward(self, x: Tensor) -> Prediction:
        return self._predict(self._pool(x))


def classification_head(model: Network) -> ClassificationHead:
    if not isinstance(model.head, ClassificationHead):
        raise InputError(
            "method.type: simclr and fixmatch train classifiers. Set head.type=classification."
        )
    return model.head
