"""The model folder: weights in `model.safetensors`, and all the rest in `model.json`."""

from pathlib import Path
from typing import Any, Literal

import safetensors.torch
import torch
from pydantic import BaseModel, ConfigDict

from sedkit.core.errors import InputError
from sedkit.core.files import atomic, write_json
from sedkit.core.parts import Settings
from sedkit.core.windows import Windowing
from sedkit.models.folder import CARD, WEIGHTS, parse_card
from sedkit.models.network import Network
from sedkit.postprocess import PostProcessing

FORMAT_VERSION = 1


class ModelCard(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    format_version: int = FORMAT_VERSION
    kind: Literal["detector", "classifier", "encoder"] = "detector"
    classes: tuple[str, ...]
    encoder: Settings
    head: Settings
    window: Windowing
    for_scores: PostProcessing
    for_events: PostProcessing
    provenance: dict[str, Any] = {}


def save_model(folder: Path, network: Network, card: ModelCard) -> None:
    """Write a new folder, or replace one that holds a model and nothing else."""
    if folder.exists() and not {path.name for path in folder.iterdir()} <= {CARD, WEIGHTS}:
        raise InputError(f"{folder}: holds files that are not a model's. Choose another folder.")
    weights = {key: value.cpu().contiguous() for key, value in network.state_dict().items()}
    with atomic(folder) as temporary:
        write_json(temporary / CARD, card.model_dump(mode="json"))
        (temporary / WEIGHTS).write_bytes(safetensors.torch.save(weights))


def read_card(folder: Path) -> ModelCard:
    path = folder / CARD
    if not path.is_file():
        inside = folder / "model"
        remedy = f"Use {inside}." if (inside / CARD).is_file() else "Give a folder like RUN/model."
        raise InputError(f"{folder}: not a model folder, as it has no {CARD}. {remedy}")
    return parse_card(path, ModelCard)


def load_model(folder: Path) -> tuple[Network, ModelCard]:
    card = read_card(folder)
    with torch.random.fork_rng(devices=[]):  # the discarded first weights use random numbers
        network = Network(card.encoder, card.head, card.classes)
    try:
        network.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))
    except (RuntimeError, FileNotFoundError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{folder / WEIGHTS}: is missing, damaged or does not fit {CARD}. "
            "Restore the folder from a copy."
        ) from error
    return network.eval(), card
