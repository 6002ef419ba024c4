"""The two recipes on small imitations of their data sets, and classifying one's own clips."""

import hashlib
import json
import shutil
import tarfile
import threading
from collections import Counter
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import pytest
import soundfile
from factories import cli

import sedkit
from sedkit import InputError, pipeline
from sedkit.config import load_config, split_stages
from sedkit.corpora import clip_sets
from sedkit.pipeline import urbansound8k
from sedkit.pipeline.classification import Archive, accuracy_report
from sedkit.pipeline.speech_commands import SpeechStudy, summary
from sedkit.pipeline.study import read_study

PITCHES = {"yes": 300, "no": 1000, "up": 2800}
SMALL = ["encoder.width=4", "encoder.bands=16", "batch.weak=6", "batch.unlabelled=6"]


def tone(pitch, seed, seconds=1.0, rate=8000):
    generator, times = np.random.default_rng(seed), np.arange(round(seconds * rate)) / rate
    wave = np.sin(2 * np.pi * pitch * generator.uniform(0.95, 1.05) * times)
    return 0.3 * wave + generator.normal(0, 0.01, len(times))


def write_tone(path, pitch, seed, seconds=1.0):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, tone(pitch, seed, seconds), 8000)


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    """Eleven speakers, of whom the last is brief. The lists also name files that are absent."""
    root = tmp_path_factory.mktemp("speech")
    for word, pitch in {**PITCHES, "bed": 500, "_background_noise_": 50}.items():
        for n in range(11):
            write_tone(root / word / f"s{n}_nohash_0.wav", pitch, pitch + n, 0.5 if n == 10 else 1)
    for file, speakers in (("validation_list.txt", (0, 1)), ("testing_list.txt", (2, 3, 4))):
        names = [f"{word}/s{n}_nohash_0.wav" for word in (*PITCHES, "go") for n in speakers]
        (root / file).write_text("\r\n".join(names))
    return root


@pytest.fixture(scope="module")
def urban(tmp_path_factory):
    """All ten folds are listed, and four are present."""
    root, rows = tmp_path_factory.mktemp("urban") / "UrbanSound8K", []
    for fold in range(1, 11):
        for label, pitch in PITCHES.items():
            rows.append({"slice_file_name": f"{fold}-{pitch}.wav", "fold": fold, "class": label})
            if fold in (1, 2, 3, 10):
                write_tone(root / f"audio/fold{fold}/{fold}-{pitch}.wav", pitch, fold, 0.4)
    (root / "metadata").mkdir()
    pd.DataFrame(rows).to_csv(root / clip_sets.URBAN_TABLE, index=False)
    return root


def test_speech_splits(speech):
    official = clip_sets.speech_commands(speech, "official")
    assert Counter(official["set"]) == {"training": 18, "development": 6, "test": 9}
    assert set(official[official["set"] == "test"].filename.str[-15:-13]) == {"s2", "s3", "s4"}
    thesis = clip_sets.speech_commands(speech, "thesis")
    assert not thesis.filename.str.contains("s10").any()
    assert Counter(thesis["set"][thesis.label == "no"])["training"] == 7
    assert thesis.equals(clip_sets.speech_commands(speech, "thesis"))


@pytest.mark.parametrize(("test", "development"), [(10, 3), (1, 10), (3, 2)])
def test_the_fold_before_the_test_fold_selects(urban, test, development):
    table = clip_sets.urbansound8k(urban, test)
    folds = table.filename.str.extract(r"fold(\d+)")[0].astype(int).groupby(table["set"]).agg(set)
    rest = {1, 2, 3, 10} - {test, development}
    assert folds.to_dict() == {"test": {test}, "development": {development}, "training": rest}


