"""A pretrained encoder on its own."""

from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np
import torch

from sedkit.core.errors import InputError
from sedkit.core.files import PathLike
from sedkit.inference.batching import batches
from sedkit.inference.sources import Audio, open_sources
from sedkit.models.network import Network
from sedkit.models.store import ModelCard, save_model


@dataclass(frozen=True)
class Embedder:
    network: Network
    card: ModelCard

    @torch.no_grad()
    def embed(self, audio: Audio, sample_rate: int | None = None) -> dict[str, np.ndarray]:
        """One vector for each recording: the mean of its windows' summaries."""
        encoder = self.network.encoder
        windows = encoder.windows(self.card.window)
        sources = open_sources(audio, sample_rate, windows.rate)
        starts = {name: windows.starts(source.info) for name, source in sources.items()}
        cut = (w for name, one in sources.items() for w in windows.cut(one.blocks(), starts[name]))
        vectors = (
            vector
            for batch in batches(cut, self.network.device)
            for vector in encoder.summary(encoder.front(batch)).cpu().numpy()
        )
        return {name: np.mean([next(vectors) for _ in own], 0) for name, own in starts.items()}

    def predict(self, *_: object, **__: object) -> NoReturn:
        raise InputError(
            "This model is a pretrained encoder, which has no classes. "
            "Train a model from it with `sedkit train --init`."
        )

    def save(self, folder: PathLike) -> None:
        save_model(Path(folder), self.network, self.card)
