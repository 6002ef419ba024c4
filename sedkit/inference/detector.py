"""What a single model and an ensemble have in common."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from sedkit.core.errors import InputError
from sedkit.core.events import Events
from sedkit.core.files import PathLike, atomic
from sedkit.core.scores import Scores
from sedkit.inference.sources import Audio
from sedkit.models.folder import CARD, WEIGHTS

MEMBERS = "members"


class Detector(ABC):
    """A dataclass whose `card` has `classes`, `for_scores`, `for_events` and `provenance`."""

    card: Any

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    @property
    @abstractmethod
    def frame_seconds(self) -> float: ...

    @abstractmethod
    def raw_scores(self, audio: Audio, sample_rate: int | None) -> Scores: ...

    @abstractmethod
    def save(self, folder: PathLike) -> None: ...

    def predict(self, audio: Audio, sample_rate: int | None = None, raw: bool = False) -> Scores:
        """Frame scores for files and folders, or for arrays at `sample_rate`.

        Arrays are (samples,) or (samples, channels); a mapping gives them names. Unless `raw`,
        the scores have the model's post-processing for scores.
        """
        scores = self.raw_scores(audio, sample_rate)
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

    def with_card(self, **changes: Any) -> Self:
        return replace(self, card=self.card.model_copy(update=changes))  # type: ignore[type-var]


def stored_kind(folder: Path) -> str | None:
    """What a model folder says that it holds; None if that cannot be read."""
    try:
        return json.loads((folder / CARD).read_bytes()).get("kind", "detector")
    except (OSError, ValueError, AttributeError):
        return None


def _only_a_model(folder: Path) -> bool:
    def ours(path: Path) -> bool:
        if path.name == MEMBERS and stored_kind(folder) == "ensemble":
            return all(map(_only_a_model, path.iterdir()))
        return path.name in (CARD, WEIGHTS, ".DS_Store") and path.is_file()

    return folder.is_dir() and all(map(ours, folder.iterdir()))


def check_output(folder: Path, force: bool) -> None:
    """Only a model is ever replaced, and only with `force`."""
    if folder.exists() and not _only_a_model(folder):
        raise InputError(f"{folder}: holds something other than a model. Choose another folder.")
    if folder.exists() and any(folder.iterdir()) and not force:
        raise InputError(f"{folder}: already holds a model. Choose another name, or pass --force.")


def store(model: Detector, folder: Path) -> None:
    """Save a model in place of one of any kind."""
    check_output(folder, force=True)
    with atomic(folder) as temporary:
        model.save(temporary)
