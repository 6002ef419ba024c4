"""Filling in the settings that a config leaves to the data."""

from statistics import median

import numpy as np

from sedkit.config import Config
from sedkit.corpora import Corpus
from sedkit.models.encoders import ENCODERS, MIN_FRAMES
from sedkit.models.heads import HEADS
from sedkit.training.methods import METHODS

WINDOW_FRAMES = 250
MAX_WEAK_FRAMES = 1500
MIN_EXAMPLES = 3  # a class with fewer events says little about their length


def suit(config: Config, corpus: Corpus) -> Config:
    """The config with every setting of its parts stated, and a window length."""
    labelled = (corpus.strong + corpus.weak + corpus.soft) or corpus.unlabelled
    # A low rate among those present, so that bandwidth does not tell the sets apart.
    rate = int(np.percentile([clip.info.rate for clip in labelled], 10, method="lower"))
    lengths = list(corpus.event_lengths().values())
    lengths = [one for one in lengths if len(one) >= MIN_EXAMPLES] or lengths
    briefest = min(map(median, lengths), default=None)
    suited = ENCODERS.find(config.encoder).resolved(config.encoder, rate, briefest)
    encoder, window = ENCODERS.complete(suited), config.window
    if window.seconds is None:
        built = ENCODERS.build(encoder)
        step = built.hop / built.sample_rate

        def usual_frames(durations: list[float]) -> float:
            return float(np.percentile(durations or [0], 90)) / step

        # A tag holds for a whole recording, so a weak clip should fit into one window.
        others = (corpus.strong + corpus.soft) or ([] if corpus.weak else corpus.unlabelled)
        frames = max(
            min(usual_frames([clip.duration for clip in others]), WINDOW_FRAMES),
            min(usual_frames([clip.duration for clip in corpus.weak]), MAX_WEAK_FRAMES),
            MIN_FRAMES * (1 if HEADS.find(config.head).kind == "classifier" else 3),
        )
        frames = min(frames, built.max_samples // built.hop) if built.max_samples else frames
        window = window.model_copy(update={"seconds": round(round(frames) * step, 9)})
    method = METHODS.find(config.method).suited_to(briefest) | config.method
    parts = {"head": HEADS.complete(config.head), "method": METHODS.complete(method)}
    return config.model_copy(update={"encoder": encoder, "window": window, **parts})
