"""Heads turn an encoder's frames into class probabilities."""

from typing import Annotated, Literal, NamedTuple

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from sedkit.core.parts import Registry
from sedkit.models.device import pick
from sedkit.models.dropout import Dropout
from sedkit.models.encoders import Encoder
from sedkit.models.features import Features
from sedkit.models.recurrent import bidirectional_gru


class Prediction(NamedTuple):
    frame: Tensor
    """Probabilities, (batch, time, class). Papers call these "strong"."""
    clip: Tensor
    """Probabilities, (batch, class). Papers call these "weak"."""

    def rows(self, index: Tensor) -> "Prediction":
        return Prediction(pick(self.frame, index), pick(self.clip, index))


class Head(nn.Module):
    """Built as ``Head(dim, classes, **settings)``; maps (batch, time, dim) to a Prediction."""

    kind: Literal["detector", "classifier", "encoder"] = "detector"
    compute_dtype: torch.dtype = torch.float32
    """As in an encoder."""

    def read(self, encoder: Encoder, features: Features) -> Prediction:
        """Predict from the output of the encoder's front end."""
        return self(encoder.body(features))


class NoHead(Head):
    """For pretraining, whose result is an encoder alone."""

    kind = "encoder"

    def __init__(self, dim: int, classes: int) -> None:
        super().__init__()


class DetectionHead(Head):
    """An optional bidirectional GRU or LSTM, dropout, and a linear layer on each frame.

    Clip probabilities are weighted means of the frames'. With `attention`, the DCASE baseline's,
    the weights are a softmax over classes (not over time). With `linear_softmax`, each frame is
    weighted by its own probability. `prior` sets the first probability of every class.
    With `cap`, outside training no frame scores above its window's clip probability: at any
    threshold, that is FDY-CRNN's silencing of classes that the clip output rejects.
    """

    def __init__(
        self,
        dim: int,
        classes: int,
        *,
        rnn: Literal["gru", "lstm"] = "gru",
        rnn_size: PositiveInt = 128,
        rnn_layers: NonNegativeInt = 2,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.5,
        pooling: Literal["attention", "linear_softmax"] = "attention",
        prior: Annotated[float, Field(gt=0, lt=1)] | None = None,
        cap: bool = False,
    ) -> None:
        super().__init__()
        self.rnn, self.cap = None, cap
        if rnn_layers:
            cell = nn.GRU if rnn == "gru" else nn.LSTM
            self.rnn = cell(dim, rnn_size, rnn_layers, batch_first=True, bidirectional=True)
            dim = 2 * rnn_size
        self.dropout = Dropout(dropout)
        self.dense = nn.Linear(dim, classes)
        self.attention = nn.Linear(dim, classes) if pooling == "attention" else None
        if prior is not None:
            nn.init.constant_(self.dense.bias, torch.tensor(prior).logit().item())

    def forward(self, x: Tensor, known: Tensor | None = None) -> Prediction:
        """Classes that are false in `known` (batch, class) get no attention, and score 0."""
        if isinstance(self.rnn, nn.GRU) and x.is_cpu and not torch.compiler.is_exporting():
            x = bidirectional_gru(self.rnn, x, self.compute_dtype)
        elif self.rnn is not None:
            x = self.rnn(x)[0]
        x = self.dropout(x)
        frame = self.dense(x).sigmoid()
        logits = None if self.attention is None else self.attention(x)
        if known is not None:
            frame = frame * known[:, None]
            logits = None if logits is None else logits.masked_fill(~known[:, None], -1e30)
        weight = (frame if logits is None else logits.softmax(-1)).clamp(1e-7, 1)
        clip = ((frame * weight).sum(1) / weight.sum(1)).clamp(max=1)
        if self.cap and not self.training:
            frame = torch.minimum(frame, clip[:, None])
        return Prediction(frame, clip)


HEADS = Registry(
    "head",
    Head,
    {
        "detection": "sedkit.models.heads:DetectionHead",
        "classification": "sedkit.models.classification:ClassificationHead",
        "none": "sedkit.models.heads:NoHead",
    },
)
