"""ATST's objectives, and starting from other models."""

import logging
import math
import shutil

import numpy as np
import pytest
import soundfile
import torch
import torch.nn.functional as F
from factories import TINY, cli, options, tiny_hf, write_noise
from torch import nn

import sedkit
from sedkit.config import load_config, split_stages
from sedkit.models import pieces
from sedkit.models.encoders.atst import AtstEncoder
from sedkit.models.network import Network
from sedkit.training import augment, views
from sedkit.training.batch import Batch, Progress
from sedkit.training.budget import Budget
from sedkit.training.methods import METHODS, atst, ict
from sedkit.training.module import TrainingModule
from sedkit.training.optim import Optimisation, learning_rate_factor

BATCH = {"batch.strong": 2, "batch.weak": 2, "batch.unlabelled": 2, "selection.checks": 1}
SMALL = BATCH | {"window.seconds": 2, "head.rnn_size": 8, "tune": False}
CNN = {"encoder.cnn.filters": [8, 8], "encoder.cnn.bands": 16}
FUSION = SMALL | CNN | {"encoder.pretrained.size": "tiny"}
PRETRAIN = {"batch.unlabelled": 4, "method.hidden": 32, "method.bank": 6}


@pytest.fixture(scope="module")
def pretrained(toy, tmp_path_factory):
    run = tmp_path_factory.mktemp("pretrained")
    sedkit.pretrain(audio=toy["audio"], output=run, max_steps=3, overrides=PRETRAIN)
    return run / "model"


@pytest.fixture(scope="module")
def crnn(toy, tmp_path_factory):
    run = tmp_path_factory.mktemp("crnn")
    sedkit.train(output=run, config="crnn", max_steps=1, overrides=TINY["crnn"], **toy)
    return run / "model"


def test_projector_equals_stock_layers(monkeypatch):
    monkeypatch.setattr(pieces, "CPU_ACTIVATIONS", 4000)
    monkeypatch.setattr(pieces, "CPU_PIECE", 4000)
    torch.manual_seed(0)
    own, x = atst.Projector(6, 32, 4), (torch.randn(20, 6) + 3).requires_grad_()
    stock = nn.Sequential(own.first, nn.BatchNorm1d(32), nn.ReLU(), own.second)
    results = [
        (y, *torch.autograd.grad(y.square().sum(), [x, own.first.weight]))
        for y in (own(x), stock(x))
    ]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_each_view_predicts_the_other():
    outputs = torch.tensor([[1.0, 0], [0, 2], [0, -3], [0, 5]])
    assert atst.cross_view_loss(outputs, outputs) == pytest.approx((2 + 0 + 2 + 0) / 4)


def test_masks_cover_half_in_spans_and_spare_padding():
    torch.manual_seed(0)
    masks = views.span_mask(torch.tensor([250] * 400 + [20, 3]), 250)
    assert masks[:400].float().mean() == pytest.approx(0.5, abs=0.01)
    edges = F.pad(masks[:400].int(), (1, 1)).diff()
    assert ((edges == -1).nonzero() - (edges == 1).nonzero())[:, 1].min() == 5
    assert not masks[400, 20:].any() and masks[401].tolist() == [True] * 3 + [False] * 247


def test_bank_mixes_with_earlier_clips_only():
    torch.manual_seed(0)
    bank, ones = views.MixupBank(4, 2, 2, 0.4), torch.ones(300, 2, 2)
    assert torch.equal(bank(ones), ones)
    shares = (bank(0 * ones).exp() - 1) / (math.e - 1)
    assert shares.min() > 0 and 0.39 < shares.max() <= 0.4001
    assert bank(0 * ones).abs().max() < 1e-6


def test_frequency_warping_keeps_time_and_often_everything():
    torch.manual_seed(0)
    x = torch.arange(30.0)[None, :, None] + torch.arange(64.0) / 1000
    warped = [views.resized_crop(x, atst.SIZES) for _ in range(450)]
    assert all((one - x).abs().max() < 0.04 for one in warped)
    assert sum(torch.equal(one, x) for one in warped) == pytest.approx(250, abs=35)
    crops = torch.stack([views.resized_crop(x + 1, atst.SIZES, atst.SIZES, 1.5) for _ in range(50)])
    assert crops.shape[1:] == x.shape and (crops == 0).any() and (crops > 29).any()


