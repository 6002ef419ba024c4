"""A trained clip classifier, ready to use."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from sedkit.core.files import PathLike
from sedkit.inference.batching import batches
from sedkit.inference.sources import Audio, open_sources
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
        windows = self.network.encoder.windows(self.card.window)
        sources = open_sources(audio, sample_rate, windows.rate)
        starts = [windows.starts(source.info) for source in sources.values()]
        inputs = (
            window
            for source, firsts in zip(sources.values(), starts, strict=True)
            for window in windows.cut(source.blocks(), firsts)
        )
        with torch.no_grad(), shared_kernels(self.network):
            outputs = [self.network(batch).clip for batch in batches(inputs, self.network.device)]
        counts = np.array(list(map(len, starts)))
        sums = np.add.reduceat(torch.cat(outputs).cpu().numpy(), counts.cumsum() - counts)
        names = pd.Index(list(sources), name="filename")
        return pd.DataFrame(sums / counts[:, None], names, list(self.classes))

    def classify(self, audio: Audio, sample_rate: int | None = None) -> pd.DataFrame:
        """Each recording's `filename`, its likeliest `label`, and that label's `confidence`."""
        table = self.predict(audio, sample_rate)
        best = {"label": table.idxmax(axis=1), "confidence": table.max(axis=1)}
        return pd.DataFrame(best).reset_index()

    def save(self, folder: PathLike) -> None:
        save_model(Path(folder), self.network, self.card)
