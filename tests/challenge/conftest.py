import pytest
import torch

from sedkit.core.windows import Windowing
from sedkit.inference.model import Model
from sedkit.models.device import pick_device
from sedkit.models.network import Network
from sedkit.models.store import ModelCard
from sedkit.postprocess import PostProcessing

SMALL = {"type": "crnn", "filters": [8, 8], "bands": 16}


@pytest.fixture(scope="session")
def untrained():
    """Makes a model with random weights; by default a small CRNN with frames of 64 ms."""

    def make(classes, encoder=SMALL, head=None, seconds=2, seed=0):
        head = head or {"type": "detection", "rnn_size": 8}
        torch.manual_seed(seed)
        card = ModelCard(
            classes=classes,
            encoder=encoder,
            head=head,
            window=Windowing(seconds=seconds),
            for_scores=PostProcessing(),
            for_events=PostProcessing(),
        )
        return Model(Network(encoder, head, classes).place(pick_device()).eval(), card)

    return make


@pytest.fixture
def development(toy):
    return {"audio": toy["val_audio"], "labels": toy["val_labels"]}