def test_label_subsets_are_stratified_seeded_and_nested():
    labels = np.array(["a"] * 600 + ["b"] * 390 + ["c"] * 10)
    tenth, few = (clip_sets.label_subset(labels, amount, 0) for amount in (0.1, 11))
    assert Counter(labels[tenth]) == {"a": 60, "b": 39, "c": 1}
    assert Counter(labels[few]) == {"a": 6, "b": 4, "c": 1}
    assert set(few) < set(tenth)
    assert list(clip_sets.label_subset(labels, 11, 0)) == list(few)
    assert list(clip_sets.label_subset(labels, 11, 1)) != list(few)
    assert sorted(labels[clip_sets.label_subset(labels, 0.0001, 0)]) == ["a", "b", "c"]


def test_confusion_has_true_classes_as_rows():
    report = accuracy_report(list("aaab"), list("abbb"), ("a", "b", "c"))
    assert (report["accuracy"], report["confusion"]) == (0.5, [[1, 2, 0], [0, 1, 0], [0, 0, 0]])


def test_speech_recipe_learns_and_repeats_no_work(speech, tmp_path):
    def run(*more):
        return pipeline.run("speech_commands", tmp_path, data=speech, overrides=[*keys, *more])

    keys = [*SMALL, "budget.steps=50", "labels=6", "method.threshold=0.4"]
    outcome = run()
    assert list(outcome.results) == [
        f"selfmatch-official-6-{method}-seed0" for method in ("supervised", "selfmatch")
    ]
    supervised, selfmatch = outcome.results.values()
    assert supervised["confusion"] == selfmatch["confusion"] == (3 * np.eye(3)).tolist()
    assert supervised["steps"] == selfmatch["steps"] == 50
    assert supervised["accepted"] == []
    assert len(selfmatch["accepted"]) == 15  # 45 steps over 18 clips, 6 at a time
    assert selfmatch["accepted"][0] < selfmatch["accepted"][-1]
    assert "100.0" in outcome.summary
    assert not any(run().stages.values())
    ran = {name for name, ran in run("labels=all", "methods=selfmatch").stages.items() if ran}
    assert {name.partition("/")[0] for name in ran} == {"fixmatch", "evaluate"}


def test_urban_recipe_downloads_and_runs_a_thesis_config(urban, tmp_path, monkeypatch):
    with tarfile.open(tmp_path / "urban.tar.gz", "w:gz") as archive:
        archive.add(urban, urban.name)
    digest = hashlib.md5((tmp_path / "urban.tar.gz").read_bytes()).hexdigest()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/urban.tar.gz"
        monkeypatch.setattr(urbansound8k, "ARCHIVE", Archive(url, f"md5:{digest}", urban.name))
        keys = ["configs=selfmatch_gabor", "methods=selfmatch", "folds=[1,10]", "budget.steps=2"]
        keys += ["encoder.width=2", "window.seconds=0.3"]
        outcome = pipeline.run("urbansound8k", tmp_path / "work", overrides=keys)
    assert [row["split"] for row in outcome.results.values()] == ["fold1", "fold10"]
    assert "21.0" in outcome.summary  # the thesis's figure
    model = sedkit.load(tmp_path / "work/runs" / next(iter(outcome.results)) / "model")
    assert model.card.encoder["sample_rate"] == 8000
    assert model.network.encoder.deviation == pytest.approx(0.3 / 2**0.5, rel=0.02)


def test_official_urban_protocol_tests_on_every_fold_present(urban, tmp_path):
    keys = ["split=official"]
    plan = pipeline.run("urbansound8k", tmp_path, dry_run=True, data=urban.parent, overrides=keys)
    assert [name[12:] for name in plan.stages if "prepare" in name] == ["1", "2", "3", "10"]


def trials(**keys):
    study, changes = read_study(SpeechStudy, keys)
    return study.trials("speech_commands", [study.split], changes)


def test_grids():
    assert len(trials(grid="thesis", seeds=[0, 1])) == 4 * 3 * 2 * 2
    ablations = {t.variant: t for t in trials(grid="ablations", configs="selfmatch_tcn")}
    assert ablations["ratio3"].main.batch.unlabelled == 48
    assert ablations["cooldown10"].main.method["cooldown"] == 10
    assert len({trial.first_name for trial in ablations.values()}) == 1
    augmentations = {trial.variant: trial for trial in trials(grid="augmentations")}
    assert len({trial.first_name for trial in augmentations.values()}) == len(augmentations)
    for stage in (augmentations["no_noise"].first, augmentations["no_noise"].main):
        assert [name for name, on in stage.method["spectral"].items() if not on] == ["noise"]


