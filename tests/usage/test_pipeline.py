import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from factories import cli

from sedkit import InputError
from sedkit.pipeline.detection import set_aside
from sedkit.pipeline.stages import Stage, run_stages

ROOT = Path(__file__).parents[2]
SETS = ("strong", "weak", "unlabelled", "development", "test")
SHORT = ["budget.steps=2", *(f"synth.{name}=6" for name in SETS)]


class Chain:
    """Stages a and b, where b reads what a writes."""

    def __init__(self, folder):
        self.folder, self.calls, self.failing = folder, [], None

    def stage(self, name, setting, inputs):
        def work(afresh):
            self.calls.append((name, afresh))
            (self.folder / name).write_text("x" * len(self.calls))
            if name == self.failing:
                raise OSError("interrupted")

        return Stage(name, work, [self.folder / name], inputs, setting)

    def run(self, a=0, b=0, only=(), force=False, dry_run=False):
        plan = [self.stage("a", a, []), self.stage("b", b, [self.folder / "a"])]
        ran = run_stages(plan, self.folder, only, force, dry_run)
        return "".join(name for name in ran if ran[name])


def test_only_what_a_change_reaches_runs_again(tmp_path):
    chain = Chain(tmp_path)
    assert [chain.run(), chain.run(), chain.run(b=1), chain.run(a=1, b=1)] == ["ab", "", "b", "ab"]
    calls = len(chain.calls)
    assert chain.run(a=2, b=1, dry_run=True) == "ab" and len(chain.calls) == calls
    assert chain.run(a=1, b=1, only=["b"], force=True) == "b"
    (tmp_path / "b").unlink()
    assert chain.run(a=1, b=1) == "b"


def test_an_interrupted_stage_resumes(tmp_path):
    chain = Chain(tmp_path)
    chain.failing = "a"
    with pytest.raises(OSError, match="interrupted"):
        chain.run()
    with pytest.raises(InputError, match="needs stage a"):
        chain.run(only=["b"])
    chain.failing = None
    chain.run()
    assert chain.calls == [("a", True), ("a", False), ("b", True)]


def test_a_stage_spares_files_that_it_did_not_make(tmp_path):
    (tmp_path / "a").write_text("mine")
    with pytest.raises(InputError, match="not made by this recipe"):
        Chain(tmp_path).run(force=True)
    run_stages([Stage("a", lambda _: None, [tmp_path / "other"])], tmp_path, (), False, False)
    with pytest.raises(InputError, match="not made by this recipe"):
        Chain(tmp_path).run()
    assert (tmp_path / "a").read_text() == "mine"


def test_groups_are_chosen_by_name_and_some_stages_only_on_request(tmp_path):
    plan = [Stage(name, lambda _: None, []) for name in ("a/x/1", "a/y", "ab")]
    plan.append(Stage("late", lambda _: None, [], on_request="it is costly"))
    chosen = [
        list(run_stages(plan, tmp_path, only, True, False)) for only in (["a"], ["a/x", "late"], [])
    ]
    assert chosen == [["a/x/1", "a/y"], ["a/x/1", "late"], ["a/x/1", "a/y", "ab"]]


def test_a_finished_run_is_set_aside_and_an_unfinished_one_is_not(tmp_path):
    for made in ("model/first", "model/second", "cache/third"):
        (tmp_path / "run" / made).mkdir(parents=True)
        set_aside(tmp_path / "run")
    assert [path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("*/*/*")] == [
        "run.previous/model/second"
    ]


def test_the_demo_runs_by_stage_and_skips_what_is_finished(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = [ROOT / "recipes/demo/01_synth.sh", "--workdir", tmp_path, *SHORT]
    subprocess.run(script, check=True, env=os.environ | {"PATH": path})
    first, second = (cli("run", "demo", "--workdir", tmp_path, *SHORT) for _ in range(2))
    assert (first.stderr.count("skipped"), second.stderr.count("skipped")) == (1, 6)
    assert "test PSDS1" in first.stdout and first.stdout == second.stdout
    assert json.loads((tmp_path / "results.json").read_text())["rct"]["clips"] == 6
    assert "<audio" in (tmp_path / "report.html").read_text()
    assert cli("submit", "--check", tmp_path / "submission/task4.zip").exit_code == 0
    plan = cli("run", "demo", "--workdir", tmp_path, *SHORT, "seed=1", "--dry-run").stdout
    assert plan.splitlines()[:2] == ["synth: finished", "train: would run"]


def test_the_wheel_runs_the_demo_from_another_folder(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, check=True, cwd=ROOT)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)  # `python -m` looks here first
    command = [sys.executable, "-m", "sedkit", "run", "demo", *SHORT]
    subprocess.run(command, check=True, cwd=tmp_path)
    assert (tmp_path / "runs/demo/report.html").exists()


def test_help_and_checking_load_no_torch():
    code = (
        "import sys, sedkit.cli, sedkit.pipeline; sedkit.check; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
