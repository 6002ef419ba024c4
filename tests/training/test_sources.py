"""Soft labels, teachers' labels and mixed scenes; kept checkpoints and plateaus."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from factories import TINY, cli, write_noise

import sedkit
from sedkit.config import DataConfig, load_config
from sedkit.core.audio import audio_info
from sedkit.core.clips import Clip
from sedkit.core.events import Event
from sedkit.core.windows import Windowing
from sedkit.models.network import Network
from sedkit.training.batch import Batch, Progress
from sedkit.training.cache import Cache
from sedkit.training.data import WindowSet
from sedkit.training.history import History
from sedkit.training.methods.mean_teacher import MeanTeacher
from sedkit.training.scenes import Scenes, training_bank
from sedkit.training.selection import Development

QUICK = TINY["quick"] | {"tune": False}


def cache_for(folder, classes):
    network = Network({"type": "quick", "dropout": 0}, {"type": "detection"}, classes)
    return Cache(folder / "cache", network, network.encoder.windows(Windowing(seconds=1)))


def whole_batch(cache, clips, taught=None):
    cached = cache.get(clips, cache.windows.training_starts, "front")
    own = WindowSet(cached, cache.windows, cache.network.classes, DataConfig(), taught)
    return own.batch(np.arange(len(cached.places)))


def test_each_data_set_counts_for_its_own_classes(tmp_path):
    cache, path = cache_for(tmp_path, ["car", "dog"]), write_noise(tmp_path / "a.wav")
    hard = Clip("a", path, audio_info(path), (Event(0, 0.2, "dog"),), known=frozenset({"dog"}))
    events = Event(0, 0.4, "car"), Event(0.4, 0.8, "car")
    soft = replace(hard, events=events, confidences=(0.3, 0.9), known=frozenset({"car"}))
    batch = Batch.join([whole_batch(cache, [clip]) for clip in (hard, soft)])
    assert batch.frames[1, [9, 10, 20], 0].tolist() == pytest.approx([0.3, 0.9, 0])
    assert {name: rows.tolist() for name, rows in batch.groups().items()} == {
        "strong": [0],
        "soft": [1],
    }
    batch.inputs.requires_grad_()
    network = cache.network.eval()
    prediction = network.from_features(batch.inputs, batch.known)
    assert (prediction.frame.amax(1) > 0).tolist() == [[False, True], [True, False]]
    # With the other class masked, attention is even, so the clip's score is the frames' mean.
    torch.testing.assert_close(prediction.clip, prediction.frame.mean(1))
    terms = MeanTeacher(network, mixup=0).losses(network, batch, Progress(1, 1, 0.1))
    (gradient,) = torch.autograd.grad(terms["teacher_strong"], batch.inputs)
    assert gradient[0].any() and not gradient[1].any()


@pytest.mark.parametrize("config", TINY)
def test_a_softly_labelled_set_trains_beside_the_others(config, toy, tmp_path):
    for number in range(3):
        write_noise(tmp_path / "audio" / f"street_{number}.wav", 5, seed=number)
        (tmp_path / "labels").mkdir(exist_ok=True)
        (tmp_path / f"labels/street_{number}.txt").write_text("0\t1\tcar\t0.8\n1\t2\tcar\t0.3\n")
    soft = {"soft_audio": tmp_path / "audio", "soft_labels": tmp_path / "labels"}
    overrides = TINY[config] | {"batch.soft": 2, "tune": False}
    model = sedkit.train(
        output=tmp_path / "run", config=config, max_steps=4, overrides=overrides, **toy, **soft
    )
    assert model.classes == ("beep", "car", "engine", "hiss", "siren")


def test_a_teachers_scores_become_targets_within_the_tags(tmp_path):
    cache, path = cache_for(tmp_path, ["a", "b"]), write_noise(tmp_path / "x.wav", 2)
    clips = [Clip("x", path, audio_info(path)), Clip("y", path, audio_info(path), tags=("b",))]
    frames = np.array([0, 0.5, 2]), np.array([[0.1, 0.2], [0.3, 0.4]], "float32")
    batch = whole_batch(cache, clips, sedkit.Scores.from_clips("ba", {"x": frames, "y": frames}))
    assert batch.has_frames.all()
    expected = [[0.2, 0.1], [0.4, 0.3], [0.4, 0.3], [0.4, 0.3], [0, 0.1], [0, 0.3], *[[0, 0.3]] * 2]
    np.testing.assert_allclose(batch.frames[:, [11, 13]].flatten(0, 1), expected)


def test_distillation_needs_and_uses_a_teacher(trained, toy, tmp_path):
    settings = {"output": tmp_path, "config": "distil", "max_steps": 2, **toy}
    with pytest.raises(sedkit.InputError, match=r"method\.teacher: this key is required"):
        sedkit.train(overrides=QUICK, **settings)
    model = sedkit.train(overrides=QUICK | {"method.teacher": str(trained / "model")}, **settings)
    assert model.card.provenance["method"]["type"] == "distillation"


def test_fresh_scenes_match_their_targets_and_spare_test_sources(tmp_path):
    for name, pitch in (("low", 0.2), ("high", 2.0)):
        (tmp_path / "bank" / name).mkdir(parents=True)
        for number in range(5):
            tone = np.sin(np.arange(3200 + 160 * number) * pitch) / 2
            soundfile.write(tmp_path / "bank" / name / f"{number}.wav", tone, 16000)
    made = tmp_path / "made"
    sedkit.synthesise(tmp_path / "bank", made, clips=8, val_clips=8, test_clips=8, seconds=1)
    data = {"audio": made / "audio", "labels": made / "labels.tsv"}
    data |= {"val_audio": made / "val_audio", "val_labels": made / "val_labels.tsv"}
    overrides = QUICK | {"synth.foreground": str(tmp_path / "bank"), "synth.scene.snr": [30, 30]}
    config, corpus = load_config("quick", overrides), sedkit.check(**data)
    held = "".join((made / f"{name}_audio_sources.csv").read_text() for name in ("val", "test"))
    used = [s.path for own in training_bank(config, corpus).events.values() for s in own]
    assert len(used) == 6 and not any(str(path) in held for path in used)
    scenes = Scenes(config, corpus, cache_for(tmp_path, corpus.classes), "audio")
    batch = scenes.batch(1)
    level = batch.inputs.unflatten(1, (25, 640)).std(2)
    loud = level > 0.15 * level.amax(1, keepdim=True)
    assert (loud == (batch.frames.amax(2) > 0)).float().mean() > 0.97
    assert torch.equal(scenes.batch(1).inputs, batch.inputs)
    assert not torch.equal(scenes.batch(2).inputs, batch.inputs)
    wider = load_config("quick", overrides | {"data.gap": 12})
    apart = Scenes(wider, corpus, scenes.cache, "audio").batch(1).frames
    assert (apart <= batch.frames).all() and apart.sum() < batch.frames.sum()
    sedkit.train(output=tmp_path / "run", max_steps=2, overrides=overrides, **data)


def test_the_best_checkpoints_are_kept_as_models(toy, tmp_path, monkeypatch):
    figures = iter([0.1, 0.7, 0.2, 0.3])
    monkeypatch.setattr(Development, "measure", lambda *_: ({"psds1": next(figures)}, None))
    overrides = QUICK | {"selection.checks": 4, "selection.keep": 2}
    sedkit.train(output=tmp_path, max_steps=4, overrides=overrides, **toy)
    assert sorted(path.name for path in tmp_path.glob("checkpoints/*")) == ["step_2", "step_4"]
    files = (tmp_path / name / "model.safetensors" for name in ("model", "checkpoints/step_2"))
    assert len(set(map(Path.read_bytes, files))) == 1


def test_plateaus_cut_the_rate_and_epochs_are_averaged():
    history, factors = History(), []
    for step, accuracy in enumerate([0.5, 0.4, 0.6, 0.6, 0.5, 0.5, 0.5]):
        history.add(step // 4, 0.0, {"accepted": step})
        history.check({"accuracy": accuracy}, patience=2)
        factors.append(history.factor)
    assert factors == pytest.approx([1, 1, 1, 1, 0.2, 0.2, 0.04])
    assert history.epochs() == [{"accepted": 1.5}, {"accepted": 5}]


def test_the_pretraining_recipe_keeps_the_probes_clips_out(tmp_path):
    for number in range(12):
        write_noise(tmp_path / "audio" / "ab"[number % 2] / f"{number}.wav", 0.5, seed=number)
    small = "budget.steps=2", "batch.unlabelled=4", f"probe={tmp_path / 'audio'}"
    result = cli(
        "run", "atst_pretrain", "--data", tmp_path / "audio", "--workdir", tmp_path / "w", *small
    )
    assert "2 recordings are test recordings" in result.stderr and "linear probe" in result.stdout
    assert json.loads((tmp_path / "w/results.json").read_text())["atst"]["clips"] == 2
