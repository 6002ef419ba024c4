"""Methods are training objectives. They share one Lightning module."""

from collections.abc import Sequence

from torch import Tensor, nn

from sedkit.core.clips import Clip
from sedkit.core.parts import Registry, Settings
from sedkit.core.scores import Scores
from sedkit.models.network import Network
from sedkit.training.batch import Batch, Progress


class Method(nn.Module):
    """Built as ``Method(model, **settings)``; the keyword-only arguments are its config keys.

    A Method owns any teacher or projector, which is saved in checkpoints and, if it needs
    gradients, optimised. It must not keep the model itself. Random numbers come from torch's
    global generator, which is seeded at each step.
    """

    needs_audio = False
    """Whether batches hold waveforms, instead of the front end's cached output."""
    takes_frozen = False
    """Whether batches may hold the cached output of the encoder's frozen layers instead."""
    uses_unlabelled = True
    uses_labels = True
    """If not, all recordings come as unlabelled rows, and the result is an encoder."""
    pools_labelled = False
    """Whether the labelled recordings are also among the unlabelled."""

    def __init__(self, model: Network) -> None:
        super().__init__()
        self.figures: dict[str, Tensor | float] = {}
        """Scalars that a step may set. They are logged, and the model keeps each epoch's means."""

    @classmethod
    def suited_to(cls, event_length: float | None) -> Settings:
        """Settings for data whose briefest class has this median length in seconds, for the keys
        that the config leaves out."""
        return {}

    def label(self, clips: Sequence[Clip]) -> Scores | None:
        """Before training: frame targets for recordings that have none, in their order."""
        return None

    def losses(self, model: Network, batch: Batch, progress: Progress) -> dict[str, Tensor]:
        """Named, weighted terms. Each is logged, and their sum is minimised."""
        raise NotImplementedError

    def after_step(self, model: Network) -> None:
        """Called after each update of the weights."""

    def result(self, model: Network) -> Network:
        """The network that is scored on development data and saved."""
        return model


METHODS = Registry(
    "method",
    Method,
    {
        "supervised": "sedkit.training.methods.supervised:Supervised",
        "mean_teacher": "sedkit.training.methods.mean_teacher:MeanTeacher",
        "rct": "sedkit.training.methods.rct:Rct",
        "self_training": "sedkit.training.methods.self_training:SelfTraining",
        "distillation": "sedkit.training.methods.distillation:Distillation",
        "ict": "sedkit.training.methods.ict:Ict",
        "atst": "sedkit.training.methods.atst:Atst",
        "simclr": "sedkit.training.methods.simclr:SimClr",
        "fixmatch": "sedkit.training.methods.fixmatch:FixMatch",
    },
)
