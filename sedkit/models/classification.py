"""The head that gives a clip exactly one class."""

from typing import Annotated, Literal

from pydantic import Field
from torch import Tensor, nn

from sedkit.core.errors import InputError
from sedkit.models.encoders import Encoder
from sedkit.models.heads import Head, Prediction
from sedkit.models.network import Network


class ClassificationHead(Head):
    """A linear layer and a softmax on one vector per window: the `mean` of its frames, the average
    of their mean and maximum (`mean_max`), or the `last` time step of a causal encoder.

    The Prediction has a single frame, for the whole window.
    """

    kind = "classifier"

    def __init__(
        self,
        dim: int,
        classes: int,
        *,
        pooling: Literal["mean", "mean_max", "last"] = "mean",
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0,
    ) -> None:
        super().__init__()
        self.pooling, self.dropout = pooling, nn.Dropout(dropout)
        self.dense = nn.Linear(dim, classes)
        nn.init.normal_(self.dense.weight, std=0.01)

    def _pool(self, frames: Tensor) -> Tensor:
        if self.pooling == "last":
            return frames[:, -1]
        return frames.mean(1) if self.pooling == "mean" else (frames.mean(1) + frames.amax(1)) / 2

    def embed(self, encoder: Encoder, features: Tensor) -> Tensor:
        """(batch, dim). An encoder with a `last_step` method is spared all the other steps."""
        if self.pooling == "last" and (last_step := getattr(encoder, "last_step", None)):
            return last_step(features)
        return self._pool(encoder.body(features))

    def logits(self, embedding: Tensor) -> Tensor:
        return self.dense(self.dropout(embedding))

    def _predict(self, embedding: Tensor) -> Prediction:
        clip = self.logits(embedding).softmax(1)
        return Prediction(clip[:, None], clip)

    def read(self, encoder: Encoder, features: Tensor) -> Prediction:
        return self._predict(self.embed(encoder, features))

    def forward(self, x: Tensor) -> Prediction:
        return self._predict(self._pool(x))


def classification_head(model: Network) -> ClassificationHead:
    if not isinstance(model.head, ClassificationHead):
        raise InputError(
            "method.type: simclr and fixmatch train classifiers. Set head.type=classification."
        )
    return model.head
