"""Tiny untrained detectors, and sound for them."""

import numpy as np
import torch

from sedkit.core.windows import Windowing
from sedkit.inference.model import Model
from sedkit.models.device import pick_device
from sedkit.models.network import Network
from sedkit.models.store import ModelCard
from sedkit.postprocess import PostProcessing

ENCODERS = {
    "quick": {"type": "quick", "sample_rate": 4000, "bands": 16, "width": 4},
    "crnn": {"type": "crnn", "sample_rate": 4000, "n_fft": 128, "mel_hop": 64, "bands": 8}
    | {"filters": [8, 8]},
}


def untrained(encoder="quick", smoothing=None, **window):
    """A model whose thresholds lie amid its scores, so that it finds many events."""
    torch.manual_seed(0)
    network = Network(ENCODERS[encoder], {"type": "detection", "rnn_size": 4}, ("b", "a"))
    network.place(pick_device()).eval()
    card = ModelCard(
        classes=network.classes,
        encoder=network.encoder_settings,
        head=network.head_settings,
        window=Windowing(seconds=1, **window),
        for_scores=PostProcessing(median=5, gate=9),
        for_events=PostProcessing(**smoothing or {"median": 3, "gate": 2}),
    )
    scores = card.for_events.apply(Model(network, card).predict(sound(9), 4000, raw=True)).values
    levels = dict(zip("ba", np.quantile(scores, 0.5, 0).round(4).tolist(), strict=True))
    for_events = card.for_events.model_copy(update={"threshold": levels})
    return Model(network, card.model_copy(update={"for_events": for_events}))


def sound(seconds, rate=4000, seed=0):
    rng, count = np.random.default_rng(seed), round(seconds * rate)
    loudness = rng.choice([0.01, 0.2], count // 900 + 1).repeat(900)[:count]
    return (rng.normal(size=count) * loudness).astype("float32")


def assert_same_events(found, expected):
    assert [event[:3] for event in sorted(found)] == [event[:3] for event in sorted(expected)]
    np.testing.assert_allclose(
        [event[3] for event in sorted(found)], [event[3] for event in sorted(expected)], atol=1e-5
    )
