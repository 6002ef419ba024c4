"""Runs outlive kills, full disks and later releases."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
from factories import TINY, options

import sedkit
from sedkit.models.dropout import Dropout
from sedkit.synth.toy import write_toy_set
from sedkit.training import fit

STEPS, SETTINGS = 12, TINY["quick"] | {"tune": False}
# The command line, in a process that meets a fault while it writes its fourth checkpoint.
FAULTY = """
import os, resource, signal, sys, torch
from sedkit.cli import main
from sedkit.training import loop
loop.CHECKPOINT_EVERY, save, fault = 0, torch.save, sys.argv.pop(1)
def faulty(state, file):
    if state["step"] == 4 and fault == "kill":
        file.write(b"half a checkpoint")
        os.kill(os.getpid(), signal.SIGKILL)
    if state["step"] == 4 and fault == "disk":
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    save(state, file)
torch.save = faulty
main()
"""


def weights(run):
    return (run / "model" / "model.safetensors").read_bytes()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
def test_killed_and_starved_processes_share_a_cache_and_resume_exactly(toy, tmp_path):
    settings = SETTINGS | {"data.cache": tmp_path / "cache"}
    arguments = [
        *options(toy),
        "--max-steps",
        str(STEPS),
        *(f"{k}={v}" for k, v in settings.items()),
    ]
    environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    processes = {
        fault: subprocess.Popen(
            [sys.executable, "-c", FAULTY, fault, "train", "-o", tmp_path / fault, *arguments],
            stderr=subprocess.PIPE,
            text=True,
            env=environment,
        )
        for fault in ("kill", "disk")
    }
    errors = {fault: process.communicate()[1] for fault, process in processes.items()}
    assert [process.returncode for process in processes.values()] == [-signal.SIGKILL, 1]
    assert "checkpoint.pt" in errors["disk"] and "Traceback" not in errors["disk"]
    sedkit.train(output=tmp_path / "whole", max_steps=STEPS, overrides=SETTINGS, **toy)
    for fault in processes:
        assert torch.load(tmp_path / fault / "checkpoint.pt")["step"] == 3
        sedkit.train(output=tmp_path / fault, max_steps=STEPS, overrides=settings, **toy)
        assert weights(tmp_path / fault) == weights(tmp_path / "whole")
        assert not list((tmp_path / fault).glob(".sedkit-*"))


def test_an_unfinished_run_of_format_1_goes_on_to_its_own_result(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(Dropout, "forward", torch.nn.Dropout.forward)  # the sample's masks
    sample = Path(__file__).parents[1] / "samples" / "run_v1"
    run = shutil.copytree(sample, tmp_path / "run")
    write_toy_set(tmp_path / "strong", 8, "strong", 0, seconds=2)
    for path in (tmp_path / "strong").iterdir():
        os.utime(path, ns=(0, 0))
    caplog.set_level("INFO")
    data = {"audio": tmp_path / "strong", "labels": tmp_path / "strong.tsv"}
    sedkit.train(output=run, config=run / "config.yaml", overrides=["precision=float32"], **data)
    assert "after step 3" in caplog.text
    files = run / "model" / "model.safetensors", run / "expected.safetensors"
    torch.testing.assert_close(*map(safetensors.torch.load_file, files), atol=2e-3, rtol=1e-3)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's memory maps")
def test_the_cache_is_unmapped_before_it_is_deleted(toy, tmp_path, monkeypatch):
    maps = []
    monkeypatch.setattr(fit, "remove", lambda _: maps.append(Path("/proc/self/maps").read_text()))
    sedkit.train(output=tmp_path, max_steps=2, overrides=SETTINGS, **toy)
    assert list(tmp_path.glob("cache/*.windows")) and f"{tmp_path}/cache" not in maps[-1]
