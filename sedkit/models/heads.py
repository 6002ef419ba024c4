"""Heads turn an encoder's frames into class probabilities."""

from typing import Annotated, Literal, NamedTuple

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from sedkit.core.parts import Registry


class Prediction(NamedTuple):
    frame: Tensor
    """Probabilities, (batch, time, class). Papers call these "strong"."""
    clip: Tensor
    """Probabilities, (batch, class). Papers call these "weak"."""

    def rows(self, index: Tensor | slice) -> "Prediction":
        return Prediction(self.frame[index], self.clip[index])


class Head(nn.Module):
    """Built as ``Head(dim, classes, **settings)``; maps (batch, time, dim) to a Prediction."""


class DetectionHead(Head):
    """An optional bidirectional GRU, dropout, and a linear layer on each frame.

    Clip probabilities are weighted means of the frames'. With `attention`, the DCASE baseline's,
    the weights are a softmax over classes (not over time). With `linear_softmax`, each frame is
    weighted by its own probability. `prior` sets the first probability of every class.
    """

    def __init__(
        self,
        dim: int,
        classes: int,
        *,
        rnn_size: PositiveInt = 128,
        rnn_layers: NonNegativeInt = 2,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.5,
        pooling: Literal["attention", "linear_softmax"] = "attention",
        prior: Annotated[float, Field(gt=0, lt=1)] | None = None,
    ) -> None:
        super().__init__()
        self.rnn = None
        if rnn_layers:
            self.rnn = nn.GRU(dim, rnn_size, rnn_layers, batch_first=True, bidirectional=True)
            dim = 2 * rnn_size
        self.dropout = nn.Dropout(dropout)
        self.dense = nn.Linear(dim, classes)
        self.attention = nn.Linear(dim, classes) if pooling == "attention" else None
        if prior is not None:
            nn.init.constant_(self.dense.bias, torch.tensor(prior).logit().item())

    def forward(self, x: Tensor) -> Prediction:
        x = self.dropout(x if self.rnn is None else self.rnn(x)[0])
        frame = self.dense(x).sigmoid()
        weight = frame if self.attention is None else self.attention(x).softmax(-1)
        weight = weight.clamp(1e-7, 1)
        return Prediction(frame, ((frame * weight).sum(1) / weight.sum(1)).clamp(max=1))


HEADS = Registry("head", Head, {"detection": "sedkit.models.heads:DetectionHead"})
