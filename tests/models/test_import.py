"""Each published layout, built from random weights, gives its own network's outputs."""

import argparse
import fractions
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from factories import cli, write_noise
from models.published import Atst, Crnn, atst_mel, crnn_mel, fixed, holder, unit
from torch import nn

import sedkit


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def sound():
    """Faint enough in parts for every floor and clamp to act."""
    audio = 0.02 * torch.randn(1, 160000) * torch.linspace(0, 1, 160000) ** 8
    return audio + 0.01 * torch.sin(torch.arange(160000) * 0.3)


def behind(prefix, module):
    return {prefix + key: value for key, value in module.state_dict().items()}


def imported(folder, content, **options):
    torch.save(content, folder / "file.ckpt")
    model = sedkit.import_checkpoint(folder / "file.ckpt", folder / "model", force=True, **options)
    return sedkit.load(model, "cpu", "float32")


def assert_scores(model, audio, expected):
    scores = model.predict(audio[0].numpy(), 16000, raw=True).values
    assert expected.std(1).min() > 1e-4
    np.testing.assert_allclose(scores, expected[0], atol=2e-5)


@pytest.mark.parametrize(("gate", "scaling"), [("glu", "unit"), ("glu", "signed"), ("cg", None)])
def test_crnn(tmp_path, gate, scaling):
    student, teacher, audio = Crnn(gate).eval(), Crnn(gate).eval(), sound()
    scaled = 2 * unit(crnn_mel(audio)) - 1 if scaling == "signed" else unit(crnn_mel(audio))
    both = behind("sed_student.", student) | behind("sed_teacher.", teacher)
    extras = {"hyper_parameters": {"log": Path("exp"), "lr": np.float64(1), "steps": np.arange(3)}}
    for content in (
        {"sed_student": student.state_dict(), "sed_teacher": teacher.state_dict(), **extras},
        {"state_dict": both | {"mel_spec.mel_scale.fb": torch.zeros(3)}},
    ):
        for role, network in ((None, student), ("teacher", teacher)):
            model = imported(tmp_path, content, scaling=scaling, weights=role)
            assert_scores(model, audio, network.frames(network.local(scaled)))
    assert model.classes[::9] == ("Alarm_bell_ringing", "Vacuum_cleaner")


def test_atst_rct_keeps_its_swapped_scaling(tmp_path):
    network, audio = Crnn("cg", 8 + 128).eval(), sound()
    network.encoder = holder(encoder=Atst("clip"))
    local = network.local(fixed(crnn_mel(audio, 160)))
    joined = torch.cat([local, network.encoder.encoder(unit(atst_mel(audio)))], 2)
    model = imported(tmp_path, {"sed_student": network.state_dict()})
    assert_scores(model, audio, network.frames(joined))


def test_atst_sed_uses_its_teacher(tmp_path):
    network, audio = Crnn("cg", 16).eval(), sound()
    network.atst_frame, network.cat_tf = holder(atst=Atst("frame")), nn.Linear(8 + 128, 16)
    tokens = network.atst_frame.atst(fixed(atst_mel(audio), clamp=True))
    parts = network.local(unit(crnn_mel(audio))), F.adaptive_avg_pool1d(tokens.mT, 156).mT
    student = {key: 0 * value for key, value in network.state_dict().items()}
    model = imported(tmp_path, {"sed_student": student, "sed_teacher": network.state_dict()})
    assert_scores(model, audio, network.frames(network.cat_tf(torch.cat(parts, 2))))


def test_pretrained_sed_needs_its_classes_named(tmp_path):
    atst, head, audio = Atst("frame"), nn.Linear(128, 3), sound()
    weights = behind("model.atst.", atst) | behind("weak_head.", nn.Linear(128, 7))
    assert imported(tmp_path, weights).card.kind == "encoder"
    weights |= behind("strong_head.", head)
    assert imported(tmp_path, weights, encoder_only=True).card.kind == "encoder"
    with pytest.raises(sedkit.InputError, match="does not name its 3 outputs"):
        imported(tmp_path, weights)
    names = tmp_path / "names.txt"
    names.write_text("\ufeffMale\xa0speech, man speaking\r\n\r\nno\r\n0\r\n", "utf-8")
    model = imported(tmp_path, weights, classes=names)
    assert model.classes == ("Male speech, man speaking", "no", "0")
    assert_scores(model, audio, head(atst(fixed(atst_mel(audio), clamp=True))).sigmoid())
    for wrong, message in ((["a", "b"], "2 classes were given"), (["dog", "b", "Dog"], "twice")):
        with pytest.raises(sedkit.InputError, match=message):
            imported(tmp_path, weights, classes=wrong)


