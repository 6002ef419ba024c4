import copy

import pytest
import torch
import torch.nn.functional as F
import torchaudio

from sedkit.config import load_config
from sedkit.models import fused, heads, winograd
from sedkit.models.dropout import Dropout, keep_bits, unpack_bits
from sedkit.models.encoders.crnn import CrnnEncoder, GatedBlock
from sedkit.models.frontend import Mel, scaled_decibels
from sedkit.models.heads import DetectionHead
from sedkit.models.network import Network


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def published(name, **changes):
    config = load_config(name, changes)
    return Network(config.encoder, config.head, list("abcdefghij"))


@pytest.mark.parametrize(("name", "gate"), [("crnn", "glu"), ("crnn_rct", "cg")])
def test_published_size(name, gate):
    network = published(name)
    assert sum(p.numel() for p in network.parameters()) == 1_112_420
    assert sum(p.numel() for p in network.encoder.parameters()) == 612_688
    assert len(network.state_dict()) == 83
    assert {block.gate for block in network.encoder.blocks} == {gate}
    assert network(torch.randn(1, 160000)).frame.shape == (1, 156, 10)


def test_front_end_meets_the_published_check_value():
    tone = 0.5 * torch.sin(2 * torch.pi * 1000 * torch.arange(160000).double() / 16000)
    mel = CrnnEncoder().front(tone.float()[None])
    assert mel.shape == (1, 626, 128)
    assert mel[0, 300].argmax() == 44
    assert 20 * mel[0, 300].max().log10().item() == pytest.approx(49.468, abs=1e-3)


def test_front_end_equals_torchaudio():
    stock = torchaudio.transforms.MelSpectrogram(
        16000, 2048, hop_length=256, power=1, window_fn=lambda n: torch.hamming_window(n, False)
    )
    audio = torch.randn(3, 100000)
    torch.testing.assert_close(CrnnEncoder().front(audio), stock(audio).mT, rtol=1e-4, atol=1e-4)


def test_scaling_is_per_clip_and_clamped():
    mel = torch.tensor([[[0.0, 1.0, 1e6]], [[1.0, 10.0, 100.0]]])
    unit = torch.tensor([[[0, 50 / 130, 1]], [[0, 0.5, 1]]])
    torch.testing.assert_close(scaled_decibels(mel, "unit"), unit)
    torch.testing.assert_close(scaled_decibels(mel, "signed"), 2 * unit - 1)


@pytest.mark.parametrize(("gate", "expected"), [("glu", 3 * 0.7310586), ("cg", 0.9525741)])
def test_gate_kinds(gate, expected):
    block = GatedBlock(1, 8, gate, 0.0, 1).eval()
    with torch.no_grad():
        block.norm.weight.zero_(), block.norm.bias.fill_(1)  # x = 1
        block.linear.weight.copy_(2 * torch.eye(8)), block.linear.bias.fill_(1)  # L(x) = 3
        assert block(torch.randn(1, 1, 1, 2)).flatten().tolist() == pytest.approx([expected] * 8)


def test_attention_is_a_softmax_over_classes():
    head = DetectionHead(2, 2, rnn_layers=0).eval()
    with torch.no_grad():
        for layer in (head.dense, head.attention):
            layer.weight.copy_(torch.eye(2)), layer.bias.zero_()
    x = torch.tensor([[[3.0, 1.0], [1.0, 1.0]]]).log()
    # Frames: (3/4, 1/2) and (1/2, 1/2). Weights: (3/4, 1/4) and (1/2, 1/2).
    assert head(x).clip[0].tolist() == pytest.approx([(9 / 16 + 1 / 4) / (5 / 4), 0.5])


@pytest.mark.parametrize("dropout", [0.5, 0.2, 0.75])
def test_dropout_bits_have_the_right_rate_and_are_independent(dropout):
    mask = unpack_bits(keep_bits(1, 8 * 49950, dropout), torch.int32).view(8, -1).T.float()
    assert mask.mean(0).tolist() == pytest.approx([1 - dropout] * 8, abs=0.01)
    assert (torch.corrcoef(mask.T) - torch.eye(8)).abs().max() < 0.02


@pytest.mark.parametrize("width", [400, 401])
def test_dropout_layer_keeps_the_mean_and_passes_gradients_where_it_kept(width):
    x = torch.ones(99, width, requires_grad=True)
    y = Dropout(0.2)(x)
    assert y.unique().tolist() == [0, 1.25]
    assert y.mean().item() == pytest.approx(1, abs=0.01)
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)
    assert torch.equal(Dropout(0.2).eval()(x), x)


