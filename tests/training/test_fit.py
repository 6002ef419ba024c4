import csv
import signal
import subprocess
import sys
import time

import pytest
import torch
from factories import TINY, options
from torch import nn

import sedkit
from sedkit.core.locks import exclusive
from sedkit.models.encoders import Encoder
from sedkit.training import loop
from sedkit.training.methods import Method
from sedkit.training.module import TrainingModule
from sedkit.training.selection import Development


def weights(run):
    return (run / "model" / "model.safetensors").read_bytes()


def train(run, data, config="quick", steps=4, changes=(), **keywords):
    overrides = TINY[config] | {"tune": False} | dict(changes)
    return sedkit.train(
        output=run, config=config, max_steps=steps, overrides=overrides, **data, **keywords
    )


def test_training_learns_logs_and_tunes(trained, toy):
    model = sedkit.load(trained / "model")
    assert model.classes == ("beep", "engine", "hiss", "siren")
    assert sedkit.score(model.predict(toy["audio"]), toy["labels"]).event_f1.macro > 0.6
    assert set(model.card.for_events.threshold) == set(model.classes)
    with (trained / "logs/csv/version_0/metrics.csv").open() as file:
        assert {"loss/total", "lr", "development/psds1"} <= set(next(csv.reader(file)))
    assert list(trained.glob("logs/tensorboard/*/events.out*"))
    assert not (trained / "cache").exists()


@pytest.mark.parametrize("config", TINY)
def test_resuming_is_exact(config, toy, tmp_path, monkeypatch):
    train(tmp_path / "whole", toy, config, 8)
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY", 0)
    step, seen = TrainingModule.training_step, []

    def failing_once(self, *arguments):
        seen.append(self.step)
        loss = step(self, *arguments)
        if len(seen) == 6:
            raise OSError("power cut")
        return loss

    monkeypatch.setattr(TrainingModule, "training_step", failing_once)
    with pytest.raises(OSError, match="power cut"):
        train(tmp_path / "cut", toy, config, 8)
    train(tmp_path / "cut", toy, config, 8)
    assert seen == [0, 1, 2, 3, 4, 5, 5, 6, 7]
    assert weights(tmp_path / "cut") == weights(tmp_path / "whole")
    ends = [torch.load(tmp_path / run / "checkpoint.pt")["module"] for run in ("cut", "whole")]
    torch.testing.assert_close(*ends, rtol=0, atol=0)


def test_a_terminated_process_fails_and_leaves_a_checkpoint(toy, tmp_path):
    command = [sys.executable, "-m", "sedkit", "train", *options(toy), "-o", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "step 1," in line)
        process.send_signal(signal.SIGTERM)
        process.communicate()
    assert process.returncode == 143
    assert torch.load(tmp_path / "checkpoint.pt")["step"] >= 1
    assert not (tmp_path / "model").exists()


def test_a_time_budget_that_is_already_spent_still_ends_in_a_model(toy, tmp_path):
    model = train(tmp_path, toy, steps=None, max_time="1m", started=time.monotonic() - 60)
    assert model.card.provenance["steps"] == 1


@pytest.mark.parametrize("config", TINY)
@pytest.mark.parametrize("sets", ["strong", "weak", "weak unlabelled", "strong unlabelled"])
def test_any_combination_of_sets_trains(config, sets, toy, tmp_path):
    keys = {"strong": ["audio", "labels"], "weak": ["weak_audio", "weak_labels"]}
    data = {key: toy[key] for name in sets.split() for key in keys.get(name, [name])}
    model = train(tmp_path, data, config, 2)
    assert torch.tensor(model.predict(toy["val_audio"]).values).isfinite().all()


@pytest.mark.parametrize(
    ("method", "terms"),
    [
        ({"type": "supervised"}, ""),
        ({"type": "rct", "warps": ["pitch"]}, "teacher_strong teacher_weak self_warp self_mix"),
    ],
)
def test_methods_outside_the_built_in_configs_train(method, terms, toy, tmp_path, caplog):
    train(tmp_path, toy, "crnn", 2, {"method": method})
    with (tmp_path / "logs/csv/version_0/metrics.csv").open() as file:
        logged = {name[5:] for name in next(csv.reader(file)) if name.startswith("loss/")}
    assert logged == {"total", "strong", "weak", *terms.split()}
    assert ("no use of the unlabelled" in caplog.text) == (method["type"] == "supervised")


