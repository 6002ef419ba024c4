"""Sound event detection: which sound, from when to when."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sedkit.core.errors import InputError
    from sedkit.core.events import Events
    from sedkit.core.scores import Scores
    from sedkit.corpora import check
    from sedkit.inference.model import Model, load
    from sedkit.inference.predict import predict
    from sedkit.metrics import compare, score
    from sedkit.pipeline import run
    from sedkit.training.fit import train

__all__ = [
    "Events",
    "InputError",
    "Model",
    "Scores",
    "check",
    "compare",
    "load",
    "predict",
    "run",
    "score",
    "train",
]

# Imported on first use, so that scoring and `--help` never pay for torch.
_HOMES = {
    "Events": "sedkit.core.events",
    "InputError": "sedkit.core.errors",
    "Scores": "sedkit.core.scores",
    "Model": "sedkit.inference.model",
    "check": "sedkit.corpora",
    "compare": "sedkit.metrics",
    "load": "sedkit.inference.model",
    "predict": "sedkit.inference.predict",
    "run": "sedkit.pipeline",
    "score": "sedkit.metrics",
    "train": "sedkit.training.fit",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sedkit' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
