import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from oracles import ask, plain_case
from scoring.cases import HEADER, events, painted, table

from sedkit.cli import main
from sedkit.formats.labels import read_durations, read_labels
from sedkit.formats.scores import read_scores, write_scores


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table(tmp_path, "truth.tsv", HEADER, "x.wav 1 2 Dog", "x.wav 4 5 Cat", "y.wav")
    table(tmp_path, "durations.tsv", "filename duration", "x.wav 360", "y.wav 360", "z.wav 9000")
    write_scores(painted(events(x="1-2 Dog, 4-5 Cat", y="1-2 Dog")), tmp_path / "scores")
    table(tmp_path, "points/th_0.25.tsv", HEADER, "x 1 2 Dog", "x 4 5 Cat", "y 1 2 Dog")
    table(tmp_path, "points/th_0.55.tsv", HEADER, "x 1 2 Dog")


def run(line, fails=False):
    words = line.split()
    if words[0] in ("score", "compare") and "--truth" not in words:
        words += ["--truth", "truth.tsv"]
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == int(fails), result.output
    return result


def figures(line):
    return json.loads(run(f"{line} --json").stdout, parse_constant=pytest.fail)


def test_json_has_the_published_layout_and_only_the_truths_clips_count():
    found = figures("score scores --durations durations.tsv --curves --best-thresholds")
    assert (found["clips"], found["psds_mode"]) == (2, "exact")
    assert found["psds1"] == pytest.approx(0.95)  # one false positive in 0.2 hours
    assert found["event_f1"]["macro"] == pytest.approx(5 / 6)
    assert found["event_f1"]["micro"] == pytest.approx(4 / 5)
    assert found["classes"]["Dog"]["segment_f1"]["precision"] == 0.5
    assert found["classes"]["Dog"]["best_threshold"] == 0.5
    assert found["curves"]["psds1"]["classes"]["Dog"] == {"efpr": [0, 5, 100], "tpr": [0, 1, 1]}
    assert found["parameters"]["psds2"]["alpha_ct"] == 0.5
    assert "scores of 2 clip(s) stop over 1 s before" in found["notices"][0]


def test_text_says_what_was_scored_and_how():
    line = "score scores --psds e_max=50,dtc=0.4 --set collar=0.3 --median-independent --details"
    text = run(f"{line} --best-thresholds --bootstrap 20").stdout
    for words in ("Scored 2 clips", "exact", "dtc 0.4", "e_max 50", "collar 0.3", "miPSDS1", "90%"):
        assert words in text
    assert "over 50 operating points" in run("score scores --grid-2022").stdout


def test_a_folder_of_tables_is_operating_points():
    found = figures("score points --durations durations.tsv")
    assert (found["psds_mode"], found["psds1"]) == ("operating_points", 1)
    assert (found["parameters"]["threshold"], found["event_f1"]["macro"]) == (0.55, 0.5)


def test_a_folder_with_a_table_for_each_clip_is_one_system(tmp_path):
    table(tmp_path, "parts/x.tsv", HEADER, "x 1 2 Dog", "x 4 5 Cat")
    table(tmp_path, "parts/y.tsv", HEADER, "y 1 2 Dog")
    found = figures("score parts")
    assert (found["psds_mode"], found["event_f1"]["micro"]) == (None, 0.8)


def test_a_challenge_output_scores_with_a_count_of_what_was_set_aside(tmp_path):
    rows = ["dog,1,1.6,a/x", "dog,1.5,2,a/x", "Cat,3,3,a/x", "Cat,4,5,a/x", ",,,a/y", "Cat,0,1,a/q"]
    lines = (f"{i},{row}.flac" for i, row in enumerate(rows))
    table(tmp_path, "out.csv", ",event_label,onset,offset,filename", *lines)
    result = run("score out.csv --json")
    assert json.loads(result.stdout)["event_f1"]["micro"] == 1
    for words in ("dropped 1 zero-length", "merged 2 overlapping", "set aside 1 clip"):
        assert words in result.stderr


def test_a_class_may_be_called_event(tmp_path):
    write_scores(painted(events(x="1-2 event")), tmp_path / "one")
    table(tmp_path, "t.tsv", HEADER, "x 1 2 event")
    assert figures("score one --truth t.tsv")["psds1"] == 1


def test_a_system_that_detects_nothing_scores_zero(tmp_path):
    table(tmp_path, "none.tsv", HEADER)
    assert figures("score none.tsv --bootstrap 5")["segment_f1"]["macro"] == 0


def test_a_missing_score_file_is_an_error_unless_skipped(tmp_path):
    (tmp_path / "scores/y.tsv").unlink()
    assert "(y.wav)" in run("score scores", fails=True).stderr
    assert "Scored 1 of 2 clips" in run("score scores --skip-missing").stdout