def test_the_published_selection_rule_and_epochs(toy, tmp_path):
    overrides = TINY["crnn"] | {"budget.epochs": 2, "batch.unlabelled": 3}
    card = sedkit.train(output=tmp_path, config="crnn", overrides=overrides, **toy).card
    assert set(card.provenance["development"]) == {"intersection_f1", "clip_f1"}
    assert card.provenance["steps"] == 4
    assert card.for_scores.median == card.for_events.median == 7


def test_the_best_checkpoint_is_the_one_saved(toy, tmp_path, monkeypatch):
    figures, networks = iter([0.1, 0.7, 0.3, 0.2]), []

    def measure(self, network):
        networks.append(network.head.dense.weight.clone())
        return {"psds1": next(figures)}, None

    monkeypatch.setattr(Development, "measure", measure)
    model = train(tmp_path, toy, changes={"selection.checks": 4})
    assert [torch.equal(model.network.head.dense.weight, w) for w in networks] == [0, 1, 0, 0]


def test_a_run_is_never_replaced_unasked(toy, tmp_path):
    state = torch.get_rng_state()
    train(tmp_path, toy)
    assert torch.equal(torch.get_rng_state(), state)
    first, written = weights(tmp_path), (tmp_path / "checkpoint.pt").stat().st_mtime_ns
    notes = tmp_path / "checkpoints" / "notes.txt"
    notes.parent.mkdir()
    notes.write_text("mine")
    sedkit.train(output=tmp_path, config=tmp_path / "config.yaml", **toy)
    assert (tmp_path / "checkpoint.pt").stat().st_mtime_ns == written
    with pytest.raises(sedkit.InputError, match="differs in seed"):
        train(tmp_path, toy, seed=1)
    with pytest.raises(sedkit.InputError, match="differs in data files"):
        train(tmp_path, toy | {"unlabelled": None})
    with exclusive(tmp_path), pytest.raises(sedkit.InputError, match="in use"):
        train(tmp_path, toy, force=True)
    assert weights(tmp_path) == first
    train(tmp_path, toy, seed=1, force=True)
    assert weights(tmp_path) != first and notes.read_text() == "mine"


def test_a_folder_of_the_users_is_spared(toy, tmp_path):
    (tmp_path / "logs").mkdir()
    with pytest.raises(sedkit.InputError, match="not a run folder"):
        train(tmp_path, toy, force=True)


@pytest.mark.parametrize("checks", [1, 6])
def test_a_wild_learning_rate_is_named_as_the_cause(toy, tmp_path, checks):
    with pytest.raises(sedkit.InputError, match=r"diverged .* optimiser\.lr"):
        train(tmp_path, toy, steps=6, changes={"optimiser.lr": 1e9, "selection.checks": checks})


class Frames(Encoder):
    def __init__(self, *, hop: int = 800):
        super().__init__()
        self.sample_rate, self.hop, self.dim = 8000, hop, 4
        self.conv = nn.Conv1d(1, 4, hop, hop)

    def body(self, features):
        return self.conv(features[:, None]).mT


class Scaled(Method):
    def __init__(self, model, *, factor: float):
        super().__init__(model)
        self.factor = factor

    def losses(self, model, batch, progress):
        return {"own": (self.factor * model.from_features(batch.inputs).clip.mean()).sqrt()}


def test_own_parts_plug_in_and_divergence_stops_the_run(toy, tmp_path):
    own = {"encoder.hop": 400, "encoder.type": f"{__name__}:Frames"}
    with pytest.raises(sedkit.InputError, match="front end gives spectra"):
        sedkit.train(output=tmp_path, overrides=own, **toy)
    own |= {"method.type": f"{__name__}:Scaled"}
    model = sedkit.train(output=tmp_path, max_steps=2, overrides=own | {"method.factor": 1}, **toy)
    assert model.predict(toy["val_audio"])["dev_0000.wav"][1].shape == (40, 4)
    with pytest.raises(sedkit.InputError, match="diverged at step 1"):
        sedkit.train(output=tmp_path / "x", overrides=own | {"method.factor": -1}, **toy)
    assert not (tmp_path / "x" / "model").exists()
