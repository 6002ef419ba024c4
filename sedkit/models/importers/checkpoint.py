"""Opening other projects' checkpoints without running anything in them."""

import argparse
import pickle
import re
import struct
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from sedkit.core.errors import InputError


class _Settings:
    """Stands in for objects that only describe a run, such as its paths."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


_ALLOWED: list[Any] = [
    argparse.Namespace,
    (_Settings, "pathlib.PosixPath"),
    (_Settings, "pathlib._local.PosixPath"),
    # Lightning stores each callback's state under its class, and schedules hold NumPy values.
    (_Settings, "pytorch_lightning.callbacks.model_checkpoint.ModelCheckpoint"),
    (_Settings, "pytorch_lightning.callbacks.early_stopping.EarlyStopping"),
    *(
        (_Settings, f"numpy.{core}.multiarray.{name}")
        for core in ("core", "_core")
        for name in ("scalar", "_reconstruct")
    ),
    (_Settings, "numpy.dtype"),
    (_Settings, "numpy.ndarray"),
    (OrderedDict, "pytorch_lightning.utilities.parsing.AttributeDict"),
    (OrderedDict, "lightning_fabric.utilities.data.AttributeDict"),
    (OrderedDict, "lightning.fabric.utilities.data.AttributeDict"),
]


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    content: Mapping[str, Any]

    def tensors(self, name: str | None = None, prefix: str = "") -> dict[str, Tensor]:
        """Those of one entry, or of the top level, that start with a prefix, without it."""
        entry = self.content.get(name) if name else self.content
        return {
            key.removeprefix(prefix): value
            for key, value in (entry.items() if isinstance(entry, Mapping) else ())
            if isinstance(value, Tensor) and str(key).startswith(prefix)
        }

    def setting(self, *keys: str) -> Any:
        """A stored hyper-parameter, or None."""
        value = self.content.get("hyper_parameters")
        for key in keys:
            value = vars(value) if isinstance(value, argparse.Namespace) else value
            value = value.get(key) if isinstance(value, Mapping) else None
        return value


def read_checkpoint(path: Path) -> Checkpoint:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Give a .ckpt or .pt file.")
    try:
        with torch.serialization.safe_globals(_ALLOWED):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, struct.error) as error:
        if named := re.search(r"GLOBAL (\S+)", str(error)):
            raise InputError(
                f"{path}: holds an object of type {named[1]}, and loading that could run code. "
                "If you trust the file, save its tensors alone with torch.save, and import those."
            ) from error
        raise InputError(
            f"{path}: is not a PyTorch checkpoint, or is cut short. Download it again."
        ) from error
    if not isinstance(content, Mapping):
        raise InputError(f"{path}: holds no named weights. Give a checkpoint or a state dict.")
    return Checkpoint(path, content)
