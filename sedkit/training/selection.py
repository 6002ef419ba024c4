"""Scoring a network on development data, to choose among checkpoints."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from sedkit.config import Config
from sedkit.core.clips import Clip
from sedkit.core.events import Events
from sedkit.core.scores import Scores
from sedkit.inference.batching import batch_size, outputs
from sedkit.metrics import PSDS1, PSDS2, intersection_f1, psds_each
from sedkit.models import ranks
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
            name: cache.get(part, cache.windows.starts, "frozen")
            for name, part in (("strong", self.strong), ("weak", self.weak))
            if part
        }

    @property
    def size(self) -> int:
        """The number of windows."""
        return sum(len(cached.values) for cached in self.features.values())

    def _outputs(self, network: Network, name: str) -> tuple[list[np.ndarray], np.ndarray]:
        """Every window's frame and clip probabilities. Each process works out a share of them."""
        cached, device, mode = self.features[name], network.device, network.training
        own = np.array_split(np.arange(len(cached.values)), ranks.count())[ranks.rank()]
        size = batch_size(device)
        inputs = (cached.rows(own[n : n + size], device) for n in range(0, len(own), size))
        try:
            found = list(outputs(network.eval().from_features, inputs))
        finally:
            network.train(mode)
        frames, tags = zip(*chain.from_iterable(ranks.from_each(found)), strict=True)
        if np.isnan(tags).any():
            raise FloatingPointError("the development scores are NaN")
        return list(frames), np.stack(tags)

    def _tags(self, network: Network, join: np.ufunc) -> np.ndarray:
        """The weak clips' probabilities, each joined over its windows."""
        firsts = [row for row, (_, start) in enumerate(self.features["weak"].places) if not start]
        return join.reduceat(self._outputs(network, "weak")[1], firsts)

    def _accuracy(self, network: Network) -> dict[str, float]:
        guesses = zip(self._tags(network, np.add).argmax(1), self.weak, strict=True)
        return {"accuracy": float(np.mean([network.classes[k] in c.labels for k, c in guesses]))}

    def raw_scores(self, network: Network) -> Scores:
        frames = iter(self._outputs(network, "strong")[0])
        stitched = {clip.id: self.windows.stitch(clip.info, frames) for clip in self.strong}
        return Scores.from_clips(network.classes, stitched)

    def measure(self, network: Network) -> tuple[dict[str, float], Scores | None]:
        """The figures whose sum is maximised, and the strong clips' raw scores.

        By `psds` they are PSDS1, PSDS2 and the mean of the classes' own PSDS1, which still tells
        networks apart when uneven classes hold the other two near 0. By `f1`, the DCASE baseline's
        rule, they are intersection F1 and clip F1. With clip labels alone there is only clip F1.
        A classifier has its accuracy.
        """
        if network.head.kind == "classifier":
            return self._accuracy(network), None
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
            figures["clip_f1"] = tag_f1(self._tags(network, np.maximum), tags)
        return figures, raw