@pytest.mark.parametrize("kind", ["clip", "frame"])
def test_every_audiossl_container_gives_the_same_encoder(tmp_path, kind):
    atst, other, audio = Atst(kind), Atst(kind), sound()
    expected, head = atst(fixed(atst_mel(audio))), behind("head.linear.", nn.Linear(2, 2))
    as_conv = behind("encoder.encoder.", atst) | head
    for name, shape in (("weight", (128, 1, 64, 4)), ("bias", (128,))):
        value = as_conv.pop(f"encoder.encoder.patch_embed.patch_embed.{name}")
        as_conv[f"encoder.encoder.patch_embed.proj.{name}"] = value.view(shape)
    for content in (
        {
            "state_dict": behind("model.student.encoder.", other)
            | behind("model.teacher.encoder.", atst)
            | behind("model.teacher.projector.0.", nn.Linear(2, 2))
        },
        {"teacher": behind("module.backbone.", atst) | head, "args": argparse.Namespace(a=1)},
        {"state_dict": as_conv},
        {
            "state_dict": behind("encoder.encoder.teacher_module.", other)
            | behind("encoder.encoder.frame_encoder.", atst)
        },
    ):
        model = imported(tmp_path, content)
        torch.testing.assert_close(model.network.encoder(audio), expected, atol=1e-4, rtol=0)
    with pytest.raises(sedkit.InputError, match="--init"):
        model.predict(audio[0].numpy(), 16000)


def test_a_frame_encoder_with_clip_keys_can_be_named(tmp_path):
    atst, audio = Atst("frame"), sound()
    weights = {k.replace("norm_frame", "norm"): v for k, v in atst.state_dict().items()}
    weights["cls_token"] = torch.randn(1, 1, 128)
    output = imported(tmp_path, weights, kind="frame").network.encoder(audio)
    torch.testing.assert_close(output, atst(fixed(atst_mel(audio))), atol=1e-4, rtol=0)


def test_any_missing_unknown_or_misshapen_key_fails(tmp_path):
    network = Crnn("cg", 16)
    network.atst_frame, network.cat_tf = holder(atst=Atst("frame")), nn.Linear(8 + 128, 16)
    whole = network.state_dict()
    for key in list(whole)[::9]:
        with pytest.raises(sedkit.InputError, match=r"file\.ckpt"):
            imported(tmp_path, {"sed_teacher": {k: v for k, v in whole.items() if k != key}})
    for change, message in (
        ({"extra.weight": torch.zeros(1)}, "also holds extra.weight"),
        ({"cat_tf.bias": torch.zeros(3)}, r"cat_tf.bias has the shape \(3,\)"),
    ):
        with pytest.raises(sedkit.InputError, match=message):
            imported(tmp_path, {"sed_teacher": whole | change})
    assert not (tmp_path / "model").exists()


def test_command_asks_rather_than_guesses_and_its_model_predicts(tmp_path):
    file, model = tmp_path / "file.ckpt", tmp_path / "model"
    torch.save({"sed_student": Crnn("glu").state_dict()}, file)
    assert "--scaling" in cli("import", file, "-o", model).stderr
    assert cli("import", file, "-o", model, "--scaling", "unit").exit_code == 0
    assert "already exists" in cli("import", file, "-o", model, "--scaling", "unit").stderr
    audio = write_noise(tmp_path / "a.wav")
    assert cli("predict", model, audio, "-o", tmp_path / "events.tsv").exit_code == 0
    torch.save({"state_dict": fractions.Fraction(1, 2)}, file)
    assert "fractions.Fraction" in cli("import", file, "-o", tmp_path / "other").stderr
    for junk in (b"", b"<html>", file.read_bytes()[:200]):
        file.write_bytes(junk)
        assert "not a PyTorch checkpoint" in cli("import", file, "-o", tmp_path / "other").stderr
