"""A step on another device neither reads from it nor waits for a copy to it.

The meta device stands in for a GPU: it has no values, so reading one fails.
"""

import time

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from sedkit.config import load_config, split_stages
from sedkit.models import device as devices
from sedkit.models.network import Network
from sedkit.training.batch import Batch
from sedkit.training.budget import Budget
from sedkit.training.methods import METHODS
from sedkit.training.module import TrainingModule

META = torch.device("meta")
CRNN = {"filters": [8, 8], "bands": 16}
FUSED = {"encoder.cnn": CRNN, "encoder.pretrained.size": "tiny", "head.rnn_size": 8}
WARPS = ("time_shift", "time_mask", "frequency_mask", "filter")  # for pitch, istft reads a value
CASES = [
    ("quick", {"method.edge_weight": 4, "method.mix_alike": False}),
    ("quick", {"method.start": 0}),
    ("crnn", {"encoder": CRNN, "method.mixup": 1, "optimiser.accumulate": 2}),
    *(("crnn_rct", {"encoder": CRNN, "method.warps": [warp]}) for warp in WARPS),
    ("fdy_crnn", {"encoder": CRNN}),
    ("atst_crnn_small", FUSED | {"method.warps": ["filter"]}),
    ("atst_sed", FUSED | {"method.mixup": 1, "method.warp": 1}),
    ("selfmatch", {}),
    ("selfmatch_ckcnn", {}),
    ("selfmatch_tcn", {"encoder.blocks": 2}),
    ("selfmatch_m11", {}),
]


class NoWaiting(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [one for one in tree_leaves((args, kwargs)) if isinstance(one, torch.Tensor)]
        hosted = any(one.is_cpu and one.ndim for one in tensors)
        there = any(one.is_meta for one in tensors) or kwargs.get("device") == META
        if hosted and there and not kwargs.get("non_blocking"):
            raise AssertionError(f"{function} waits for a copy to the device")
        return function(*args, **kwargs)


def batch_for(network, method, two_sets):
    samples, classes = network.encoder.sample_rate // 2, len(network.classes)
    kind = (torch.arange(8) // 2)[:, None].expand(8, classes)
    timed = (kind % 3 == 0) & (network.head.kind == "detector")
    frames = torch.zeros(8, network.encoder.frames(samples), classes)
    masks = (kind >= 0, kind[:, 0] == 3) if two_sets and timed.any() else ()
    batch = Batch(torch.zeros(8, samples), frames, frames[:, 0], timed, kind == 1, *masks).to(META)
    batch.inputs = batch.inputs if method.needs_audio else network.encoder.front(batch.inputs)
    return batch


@pytest.mark.parametrize(("name", "changes"), CASES)
def test_a_step_never_waits_for_the_device(name, changes):
    for config in filter(None, split_stages(load_config(name, changes))):
        network = Network(config.encoder, config.head, ["a", "b", "c"])
        method = METHODS.build(config.method, network)
        module = TrainingModule(network, method, config, Budget(9, None, time.monotonic())).to(META)
        batch = batch_for(network, method, two_sets=name in ("quick", "crnn"))
        with NoWaiting():
            module.training_step(batch, 0).backward()
            method.after_step(network)
        assert any(p.grad is not None and p.grad.is_meta for p in network.encoder.parameters())


def test_the_check_notices_both_kinds_of_waiting():
    there = torch.zeros(3, device=META)
    for waiting in (
        there.sum().item,
        lambda: there[torch.arange(2)],
        lambda: torch.ones(2).to(META),
    ):
        with NoWaiting(), pytest.raises((AssertionError, RuntimeError)):
            waiting()


@pytest.mark.parametrize(
    ("cuda", "macos", "expected"), [(1, 14, "cuda"), (0, 14, "mps"), (0, 13, "cpu"), (0, 0, "cpu")]
)
def test_auto_prefers_cuda_and_then_mps(cuda, macos, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: macos)
    monkeypatch.setattr(torch.backends.mps, "is_macos_or_newer", lambda major, _: macos >= major)
    monkeypatch.setattr(torch, "empty", lambda _, device: type("Empty", (), {"device": device}))
    monkeypatch.delenv("SEDKIT_DEVICE", raising=False)
    assert devices.pick_device() == expected
    monkeypatch.setenv("SEDKIT_DEVICE", "cuda:3")
    assert [devices.pick_device(name) for name in ("auto", "cpu")] == ["cuda:3", "cpu"]
