"""A pretrained encoder on its own."""

from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np

from sedkit.core.errors import InputError
from sedkit.core.files import PathLike
from sedkit.inference.batching import window_means
from sedkit.inference.sources import Audio
from sedkit.models.network import Network
from sedkit.models.store import ModelCard, save_model


@dataclass(frozen=True)
class Embedder:
    network: Network
    card: ModelCard

    def embed(self, audio: Audio, sample_rate: int | None = None) -> dict[str, np.ndarray]:
        """One vector for each recording: the mean of its windows' summaries."""
        encoder = self.network.encoder
        return window_means(
            lambda batch: encoder.summary(encoder.front(batch)),
            encoder.windows(self.card.window),
            self.network.device,
            audio,
            sample_rate,
        )

    def predict(self, *_: object, **__: object) -> NoReturn:
        raise InputError(
            "This model is a pretrained encoder, which has no classes. "
            "Train a model from it with `sedkit train --init`."
        )

    def save(self, folder: PathLike) -> None:
        save_model(Path(folder), self.network, self.card)
