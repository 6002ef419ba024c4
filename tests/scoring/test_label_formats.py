import json
import os
from pathlib import Path

import numpy as np
import pytest
from factories import cli, write_noise

import sedkit
from sedkit.core.events import Event, Events
from sedkit.core.ids import match_ids
from sedkit.formats import maestro
from sedkit.formats.audacity import write_audacity
from sedkit.formats.labels import read_labels
from sedkit.formats.raven import write_raven

RAVEN = "Selection|View|Channel|Begin Time (s)|End Time (s)|Low Freq (Hz)|High Freq (Hz)"
WANTED = [(0.5, 1.25, "door opens/closes"), (2, 3, "NA")]


def write(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(line.replace("|", "\t") + "\n" for line in lines))
    return path


def found(path):
    clips = read_labels(path).events.by_clip()
    return {clip: [event[:3] for event in events] for clip, events in clips.items()}


def jams(*items):
    data = [
        {"time": t, "duration": d, "value": {"label": name, "role": role, "event_duration": 9}}
        for t, d, name, role in items
    ]
    return json.dumps({"annotations": [{"namespace": "scaper", "data": data}]})


FILES = {
    "a.txt": ["0.5|1.25|door opens/closes", "2|3|NA"],
    "a.audacity.txt": ["0,5|1,25|door opens/closes", "\\|100.5|-1", "2|3|NA", "4|4|", ""],
    "a.labels.csv": ["Garden, May", ",,", '"0.5","1.25","door opens/closes"', "2,3,NA"],
    "a.lab": ['0.5  1.25 "door opens/closes"', "2 3 NA"],
    "a.tsv": ["start|end|label|notes", "0.5|1.25|door opens/closes|faint", "2|3|NA"],
    "a.Table.1.selections.txt": [
        RAVEN + "|Annotation|Notes",
        '1|Waveform 1|1|0.5|1.25|0|9||"odd" one',
        "1|Spectrogram 1|1|0.5|1.25|0|9|door opens/closes",
        "2|Waveform 1|1|2|3|0|9|NA",
        "2|Spectrogram 1|1|2|3|0|9|NA",
    ],
    "a.selections.txt": [
        RAVEN + "|Begin File|Annotation|Species",
        "1|S|1|0.5|1.25|0|9|a.wav||door opens/closes",
        "2|S|1|2|3|0|9|a.wav||NA",
    ],
    "a.raven.txt": [
        RAVEN + "|Delta Time (s)|Call type|Notes",
        "1|S|1|0.5|1.25|0|9|0.75|door opens/closes|x",
        "2|S|1|2|3|0|9|1|NA",
    ],
    "a.jams": [
        jams(
            (0, 10, "park", "background"),
            (0.5, 0.75, "door opens/closes_nOn_nOff", "foreground"),
            (2, 1, "NA", "foreground"),
        )
    ],
}


@pytest.mark.parametrize("name", FILES)
def test_each_format_as_file_folder_truth_and_predictions(name, tmp_path, caplog):
    path = write(tmp_path / "labels" / name, *FILES[name])
    assert found(path) == found(path.parent) == {"a": WANTED}
    assert "merged" not in caplog.text
    table = Events.from_clips({"a.wav": WANTED})
    for given in (path, path.parent):
        assert sedkit.score(given, table).event_f1.micro == 1
        assert sedkit.score(table, given).event_f1.micro == 1


def test_a_folder_keeps_namesakes_apart_and_empty_files_as_silence(tmp_path):
    write(tmp_path / "north/a.txt", "1|2|0")
    write(tmp_path / "south/a.txt", "3|4|no")
    write(
        tmp_path / "east/a.selections.txt", RAVEN + "|Begin File|Species", "1|S|1|5|6|0|9|a.wav|0"
    )
    write(tmp_path / "b.txt"), write(tmp_path / "c.Table.1.selections.txt", RAVEN)
    write(tmp_path / "README.txt", "Labelled in May."), write(tmp_path / "b.jams", "{}")
    expected = {"north/a": [(1, 2, "0")], "south/a": [(3, 4, "no")], "east/a": [(5, 6, "0")]}
    assert found(tmp_path) == expected | {"b": [], "c": []}


def test_a_dcase_table_for_each_recording(tmp_path):
    header = "filename|onset|offset|event_label"
    write(tmp_path / "north/a.tsv", header, "a.wav|1|2|owl"), write(tmp_path / "quiet.tsv", header)
    write(tmp_path / "south/a.tsv", header, "a.wav|3|4|owl")
    assert found(tmp_path) == {"north/a": [(1, 2, "owl")], "south/a": [(3, 4, "owl")], "quiet": []}
    assert sedkit.score(tmp_path, tmp_path).event_f1.micro == 1


def test_a_raven_table_of_several_files_uses_file_offsets(tmp_path):
    rows = "1|S|1|1|2|0|9|C:\\x\\a.wav|1|owl", "2|S|1|61.5|62.25|0|9|C:\\y\\a.wav|1.5|owl"
    path = write(tmp_path / "all.txt", RAVEN + "|Begin Path|File Offset (s)|Species", *rows)
    assert found(path) == {"C:\\x\\a.wav": [(1, 2, "owl")], "C:\\y\\a.wav": [(1.5, 2.25, "owl")]}
    write(path, RAVEN + "|Begin Path|Delta Time (s)|Species", *rows)
    with pytest.raises(sedkit.InputError, match="Add the measurement File Offset"):
        read_labels(path)
    write(path, RAVEN + "|Notes|File Offset (s)|Species", *rows)
    with pytest.raises(sedkit.InputError, match="Add the measurement Begin File"):
        read_labels(path)


