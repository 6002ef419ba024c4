"""What the folders of models and of ensembles share. It needs no PyTorch."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from sedkit.core.errors import InputError
from sedkit.core.parts import explain

CARD, WEIGHTS = "model.json", "model.safetensors"

Card = TypeVar("Card", bound=BaseModel)


def parse_card(path: Path, schema: type[Card]) -> Card:
    """The schema's default `format_version` is the latest that this release reads."""
    try:
        stored = json.loads(path.read_bytes())
        newer = stored["format_version"] > schema.model_fields["format_version"].default
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: is damaged ({error}). Restore it from a copy.") from error
    if newer:
        raise InputError(f"{path}: was written by a later release. Upgrade sedkit.")
    try:
        return schema.model_validate(stored)
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from error