def test_published_schedules():
    config = load_config("atst_clip_small")
    rates = [
        config.optimiser.lr
        * learning_rate_factor(Progress(s, s / 39100, config.schedule.ramp), config.schedule)
        for s in (650, 1300, 20200, 39100)
    ]
    assert rates == pytest.approx([1.5e-3, 3e-3, 1.5e-3, 1e-6], rel=0.02)
    encoder = AtstEncoder()
    optimisation = Optimisation(encoder, encoder, config.optimiser)
    optimisation.prepare(1, 0.5)
    decay = {p: g["weight_decay"] for g in optimisation.optimiser.param_groups for p in g["params"]}
    assert [decay[encoder.pos_embed], decay[encoder.norm.weight]] == pytest.approx([0.22, 0])


def test_atst_sed_has_its_two_stages_and_layer_rates():
    first, main = split_stages(load_config("atst_sed", {"encoder.pretrained.size": "tiny"}))
    assert (first.budget.epochs, main.budget.epochs) == (200, 250)
    assert first.encoder["pretrained"]["tuned_blocks"] == 0 and first.method["keep"] == "teacher"
    network = Network(main.encoder, main.head, "ab")
    optimisation, fusion = Optimisation(network, network.encoder, main.optimiser), network.encoder
    optimisation.prepare(1, 0)
    rate = {p: g["lr"] for g in optimisation.optimiser.param_groups for p in g["params"]}
    own = fusion.pretrained
    layers = fusion.cnn.blocks[0].conv, fusion.project, network.head.dense, own.norm
    layers += own.blocks[3].mlp.fc1, own.blocks[0].mlp.fc1, own.patch_embed
    expected = [2e-4, 2e-3, 2e-3, 2e-4, 1e-4, 2e-4 / 16, 2e-4 / 32]
    assert [rate[layer.weight] for layer in layers] == pytest.approx(expected)
    first, main = split_stages(load_config("atst_sed", {"budget.steps": 10, "batch.weak": 2}))
    assert (first.budget.steps, main.budget.steps, first.batch.weak) == (4, 6, 2)


