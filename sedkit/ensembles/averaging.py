"""One network whose weights are the mean of several."""

import copy
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from sedkit.core.errors import InputError
from sedkit.inference.detector import Detector
from sedkit.inference.model import Model
from sedkit.models.folder import CARD

# Weight matrices of separate runs point in unrelated directions, and their mean detects nothing.
LEAST_COSINE, LEAST_SIZE = 0.1, 256


def checkpoints(folder: Path) -> list[Path]:
    """The models that a run folder kept, by step. A model folder stands for itself."""
    if (folder / CARD).exists():
        return [folder]
    kept = [path.parent for path in folder.glob(f"checkpoints/step_*/{CARD}")]
    if len(kept) < 2:
        raise InputError(
            f"{folder}: kept no checkpoints to average. Train with selection.keep=2 or more."
        )
    return sorted(kept, key=lambda path: (len(path.name), path.name))


def _architecture(model: Model) -> object:
    return model.card.classes, model.network.encoder_settings, model.network.head_settings


def check_related(names: Sequence[object], members: Sequence[Detector]) -> list[Model]:
    models: list[Model] = []
    for name, model in zip(names, members, strict=True):
        if not isinstance(model, Model):
            raise InputError(f"{name}: is an ensemble, not one network. Leave out --average.")
        models.append(model)
        if _architecture(model) != _architecture(models[0]):
            raise InputError(
                f"{name}: differs from {names[0]} in its network or classes. Leave out --average."
            )
        pairs = zip(model.network.parameters(), models[0].network.parameters(), strict=True)
        if any(
            (a * b).sum() < LEAST_COSINE * a.norm() * b.norm()
            for a, b in pairs
            if a.ndim > 1 and a.numel() >= LEAST_SIZE
        ):
            raise InputError(
                f"{name}: its weights are unrelated to those of {names[0]}. "
                "Average checkpoints that lie close in one run, or leave out --average."
            )
    return models


def averaged(models: Sequence[Model], weights: np.ndarray) -> Model:
    """Batch statistics are averaged too. The card is that of the last model with a weight."""
    last = models[np.flatnonzero(weights)[-1]]
    network, states = copy.deepcopy(last.network), [m.network.state_dict() for m in models]
    shares = (weights / weights.sum()).tolist()
    with torch.no_grad():
        for key, value in network.state_dict().items():
            if value.is_floating_point():
                parts = (
                    w * state[key].cpu().double() for w, state in zip(shares, states, strict=True)
                )
                value.copy_(sum(parts, torch.zeros(())).to(value.dtype))
    return Model(network, last.card)
