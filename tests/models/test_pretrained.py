"""ATST, Hugging Face encoders, fusion and dynamic convolutions."""

import copy
import math
import os

import pytest
import torch
import torch.nn.functional as F
import transformers
from factories import tiny_hf

from sedkit import InputError
from sedkit.config import load_config
from sedkit.core.windows import Windowing
from sedkit.models import dynamic, pieces
from sedkit.models.encoders import ENCODERS
from sedkit.models.network import Network


def atst(**settings):
    torch.manual_seed(0)
    return ENCODERS.build({"type": "atst", **settings})


@pytest.mark.parametrize(
    ("kind", "size", "parameters", "tensors"),
    [
        ("clip", "small", 21_476_352, 139),
        ("frame", "small", 21_475_968, 138),
        ("clip", "base", 85_420_032, 139),
        ("frame", "base", 85_419_264, 138),
    ],
)
def test_atst_has_the_published_size(kind, size, parameters, tensors, monkeypatch):
    monkeypatch.setattr(torch.nn.init, "normal_", lambda *_, **__: None)
    monkeypatch.setattr(torch.nn.init, "kaiming_uniform_", lambda *_, **__: None)
    weights = atst(kind=kind, size=size).state_dict()
    assert (sum(map(torch.numel, weights.values())), len(weights)) == (parameters, tensors)


def test_fdy_crnn_has_the_published_size():
    config = load_config("fdy_crnn")
    network = Network(config.encoder, config.head, list("abcdefghij"))
    assert sum(map(torch.numel, network.parameters())) == 11_061_468


def test_atst_front_end_gives_the_published_values():
    tone = 0.5 * torch.sin(2 * math.pi * 1000 * torch.arange(160000).double() / 16000).float()
    encoder, audio = atst(), torch.stack([tone, 0 * tone])
    scaled = encoder.scaled(encoder.front(audio))
    assert scaled.shape == (2, 1001, 64) and scaled[0, 500].argmax() == 21
    lowest = 2 * (79.6482 - 37.842) / 130.3324 - 1
    found = [scaled[0, 500, 21], scaled[0].min(), scaled[1].max()]
    assert found == pytest.approx([0.8692, lowest, -1.3123], abs=1e-4)
    clamped = atst(scaling="fixed_clamped").scaled(encoder.front(audio))
    assert clamped[1].max() == pytest.approx(-0.5450, abs=1e-4)
    with pytest.raises(InputError, match="at most 10"):
        encoder.windows(Windowing(seconds=10.5))


@pytest.mark.parametrize("kind", ["clip", "frame"])
@pytest.mark.parametrize("tuned", [0, 1, 3, 9])
def test_freezing_changes_what_learns_and_not_the_output(kind, tuned):
    audio, encoder = torch.randn(2, 8000), atst(kind=kind, tuned_blocks=tuned)
    shared = encoder.frozen(encoder.front(audio))
    assert encoder.frozen(shared) is shared
    torch.testing.assert_close(encoder.body(shared), atst(kind=kind)(audio))
    learning = {name.split(".")[1] for name, p in encoder.named_parameters() if p.requires_grad}
    blocks = {str(number) for number in range(max(0, 4 - tuned), 4)}
    assert learning == blocks | ({"weight", "bias"} if tuned else set())


def test_padding_tokens_are_not_attended_to():
    encoder, scaled = atst(), torch.randn(2, 40, 64)
    present = torch.arange(10) < torch.tensor([[6], [10]])
    output = encoder.pretext(scaled, present, None)
    torch.testing.assert_close(output[0], encoder.pretext(scaled[:1, :24], None, None)[0])


def test_checkpointed_pieces_give_the_whole_batchs_gradients(monkeypatch):
    audio, weights, results = torch.randn(5, 8000), torch.randn(128), []
    for limit in (pieces.CPU_ACTIVATIONS, 1 << 20):
        monkeypatch.setattr(pieces, "CPU_ACTIVATIONS", limit)
        monkeypatch.setattr(pieces, "CPU_PIECE", limit)
        encoder, kept = atst(), []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda t, k=kept: k.append(t) or t, lambda t: t
        ):
            output = encoder(audio)
        (output @ weights).square().mean().backward()
        results.append((len(kept), output, encoder.patch_embed.weight.grad))
    assert results[1][0] < results[0][0] / 5
    torch.testing.assert_close(results[0][1:], results[1][1:], atol=1e-3, rtol=1e-3)


def test_mixed_kernels_equal_mixed_outputs(monkeypatch):
    monkeypatch.setattr(dynamic, "PIECE", 12_000)
    monkeypatch.setattr(dynamic, "TEMPERATURE", 0.5)
    torch.manual_seed(0)
    layer, x = dynamic.DynamicConv(8, 5), torch.randn(5, 8, 7, 6, requires_grad=True)
    results = []
    for output in (layer(x), layer.plain(x)):
        gradients = torch.autograd.grad(output.square().mean(), [x, *layer.parameters()])
        results.append((output, *gradients))
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


def test_capping_equals_silencing_rejected_classes():
    capped = Network({"type": "quick"}, {"type": "detection", "cap": True}, "ab").eval()
    plain, audio = copy.deepcopy(capped), torch.randn(3, 16000)
    plain.head.cap = False
    frame, clip = plain(audio)
    for threshold in clip.flatten().tolist():
        expected = (frame > threshold) & (clip > threshold)[:, None]
        assert torch.equal(capped(audio).frame > threshold, expected)


