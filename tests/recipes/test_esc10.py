import csv
import json
import shutil
from pathlib import Path

import pytest
from factories import write_noise

import sedkit
from sedkit import InputError
from sedkit.pipeline import esc10
from sedkit.pipeline.synthetic import SETS

SHORT = {f"synth.{name}": 4 for name in SETS} | {
    "synth.scene.seconds": 2,
    "synth.scene.sustained": ["rain"],
    "encoder.width": 8,
    "encoder.bands": 32,
    "budget.steps": 2,
    "selection.checks": 1,
}


@pytest.fixture
def esc50(tmp_path):
    """Two ESC-10 classes and another one. One recording is in the first fold and the last."""
    root, rows = tmp_path / esc10.UNPACKED, ["filename,fold,target,category,esc10,src_file,take"]
    clips = [(fold, 10 * fold + target, target) for fold in range(1, 6) for target in range(3)]
    for fold, source, target in [*clips, (1, 50, 0)]:
        name, label = f"{fold}-{source}-A-{target}.wav", ["dog", "rain", "cow"][target]
        write_noise(root / "audio" / name, 0.6, seed=source + fold, rate=44100)
        label = label.upper() if fold == 2 else label
        rows.append(f"{name},{fold},{target},{label},{target < 2},{source},A")
    (root / "meta").mkdir()
    (root / esc10.TABLE).write_text("\n".join(rows))
    return root


def test_the_recipe_goes_from_the_download_to_a_package(esc50, site, tmp_path, monkeypatch):
    archive = shutil.make_archive(tmp_path / "master", "zip", tmp_path, esc50.name)
    site.files["/master.zip"], work = Path(archive).read_bytes(), tmp_path / "work"
    monkeypatch.setattr(esc10, "URL", f"{site.url}/master.zip")
    outcome = sedkit.run("esc10", work, overrides=SHORT | {"rct.seed": 7})
    assert list(outcome.results) == ["supervised", "mean_teacher", "rct", "ensemble"]
    assert sedkit.check_submission(work / "submission" / "task4.zip").ok
    for fold, name in enumerate(SETS, 1):
        rows = csv.DictReader((work / "data" / f"{name}_sources.csv").read_text().splitlines())
        allowed = {f"{fold}-{fold}{target}-A-{target}.wav" for target in range(2)}
        assert {Path(row["source"]).name for row in rows} == allowed
    cards = [
        json.loads((work / name / "model/model.json").read_text()) for name in esc10.MODELS[:3]
    ]
    assert [(c["provenance"]["method"]["type"], c["provenance"]["seed"]) for c in cards] == [
        *(("supervised", 0), ("mean_teacher", 0), ("rct", 7))
    ]


def test_a_bank_needs_folds_in_its_names(tmp_path):
    for fold in range(1, 6):
        write_noise(tmp_path / "foreground" / "dog" / f"{fold}-{fold}-A.wav", 0.1)
    banks = esc10.fold_banks(tmp_path, None, 0)
    assert [bank.events["dog"][0].path.name[0] for bank in banks.values()] == list("12345")
    write_noise(tmp_path / "foreground" / "dog" / "bark.wav", 0.1)
    with pytest.raises(InputError, match="gives no fold"):
        esc10.fold_banks(tmp_path, None, 0)


def test_misspelt_keys_and_models_are_named(tmp_path):
    for override, message in [("rtc.seed=1", "'rct'"), ("models=[rct,mean]", "'mean' is no model")]:
        with pytest.raises(InputError, match=message):
            sedkit.run("esc10", tmp_path, overrides=[override], dry_run=True)