def test_predictions_that_match_nothing_show_near_names(tmp_path):
    table(tmp_path, "t.tsv", HEADER, "Ygarden_01.wav 1 2 Dog")
    table(tmp_path, "p.tsv", HEADER, "garden_01.wav 1 2 Dog")
    message = run("score p.tsv --truth t.tsv", fails=True).stderr
    assert "'garden_01.wav' is near 'Ygarden_01.wav'" in message


def test_durations_come_from_audio(tmp_path):
    (tmp_path / "audio").mkdir()
    for name in ("x.flac", "y.wav"):
        soundfile.write(tmp_path / "audio" / name, np.zeros(18 * 8000), 8000)
    assert figures("score scores --audio audio")["parameters"]["hours"] == 0.01


def test_the_truths_groups_are_drawn_unless_told_otherwise(tmp_path):
    table(tmp_path, "t.tsv", f"{HEADER} group", "x 1 2 Dog north", "y    south")
    line = "score scores --truth t.tsv --bootstrap 9"
    assert "of 2 groups" in run(line).stdout and "of 2 clips" in run(f"{line} --by-clip").stdout
    assert "of 2 groups" in run("score scores --bootstrap 9 --groups t.tsv").stdout


def test_compare_gives_a_verdict():
    assert "no clear difference" in run("compare scores scores --bootstrap 20").stdout
    found = figures("compare points/th_0.25.tsv points/th_0.55.tsv --bootstrap 20")
    assert found["metrics"]["event_f1.macro"]["winner"] == "first"


def test_a_packed_store_scores_like_its_folder():
    run("pack scores -o s.scores --bits 32")
    run("unpack s.scores -o again")
    assert figures("score s.scores") == figures("score scores") == figures("score again")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("score nowhere", "nowhere: no such file"),
        ("score points", "--durations FILE or --audio DIR"),
        ("score truth.tsv --grid-2022", "need frame scores"),
        ("score truth.tsv --psds dtc=0.5", "PSDS needs frame scores"),
        ("score scores --psds emax=5", "Did you mean 'e_max'?"),
        ("score scores --set collar=wide", "'wide' is not a number"),
        ("score scores --threshold nan", "one number"),
        ("score scores --bootstrap -3", "bootstrap samples is -3"),
        ("score scores --confidence 95", "confidence is 95"),
        ("score scores --truth durations.tsv", "needs a header"),
        ("score scores --truth scores", "has times but no 'event_label'"),
        ("pack nowhere -o s", "nowhere: no such file"),
        ("unpack nowhere -o s", "nowhere: no such file"),
        ("pack scores -o truth.tsv", "is not a score store"),
    ],
)
def test_bad_input_gets_one_message(line, message):
    result = run(line, fails=True)
    assert message in result.stderr and not result.stdout


def test_scoring_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "sedkit", "score", "scores"]
    done = subprocess.run([*command, "--truth", "truth.tsv"], capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "PSDS1" in done.stdout and "numpy" in loaded
    assert not loaded & {"torch", "pandas", "scipy", "numba"}


@pytest.fixture
def real():
    if not os.environ.get("SEDKIT_TEST_DATA"):
        pytest.skip("SEDKIT_TEST_DATA is not set")
    return Path(os.environ["SEDKIT_TEST_DATA"], "scoring")


def test_a_desed_baseline_gets_its_reference_values(real):
    Path("d").symlink_to(real / "desed")
    truth = "--truth d/validation.tsv --durations d/validation_durations.tsv"
    found = figures(f"score d/predictions0.5.csv {truth}")
    f1 = [found[m][a] for m in ("event_f1", "segment_f1") for a in ("macro", "micro")]
    assert f1 == pytest.approx([0.398954, 0.409766, 0.693526, 0.754658], abs=5e-7)
    assert found["intersection_f1"]["macro"] == pytest.approx(0.637417, abs=5e-7)
    # psds_eval's values with its criteria lowered by 1e-9, so that exact ties pass. On raw
    # floats it gives 0.334469 and 0.528100.
    found = figures(f"score d/operating_points {truth}")
    assert [found["psds1"], found["psds2"]] == pytest.approx([0.3344864288, 0.5280992933], abs=1e-9)


def test_real_score_files_agree_with_sed_scores_eval(real):
    Path("d").symlink_to(real / "frame_scores")
    tables = "--truth d/ground_truth.tsv --durations d/audio_durations.tsv"
    found = figures(f"score d/scores {tables} --skip-missing")
    scores, seconds = read_scores("d/scores"), read_durations("d/audio_durations.tsv")
    case = plain_case(read_labels("d/ground_truth.tsv").events, scores=scores)
    case["truth"] = {clip: case["truth"][f"{clip}.wav"] for clip in scores}
    case["durations"] = {clip: seconds[f"{clip}.wav"] for clip in scores}
    names = ("psds1", "psds2")
    answers = ask(
        [("exact_psds", {"case": case, "criteria": found["parameters"][n]}) for n in names]
    )
    assert [found[n] for n in names] == pytest.approx([a[0] for a in answers], abs=1e-9)
