"""Turning the published checkpoints of other projects into model folders."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import torch

from sedkit.core.errors import InputError, log, some
from sedkit.core.files import PathLike
from sedkit.core.windows import Windowing
from sedkit.formats.classes import DESED_CLASSES, class_names
from sedkit.models.importers.checkpoint import read_checkpoint
from sedkit.models.importers.layouts import Choices, Kind, Layout, Role, find_layout
from sedkit.models.network import Network
from sedkit.models.store import ModelCard, save_model
from sedkit.postprocess import PostProcessing


def _classes(path: Path, layout: Layout, given: PathLike | Sequence[str] | None) -> Sequence[str]:
    if layout.output is None:
        if given:
            raise InputError(f"{path}: holds an encoder alone, with no classes. Leave them out.")
        return ()
    if layout.output not in layout.weights:
        raise InputError(f"{path}: lacks {layout.output}. Download it again.")
    count = len(layout.weights[layout.output])
    if given is None and count == len(DESED_CLASSES) and layout.output == "dense.weight":
        log.warning("The outputs are named as DESED's ten classes. For others, pass --classes.")
        return DESED_CLASSES
    if given is None:
        raise InputError(
            f"{path}: does not name its {count} outputs. Pass --classes with a file of names, one "
            "a line, or --encoder-only."
        )
    names = class_names(given)
    if len(names) != count:
        raise InputError(
            f"{path}: has {count} outputs, but {len(names)} classes were given ({some(names, 3)}). "
            "Give one name a line, in the order of the outputs, with no heading."
        )
    return names


def _load(network: Network, layout: Layout, path: Path, headless: bool) -> None:
    own = network.state_dict()
    names = {key: layout.key(key) for key in own}
    if missing := [name for name in names.values() if name not in layout.weights]:
        raise InputError(f"{path}: looks like {layout.name}, but lacks {some(missing)}.")
    heads = ("rnn.rnn.", "dense.", "dense_softmax.", "strong_head.") if headless else ()
    unused = layout.weights.keys() - set(names.values())
    if unknown := sorted(name for name in unused if not name.startswith(layout.ignored + heads)):
        raise InputError(f"{path}: looks like {layout.name}, but also holds {some(unknown)}.")
    for key, name in names.items():
        value = layout.weights[name]
        value = value.flatten(1) if name.endswith("patch_embed.proj.weight") else value
        if value.shape != own[key].shape:
            raise InputError(
                f"{path}: {name} has the shape {tuple(value.shape)}, where {layout.name} has "
                f"{tuple(own[key].shape)}."
            )
        own[key].copy_(value)


def import_checkpoint(
    checkpoint: PathLike,
    output: PathLike,
    classes: PathLike | Sequence[str] | None = None,
    scaling: str | None = None,
    weights: Role | None = None,
    kind: Kind | None = None,
    encoder_only: bool = False,
    force: bool = False,
) -> Path:
    """Write a checkpoint as a detector or, if it has no head, as an encoder for `train`'s `init`.

    `classes` is a list, or a file with one name a line. `scaling` is that of the CRNN's input, or
    of a lone ATST's. `weights` picks the student or teacher, and `kind` the ATST.
    """
    path, output = Path(checkpoint), Path(output)
    if not force and (output.is_file() or any(output.glob("*"))):
        raise InputError(f"{output}: already exists. Choose another name, or pass --force.")
    layout = find_layout(read_checkpoint(path), Choices(scaling, weights, kind))
    names = () if encoder_only else _classes(path, layout, classes)
    with torch.random.fork_rng(devices=[]):
        network = Network(layout.encoder, layout.head if names else {"type": "none"}, names)
    _load(network, layout, path, encoder_only)
    card = ModelCard(
        kind=network.head.kind,
        classes=network.classes,
        encoder=network.encoder_settings,
        head=network.head_settings,
        window=Windowing(),
        for_scores=PostProcessing(),
        for_events=PostProcessing(),
        provenance={"sedkit": version("sedkit"), "imported": path.name, "layout": layout.name},
    )
    save_model(output, network, card)
    encoder = card.encoder
    parts = [encoder["cnn"], encoder["pretrained"]] if encoder["type"] == "fusion" else [encoder]
    told = " and ".join(f"{part['type']} scaling {part['scaling']}" for part in parts)
    log.info(f"Imported {layout.name} as {'a detector' if names else 'an encoder'}, with {told}.")
    return output