def on_the_hub(name):
    reason = "downloads a model; set SEDKIT_TEST_HUB=1"
    return pytest.param(
        name, 1, marks=pytest.mark.skipif(not os.getenv("SEDKIT_TEST_HUB"), reason=reason)
    )


def fetched(kind, folder, **settings):
    torch.manual_seed(0)
    source = {"type": "hf", "name": kind} if "/" in kind else tiny_hf(kind, folder)
    encoder, folder = ENCODERS.build(source | settings), source["name"]
    encoder.fetch_weights()
    stock = transformers.AutoModel.from_pretrained(folder).eval()
    return encoder.eval(), stock, transformers.AutoFeatureExtractor.from_pretrained(folder)


def normalised(*states):
    return torch.cat([F.layer_norm(state, state.shape[2:]) for state in states], 2)


@pytest.mark.parametrize(
    ("kind", "tuned"), [*(("whisper", n) for n in range(4)), on_the_hub("openai/whisper-tiny")]
)
def test_whisper_equals_the_stock_encoder_with_its_positions_cut(tmp_path, kind, tuned):
    encoder, stock, extractor = fetched(kind, tmp_path, taps=[1, 3], tuned_blocks=tuned)
    audio, stock = 0.1 * torch.randn(32000), stock.encoder
    stock.config.max_source_positions, stock.layer_norm = 100, torch.nn.Identity()
    stock.embed_positions = torch.nn.Embedding.from_pretrained(stock.embed_positions.weight[:100])
    inputs = extractor(audio.numpy(), sampling_rate=16000, max_length=32000, return_tensors="pt")
    states = stock(inputs.input_features, output_hidden_states=True).hidden_states
    expected = normalised(states[1], states[3])
    torch.testing.assert_close(encoder(audio[None]), expected, atol=1e-3, rtol=0)
    assert any(p.requires_grad for p in encoder.parameters()) == bool(tuned)


@pytest.mark.parametrize(
    ("kind", "tuned"),
    [("wav2vec2", 0), ("wav2vec2", 2), ("wavlm", 0), on_the_hub("facebook/wav2vec2-base-960h")],
)
def test_waveform_models_equal_their_stock_form(tmp_path, kind, tuned):
    encoder, stock, extractor = fetched(kind, tmp_path, taps=[2], pool=2, tuned_blocks=tuned)
    audio = 0.1 * torch.randn(16000)
    inputs = extractor(audio.numpy(), sampling_rate=16000, return_tensors="pt").input_values
    state = stock(F.pad(inputs, (40, 40)), output_hidden_states=True).hidden_states[2]
    expected = F.avg_pool1d(normalised(state).mT, 2).mT
    assert encoder.hop == 640 and expected.shape[1] == 25
    torch.testing.assert_close(encoder(audio[None]), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("kind", "hop"), [("ast", 1600), ("w2v-bert", 320)])
def test_other_models_follow_time_and_are_only_used_frozen(tmp_path, kind, hop):
    encoder, _, _ = fetched(kind, tmp_path)
    quiet = 0.001 * torch.randn(1, 32000)
    loud = quiet + torch.randn(1, 32000) * (abs(torch.arange(32000) - 24000) < 1600)
    change = (encoder(loud) - encoder(quiet))[0].norm(dim=1)
    assert len(change) == 32000 // hop and abs((change.argmax() + 0.5) * hop - 24000) <= 3200
    with pytest.raises(InputError, match="only be used frozen"):
        ENCODERS.build({"type": "hf", "name": str(tmp_path), "tuned_blocks": 1})


def test_a_folder_without_a_model_gets_one_message(tmp_path):
    with pytest.raises(InputError, match="cannot be loaded as a Hugging Face audio model"):
        ENCODERS.build({"type": "hf", "name": str(tmp_path)})


def test_hidden_patches_do_not_reach_the_student():
    encoder, scaled = atst(kind="frame"), torch.randn(1, 40, 64)
    chosen, other = (torch.arange(10) >= 7)[None], scaled.clone()
    other[:, 28:] = 0
    outputs = [[encoder.pretext(x, None, chosen, hide) for x in (scaled, other)] for hide in (1, 0)]
    assert outputs[0][0].shape == (3, 128)
    assert [torch.equal(*pair) for pair in outputs] == [True, False]


def test_training_in_bfloat16_follows_float32_and_prediction_keeps_exact_logits():
    torch.manual_seed(0)
    encoder, audio, results = ENCODERS.build({"type": "atst"}), torch.randn(2, 16000), []
    weights = torch.randn(2, 25, encoder.dim)
    for encoder.compute_dtype in (torch.float32, torch.bfloat16):
        output = encoder(audio)
        qkv = encoder.blocks[0].attn.qkv.weight
        results.append([output, *torch.autograd.grad(output, qkv, weights)])
    for exact, reduced in zip(*results, strict=True):
        assert 0 < (reduced - exact).norm() < 0.02 * exact.norm()
    encoder.eval()(audio)
    assert all(block.attn.fused_attn for block in encoder.blocks)
