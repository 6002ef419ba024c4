"""Learning from a finished model, such as an ensemble."""

from collections.abc import Sequence

from pydantic import NonNegativeFloat

from sedkit.config import Share
from sedkit.core.clips import Clip
from sedkit.core.errors import InputError, log, some
from sedkit.core.scores import Scores
from sedkit.inference.model import load_detector
from sedkit.models.network import Network
from sedkit.training.methods.self_training import SelfTraining


class Distillation(SelfTraining):
    """The model in the folder `teacher` scores the weak and unlabelled recordings once, and its
    raw scores are their frame labels from the first step. All else is as in self-training."""

    def __init__(
        self,
        model: Network,
        *,
        teacher: str,
        decay: Share = 0.99,
        weak_weight: NonNegativeFloat = 0.3,
        edge_weight: NonNegativeFloat = 0.0,
        stretch: Share = 0.25,
        band_warp: Share = 0.08,
        filter_db: NonNegativeFloat = 6.0,
        mix: Share = 0.5,
        mix_alike: bool = True,
        band_mask: Share = 0.15,
    ) -> None:
        super().__init__(
            model,
            start=1.0,
            decay=decay,
            weak_weight=weak_weight,
            edge_weight=edge_weight,
            stretch=stretch,
            band_warp=band_warp,
            filter_db=filter_db,
            mix=mix,
            mix_alike=mix_alike,
            band_mask=band_mask,
        )
        self.source = load_detector(teacher, str(model.device))
        if missing := [name for name in model.classes if name not in self.source.classes]:
            raise InputError(f"method.teacher: {teacher} lacks the classes {some(missing)}.")

    def label(self, clips: Sequence[Clip]) -> Scores:
        log.info(f"The teacher is scoring {len(clips)} recordings.")
        return self.source.predict([clip.path for clip in clips], raw=True)
