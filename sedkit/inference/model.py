"""A trained detector, ready to use."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sedkit.core.events import Events
from sedkit.core.files import PathLike
from sedkit.core.scores import Scores
from sedkit.inference.batching import score_windows
from sedkit.inference.sources import Audio, open_sources
from sedkit.models.device import pick_device
from sedkit.models.network import Network
from sedkit.models.store import ModelCard, load_model, save_model


@dataclass(frozen=True)
class Model:
    network: Network
    card: ModelCard

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    def predict(self, audio: Audio, sample_rate: int | None = None, raw: bool = False) -> Scores:
        """Frame scores for files and folders, or for arrays at `sample_rate`.

        Arrays are (samples,) or (samples, channels); a mapping gives them names. Unless `raw`,
        the scores have the model's post-processing for scores.
        """
        windows = self.network.encoder.windows(self.card.window)
        sources = open_sources(audio, sample_rate, windows.rate)
        inputs = (
            window
            for source in sources.values()
            for window in windows.cut(source.blocks(), windows.starts(source.info))
        )
        clips = {name: source.info for name, source in sources.items()}
        scores, _ = score_windows(self.network, self.network, inputs, windows, clips)
        return scores if raw else self.card.for_scores.apply(scores)

    def detect(
        self,
        audio: Audio,
        sample_rate: int | None = None,
        threshold: float | Mapping[str, float] | None = None,
        raw: bool = False,
    ) -> Events:
        """Events, with the model's post-processing for events; `threshold` replaces its own."""
        scores = self.predict(audio, sample_rate, raw=True)
        if raw:
            return scores.to_events(0.5 if threshold is None else threshold)
        return self.card.for_events.events(scores, threshold)

    def save(self, folder: PathLike) -> None:
        save_model(Path(folder), self.network, self.card)


def load(folder: PathLike, device: str = "auto", precision: str = "auto") -> Model:
    """Open a model folder. `precision` is auto, float32 or bfloat16."""
    network, card = load_model(Path(folder))
    return Model(network.place(pick_device(device), precision), card)
