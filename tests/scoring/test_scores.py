"""Frame scores in memory, in folders and in stores."""

from pathlib import Path

import numpy as np
import pytest
from scoring.cases import random_system, table

from sedkit import InputError
from sedkit.core.events import Event
from sedkit.core.scores import Scores
from sedkit.formats.scores import read_scores, write_scores, write_store

STORE_V1 = Path(__file__).with_name("version1.scores")


def named(*clips):
    return Scores.from_clips(["A"], {clip: ([0, 1], [[i]]) for i, clip in enumerate(clips)})


def contents(scores):
    return scores.classes, {clip: [part.tolist() for part in scores[clip]] for clip in scores}


def test_events_are_runs_above_the_threshold_within_a_clip():
    x = ([0, 1, 2, 4], [[0.5, 1], [0.75, 0], [1, 0]])
    scores = Scores.from_clips(
        ["B", "A"], {"x": x, "y": ([0, 1], [[1, 0]]), "z": ([0, 1], [[0, 0]])}
    )
    assert scores.to_events().by_clip() == {
        "x": [Event(0, 1, "A", 1), Event(1, 4, "B", 0.875)],
        "y": [Event(0, 1, "B", 1)],
        "z": [],
    }
    for threshold in ({"A": 1, "B": 0.8}, [0.8, 1]):
        frame = scores.to_events(threshold).to_frame()
        assert frame.to_numpy().tolist() == [["x", 2, 4, "B", 1], ["y", 0, 1, "B", 1]]
    with pytest.raises(InputError, match="no threshold for B"):
        scores.to_events({"A": 0.5})


@pytest.mark.parametrize("clip", [([0, 1], [[0], [1]]), ([1, 1], [[0]]), ([0, np.nan], [[0]])])
def test_edges_must_fit_the_frames(clip):
    with pytest.raises(InputError, match=r"^x: "):
        Scores.from_clips(["A"], {"x": clip})


@pytest.mark.parametrize("write", [write_scores, write_store])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_scores_read_back_exactly(write, dtype, tmp_path):
    scores = random_system(0, "uneven")[0]
    scores = scores.with_values(scores.values.astype(dtype))
    write(named("earlier"), tmp_path / "out")
    write(scores, tmp_path / "out")
    found = read_scores(tmp_path / "out")
    assert contents(found.with_values(found.values.astype(dtype))) == contents(scores)


def test_a_folder_is_read_in_batches_and_classes_in_blocks(tmp_path, monkeypatch):
    scores = random_system(0)[0]
    expected = scores.to_events().by_clip()
    monkeypatch.setattr("sedkit.formats.scores.BATCH_BYTES", 5000)
    monkeypatch.setattr("sedkit.core.scores.BLOCK_BYTES", 3 * 8 * len(scores.values))
    write_scores(scores, tmp_path)
    assert read_scores(tmp_path).to_events().by_clip() == expected


def test_score_files_from_a_spreadsheet_read_as_clean_ones(tmp_path):
    table(tmp_path, "a.tsv", "onset offset A B", "0 0.5 0.25 1", "0.5 1 0 0.75")
    saved = "\ufeffScores\r\n;Onset;Offset;B;A\r\n0;0;0,5;1;0,25\r\n;;;;\r\n1;0,5;1;0,75;0\r\n"
    (tmp_path / "b.csv").write_bytes(saved.encode())
    (tmp_path / "._a.tsv").write_bytes(b"\0\xff")
    clip = [[0, 0.5, 1], [[0.25, 1], [0, 0.75]]]
    assert contents(read_scores(tmp_path)) == (("A", "B"), {"a": clip, "b": clip})


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["onset offset A", "0 1 0.5", "1 2 nan"], ", line 3: A is 'nan'"),
        (["onset offset A", "0 1 0.5", "1 2 "], ", line 3: A is empty"),
        (["onset offset A", "0 1 0.5", "1.5 2 0"], ", line 3: the frame runs from 1.5 to 2.0"),
        (["onset offset A", "1 0 0.5"], ", line 2: the frame runs from 1.0 to 0.0"),
        (["onset offset A"], ": has no frames"),
        (["onset offset B", "0 1 0"], ": only one of this file and a.tsv has the column"),
    ],
)
def test_a_bad_score_file_is_named(lines, message, tmp_path):
    table(tmp_path, "a.tsv", "onset offset A", "0 1 0.5")
    table(tmp_path, "b.tsv", *lines)
    with pytest.raises(InputError, match=f"b.tsv{message}"):
        read_scores(tmp_path)


def test_ids_stay_apart_and_inside_the_folder(tmp_path):
    ids = ("s1/a.wav", "s2/a.wav", "../b.wav", f"{tmp_path}/c.wav", "d.1.000", ".e.wav")
    write_scores(named(*ids), tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    expected = {"s1/a", "s2/a", "b", f"{tmp_path}/c".lstrip("/"), "d.1.000", "e"}
    assert set(read_scores(tmp_path / "out").clips) == expected
    with pytest.raises(InputError, match=r"a\.wav and a\.flac would share"):
        write_scores(named("a.wav", "a.flac"), tmp_path / "out")


@pytest.mark.parametrize("write", [write_scores, write_store])
@pytest.mark.parametrize("name", ["notes.txt", "sub/labels.tsv"])
def test_other_files_are_never_replaced(write, name, tmp_path):
    path = table(tmp_path, name, "onset offset event_label", "0 1 7")
    before = path.read_bytes()
    for target in (tmp_path, path):
        with pytest.raises(InputError):
            write(named("a"), target)
    assert path.read_bytes() == before


def test_a_store_of_version_1_opens_without_being_copied():
    scores = read_scores(STORE_V1)
    clips = {"a.wav": [[0, 0.5, 1], [[0.25, 1], [0, 0.75]]], "s/é.wav": [[0, 2], [[0.5, 0.125]]]}
    assert contents(scores) == (("Dog", "Cat"), clips)
    assert not scores.values.flags.owndata and not scores.values.flags.writeable


def test_a_damaged_or_newer_store_is_refused(tmp_path):
    data, path = STORE_V1.read_bytes(), tmp_path / "s"
    for size in range(16, len(data)):
        path.write_bytes(data[:size])
        with pytest.raises(InputError, match="damaged or cut short"):
            read_scores(path)
    path.write_bytes(data.replace(b"scores 1\n", b"scores 9\n"))
    with pytest.raises(InputError, match="Upgrade sedkit"):
        read_scores(path)
