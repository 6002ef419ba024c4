"""Sound event detection: which sound, from when to when."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sedkit.core.errors import InputError
    from sedkit.core.events import Events
    from sedkit.core.scores import Scores
    from sedkit.corpora import check
    from sedkit.ensembles import ensemble
    from sedkit.inference.export import export
    from sedkit.inference.model import Model, load
    from sedkit.inference.predict import predict
    from sedkit.inference.stream import Stream
    from sedkit.inference.tune import tune
    from sedkit.metrics import compare, score
    from sedkit.models.importers import import_checkpoint
    from sedkit.pipeline import run
    from sedkit.reporting import report
    from sedkit.submission import check_submission, submit
    from sedkit.synth.scenes import synthesise
    from sedkit.training.fit import train
    from sedkit.training.pretrain import pretrain
    from sedkit.training.probe import probe

__all__ = [
    "Events",
    "InputError",
    "Model",
    "Scores",
    "Stream",
    "check",
    "check_submission",
    "compare",
    "ensemble",
    "export",
    "import_checkpoint",
    "load",
    "predict",
    "pretrain",
    "probe",
    "report",
    "run",
    "score",
    "submit",
    "synthesise",
    "train",
    "tune",
]

# Imported on first use, so that scoring and `--help` never pay for torch.
_HOMES = {
    "Events": "sedkit.core.events",
    "InputError": "sedkit.core.errors",
    "Model": "sedkit.inference.model",
    "Scores": "sedkit.core.scores",
    "Stream": "sedkit.inference.stream",
    "check": "sedkit.corpora",
    "check_submission": "sedkit.submission",
    "compare": "sedkit.metrics",
    "ensemble": "sedkit.ensembles",
    "export": "sedkit.inference.export",
    "import_checkpoint": "sedkit.models.importers",
    "load": "sedkit.inference.model",
    "predict": "sedkit.inference.predict",
    "pretrain": "sedkit.training.pretrain",
    "probe": "sedkit.training.probe",
    "report": "sedkit.reporting",
    "run": "sedkit.pipeline",
    "score": "sedkit.metrics",
    "submit": "sedkit.submission",
    "synthesise": "sedkit.synth.scenes",
    "train": "sedkit.training.fit",
    "tune": "sedkit.inference.tune",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sedkit' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
