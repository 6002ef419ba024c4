"""The thesis's encoders: their sizes, and their fast forms against the plain ones."""

import runpy
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

from sedkit.models.encoders.ckcnn import CkcnnEncoder, GaborEncoder, shared_kernels
from sedkit.models.encoders.m11 import M11Encoder
from sedkit.models.encoders.tcn import TcnEncoder
from sedkit.models.long_convolution import long_convolution

PLAIN = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/stock_waveform.py"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_same_with_gradients(fast, plain, inputs, tolerance):
    torch.testing.assert_close(fast, plain, atol=tolerance, rtol=tolerance)
    direction, inputs = torch.randn_like(plain), list(inputs)
    ours, theirs = (torch.autograd.grad(y, inputs, direction) for y in (fast, plain))
    torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize(
    ("build", "count"),
    [
        (TcnEncoder, 134_200),
        (lambda: TcnEncoder(blocks=14), 172_360),
        (CkcnnEncoder, 98_286),
        (GaborEncoder, 105_540),
        (M11Encoder, 1_784_202),
    ],
)
def test_parameters_with_a_classifier_of_ten(build, count):
    encoder = build()
    assert sum(p.numel() for p in encoder.parameters()) + 10 * (encoder.dim + 1) == count


@pytest.mark.parametrize(("blocks", "samples"), [(11, 1000), (11, 1025), (4, 333), (14, 1)])
def test_strided_tcn_gives_the_plain_last_step(blocks, samples):
    encoder, audio = TcnEncoder(blocks=blocks, width=6), torch.randn(2, samples)
    plain = PLAIN["plain_tcn"](encoder, audio)[..., -1]
    assert_same_with_gradients(encoder.last_step(audio), plain, encoder.parameters(), 1e-4)


@pytest.mark.parametrize("blocks", [2, 4, 7])
def test_tcn_frames_are_the_plain_outputs_at_the_end_of_each_hop(blocks):
    encoder, audio = TcnEncoder(blocks=blocks, width=6, hop=16), torch.randn(2, 505)
    torch.testing.assert_close(encoder(audio), PLAIN["plain_tcn"](encoder, audio)[..., 15::16].mT)


@pytest.mark.parametrize("length", [1, 7, 300])
def test_long_convolution_is_the_direct_sum(length):
    shapes = (2, 3, length), (5, length), (5, 3, 4)
    inputs = x, basis, weight = [torch.randn(s).double().requires_grad_() for s in shapes]
    kernel = torch.einsum("hio,ht->oit", weight, basis)
    direct = F.conv1d(F.pad(x, (length - 1, 0)), kernel.flip(2))
    assert_same_with_gradients(long_convolution(*inputs), direct, inputs, 1e-9)


@pytest.mark.parametrize("build", [CkcnnEncoder, GaborEncoder])
def test_ckcnn_gives_the_plain_last_step(build):
    encoder, audio = build(width=4).double(), torch.randn(3, 211).double()
    plain = PLAIN["plain_ckcnn"](encoder, audio)[..., -1]
    assert_same_with_gradients(encoder.last_step(audio), plain, encoder.parameters(), 1e-6)


def test_kernel_magnitude_is_the_norm_of_the_sampled_kernel():
    conv = CkcnnEncoder(width=4).blocks[1].convolutions[0]
    torch.nn.init.constant_(conv.bias, 1.5)
    torch.testing.assert_close(conv.magnitude(90), PLAIN["plain_kernel"](conv, 90).norm() + 3)


def test_shared_kernels_are_drawn_once_and_then_forgotten():
    encoder, audio, draws = CkcnnEncoder(width=4), torch.randn(2, 64), []
    encoder.blocks[0].convolutions[0].kernel.register_forward_hook(lambda *_: draws.append(1))
    with shared_kernels(encoder):
        shared = [encoder.last_step(audio) for _ in range(3)]
    assert len(draws) == 1
    torch.testing.assert_close(encoder.last_step(audio), shared[2])
    assert len(draws) == 2


def test_calibration_takes_away_the_scale_and_offset_of_the_training_set():
    encoder, audio = TcnEncoder(blocks=3, width=4), torch.randn(4, 200)
    outputs = []
    for version in (audio, 0.01 * audio + 0.02):
        encoder.calibrate(version)
        outputs.append(encoder.last_step(version))
    torch.testing.assert_close(*outputs)
