"""A trained detector, ready to use."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from sedkit.core.errors import InputError
from sedkit.core.files import PathLike
from sedkit.core.scores import Scores
from sedkit.inference.batching import batches, outputs
from sedkit.inference.detector import Detector, stored_kind
from sedkit.inference.embedding import Embedder
from sedkit.inference.ensemble import load_ensemble
from sedkit.inference.sources import Audio, open_sources
from sedkit.models.device import pick_device
from sedkit.models.network import Network
from sedkit.models.store import ModelCard, load_model, save_model


@dataclass(frozen=True)
class Model(Detector):
    network: Network
    card: ModelCard

    @property
    def frame_seconds(self) -> float:
        return self.network.encoder.hop / self.network.encoder.sample_rate

    def raw_scores(self, audio: Audio, sample_rate: int | None) -> Scores:
        windows = self.network.encoder.windows(self.card.window)
        sources = open_sources(audio, sample_rate, windows.rate)
        inputs = (
            window
            for source in sources.values()
            for window in windows.cut(source.blocks(), windows.starts(source.info))
        )
        frames = (frame for frame, _ in outputs(self.network, batches(inputs, self.network.device)))
        stitched = {name: windows.stitch(source.info, frames) for name, source in sources.items()}
        return Scores.from_clips(self.classes, stitched)

    def save(self, folder: PathLike) -> None:
        save_model(Path(folder), self.network, self.card)


def load(folder: PathLike | Detector, device: str = "auto", precision: str = "auto") -> Any:
    """Open the folder of a model or an ensemble. `precision` is auto, float32 or bfloat16."""
    if isinstance(folder, Detector):
        return folder
    if stored_kind(Path(folder)) == "ensemble":
        return load_ensemble(
            Path(folder), partial(load_detector, device=device, precision=precision)
        )
    network, card = load_model(Path(folder))
    network.place(pick_device(device), precision)
    if card.kind == "classifier":
        from sedkit.inference.classifier import Classifier

        return Classifier(network, card)
    return (Embedder if card.kind == "encoder" else Model)(network, card)


def load_detector(
    source: PathLike | Detector, device: str = "auto", precision: str = "auto"
) -> Detector:
    """A model or ensemble that detects events, opened if it is a path."""
    is_path = isinstance(source, str | Path)
    model: Any = load(source, device, precision) if is_path else source
    if not isinstance(model, Detector):
        kind = getattr(getattr(model, "card", None), "kind", type(model).__name__)
        raise InputError(
            f"{source if is_path else 'The model'}: is of the kind '{kind}', which detects no "
            "events. Give a detector."
        )
    return model
