"""A trained clip classifier, ready to use."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from sedkit.core.files import PathLike
from sedkit.inference.batching import window_means
from sedkit.inference.sources import Audio
from sedkit.models.encoders.ckcnn import shared_kernels
from sedkit.models.network import Network
from sedkit.models.store import ModelCard, save_model


@dataclass(frozen=True)
class Classifier:
    network: Network
    card: ModelCard

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    def predict(self, audio: Audio, sample_rate: int | None = None) -> pd.DataFrame:
        """Probabilities, with a row for each recording and a column for each class.

        `audio` is files and folders, or arrays at `sample_rate`. A recording longer than the
        model's window gets the mean of its windows.
        """
        network = self.network
        windows = network.encoder.windows(self.card.window)
        with shared_kernels(network):
            means = window_means(
                lambda batch: network(batch).clip, windows, network.device, audio, sample_rate
            )
        names = pd.Index(list(means), name="filename")
        return pd.DataFrame(list(means.values()), names, list(self.classes), dtype=float)

    def classify(self, audio: Audio, sample_rate: int | None = None) -> pd.DataFrame:
        """Each recording's `filename`, its likeliest `label`, and that label's `confidence`."""
        table = self.predict(audio, sample_rate)
        best = {"label": table.idxmax(axis=1), "confidence": table.max(axis=1)}
        return pd.DataFrame(best).reset_index()

    def save(self, folder: PathLike) -> None:
        save_model(Path(folder), self.network, self.card)