def fusion_batch(network):
    audio, frames = torch.randn(6, 16000), torch.rand(6, network.encoder.frames(16000), 2).round()
    kind = (torch.arange(6) // 2)[:, None].expand(6, 2)
    return Batch(network.encoder.front(audio), frames, frames.amax(1), kind == 0, kind == 1)


def fusion_network(tuned=2):
    torch.manual_seed(0)
    cnn = {"type": "crnn", "filters": [8, 8], "dropout": 0.0, "mel_hop": 160}
    encoder = {"type": "fusion", "cnn": cnn, "pretrained": {"type": "atst", "tuned_blocks": tuned}}
    return Network(encoder, {"type": "detection", "rnn_size": 4, "dropout": 0.0}, "ab")


def test_frozen_blocks_run_once_for_student_and_teacher(monkeypatch):
    network, calls = fusion_network(), []
    method = METHODS.build({"type": "mean_teacher"}, network)
    for one in (network, method.teacher.network):
        for number, block in enumerate(one.encoder.pretrained.blocks):
            block.register_forward_hook(lambda *_, n=number: calls.append(n))
    method.losses(network, fusion_batch(network), Progress(1, 0.5, 0.1))
    assert calls == [0, 1, 2, 3, 2, 3]


def test_one_filter_curve_in_hertz_serves_both_branches():
    encoder = fusion_network().encoder
    features = torch.ones(1, 3, 128), torch.ones(1, 3, 64)
    _, second = augment.in_hertz(encoder, features, lambda x: x * (encoder.cnn.mel.centres > 2000))
    clear = (encoder.pretrained.mel.centres - 2000).abs() > 40
    assert torch.equal(second[0, 0][clear] > 0, encoder.pretrained.mel.centres[clear] > 2000)


def test_ict_compares_with_the_teachers_mixed_outputs(monkeypatch):
    network = fusion_network()
    method, batch = ict.Ict(network, mixup=1, warp=0), fusion_batch(network)
    weights, order = torch.tensor([0.3, 0.3, 0.6, 0.6, 0.9, 0.9]), torch.tensor([1, 0, 3, 2, 5, 4])
    monkeypatch.setattr(ict, "draw_mixup", lambda *_: (weights, order))
    terms = method.losses(network, batch, Progress(1, 1, 0.1))

    def mixed(x):
        share = weights.view(-1, *[1] * (x.ndim - 1))
        return share * x + (1 - share) * x[order]

    student = network.from_features(tuple(map(mixed, batch.inputs)))
    teacher = network.from_features(batch.inputs)
    errors = [3 * F.mse_loss(s, mixed(t)).item() for s, t in zip(student, teacher, strict=True)]
    expected = [70 / 4 / 6 * errors[0], 70 / 4 / 6 * errors[1] / 2]
    found = [terms["teacher_strong"].item(), terms["teacher_weak"].item()]
    assert found == pytest.approx(expected, rel=1e-3)


def test_accumulation_gives_the_batchs_gradient_without_batch_norm():
    gradients = []
    for parts in (1, 2):
        torch.manual_seed(0)
        network = Network({"type": "atst"}, {"type": "detection", "dropout": 0.0}, "ab")
        config = load_config("crnn", {"optimiser.accumulate": parts})
        method = METHODS.build({"type": "supervised", "mixup": 0}, network)
        module = TrainingModule(network, method, config, Budget(9, None, 0))
        module.training_step(fusion_batch(network), 0).backward()
        gradients.append(network.head.dense.weight.grad)
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("kind", ["step", "linear"])
def test_fdy_augmentations(kind):
    torch.manual_seed(0)
    decibels = 20 * augment.filter_augment(torch.ones(200, 1, 128), kind).log10()[:, 0]
    assert decibels.abs().max() <= 6.001 and decibels.std() > 1
    jumps = (decibels.diff().abs() > 1e-4).any(0).sum()
    assert 1 <= jumps <= 3 if kind == "step" else jumps > 120
    frames = torch.rand(4, 156, 1) + 1
    spectra = F.pad(frames.repeat_interleave(4, 1), (0, 0, 0, 2))
    known = torch.ones(4, 1, dtype=torch.bool)
    batch = Batch(spectra, frames, frames.amax(1), known, ~known)
    for changed in (augment.roll_clips(batch, 0.2), augment.blank_span(batch, 0.2)):
        assert not torch.equal(changed.frames, frames)
        assert torch.equal(changed.inputs[:, :624], changed.frames.repeat_interleave(4, 1))


@pytest.mark.parametrize("config", ["atst_clip_tiny", "atst_frame_small"])
def test_pretraining_warns_of_collapse_and_spares_test_audio(config, tmp_path, caplog):
    for number in range(4):
        soundfile.write(tmp_path / f"{number}.wav", np.zeros(8000), 16000)
    held = write_noise(tmp_path / "held" / "a.wav").parent
    overrides = PRETRAIN | {"encoder.size": "tiny", "encoder.kind": "clip", "encoder.drop_path": 0}
    overrides |= {"method.crop": 0.4, "batch.unlabelled": 2, "method.mixup": 0}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(atst, "resized_crop", lambda x, *_: x)
        model = sedkit.pretrain(
            audio=tmp_path,
            test_audio=held,
            output=tmp_path / ".run",
            config=config,
            max_steps=1,
            overrides=overrides,
        )
    assert "collapsing" in caplog.text and "1 recordings are test recordings" in caplog.text
    assert model.embed(held)["a.wav"].shape == (2 * 4 * 128,)


def test_probe_separates_what_features_separate(pretrained, tmp_path):
    for number in range(24):
        noise = np.random.default_rng(number).normal(0, 0.01, 8000)
        tone = np.sin(np.arange(8000) * (0.2 + number % 2))
        (tmp_path / str(number % 2)).mkdir(exist_ok=True)
        soundfile.write(tmp_path / str(number % 2) / f"{number}.wav", noise + tone / 2, 16000)
    assert cli("probe", pretrained, "--labels", tmp_path).stdout.startswith("Accuracy 1.000 on 4")
    assert sedkit.load(pretrained).card.provenance["epochs"][0]["teacher_spread"] > 0.3


@pytest.mark.parametrize(
    ("config", "overrides"),
    [
        ("atst_rnn", SMALL),
        ("atst_rnn", SMALL | {"method.mixup": 0, "encoder.tuned_blocks": 1}),
        ("atst_crnn_small", FUSION),
        ("atst_crnn_base", FUSION | {"encoder.freeze_cnn": True}),
        ("atst_sed", FUSION),
    ],
)
def test_configs_train_from_their_models(
    config, overrides, toy, pretrained, crnn, tmp_path, caplog
):
    caplog.set_level(logging.INFO)
    fused = config != "atst_rnn"
    init = [pretrained, crnn] if fused else pretrained
    model = sedkit.train(
        output=tmp_path, config=config, init=init, max_steps=3, overrides=overrides, **toy
    )
    assert np.isfinite(model.predict(toy["val_audio"]).values).all()
    own = model.network.encoder.pretrained if fused else model.network.encoder
    source = sedkit.load(pretrained).network.encoder
    same = [torch.equal(*(e.blocks[i].mlp.fc1.weight for e in (own, source))) for i in (0, 3)]
    assert same == [config != "atst_sed", overrides == SMALL]
    assert f"from {pretrained}" in caplog.text and own.cls_token is None
    if fused:
        pair = (
            model.network.encoder.cnn.state_dict(),
            sedkit.load(crnn).network.encoder.state_dict(),
        )
        same = all(torch.equal(pair[0][key], value) for key, value in pair[1].items())
        assert same == ("encoder.freeze_cnn" in overrides)


def test_fdy_crnn_trains(toy, tmp_path):
    overrides = TINY["crnn"] | {"encoder.filters": [8, 8, 8]}
    model = sedkit.train(
        output=tmp_path, config="fdy_crnn", max_steps=2, overrides=overrides, **toy
    )
    assert np.isfinite(model.predict(toy["val_audio"]).values).all()


@pytest.mark.parametrize("kind", ["whisper", "wav2vec2"])
def test_a_hugging_face_branch_is_run_once_and_saved_whole(kind, toy, tmp_path, monkeypatch):
    from sedkit.models.encoders.hf import HfEncoder

    rows, run = [], HfEncoder._early_states
    monkeypatch.setattr(HfEncoder, "_early_states", lambda s, x: rows.append(len(x)) or run(s, x))
    branch = tiny_hf(kind, tmp_path / "hub") | {"taps": [1, 2]}
    overrides = BATCH | {"encoder.pretrained": branch, "encoder.cnn.width": 4, "tune": False}
    model = sedkit.train(
        output=tmp_path / "run", config="whisper_crnn", max_steps=12, overrides=overrides, **toy
    )
    assert sum(count for count in rows if count > 1) == 16 + 6 + 6 + 8
    scores = model.predict(toy["val_audio"]).values
    shutil.rmtree(tmp_path / "hub")
    again = sedkit.load(tmp_path / "run" / "model").predict(toy["val_audio"])
    np.testing.assert_array_equal(again.values, scores)


def test_new_classes_keep_the_rows_of_old_ones(trained, toy, tmp_path):
    table = tmp_path / "labels.tsv"
    table.write_text(toy["labels"].read_text().replace("beep", "zip").replace("hiss", "Hiss"))
    data = options({"audio": toy["audio"], "labels": table, "init": trained / "model"})
    still = "optimiser.lr=1e-12", "tune=false"
    result = cli("train", *data, "-o", tmp_path / "run", "--max-steps", 1, *still)
    assert "rows for Hiss, engine, siren and new rows for zip" in result.stderr
    old, new = (sedkit.load(run / "model").network for run in (trained, tmp_path / "run"))
    assert new.encoder_settings == old.encoder_settings
    torch.testing.assert_close(new.head.dense.weight[:3], old.head.dense.weight[[2, 1, 3]])
    assert not torch.allclose(new.head.dense.weight[3], old.head.dense.weight[0])


def test_mistakes_with_init(toy, pretrained, trained, tmp_path, caplog):
    with pytest.raises(sedkit.InputError, match="--config atst_rnn"):
        sedkit.train(output=tmp_path, init=pretrained, **toy)
    with pytest.raises(sedkit.InputError, match="Train into another folder"):
        sedkit.train(output=trained, init=trained / "model", force=True, **toy)
    overrides = SMALL | {"encoder.size": "tiny", "encoder.kind": "frame"}
    settings = {"output": tmp_path, "config": "atst_rnn", "max_steps": 1, "overrides": overrides}
    sedkit.train(**settings, **toy)
    assert "only random weights" in caplog.text
    with pytest.raises(sedkit.InputError, match="differs in models used"):
        sedkit.train(init=pretrained, **settings, **toy)
