import json
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from factories import TINY, cli, write_noise

import sedkit
from sedkit.formats.labels import read_labels
from sedkit.formats.scores import read_scores


@pytest.fixture(scope="module")
def model(trained):
    return sedkit.load(trained / "model")


def test_files_and_arrays_agree_at_any_rate(model, toy, tmp_path):
    audio, _ = soundfile.read(toy["audio"] / "strong_0001.wav")
    stereo = soxr.resample(audio, 16000, 44100)[:, None].repeat(2, 1)
    soundfile.write(tmp_path / "x.wav", stereo, 44100, "FLOAT")
    from_file, from_array = model.predict(tmp_path / "x.wav"), model.predict({"x": stereo}, 44100)
    np.testing.assert_allclose(from_file["x.wav"][1], from_array["x"][1], atol=1e-2)
    assert abs(from_file.values - model.predict(audio, 16000).values).mean() < 0.02
    with pytest.raises(sedkit.InputError, match="sample rate"):
        model.predict(audio)
    with pytest.raises(sedkit.InputError, match="channels"):
        model.predict(stereo.T, 44100)


def test_an_event_across_window_edges_is_one_event_in_the_right_place(model):
    rng, time = np.random.default_rng(0), np.arange(round(31.37 * 16000)) / 16000
    hertz = np.fft.rfftfreq(len(time), 1 / 16000)
    noise, hiss = (
        np.fft.irfft(np.fft.rfft(rng.normal(size=len(time))) * gain, len(time))
        for gain in ((hertz + 50) ** -0.5, np.exp(-(((hertz - 4500) / 1200) ** 2)))
    )
    sounding = (abs(time - 17.8) < 0.6) | (time > 30.6)
    audio = 0.02 * (noise / noise.std() + 2 * sounding * hiss / hiss.std())
    found = [e[:2] for e in model.detect(audio, 16000).by_clip()["0"] if e.label == "hiss"]
    np.testing.assert_allclose(found, [(17.2, 18.4), (30.6, 31.37)], atol=0.13)


def test_a_file_shorter_than_a_frame(model, tmp_path):
    edges, values = model.predict(write_noise(tmp_path / "x.wav", 0.005))["x.wav"]
    assert edges.tolist() == [0, 0.005] and np.isfinite(values).all()


def test_recordings_of_one_name_stay_apart(model, tmp_path):
    paths = [write_noise(tmp_path / site / "x.wav") for site in "ab"]
    for given in (tmp_path, paths, [tmp_path / "a", tmp_path / "b", paths[0]]):
        assert model.predict(given).clips == ("a/x.wav", "b/x.wav")


def test_the_command_writes_what_the_api_gives(model, trained, toy, tmp_path):
    def predict(name, *arguments):
        command = "predict", trained / "model", toy["val_audio"], "-o", tmp_path / name
        assert cli(*command, *arguments).exit_code == 0
        return tmp_path / name

    events = model.detect(toy["val_audio"])
    for name in ("events.tsv", "events.csv"):
        np.testing.assert_allclose(read_labels(predict(name)).events.onset, events.onset)
    assert len(json.loads(predict("events.json").read_text())) >= len(events) > 0
    assert len(read_labels(predict("none.tsv", "--threshold", "1")).events) == 0
    for raw, format in ((False, "scores"), (True, "store")):
        stored = read_scores(predict(format, "--format", format, *["--raw"] * raw))
        expected = model.predict(toy["val_audio"], raw=raw)
        np.testing.assert_allclose(stored.values, expected.values, atol=1e-6)
    scored = cli("score", tmp_path / "scores", "--truth", toy["val_labels"], "--json")
    assert json.loads(scored.stdout)["clips"] == 8


def test_nothing_is_replaced_unasked(trained, toy, tmp_path):
    (tmp_path / "labels.tsv").write_text("mine")
    command = "predict", trained / "model", toy["val_audio"], "-o"
    assert "--force" in cli(*command, tmp_path / "labels.tsv").stderr
    assert cli(*command, tmp_path, "--format", "scores", "--force").exit_code == 1
    assert (tmp_path / "labels.tsv").read_text() == "mine"
    assert cli(*command, tmp_path / "labels.tsv", "--force").exit_code == 0


def test_a_run_folder_points_to_its_model(trained):
    with pytest.raises(sedkit.InputError, match=r"Use .*model"):
        sedkit.load(trained)


@pytest.mark.skipif("SEDKIT_TEST_DATA" not in os.environ, reason="needs real audio")
def test_real_recordings(tmp_path):
    data = Path(os.environ["SEDKIT_TEST_DATA"])
    field = data / "field"
    model = sedkit.train(
        output=tmp_path,
        audio=field / "train",
        labels=field / "train.tsv",
        max_steps=200,
        overrides=TINY["quick"],
    )
    result = sedkit.score(model.detect(field / "validation"), field / "validation.tsv")
    assert result.event_f1.classes["bird"].f1 > 0.3
    odd = model.predict(data / "odd_files")
    assert len(odd) == 10 and np.isfinite(odd.values).all()