def test_audioset_segments_find_their_audio(tmp_path):
    header = "segment_id|start_time_seconds|end_time_seconds|label"
    path = write(tmp_path / "t.tsv", header, "-b_cdefghij_30000|0.000|2.627|/m/053hz1")
    assert found(path) == {"-b_cdefghij_30000": [(0, 2.627, "/m/053hz1")]}
    files = ["Y-b_cdefghij_30.000_40.000.wav", "Y-b_cdefghij_0.000_10.000.wav"]
    assert list(match_ids(found(path), files).values()) == files[:1]


def test_labels_may_be_left_out_of_all_events_but_not_of_some(tmp_path):
    write(tmp_path / "a.txt", "1|2"), write(tmp_path / "b.txt", RAVEN, "1|S|1|3|4|0|9")
    assert found(tmp_path) == {"a": [(1, 2, "event")], "b": [(3, 4, "event")]}
    write(tmp_path / "a.txt", "1|2|owl")
    with pytest.raises(sedkit.InputError, match=r"b\.txt, line 2: the event has no label"):
        read_labels(tmp_path)


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("a.txt", ["1|2|x", "3|2|x"], "line 2: the offset 2.0 is before"),
        ("a.txt", ["1|2|x", "3 4 x"], "line 2: .* separated by tabs"),
        ("a.txt", ["1|2|x", "|4|5"], "line 2: onset is empty"),
        ("a.txt", ["1|2|x", "#DIV/0!|4|x"], "line 2: onset is '#DIV/0!'"),
        ("a.txt", ["|2|x", "3|4|x"], "line 1: .* neither an event nor"),
        ("a.txt", ["1 2 blue jay"], "line 1: .* separated by tabs"),
        ("a.txt", ["1:00|2|x", "3|4|x"], "line 1: .* neither an event nor"),
        ("a.csv", ["start,length,name", "3,4,x"], "line 1: .* neither an event nor"),
        ("a.csv", ["recording,start,end,label", "b,3,4,x"], "no 'filename' column"),
        ("a.txt", [RAVEN + "|Sex|Kind", "1|S|1|1|2|0|9|f|song"], "any of Sex, Kind"),
        ("a.jams", ['{"annotations": []}'], "not a JAMS file from Scaper"),
        ("a.jams", [jams((1, -1, "x", "foreground"))], "item 1: duration is -1"),
    ],
)
def test_bad_label_files_are_named(name, lines, message, tmp_path):
    with pytest.raises(sedkit.InputError, match=f"{name}.*{message}"):
        read_labels(write(tmp_path / name, *lines).parent)


def test_written_files_are_what_audacity_and_raven_open(tmp_path):
    events = [Event(0.5, 36000.04, '"chip" call', 0.25), Event(1, 2, "0", 0.75)]
    write_audacity(events, tmp_path / "a.txt"), write_raven(events, tmp_path / "b.txt", 48000)
    assert (tmp_path / "a.txt").read_text().splitlines()[1] == "1.000000\t2.000000\t0"
    lines = (tmp_path / "b.txt").read_text().replace("\t", "|").splitlines()
    assert lines[0] == RAVEN + "|Annotation|Confidence"
    assert lines[2] == "2|Spectrogram 1|1|1.000000|2.000000|0.0|24000.0|0|0.750000"
    assert found(tmp_path) == {key: [event[:3] for event in events] for key in "ab"}
    assert len(read_labels(tmp_path).truth) == 4  # a selection is true whatever its score


def test_only_recordings_with_a_label_file_are_scored(tmp_path):
    write(tmp_path / "a.txt", "1|2|owl"), write(tmp_path / "quiet.txt")
    write_noise(tmp_path / "a.wav"), write_noise(tmp_path / "quiet.wav")
    write_noise(tmp_path / "unheard.wav")
    everywhere = {name: [(1, 2, "owl")] for name in ("a.wav", "quiet.wav", "unheard.wav")}
    result = sedkit.score(Events.from_clips(everywhere), tmp_path)
    assert result.clips == 2 and result.event_f1.micro == pytest.approx(2 / 3)


def test_mpauc_from_maestros_files(tmp_path):
    levels = [0.1, 0.9, 0.6, 0.5, 0.0, 0.2, 0.8, 0.3, 0.1, 0.1, 0.0, 0.4, 0.2]
    rows = [f"{i}|{i + 1}|car|{level}" for i, level in enumerate(levels)]
    write(tmp_path / "truth/cafe_00.txt", *rows, "0|5|coffee machine|0.7")
    truth = read_labels(tmp_path / "truth").truth.by_clip()["cafe_00"]
    assert [e[:2] for e in truth if e.label == "car"] == [(1, 3), (6, 7)]
    # Of the three true segments, two rank above all ten false ones, and one below them.
    values = np.full((13, 17), 0.2)
    values[[1, 2, 6], maestro.CLASSES.index("car")] = 0.9, 0.8, 0.1
    rows = ("|".join(map(str, (i, i + 1, *row))) for i, row in enumerate(values))
    write(tmp_path / "s/cafe_00.tsv", "|".join(("onset", "offset", *maestro.CLASSES)), *rows)
    result = cli("score", tmp_path / "s", "--truth", tmp_path / "truth", "--maestro", "--json")
    assert json.loads(result.stdout)["mpauc"] == pytest.approx(2 / 3)


@pytest.mark.skipif("SEDKIT_TEST_DATA" not in os.environ, reason="needs real label files")
@pytest.mark.parametrize("tool", ["raven", "audacity"])
def test_real_label_files(tool):
    folder = Path(os.environ["SEDKIT_TEST_DATA"]) / "odd_files" / tool
    clips = found(folder)
    for path in folder.iterdir():
        rows = [line for line in path.read_text().splitlines() if line[0].isdigit()]
        assert len(clips[path.name.split(".")[0]]) == len(rows)
