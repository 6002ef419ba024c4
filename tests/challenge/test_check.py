"""Packages here are written by hand, so that the checker is tested apart from the builder."""

import subprocess
import sys
import zipfile

import pytest
from factories import cli

import sedkit
from sedkit import InputError
from sedkit.submission import rules

LABEL = "Last_Place_task4_1"
META = f"""\
submission:
  label: {LABEL}
  name: Ours\t# a comment
  abbreviation: Ours
  authors: [{{firstname: A, lastname: B, corresponding: true}}]
system:
  description: {{input_sampling_rate: 16, acoustic_features: log-mel energies}}
  complexity: {{total_parameters: 12}}
  energy_consumption: {{training: 1.0}}
  source_code: !!null
results:
  devtest: {{desed: {{PSDS1: 0.5}}, maestro: {{mPAUC: 0.7}}}}
"""
STEM = f"task4/{LABEL}/{LABEL}"
YAML, SCORES = f"{STEM}.meta.yaml", f"{STEM}_run2.output/b.tsv"


@pytest.fixture
def files(monkeypatch):
    monkeypatch.setattr(rules, "CLIPS_2024", 2)
    found = {"task4/report.pdf": "%PDF-1.4", YAML: META, "__MACOSX/task4/._x": ""}
    header = "\t".join(("onset", "offset", *rules.CLASSES_2024))
    for run in (1, 2, 3):
        values = f"\t0.{run}" * 27
        for name in (".output/a", ".output/b", "_unprocessed.output/a", "_unprocessed.output/b"):
            found[f"{STEM}_run{run}{name}.tsv"] = f"{header}\n0\t5.0{values}\n5.0\t10{values}\n"
    return found


def zipped(files, folder):
    with zipfile.ZipFile(folder / "p.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return folder / "p.zip"


@pytest.mark.parametrize("top", ["task4/", "", "whole/task4/"])
def test_a_complete_package_passes_zipped_or_not(files, tmp_path, top):
    archive = zipped({top + n.removeprefix("task4/"): t for n, t in files.items()}, tmp_path)
    zipfile.ZipFile(archive).extractall(tmp_path / "folder")
    for path in (archive, tmp_path / "folder"):
        verdict = sedkit.check_submission(path)
        assert (verdict.format, verdict.problems, verdict.notices) == ("2024", (), ())


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (YAML, "_task4_1", "_task4_2", "submission.label must be"),
        (YAML, "name: Ours", "name: Baseline+", "may not contain"),
        (YAML, "name: Ours", "name: 'a # b'", "not valid YAML"),
        (YAML, ", corresponding: true", "", "corresponding"),
        (YAML, "lastname", "surname", "a lastname"),
        (YAML, "rate: 16", "rate: 16kHz", "must be a number"),
        (YAML, "parameters: 12", "parameters: 1.2", "whole number"),
        (YAML, "PSDS1: 0.5", "PSDS1: high", "PSDS1 must be"),
        (YAML, "mPAUC", "other", "mPAUC is empty"),
        (SCORES, "\n5.0", "\n5.0000001", "line 3 must"),
        (SCORES, "0.2\n", "nan\n", "line 2 has a value"),
        (SCORES, "0.2\n", "high\n", "no tab-separated table"),
        (SCORES, "\t", ",", "separated by tabs"),
        (SCORES, "Cat\tDishes", "Dishes\tCat", "another order"),
        ("task4/report.pdf", "%PDF", "text", "is no PDF"),
    ],
)
def test_a_fault_in_a_file_is_named(files, tmp_path, name, old, new, message):
    files[name] = files[name].replace(old, new)
    result = cli("submit", "--check", zipped(files, tmp_path))
    assert result.exit_code == 1 and message in result.stderr
    assert name.rpartition("/")[2] in result.stderr


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (".pdf", "no report"),
        (YAML, "missing"),
        (SCORES, "has b.tsv"),
        ("run3.", "run3.output: is"),
        ("b.tsv", "1 clips"),
        (LABEL, "no system"),
    ],
)
def test_a_missing_part_is_named(files, tmp_path, part, message):
    archive = zipped({name: text for name, text in files.items() if part not in name}, tmp_path)
    assert message in "".join(sedkit.check_submission(archive).problems)


def test_a_package_for_other_sounds_passes_unless_strict(files, tmp_path):
    files |= {name: "onset\toffset\tbird\n0\t1\t0.5\n" for name in files if name.endswith(".tsv")}
    archive = zipped(files, tmp_path)
    verdict = sedkit.check_submission(archive)
    assert verdict.ok and "Not ready for the challenge" in verdict.notices[0]
    assert "lack classes" in sedkit.check_submission(archive, strict=True).problems[0]


@pytest.mark.parametrize(
    ("row", "ok"),
    [
        ("a.wav\t1\t2\tCat", True),
        ("a.wav\t\t\t", True),
        ("a.wav\t2\t1\tCat", False),
        ("a.wav\t1\t2\t", False),
        ("a.wav,1,2,Cat", False),
    ],
)
def test_2022_event_lists(tmp_path, row, ok):
    table = f"filename\tonset\toffset\tevent_label\n{row}\n"
    verdict = sedkit.check_submission(
        zipped({YAML: META, f"{STEM}.output/0.5.tsv": table}, tmp_path)
    )
    assert (verdict.format, verdict.ok) == ("2022", ok)


def test_unsafe_and_broken_zips_are_refused(files, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="leads out"):
        sedkit.check_submission(zipped(files | {"../x": ""}, tmp_path))
    archive = zipped(files, tmp_path)
    archive.write_bytes(archive.read_bytes()[:-30])
    with pytest.raises(InputError, match="cut short"):
        sedkit.check_submission(archive)
    monkeypatch.setattr("sedkit.submission.contents.LARGEST_FILE", 2000)
    assert (
        "the limit"
        in sedkit.check_submission(zipped(files | {SCORES: "0" * 3000}, tmp_path)).problems[0]
    )
    with pytest.raises(InputError, match="too much"):
        sedkit.check_submission(zipped(files | {SCORES: "0" * 5_000_000}, tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["p.zip"]


def test_checking_needs_no_torch(files, tmp_path):
    code = "import sys, sedkit; sedkit.check_submission(sys.argv[1]); exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, zipped(files, tmp_path)], check=True)
