"""Two CPU processes against one."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from factories import TINY, options, write_noise

import sedkit
from sedkit.training.launch import find_launch

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs gloo and POSIX signals")

SCRIPT = Path(__file__).with_name("launched.py")
# Nothing is random, and so large an eps makes Adam follow the size of the gradient.
STEADY = {"optimiser": {"name": "adam", "eps": 1.0, "lr": 0.2}, "schedule.ramp": 0, "tune": False}
STEADY["precision"] = "float32"  # bfloat16 would round each process's share of a gradient
QUIET_CRNN = {**STEADY, **TINY["crnn"], "encoder.dropout": 0, "head.dropout": 0, "method.mixup": 0}
NO_VIEWS = {"spectral": dict.fromkeys(["crop", "stretch", "warp", "filter", "overlay"], 0)}
NO_VIEWS["spectral"] |= dict.fromkeys(["noise", "band_mask", "time_mask"], 0)
EXACT = ["crnn", "stock_norms", "selfmatch"]
RANDOM = ["accumulated", "rct", "timed", "pretraining"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def torchrun(*arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    return [*launcher, "--master-addr=127.0.0.1", f"--master-port={free_port()}", *arguments]


@pytest.fixture(scope="module")
def runs(toy, tmp_path_factory):
    words = tmp_path_factory.mktemp("words")
    for n in range(16):
        write_noise(words / "ab"[n % 2] / f"{n}.wav", 0.3 + n / 40, n, 8000)

    def detector(config, overrides, **budget):
        return {**toy, "config": config, "overrides": overrides, **(budget or {"max_steps": 3})}

    supervised = {"method": {"type": "supervised", "mixup": 0}, "encoder.dropout": 0}
    batch = {"batch": {"weak": 4, "unlabelled": 6}, "method": NO_VIEWS}
    selfmatch = STEADY | batch | {"first": {"method": NO_VIEWS, "share": 0.5}}
    parts = {"batch.weak": 4, "batch.unlabelled": 4, "optimiser.accumulate": 2}
    odd = {"batch.strong": 3, "batch.weak": 1}
    return {
        "crnn": detector("crnn", QUIET_CRNN),
        "accumulated": detector("crnn", QUIET_CRNN | parts),
        "stock_norms": detector("quick", TINY["quick"] | STEADY | supervised),
        "selfmatch": {
            "labels": words,
            "config": "selfmatch",
            "overrides": selfmatch,
            "max_steps": 4,
        },
        "rct": detector("crnn_rct", TINY["crnn_rct"] | odd | {"selection.keep": 1}),
        "timed": detector("quick", TINY["quick"] | {"method.start": 0.3}, max_time=5),
        "pretraining": {
            "call": "pretrain",
            "audio": toy["audio"],
            "overrides": {"batch.unlabelled": 4, "method.bank": 8},
            "max_steps": 2,
        },
        "apart{rank}": detector("crnn", QUIET_CRNN),
        "alone{rank}": detector("crnn", QUIET_CRNN) | {"alone": True},
    }


@pytest.fixture(scope="module")
def two(runs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    subprocess.run(torchrun(SCRIPT, json.dumps(runs, default=str), folder), check=True, timeout=400)
    return folder, *(torch.load(folder / f"{rank}.pt") for rank in (0, 1))


@pytest.fixture(scope="module")
def one(runs, tmp_path_factory):
    folder, exact = tmp_path_factory.mktemp("one"), {name: runs[name] for name in EXACT}
    subprocess.run([sys.executable, SCRIPT, json.dumps(exact, default=str), folder], check=True)
    return torch.load(folder / "0.pt")


@pytest.mark.parametrize("name", EXACT)
def test_two_processes_learn_what_one_does_from_the_same_rows(name, one, two):
    _, first, second = two
    torch.testing.assert_close(first[name]["state"], one[name]["state"], atol=2e-5, rtol=1e-4)
    assert first[name]["figures"] == pytest.approx(one[name]["figures"], abs=1e-3)
    woven = torch.stack([first[name]["rows"], second[name]["rows"]], 1).flatten(0, 1)
    torch.testing.assert_close(woven, one[name]["rows"])


@pytest.mark.parametrize("name", EXACT + RANDOM)
def test_the_processes_hold_the_same_students_and_teachers_and_one_writes(name, two):
    folder, first, second = two
    states = [
        {key: value for key, value in seen[name]["state"].items() if not key.endswith(".clips")}
        for seen in (first, second)  # each mixes from a bank of its own clips
    ]
    torch.testing.assert_close(*states, atol=0, rtol=0)
    assert first[name]["figures"] == second[name]["figures"]
    assert first[name]["writes"] and not second[name]["writes"]
    assert sedkit.load(folder / name / "model").card.provenance["steps"] == second[name]["steps"]


def test_processes_with_different_commands_are_refused_unless_alone(one, two):
    folder, *seen = two
    for rank, own in enumerate(seen):
        assert "differ in their output" in own["apart{rank}"]["error"]
        assert not (folder / f"apart{rank}").exists()
        states = own["alone{rank}"]["state"], one["crnn"]["state"]
        torch.testing.assert_close(*states, atol=2e-5, rtol=1e-4)
        assert (folder / f"alone{rank}/logs/csv/version_0/metrics.csv").exists()


def slurm(rank, tasks=2):
    numbers = {"STEP_NUM_TASKS": tasks, "PROCID": rank, "LOCALID": rank, "JOB_ID": 7, "STEP_ID": 1}
    return {f"SLURM_{key}": str(value) for key, value in numbers.items()}


def test_srun_tasks_stop_together_and_one_process_resumes_their_run(toy, tmp_path, caplog):
    settings = TINY["quick"] | {"tune": False}
    command = [sys.executable, "-m", "sedkit", "train", *options(toy), "-o", tmp_path]
    command += ["--max-steps", "40", *(f"{key}={value}" for key, value in settings.items())]
    shared = {
        "SLURM_STEP_NODELIST": "127.0.0.1",
        "MASTER_PORT": free_port(),
        "OMP_NUM_THREADS": "1",
    }
    tasks = [
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | shared | own)
        for own in map(slurm, (0, 1))
    ]
    next(line for line in tasks[0].stderr if "step 1," in line)
    tasks[1].send_signal(signal.SIGTERM)
    printed = [task.communicate(timeout=100)[1] for task in tasks]
    assert [task.returncode for task in tasks] == [143, 143]
    assert "step" not in printed[1]
    caplog.set_level("INFO")
    model = sedkit.train(output=tmp_path, max_steps=40, overrides=settings, **toy)
    assert "Resuming" in caplog.text and model.card.provenance["steps"] == 40


def test_only_a_step_with_several_tasks_is_a_launch(monkeypatch):
    def found(variables):
        monkeypatch.setattr(os, "environ", variables | {"SLURM_STEP_NODELIST": "gpu[07-09,12]"})
        return find_launch()

    assert found(slurm(3, 4)) == (4, 3, 3, "tcp://gpu07:15260")
    assert found({"SLURM_NTASKS": "4", "SLURM_PROCID": "0"}) is None
    assert found(slurm(0, 4) | {"SLURM_PTY_PORT": "1"}) is None
    assert found(slurm(0, 1)) is None
    inner = {"WORLD_SIZE": "8", "RANK": "5", "LOCAL_RANK": "1", "MASTER_ADDR": "a"}
    assert found(slurm(1) | inner | {"MASTER_PORT": "9"}) == (8, 5, 1, "env://")
