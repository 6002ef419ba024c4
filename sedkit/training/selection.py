"""Scoring a network on development data, to choose among checkpoints."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sedkit.config import Config
from sedkit.core.clips import Clip
from sedkit.core.events import Events
from sedkit.core.scores import Scores
from sedkit.inference.batching import score_windows
from sedkit.metrics import PSDS1, PSDS2, intersection_f1, psds_each
from sedkit.models.network import Network
from sedkit.training.cache import Cache


def tag_f1(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """Macro F1 at 0.5 over the classes that occur; both arrays are (clips, classes)."""
    found, occurs = probabilities > 0.5, truth.any(0)
    hits, total = (found & truth).sum(0), found.sum(0) + truth.sum(0)
    return float(np.mean(2 * hits[occurs] / total[occurs]))


class Development:
    """The development clips, cut as `predict` cuts them, with cached features."""

    def __init__(self, clips: Sequence[Clip], cache: Cache, config: Config) -> None:
        self.config, self.windows = config, cache.windows
        # Numbered, because held-out and given clips come from different folders.
        named = [replace(clip, id=str(number)) for number, clip in enumerate(clips)]
        self.strong = [clip for clip in named if clip.events is not None]
        self.weak = [clip for clip in named if clip.events is None]
        self.truth = Events.from_clips({clip.id: clip.events or () for clip in self.strong})
        self.features = {
            name: cache.get(part, cache.windows.starts, features=True).values
            for name, part in (("strong", self.strong), ("weak", self.weak))
            if part
        }

    @property
    def size(self) -> int:
        """The number of windows."""
        return sum(map(len, self.features.values()))

    def _predict(self, network: Network, name: str) -> tuple[Scores, np.ndarray]:
        clips = {clip.id: clip.info for clip in getattr(self, name)}
        mode = network.training
        try:
            network.eval()
            inputs = self.features[name]
            scores, tags = score_windows(
                network, network.from_features, inputs, self.windows, clips
            )
        finally:
            network.train(mode)
        if np.isnan(tags).any():
            raise FloatingPointError("the development scores are NaN")
        return scores, tags

    def raw_scores(self, network: Network) -> Scores:
        return self._predict(network, "strong")[0]

    def measure(self, network: Network) -> tuple[dict[str, float], Scores | None]:
        """The figures whose sum is maximised, and the strong clips' raw scores.

        By `psds` they are PSDS1, PSDS2 and the mean of the classes' own PSDS1, which still tells
        networks apart when uneven classes hold the other two near 0. By `f1`, the DCASE baseline's
        rule, they are intersection F1 and clip F1. With clip labels alone there is only clip F1.
        """
        figures, raw = {}, None
        post, by_psds = self.config.postprocess, self.config.selection.metric == "psds"
        if len(self.truth):
            raw = self.raw_scores(network)
            if by_psds:
                scores = post.apply(raw)
                first, second = psds_each(scores, self.truth, (PSDS1, PSDS2))
                figures["psds1"], figures["psds2"] = first.value, second.value
                figures["class_psds1"] = float(np.mean(list(first.classes.values())))
            else:
                figures["intersection_f1"] = intersection_f1(post.events(raw), self.truth).macro
        tags = np.array([[name in clip.labels for name in network.classes] for clip in self.weak])
        if tags.any() and not (by_psds and figures):
            figures["clip_f1"] = tag_f1(self._predict(network, "weak")[1], tags)
        return figures, raw
