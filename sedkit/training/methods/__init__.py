"""Methods are training objectives. They share one Lightning module."""

from torch import Tensor, nn

from sedkit.core.parts import Registry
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
    uses_unlabelled = True

    def __init__(self, model: Network) -> None:
        super().__init__()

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
    },
)
