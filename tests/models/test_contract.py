"""What holds for every encoder, and for the model folder."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from factories import tiny_hf

import sedkit
from sedkit.core.windows import Windowing
from sedkit.models.encoders import ENCODERS
from sedkit.models.network import Network
from sedkit.models.store import ModelCard
from sedkit.postprocess import PostProcessing
from sedkit.synth.toy import toy_scene

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture(params=list(ENCODERS.built_in))
def model(request):
    torch.manual_seed(0)
    encoder = tiny_hf("whisper") if request.param == "hf" else {"type": request.param}
    network = Network(encoder, {"type": "detection"}, ["no", "0"])
    network(torch.randn(2, 8000))  # moves the batch norm statistics
    card = ModelCard(
        classes=network.classes,
        encoder=network.encoder_settings,
        head=network.head_settings,
        window=Windowing(seconds=1),
        for_scores=PostProcessing(median={"no": 3, "0": 4}),
        for_events=PostProcessing(),
    )
    return sedkit.Model(network.eval(), card)


@pytest.mark.parametrize("samples", [16000, 16127, 16128, 16639, 16640, 17279])
def test_encoder_states_its_shape(model, samples):
    encoder = model.network.encoder
    assert encoder(torch.randn(2, samples)).shape == (2, encoder.frames(samples), encoder.dim)


def test_a_clip_is_scored_alike_in_any_company_and_silence_is_finite(model):
    audio = np.random.default_rng(0).normal(0, 0.01, 16000)
    alone = model.predict(audio, 16000)
    together = model.predict([50 * audio, audio, 0 * audio], 16000)
    np.testing.assert_allclose(together["1"][1], alone["0"][1], atol=1e-5)
    assert np.isfinite(together.values).all()


def test_bfloat16_is_close_and_comes_out_as_float32(model):
    audio = np.random.default_rng(0).normal(0, 0.1, 16000)
    model.network.place(torch.device("cpu"), "float32")
    exact = model.predict(audio, 16000).values
    model.network.place(torch.device("cpu"), "bfloat16")
    reduced = model.predict(audio, 16000).values
    assert reduced.dtype == np.float32
    assert 0 < abs(reduced - exact).max() < 0.02


def test_reloaded_model_predicts_the_same(model, tmp_path):
    audio = np.random.default_rng(0).normal(0, 0.1, 40000)
    model.save(tmp_path / "model")
    again = sedkit.load(tmp_path / "model", "cpu", "float32")
    assert again.classes == ("no", "0")
    np.testing.assert_array_equal(
        again.predict(audio, 16000).values, model.predict(audio, 16000).values
    )


def test_saving_spares_other_files(model, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(sedkit.InputError, match="not a model's"):
        model.save(tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "later release"),
        ({"encoder": {"type": "builtins:print"}}, "must subclass Encoder"),
        ({"classes": ["one"]}, "does not fit"),
        ({"window": {"seconds": -1}}, "window.seconds"),
    ],
)
def test_faulty_model_folders_are_refused(model, tmp_path, change, message):
    model.save(tmp_path)
    card = tmp_path / "model.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | change))
    with pytest.raises(sedkit.InputError, match=message):
        sedkit.load(tmp_path)


@pytest.mark.parametrize("name", ["quick", "crnn"])
def test_models_of_format_1_still_give_their_scores(name):
    audio, _ = toy_scene(np.random.default_rng(0), seconds=3)
    folder = SAMPLES / f"{name}_v1"
    scores = sedkit.load(folder / "model", "cpu", "float32").predict(audio, 16000)
    np.testing.assert_allclose(scores.values, np.load(folder / "scores.npy"), atol=1e-4)


def test_layer_norms_get_float32_in_bfloat16_training(model):
    given = set()
    for module in model.network.modules():
        if isinstance(module, torch.nn.LayerNorm) and module.weight.requires_grad:
            module.register_forward_pre_hook(lambda _, inputs: given.add(inputs[0].dtype))
    model.network.place(torch.device("cpu"), "bfloat16").train()(torch.randn(2, 8000))
    has_some = model.card.encoder["type"] in ("quick", "atst", "fusion")
    assert given == ({torch.float32} if has_some else set())