def test_thesis_config_has_its_two_stages():
    first, main = split_stages(load_config("selfmatch_ckcnn"))
    stages = [
        (c.method["type"], c.budget.epochs, c.optimiser.lr, c.batch.unlabelled)
        for c in (first, main)
    ]
    assert stages == [("simclr", 50, 1e-4, 16), ("fixmatch", 100, 3e-4, 112)]


def test_summary_averages_runs_and_quotes_the_thesis():
    row = {"config": "selfmatch_tcn", "variant": "", "labels": 245, "method": "selfmatch"}
    row |= {"seed": 0, "steps": 9, "cpu_seconds": 4, "development_accuracy": 0.1}
    lines = summary(
        {
            "a": {**row, "accuracy": 0.5},
            "b": {**row, "accuracy": 0.7},
            "c": {**row, "accuracy": 0.9, "config": "selfmatch", "labels": 0.1},
        }
    ).splitlines()
    assert lines[1].split()[-4:] == ["60.0", "±", "14.1", "26.9"]
    assert lines[2].split()[-3:] == ["90.0", "best", "91.9"]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("labels=2", "Give from 3"),
        ("labels=1.5", "give a count"),
        ("grid=theses", "Did you mean 'thesis'"),
        ("configs=quick", "trains a detector"),
        ("words=[left,right]", "at least two"),
        ("lables=3", "lables: unknown key"),
    ],
)
def test_bad_keys_are_refused_before_training(speech, tmp_path, key, message):
    with pytest.raises(InputError, match=message):
        pipeline.run("speech_commands", tmp_path, data=speech, overrides=[key])
    assert not list(tmp_path.rglob("run.json"))


def test_own_clips_from_training_to_prediction(speech, tmp_path):
    for word in PITCHES:
        shutil.copytree(speech / word, tmp_path / "clips" / word)
    data = ["--audio", tmp_path / "clips", "--labels", tmp_path / "clips"]
    data += ["--unlabelled", speech / "bed", "--config", "selfmatch", "--max-steps", 50]
    assert cli("train", *data, "-o", tmp_path / "run", *SMALL).exit_code == 0
    folder, table = tmp_path / "run/model", tmp_path / "labels.tsv"
    assert json.loads((folder / "model.json").read_text())["window"]["seconds"] == 1
    assert cli("predict", folder, speech / "up", "-o", table).exit_code == 0
    written = pd.read_csv(table, sep="\t")
    assert (list(written), set(written.label)) == (["filename", "label", "confidence"], {"up"})

    model = sedkit.load(folder)
    arrays = {"long": tone(300, 0, 7.3, 44100), "brief": tone(1000, 0, 0.1, 44100)}
    assert model.classify(arrays, 44100).label.tolist() == ["yes", "no"]
    probabilities = model.predict(arrays, 44100)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    alone = model.predict({"brief": arrays["brief"]}, 44100)
    np.testing.assert_allclose(alone.loc["brief"], probabilities.loc["brief"], atol=1e-5)


@pytest.mark.parametrize("config", ["selfmatch_crnn", "selfmatch_atst", "selfmatch_m11"])
def test_other_encoders_go_through_both_stages(speech, tmp_path, config):
    keys = {"batch.weak": 2, "batch.unlabelled": 2, "data.holdout": 0}
    for word in ("yes", "no"):
        write_tone(tmp_path / "clips" / word / "0.wav", PITCHES[word], 0)
    data = {"audio": tmp_path / "clips", "labels": tmp_path / "clips"}
    model = sedkit.train(
        output=tmp_path / "run", config=config, max_steps=2, overrides=keys, **data
    )
    assert (tmp_path / "run/first/model").is_dir()
    assert model.predict(speech / "up").notna().to_numpy().sum() == 11 * 2