def both_paths(network, audio, dtype, monkeypatch):
    """The fused network and a copy in stock float32 layers, after a step with the same masks."""
    plain, masks, draw = copy.deepcopy(network), [], fused.keep_bits
    monkeypatch.setattr(fused, "keep_bits", lambda *a: masks.append(draw(*a)) or masks[-1])
    monkeypatch.setattr(fused, "PIECE", 1 << 15)
    network.encoder.compute_dtype = network.head.compute_dtype = dtype
    outputs = [network(audio)]

    def same_dropout(x, p, training, inplace=False):
        if not (p and training):
            return x
        (clips, channels, time, bands), mask = x.shape, unpack_bits(masks.pop(0), torch.int32)
        if channels == 16:  # the first block's goes by pooled cell, and has no odd row or column
            mask = mask.view(clips, -1, 2, time // 2, channels).transpose(2, 3).flatten(2, 3)
            mask = F.pad(mask, (0, 0, 0, time % 2, 0, bands % 2))
        return x * mask.view(clips, bands, time, channels).transpose(1, 3) / (1 - p)

    monkeypatch.setattr(F, "dropout", same_dropout)
    monkeypatch.setattr(GatedBlock, "forward", lambda block, x, _: block.plain(x))
    monkeypatch.setattr(heads, "bidirectional_gru", lambda gru, x, _: gru(x)[0])
    outputs.append(plain(audio))
    if network.training:
        target = torch.rand_like(outputs[0].frame).round()
        for output in outputs:
            (F.binary_cross_entropy(output.frame, target) + output.clip.mean()).backward()
    return plain, outputs


# 34 frames and then an odd 17; or odd from the start, in time and in bands.
SIZES = [("crnn", 8500, 128), ("crnn_rct", 8500, 128), ("crnn", 8800, 139)]


@pytest.mark.parametrize(("name", "samples", "bands"), SIZES)
@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-4), (torch.bfloat16, 0.06)])
def test_fast_step_equals_the_plain_one(name, samples, bands, dtype, error, monkeypatch):
    network = published(name, **{"head.dropout": 0, "encoder.bands": bands})
    audio = torch.randn(5, samples) * torch.rand(5, 1)
    plain, (fast, stock) = both_paths(network, audio, dtype, monkeypatch)
    assert fast.frame.dtype == torch.float32
    torch.testing.assert_close(fast, stock, rtol=0, atol=error / 10)
    torch.testing.assert_close(network.state_dict(), plain.state_dict(), rtol=error, atol=error)
    for (key, ours), theirs in zip(network.named_parameters(), plain.parameters(), strict=True):
        if not key.endswith("conv.bias"):  # batch norm cancels it, so its gradient is only rounding
            assert (ours.grad - theirs.grad).norm() < 2 * error * theirs.grad.norm() + 1e-7, key


@pytest.mark.parametrize(("name", "samples", "bands"), SIZES)
def test_fast_prediction_equals_the_plain_one(name, samples, bands, monkeypatch):
    network, audio = published(name, **{"encoder.bands": bands}), torch.randn(3, samples)
    with torch.no_grad():
        network(audio)
        _, (fast, stock) = both_paths(network.eval(), audio, torch.float32, monkeypatch)
    torch.testing.assert_close(fast, stock)


def test_a_block_learns_with_its_statistics_frozen():
    block, x = GatedBlock(8, 8, "glu", 0.0, 1), torch.randn(2, 8, 5, 4)
    block.norm.eval()
    ours, stock = (
        torch.autograd.grad(y.sum(), block.conv.weight) for y in (block(x), block.plain(x))
    )
    torch.testing.assert_close(ours, stock)


@pytest.mark.parametrize(("size", "rows", "time"), [(5, 1, 1), (8, 3, 11), (136, 4, 60)])
@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-5), (torch.bfloat16, 0.02)])
def test_gru_equals_the_stock_layer(size, rows, time, dtype, error):
    torch.manual_seed(0)
    gru = torch.nn.GRU(7, size, 2, batch_first=True, bidirectional=True)
    x, weights = torch.randn(rows, time, 7, requires_grad=True), torch.randn(rows, time, 2 * size)
    results = []
    for output in (heads.bidirectional_gru(gru, x, dtype), gru(x)[0]):
        results.append([output, *torch.autograd.grad(output, [x, *gru.parameters()], weights)])
    for ours, stock in zip(*results, strict=True):
        assert ours.dtype == torch.float32
        assert (ours - stock).norm() <= error * stock.norm()
    with torch.no_grad():
        assert torch.equal(heads.bidirectional_gru(gru, x, dtype), results[0][0])


@pytest.mark.filterwarnings("ignore:At least one mel filterbank")
@pytest.mark.parametrize(
    ("n_fft", "bands", "high"), [(512, 40, None), (64, 128, 300), (400, 7, 999)]
)
def test_grouped_bands_equal_the_whole_bank(n_fft, bands, high):
    window, audio = torch.hann_window(n_fft), torch.randn(3, 4000)
    mel = Mel(16000, n_fft, 100, bands, window, high=high)
    spectra = torch.stft(audio, n_fft, 100, window=window, return_complex=True).abs().mT
    torch.testing.assert_close(mel(audio), spectra @ mel.bank)


@pytest.mark.parametrize(("time", "bands"), [(1, 1), (8, 2), (9, 3), (10, 4), (12, 16), (7, 11)])
def test_winograd_equals_the_direct_convolution(time, bands, monkeypatch):
    monkeypatch.setattr(winograd, "PIECE", 500)
    torch.manual_seed(0)
    shapes = (5, bands, time, 6), (7, 6, 3, 3), (7,)
    x, weight, bias = given = [torch.randn(shape, requires_grad=True) for shape in shapes]
    direct = F.conv2d(x.movedim(3, 1), weight, bias, padding=1).movedim(1, 3)
    d_y = torch.randn_like(direct)
    for ours, stock in zip(
        *([y, *torch.autograd.grad(y, given, d_y)] for y in (winograd.convolve(*given), direct)),
        strict=True,
    ):
        assert (ours - stock).norm() < 1e-5 * stock.norm()


def test_bfloat16_stays_close_on_input_far_from_centred():
    torch.manual_seed(0)
    network, audio = published("crnn"), torch.randn(4, 16000)
    audio[:, :1500] = 0  # so that the rest lies in a narrow range near 1
    with torch.no_grad():
        network(audio)
        exact = network.eval().encoder(audio)
        reduced = network.place(torch.device("cpu"), "bfloat16").encoder(audio)
    assert 0 < (reduced - exact).norm() < 0.012 * exact.norm()
