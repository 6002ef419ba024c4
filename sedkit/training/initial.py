"""Starting a network from the weights of saved models."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from sedkit.config import Config
from sedkit.core.errors import InputError, log, some
from sedkit.core.parts import Settings
from sedkit.formats.labels import class_key
from sedkit.models.encoders import ENCODERS, Encoder
from sedkit.models.encoders.fusion import BRANCHES
from sedkit.models.folder import WEIGHTS
from sedkit.models.network import Network
from sedkit.models.store import ModelCard, read_card

HEAD_SHAPE = ("rnn", "rnn_size", "rnn_layers", "pooling")
CONFIGS = {"crnn": "crnn", "atst": "atst_rnn", "hf": "whisper_crnn", "fusion": "atst_crnn_small"}


def model_digest(folder: Path) -> str:
    """Identifies a model or an ensemble by its content."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("model.*")):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:20]


def _parts(encoder: Settings) -> dict[str, Settings]:
    """The encoder and its branches, by the prefix of their weights."""
    branches = BRANCHES if encoder.get("type") == "fusion" else ()
    whole = ENCODERS.complete(encoder) if branches else encoder
    return {"encoder.": encoder} | {f"encoder.{name}.": whole[name] for name in branches}


@dataclass(frozen=True)
class Gift:
    """A part of a saved model, and where it goes."""

    folder: Path
    card: ModelCard
    source: str
    target: str


def plan(config: Config, folders: Sequence[Path]) -> list[Gift]:
    """A model gives its whole encoder if that is of the network's type, and else each branch
    that is. Later models outrank earlier ones."""
    gifts, wanted = [], _parts(config.encoder)
    for folder in folders:
        card = read_card(folder)
        offered = _parts(card.encoder)
        pairs = [
            (source, target)
            for source, part in offered.items()
            for target, place in wanted.items()
            if part["type"] == place["type"]
        ]
        if not pairs:
            kind = card.encoder["type"]
            remedy = f"--config {CONFIGS[kind]}" if kind in CONFIGS else f"encoder.type={kind}"
            raise InputError(
                f"{folder}: its encoder, {kind}, has no place in this config's "
                f"{config.encoder['type']}. Choose a config that has one, such as with {remedy}."
            )
        whole = ("encoder.", "encoder.") in pairs
        gifts += [Gift(folder, card, *pair) for pair in (pairs[:1] if whole else pairs)]
    return gifts


def _adopted(own: Settings, stored: Settings) -> Settings:
    """`own`, with the settings that the stored weights depend on."""
    if own["type"] != stored["type"]:
        return stored
    stored, free = ENCODERS.complete(stored), ENCODERS.find(stored).free
    settings = stored | {key: value for key, value in own.items() if key in free}
    if own["type"] == "fusion":
        for name in BRANCHES:
            settings[name] = _adopted(ENCODERS.complete(own)[name], stored[name])
    return settings


def _changes(old: Settings, new: Settings, prefix: str) -> list[str]:
    found = []
    for key, value in old.items():
        if key in BRANCHES:
            found += _changes(value, new[key], f"{prefix}{key}.")
        elif key in new and value != new[key] and not isinstance(new[key], dict | list | tuple):
            found.append(f"{prefix}{key}={new[key]}")
    return found


def fitted(config: Config, gifts: Sequence[Gift]) -> Config:
    """The config with the sizes, front ends and scaling of the weights that it is given."""
    encoder, head = config.encoder, config.head
    for gift in gifts:
        own, stored = _parts(encoder)[gift.target], _parts(gift.card.encoder)[gift.source]
        part = _adopted(own, stored)
        if changes := _changes(own, part, gift.target):
            log.info(f"{gift.folder} brings its own {some(changes, 8)}.")
        encoder = part if gift.target == "encoder." else {**encoder, gift.target[8:-1]: part}
        if _brings_head(gift, head):
            head = head | {key: gift.card.head[key] for key in HEAD_SHAPE if key in gift.card.head}
    return config.model_copy(update={"encoder": encoder, "head": head})


def _brings_head(gift: Gift, head: Settings) -> bool:
    whole = gift.source == gift.target == "encoder." and gift.card.kind != "encoder"
    return whole and gift.card.head["type"] == head["type"]


def _below(weights: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {key[len(prefix) :]: value for key, value in weights.items() if key.startswith(prefix)}


def _take_head(network: Network, gift: Gift, weights: dict[str, Tensor]) -> str:
    """Layers with a row for each class keep the rows of the classes with the same name."""
    stored = {class_key(name): row for row, name in enumerate(gift.card.classes)}
    rows = {
        n: stored[key] for n, c in enumerate(network.classes) if (key := class_key(c)) in stored
    }
    wider = type(network.head)(
        network.encoder.dim,
        len(network.classes) + 1,
        **{key: value for key, value in network.head_settings.items() if key != "type"},
    ).state_dict()
    for key, own in network.head.state_dict().items():
        if own.shape != wider[key].shape:
            own[list(rows)] = weights[key][list(rows.values())].to(own)
        elif key in weights and weights[key].shape == own.shape:
            own.copy_(weights[key])
    kept = [network.classes[row] for row in rows]
    new = [name for name in network.classes if name not in kept]
    if not new:
        return "and the head"
    old = f"its rows for {some(kept)} and " if kept else ""
    return f"and the head, with {old}new rows for {some(new)}"


@torch.no_grad()
def initialise(network: Network, gifts: Sequence[Gift]) -> None:
    """Load the gifts, and published weights for the encoders that no gift covers."""
    for name, part in network.named_modules():
        if not isinstance(part, Encoder) or any(f"{name}.".startswith(g.target) for g in gifts):
            continue
        parameters = list(part.parameters())
        if source := part.fetch_weights():
            log.info(f"Took {name} from {source}.")
        elif not hasattr(part, "pretrained") and not all(p.requires_grad for p in parameters):
            log.warning(
                f"{name} has frozen layers, but only random weights for them. "
                "Pass --init with a pretrained or imported model."
            )
    for gift in gifts:
        try:
            weights = safetensors.torch.load_file(gift.folder / WEIGHTS)
            network.get_submodule(gift.target[:-1]).load_state_dict(_below(weights, gift.source))
        except (RuntimeError, OSError, safetensors.SafetensorError) as error:
            raise InputError(
                f"{gift.folder / WEIGHTS}: is damaged, or does not fit {gift.target[:-1]}. "
                "Use the settings in its model.json."
            ) from error
        taken = [gift.target[:-1], f"from {gift.folder}"]
        if _brings_head(gift, network.head_settings):
            taken.append(_take_head(network, gift, _below(weights, "head.")))
        log.info(f"Took {' '.join(taken)}.")
