"""An encoder joined to a head."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from sedkit.core.parts import Settings
from sedkit.models.device import pick_dtype
from sedkit.models.encoders import ENCODERS, Encoder
from sedkit.models.features import Features
from sedkit.models.heads import HEADS, Head, Prediction


class Network(nn.Module):
    """Waveforms (batch, samples) to a Prediction. It keeps the settings that rebuild it."""

    def __init__(self, encoder: Settings, head: Settings, classes: Sequence[str]) -> None:
        super().__init__()
        self.classes = tuple(classes)
        self.encoder_settings, self.head_settings = ENCODERS.complete(encoder), HEADS.complete(head)
        self.encoder = ENCODERS.build(encoder)
        self.head = HEADS.build(head, self.encoder.dim, len(classes))

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def place(self, device: torch.device, precision: str = "auto") -> "Network":
        """Move to a device, and compute in the given precision there."""
        for module in self.modules():
            if isinstance(module, Encoder | Head):
                module.compute_dtype = pick_dtype(precision, device)
        return self.to(device)

    def from_features(self, features: Features, known: Tensor | None = None) -> Prediction:
        """Predict from the output of the encoder's front end, or of its frozen layers.

        Where data sets annotate different classes, `known` (batch, class) says which count.
        """
        if known is None:
            return self.head.read(self.encoder, features)
        return self.head(self.encoder.body(features), known)

    def forward(self, audio: Tensor) -> Prediction:
        return self.from_features(self.encoder.front(audio))
