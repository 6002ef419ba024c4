"""Several detectors that act as one.

An ensemble's folder holds `model.json`, and a model folder for each member in `members/1` and on.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

from sedkit.core.errors import InputError
from sedkit.core.files import PathLike, atomic, write_json
from sedkit.core.scores import Scores
from sedkit.inference.detector import MEMBERS, Detector, check_output
from sedkit.inference.sources import Audio
from sedkit.models.folder import CARD, parse_card
from sedkit.postprocess import PostProcessing
from sedkit.postprocess.mixing import mix

FORMAT_VERSION = 1


class EnsembleCard(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    format_version: int = FORMAT_VERSION
    kind: Literal["ensemble"] = "ensemble"
    classes: tuple[str, ...]
    weights: tuple[PositiveFloat, ...] = Field(min_length=1)
    for_scores: PostProcessing
    for_events: PostProcessing
    provenance: dict[str, Any] = {}


@dataclass(frozen=True)
class Ensemble(Detector):
    """The weighted mean of the members' raw scores, on the frames of the first finest member."""

    members: tuple[Detector, ...]
    card: EnsembleCard

    @property
    def frame_seconds(self) -> float:
        return min(member.frame_seconds for member in self.members)

    def raw_scores(self, audio: Audio, sample_rate: int | None) -> Scores:
        audio = list(audio) if isinstance(audio, Iterator) else audio
        pairs = sorted(
            zip(self.members, self.card.weights, strict=True), key=lambda p: p[0].frame_seconds
        )
        parts = ((member.raw_scores(audio, sample_rate), weight) for member, weight in pairs)
        return mix(parts, self.classes)

    def save(self, folder: PathLike) -> None:
        check_output(Path(folder), force=True)
        with atomic(folder) as temporary:
            write_json(temporary / CARD, self.card.model_dump(mode="json"))
            for number, member in enumerate(self.members, 1):
                member.save(temporary / MEMBERS / str(number))


def load_ensemble(folder: Path, load: Callable[[Path], Detector]) -> Ensemble:
    path = folder / CARD
    card = parse_card(path, EnsembleCard)
    members = []
    for number in range(1, len(card.weights) + 1):
        place = folder / MEMBERS / str(number)
        inside = place.is_dir() and folder.resolve() in place.resolve().parents
        if not inside or set((member := load(place)).classes) != set(card.classes):
            raise InputError(f"{place}: is missing or does not fit {path}. Restore it from a copy.")
        members.append(member)
    return Ensemble(tuple(members), card)
