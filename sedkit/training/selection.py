"""Scoring a network on development data, to choose among checkpoints."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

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
            name: cache.get(part, cache.windows.starts, "frozen")
            for name, part in (("strong", self.strong), ("weak", self.weak))
            if part
        }

    @property
    def size(self) -> int:
        """The number of windows."""
        return sum(len(cached.values) for cached in self.features.values())

    def _predict(self, network: Network, name: str) -> tuple[Scores, np.ndarray]:
        clips = {clip.id: clip.info for clip in getattr(self, name)}
        mode, cached = network.training, self.features[name]
        try:
            network.eval()
            scores, tags = score_windows(
                network,
                lambda rows: network.from_features(cached.rows(rows.cpu().numpy(), rows.device)),
                np.arange(len(cached.values)),
                self.windows,
                clips,
            )
        finally:
            network.train(mode)
        if np.isnan(tags).any():
            raise FloatingPointError("the development scores are NaN")
        return scores, tags

    @torch.no_grad()
    def _accuracy(self, network: Network) -> dict[str, float]:
        """A clip's probabilities are the mean of its windows'."""
        cached, mode = self.features["weak"], network.training
        pieces = np.array_split(np.arange(len(cached.values)), -(-len(cached.values) // 64))
        network.eval()
        outputs = [network.from_features(cached.rows(rows, network.device)).clip for rows in pieces]
        network.train(mode)
        firsts = [row for row, (_, start) in enumerate(cached.places) if not start]
        totals = np.add.reduceat(torch.cat(outputs).cpu().numpy(), firsts)
        if np.isnan(totals).any():
            raise FloatingPointError("the development scores are NaN")
        guesses = zip(totals.argmax(1), self.weak, strict=True)
        return {"accuracy": float(np.mean([network.classes[k] in c.labels for k, c in guesses]))}

    def raw_scores(self, network: Network) -> Scores:
        return self._predict(network, "strong")[0]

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
            figures["clip_f1"] = tag_f1(self._predict(network, "weak")[1], tags)
        return figures, raw
