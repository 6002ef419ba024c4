import csv
import shutil
from itertools import combinations, pairwise

import numpy as np
import pytest
import soundfile
from factories import cli, write_noise

import sedkit
from sedkit import InputError
from sedkit.formats.labels import read_labels
from sedkit.synth.bank import Bank, read_backgrounds, read_events, split_backgrounds
from sedkit.synth.mixer import Mixer, SceneSettings

PITCHES = {"low": 1000, "high": 3000}


def tone(path, hertz, pattern, rate=16000):
    """`pattern` gives the seconds of silence and of tone in turn."""
    gate = np.repeat(np.arange(len(pattern)) % 2, np.rint(np.multiply(pattern, rate)).astype(int))
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(
        path, 0.05 + 0.3 * gate * np.sin(2 * np.pi * hertz * np.arange(len(gate)) / rate), rate
    )


@pytest.fixture
def bank(tmp_path):
    for label, hertz in PITCHES.items():
        for n, rate in enumerate([16000, 44100, 8000, 22050, 16000]):
            pattern = [0.5, 0.2 + n / 10, 0.3, 0.2, 0.4]
            tone(tmp_path / "events" / label / f"{n}.wav", hertz, pattern, rate)
    tone(tmp_path / "hum" / "short.wav", 200, [0, 1.5])
    return tmp_path / "events", tmp_path / "hum"


def mixer(bank, **settings):
    both = Bank(read_events(bank[0]), read_backgrounds(bank[1]))
    return Mixer(both, SceneSettings(**{"seconds": 4} | settings), [0])


def level(audio, hertz):
    """The amplitude at one frequency in each 10 ms."""
    return np.abs(np.fft.rfft(audio.reshape(-1, 160)))[:, hertz // 100]


def test_labels_and_levels_are_what_the_written_audio_holds(bank, tmp_path):
    out = sedkit.synthesise(bank[0], tmp_path / "out", bank[1], clips=20, seconds=4, snr=(12, 12))
    labelled = read_labels(out / "labels.tsv").events.by_clip()
    assert len(labelled) == 20 and sum(map(len, labelled.values())) > 40
    for name, events in labelled.items():
        audio, rate = soundfile.read(out / "audio" / name)
        assert (len(audio), rate) == (64000, 16000) and np.abs(audio).max() < 0.91
        hum = np.median(level(audio, 200))
        for label, hertz in PITCHES.items():
            marked = np.zeros(400, bool)
            for event in (event for event in events if event.label == label):
                marked[round(100 * event.onset) : round(100 * event.offset)] = True
            heard = level(audio, hertz) / hum
            near = np.convolve(heard > 1, [1, 1, 1], "same") > 0  # resampling rings for a block
            assert marked[heard > 1].all() and near[marked].all()
            if marked.any():
                assert 20 * np.log10(np.median(heard[marked])) == pytest.approx(12, abs=0.3)


@pytest.mark.parametrize("polyphony", [1, 2])
def test_overlap_is_limited_and_a_class_never_meets_itself(bank, polyphony):
    scenes = list(map(mixer(bank, events=(6, 6), polyphony=polyphony).scene, range(10)))
    overlaps = [b.onset < a.offset for scene in scenes for a, b in combinations(scene.events, 2)]
    assert any(overlaps) == (polyphony == 2)
    for scene in scenes:
        assert len(scene.sources) + scene.unplaced == 6
        for label in PITCHES:
            own = [event for event in scene.events if event.label == label]
            assert all(b.onset - a.offset > 0.149 for a, b in pairwise(own))


@pytest.mark.parametrize(
    ("settings", "lengths"),
    [({}, [0.1, 0.2]), ({"gap": 0.4}, [0.6]), ({"shortest": 0.2}, [0.2, 0.2])],
)
def test_pauses_part_events(tmp_path, settings, lengths):
    tone(tmp_path / "a" / "a.wav", 1000, [1, 0.1, 0.3, 0.2, 1])
    scene = mixer((tmp_path, None), events=(1, 1), **settings).scene(0)
    assert [event.offset - event.onset for event in scene.events] == pytest.approx(lengths)


def test_long_and_sustained_sounds_are_cut_to_fit(tmp_path):
    tone(tmp_path / "a" / "a.wav", 1000, [0, 0.1, 0.9, 6])
    plain, sustained = (
        list(map(mixer((tmp_path, None), events=(1, 1), sustained=names).scene, range(8)))
        for names in ((), ("a",))
    )
    assert all(scene.events and scene.events[-1].offset <= 4 for scene in plain)
    assert len({scene.events[0].offset - scene.events[0].onset for scene in sustained}) > 4
    assert all(len(scene.events) == 1 for scene in sustained)


def test_a_seed_gives_the_same_clips_however_many(bank, tmp_path):
    def first(name, *options):
        cli("synth", "--foreground", bank[0], "-o", tmp_path / name, "--seconds", 2, *options)
        return (tmp_path / name / "audio" / "scene_0001.wav").read_bytes()

    assert first("a", "-n", 2) == first("b", "-n", 3) != first("c", "-n", 2, "--seed", 1)


@pytest.mark.parametrize("seed", range(4))
def test_sets_share_no_recording_copy_or_take(bank, tmp_path, seed):
    shutil.copy(bank[0] / "low" / "0.wav", bank[0] / "low" / "0 copy.wav")
    for take, seconds in zip("ABC", (0.21, 0.22, 0.23), strict=True):
        tone(bank[0] / "high" / f"1-77-{take}.wav", 3000, [0, seconds])
    counts = {"clips": 12, "val_clips": 12, "test_clips": 12}
    out = sedkit.synthesise(bank[0], tmp_path / "out", bank[1], seed=seed, seconds=3, **counts)
    used = []
    for table in out.glob("*_sources.csv"):
        rows = list(csv.DictReader(table.read_text().splitlines()))
        assert {row["class"] for row in rows} == set(PITCHES)
        used.append({row["source"].replace(" copy", "").rstrip("ABC.wav") for row in rows})
    assert len(used) == 3 and all(a.isdisjoint(b) for a, b in combinations(used, 2))


@pytest.mark.parametrize("count", [2, 10])
def test_sets_share_no_stretch_of_background(tmp_path, count):
    for n in range(count):
        write_noise(tmp_path / f"{n}.wav", seed=n)
    first, second = split_backgrounds(read_backgrounds(tmp_path), {"a": 3, "b": 1}, 0).values()
    assert sum(s.seconds for s in first + second) == pytest.approx(count) and second
    shared = [(a, b) for a in first for b in second if a.path == b.path]
    assert len(shared) == count % 10 and all(a.start + a.seconds <= b.start for a, b in shared)


def test_bad_input_is_named_and_nothing_is_written(bank, tmp_path):
    out, (events, hum) = tmp_path / "out", bank
    tone(tmp_path / "silent" / "a" / "a.wav", 0, [1])
    tone(tmp_path / "single" / "a" / "a.wav", 500, [0, 1])
    for message, foreground, output, options in [
        ("one subfolder per class", hum, out, {}),
        ("already exists", events, hum, {}),
        ("lies in", events, events / "out", {}),
        ("are silent", tmp_path / "silent", out, {"clips": 2}),
        ("too few recordings", tmp_path / "single", out, {"test_clips": 2}),
        ("snr: give the lower", events, out, {"snr": (9, 1)}),
        ("Did you mean 'polyphony'", events, out, {"polyphonie": 2}),
        ("Did you mean 'low'", events, out, {"sustained": ["lo"]}),
    ]:
        with pytest.raises(InputError, match=message):
            sedkit.synthesise(foreground, output, **options)
        assert not out.exists()
