import hashlib
import io
import json
import shutil
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import soxr
import torch
from factories import cli, write_noise
from models.published import Atst

import sedkit
from sedkit import InputError
from sedkit.config import load_config
from sedkit.pipeline import desed, desed_data
from sedkit.pipeline.stages import Context
from sedkit.synth.toy import write_toy_set

VIDEO = "Y-abcdefgh_1"
SHORT = ["short=true", "window.seconds=2"]


@pytest.fixture
def root(tmp_path):
    """The official layout at 44.1 kHz, with missing clips, and test clips among the others."""
    parts = desed_data.layout(tmp_path / "desed")
    for seed, (name, part) in enumerate(parts.items()):
        kind = name if name in ("weak", "unlabelled") else "strong"
        write_toy_set(tmp_path / name, 6, kind, seed, seconds=2)
        part.audio.mkdir(parents=True)
        part.table.parent.mkdir(parents=True, exist_ok=True)
        for path in sorted((tmp_path / name).iterdir())[name in ("weak", "test") :]:
            audio = soxr.resample(soundfile.read(path)[0], 16000, 44100)
            soundfile.write(part.audio / path.name, audio, 44100)
        if kind != "unlabelled":
            shutil.copy(tmp_path / f"{name}.tsv", part.table)
    parts["unlabelled"].table.write_text("filename\nunlabelled_0000.wav\ngone.wav\n")
    shutil.copy(parts["test"].audio / "test_0001.wav", parts["unlabelled"].audio / "copy.wav")
    for name, seconds in (("test", "0.000_10.000"), ("real", "30.000_40.000")):
        write_noise(parts[name].audio / f"{VIDEO}_{seconds}.wav", 2, seed=len(seconds))
        with parts[name].table.open("a") as table:
            table.write(f"{VIDEO}_{seconds}.wav\t0\t1\thiss\n")
    return tmp_path / "desed"


def run(root, *overrides, **options):
    return sedkit.run("desed", root.parent / "work", overrides=overrides, data=root, **options)


def test_the_check_keeps_test_clips_out_of_every_training_set(root, caplog):
    run(root, stages=["check"])
    data = root.parent / "work" / "data"
    counts = {path.name: len(list(path.rglob("*.wav"))) for path in data.iterdir() if path.is_dir()}
    assert counts == {"strong": 12, "weak": 5, "unlabelled": 6, "development": 6, "test": 6}
    assert "1 of 7 real clips also occur" in caplog.text and "copy.wav" in caplog.text
    assert "1 of 2 recordings are missing" in caplog.text
    run(root, "real_strong=false", stages=["check"])
    assert [path.name for path in (data / "strong").iterdir()] == ["synthetic"]
    with pytest.raises(InputError, match="needs stage check"):
        run(root, "clips=4", stages=["crnn"])


def test_a_system_goes_from_the_folder_to_a_valid_package(root):
    settings, work = [*SHORT, "models=system2"], root.parent / "work"
    audio = desed_data.layout(root)["test"].audio
    printed = cli(
        "run", "desed", "--data", root, "--workdir", work, "--eval-audio", audio, *settings
    )
    assert printed.stdout.count("6 of 7 clips); on the 2022 grid") == 2, printed.stderr
    assert sedkit.check_submission(work / "submission" / "task4.zip").ok
    tuned = sedkit.load(work / "tuned" / "system2").predict(audio)
    direct = sedkit.score(tuned, work / "data_24" / "test.tsv", skip_missing=True)
    assert json.loads((work / "results.json").read_text())["system2_tuned"]["map"] == direct.map

    def due(*changes, **options):
        stages = run(root, *settings, *changes, dry_run=True, eval_audio=audio, **options).stages
        return {name.partition("/")[0] for name in stages if stages[name]}

    late = {"tune", "evaluate", "submit"}
    assert due() == due("device=cpu") == set()
    assert due("submission.format=2023") == {"submit"}
    assert due("tuning.metric=psds2") == late
    assert due("system2.seed=1") == {"fusion", *late}
    assert due("atst_tiny.seed=1") == {"atst", "fusion", *late}
    assert due("system1.seed=1") == {"rct", "fusion", *late}
    run(root, *settings, stages=["check"], force=True)
    assert due() == set()
    with pytest.raises(InputError, match="--eval-audio"):
        run(root, *settings, stages=["submit"])

    encoder = shutil.copytree(work / "atst_tiny" / "model", root.parent / "encoder")
    run(root, *settings, f"atst.small={encoder}", stages=["atst"])
    weights = Atst("clip").state_dict(prefix="module.backbone.")
    torch.save({"teacher": weights}, root.parent / "base.ckpt")
    run(root, *SHORT, "models=system3", f"atst.base={root.parent / 'base.ckpt'}", stages=["atst"])
    assert sedkit.load(work / "atst_base" / "model").card.provenance["imported"] == "base.ckpt"
    heard = [sedkit.load(f).network.state_dict() for f in (encoder, work / "atst_small" / "model")]
    assert all(np.array_equal(heard[0][key], heard[1][key]) for key in heard[0])


def test_every_row_has_a_config_and_starts_from_the_right_models(tmp_path):
    plan = desed.stages(Context(tmp_path, overrides={"models": "all"}))
    starts = {
        stage.name.split("/")[1]: [
            path.parent.name for path in stage.inputs if path.name == "model"
        ]
        for stage in plan
        if stage.name.endswith("/train")
    }
    assert starts["crnn"] == [] and starts["scratch_cnn"] == starts["atst_rnn_rct"] == [
        "atst_small"
    ]
    assert starts["system2"] == ["system1", "atst_small"]
    assert starts["system3"] == starts["system4d"] == ["system1", "atst_base"]
    configs = {name: load_config(f"report/{name}") for name in starts}
    assert len({config.model_dump_json() for config in configs.values()}) == len(starts) - 1
    for name, config in configs.items():
        assert not config.tune and config.postprocess.median == 7
        assert config.postprocess.temperature == (3 if starts[name] else 1)


def test_the_download_verifies_the_archive_and_spares_the_current_folder(
    site, tmp_path, monkeypatch
):
    content, asked = io.BytesIO(), []
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("dcase_synth/metadata/a.tsv", "filename")
    listed = {"key": "dcase_synth.zip", "checksum": "md5:0"}
    site.files["/records/6026841/files/dcase_synth.zip"] = content.getvalue()

    def download_audioset_data(folder, audioset):
        asked.append((folder, audioset))
        Path("missing_files").mkdir()
        shutil.rmtree("tmp", ignore_errors=True)  # as the real one does

    def fetch(folder):
        site.files["/api/records/6026841"] = json.dumps({"files": [listed]}).encode()
        sedkit.run("desed", "work", ["download"], data=folder)

    monkeypatch.setattr(desed_data, "ZENODO", site.url)
    monkeypatch.setitem(
        sys.modules, "desed", SimpleNamespace(download_audioset_data=download_audioset_data)
    )
    monkeypatch.chdir(tmp_path)
    Path("tmp").mkdir()
    with pytest.raises(InputError, match="does not match"):
        fetch("wrong")
    listed["checksum"] = f"md5:{hashlib.md5(content.getvalue()).hexdigest()}"
    fetch("right")
    assert asked == [(str(tmp_path / "right"), True)] and Path("tmp").exists()
    assert Path("right/dcase_synth/metadata/a.tsv").exists()
    with pytest.raises(InputError, match="Give DESED's folder"):
        sedkit.run("desed", "work", data="misspelt")
    assert len(asked) == 1
