"""Sound event detection: which sound, from when to when."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sedkit.core.errors import InputError
    from sedkit.core.events import Events
    from sedkit.core.scores import Scores
    from sedkit.metrics import score

__all__ = ["Events", "InputError", "Scores", "score"]

# Imported on first use, so that scoring and `--help` never pay for torch.
_HOMES = {
    "Events": "sedkit.core.events",
    "InputError": "sedkit.core.errors",
    "Scores": "sedkit.core.scores",
    "score": "sedkit.metrics",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sedkit' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
