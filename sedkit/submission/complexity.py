"""How large a model is, and how much it computes."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from sedkit.inference.detector import Detector
from sedkit.inference.ensemble import Ensemble
from sedkit.inference.model import Model
from sedkit.models.frontend import Mel

SECONDS = 10.0
# Besides products, THOP counts four for each normalised value and one for each pooled one.
_NORMS = ("native_batch_norm", "_native_batch_norm_legit_no_training", "native_layer_norm")
_PER_OUTPUT = dict.fromkeys(_NORMS, 4) | {"avg_pool2d": 1}


def networks(model: Detector) -> Iterator[Model]:
    if isinstance(model, Ensemble):
        for member in model.members:
            yield from networks(member)
    else:
        assert isinstance(model, Model)
        yield model


def count_parameters(model: Detector) -> int:
    return sum(weight.numel() for one in networks(model) for weight in one.network.parameters())


def count_macs(model: Detector) -> int:
    """Multiply-accumulates for 10 s of audio, without the mel spectrogram, as DCASE counts them."""
    return round(sum(map(_macs, networks(model))))


def _flops_per_output(macs: int) -> Any:
    def flops(*_: Any, out_shape: Any, **__: Any) -> int:
        return (
            2 * macs * math.prod(out_shape if isinstance(out_shape, torch.Size) else out_shape[0])
        )

    return flops


def _macs(model: Model) -> float:
    """Fused kernels hide their products, so the network runs in its plainest form.

    That is the form it takes when every weight needs a gradient, and oneDNN is off.
    """
    network = copy.deepcopy(model.network).place(torch.device("cpu"), "float32")
    network.eval().requires_grad_(True)
    windows = network.encoder.windows(model.card.window)
    extra = {getattr(torch.ops.aten, op): _flops_per_output(n) for op, n in _PER_OUTPUT.items()}
    counter, marks = FlopCounterMode(display=False, custom_mapping=extra), []
    for module in network.modules():
        if isinstance(module, Mel):
            module.register_forward_pre_hook(lambda *_: marks.append(counter.get_total_flops()))
            module.register_forward_hook(lambda *_: marks.append(counter.get_total_flops()))
    audio = torch.randn(1, windows.size, generator=torch.Generator().manual_seed(0)) / 10
    enabled, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, False  # type: ignore[assignment]
    try:
        with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH), counter:
            network(audio)
    finally:
        torch.backends.mkldnn.enabled = enabled
    flops = counter.get_total_flops() - sum(marks[1::2]) + sum(marks[::2])
    return flops / 2 * SECONDS * windows.rate / windows.size
