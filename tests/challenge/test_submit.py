import socket
import zipfile

import numpy as np
import pytest
import yaml
from factories import cli, tiny_hf
from torch import nn

import sedkit
from sedkit import InputError
from sedkit.config import BUNDLED
from sedkit.formats.classes import DESED_CLASSES
from sedkit.formats.labels import read_labels
from sedkit.formats.scores import read_scores
from sedkit.metrics import GRID_2022
from sedkit.models.encoders import Encoder
from sedkit.submission.complexity import count_macs, count_parameters
from sedkit.submission.meta import parse_meta

AUTHORS = [{"firstname": "FIRST", "lastname": "LAST", "corresponding": True}]
EXAMPLE = """\
submission:
  label: Example_Organisers_task4_1\t# to be replaced
  name: The baseline
  authors: [{firstname: A, lastname: B, corresponding: true}]
system:
  description: {acoustic_features: spectrogram, input_sampling_rate: 44.1}
  complexity: {total_parameters: 5, macs: 6, energy: {training: 7.0, baseline: {devtest: 8.0}}}
  source_code: !!null
results:
  development_dataset: {overall: {PSDS1: 0.9, F-score: 40.1}}
"""


@pytest.fixture
def entry(trained, toy, development):
    return {
        "format": 2023,
        "team": "Last_Place",
        "audio": toy["val_audio"],
        "authors": AUTHORS,
        "devtest": development,
        "energy": False,
        "systems": [{"models": trained / "model"}],
    }


def built(entry, output, **changes):
    """The first system's folder and meta file."""
    archive = sedkit.submit(entry | changes, output)
    folder = next(archive.with_suffix("").glob("*_1"))
    return folder, parse_meta((folder / f"{folder.name}.meta.yaml").read_bytes(), folder)


def test_a_2023_package_holds_each_runs_scores_and_measured_figures(
    entry, trained, untrained, development, tmp_path
):
    good = sedkit.load(trained / "model")
    others = [untrained(good.classes, seed=seed) for seed in (1, 2)]
    for number, model in enumerate([good, *others]):
        model.save(tmp_path / f"m{number}")
    (tmp_path / "r.pdf").write_bytes(b"%PDF-1.4")
    system = {"models": ["m0", "m1", "m2"], "template": "system1", "name": "No. #1: é"}
    entry |= {"report": "r.pdf", "systems": [system]}
    entry |= {"audio": str(entry["audio"]), "devtest": {k: str(v) for k, v in development.items()}}
    (tmp_path / "entry.yaml").write_text(yaml.safe_dump(entry))
    archive = cli("submit", tmp_path / "entry.yaml", "-o", tmp_path / "out").stdout.strip()
    assert cli("submit", "--check", archive).exit_code == 0
    zipfile.ZipFile(archive).extractall(tmp_path / "unzipped")
    stem = tmp_path / "unzipped/task4a/Last_Place_task4a_1/Last_Place_task4a_1"
    figures = []
    for run, model in enumerate([good, *others], 1):
        for suffix in ("_unprocessed", ""):
            scores = read_scores(f"{stem}_run{run}{suffix}.output")
            expected = model.predict(entry["audio"], raw=bool(suffix))
            np.testing.assert_allclose(scores.values, expected.values, atol=1e-6)
        figures.append(sedkit.score(scores, development["labels"]).psds1)
    meta = parse_meta(stem.with_suffix(".meta.yaml").read_bytes(), stem)
    assert meta["results"]["devtest"]["desed"]["PSDS1"] == pytest.approx(np.mean(figures), abs=1e-4)
    assert meta["system"]["complexity"]["total_parameters"] == count_parameters(good)
    assert (meta["submission"]["name"], meta["submission"]["abbreviation"]) == ("No. #1: é", "RCT")
    assert "--force" in cli("submit", tmp_path / "entry.yaml", "-o", tmp_path / "out").stderr


def test_a_2022_package_scores_as_its_meta_file_says(entry, development, tmp_path):
    folder, meta = built(entry, tmp_path, format=2022)
    lists = folder / "Last_Place_task4_1.output"
    assert len(list(lists.iterdir())) == len(GRID_2022)
    result = sedkit.score(lists, development["labels"], audio=development["audio"])
    assert 0 < result.psds2 == pytest.approx(meta["results"]["devtest"]["desed"]["PSDS2"], abs=1e-4)
    verdict = sedkit.check_submission(tmp_path / "task4.zip")
    assert verdict.ok and verdict.format == "2022"
    assert "that DESED lacks" in "".join(verdict.notices)


def test_a_desed_model_gets_all_2024_classes_and_the_2024_rules(entry, untrained, tmp_path, caplog):
    untrained(DESED_CLASSES).save(tmp_path / "m")
    systems = [{"models": tmp_path / "m"}]
    folder, _ = built(entry, tmp_path, format=2024, devtest=None, systems=systems)
    scores = read_scores(folder / "Last_Place_task4_1_run3.output")
    assert len(scores.classes) == 27 and not scores.values[:, 10:].any()
    for lack in ("report", "2200", "mPAUC"):
        assert lack in "".join(sedkit.check_submission(tmp_path).problems) and lack in caplog.text
    assert "equal runs" in caplog.text


def test_mpauc_is_measured_on_confident_labels(entry, untrained, tmp_path):
    model, clips = untrained(("car", "announcement")), sorted(entry["audio"].glob("*.wav"))
    model.save(tmp_path / "m")
    rows = [f"{clip.name}\t0\t1\tcar\t{0.9 if n % 2 else 0.2}\n" for n, clip in enumerate(clips)]
    (tmp_path / "l.tsv").write_text(
        "filename\tonset\toffset\tevent_label\tconfidence\n" + "".join(rows)
    )
    maestro = {"audio": entry["audio"], "labels": tmp_path / "l.tsv"}
    systems = [{"models": tmp_path / "m"}]
    _, meta = built(entry, tmp_path, format=2024, devtest=None, maestro=maestro, systems=systems)
    truth = sedkit.Events.from_clips(
        {c.name: [(0, 1, "car")] * (n % 2) for n, c in enumerate(clips)}
    )
    expected = sedkit.score(model.predict(clips), truth).mpauc
    assert meta["results"]["devtest"]["maestro"]["mPAUC"] == pytest.approx(expected, abs=1e-4)


def test_csv_is_the_models_events(entry, trained, tmp_path):
    sedkit.submit(entry | {"format": "csv"}, tmp_path)
    events = read_labels(tmp_path / "Last_Place_task4_1.csv").events
    expected = sedkit.load(trained / "model").detect(entry["audio"])
    assert events.clips == expected.clips
    np.testing.assert_allclose(np.sort(events.onset), np.sort(expected.onset))


def test_a_templates_keys_are_filled_and_its_example_values_dropped(entry, tmp_path):
    (tmp_path / "t.yaml").write_text(EXAMPLE)
    system = entry["systems"][0] | {"template": tmp_path / "t.yaml", "training_energy": 0.5}
    system["meta"] = {"system.description.input_channels": "mono"}
    _, meta = built(entry, tmp_path / "a", authors=None, systems=[system])
    complexity, overall = meta["system"]["complexity"], meta["results"]["development_dataset"]
    assert complexity["macs"] > 1e6 and "MACS" not in complexity
    assert complexity["energy"] == {"training": 0.5, "baseline": {"devtest": None}}
    assert overall["overall"]["F-score"] is None and overall["overall"]["PSDS1"] not in (0.9, None)
    assert meta["submission"]["authors"] == [] and meta["submission"]["name"] == "System 1"
    assert meta["system"]["description"]["acoustic_features"] == "spectrogram"
    assert meta["system"]["description"]["input_channels"] == "mono"

    own = EXAMPLE.replace("Example_Organisers", "Last_Place").replace("The baseline", "Ours")
    (tmp_path / "t.yaml").write_text(own)
    _, meta = built(entry, tmp_path / "b", authors=None, devtest=None, systems=[system])
    assert meta["results"]["development_dataset"]["overall"] == {"PSDS1": 0.9, "F-score": 40.1}
    assert meta["submission"]["authors"][0]["lastname"] == "B"


def test_the_bundled_entry_builds_four_systems(entry, trained, tmp_path):
    bundled = yaml.safe_load((BUNDLED / "submission/entry.yaml").read_text())
    systems = [system | {"models": trained / "model"} for system in bundled["systems"]]
    changes = {"audio": entry["audio"], "devtest": None, "energy": False, "systems": systems}
    verdict = sedkit.check_submission(sedkit.submit(bundled | changes, tmp_path))
    assert verdict.ok and len(verdict.systems) == 4


def test_bad_entries_are_refused_and_leave_nothing(entry, tmp_path):
    system = entry["systems"][0]
    for changes, message in [
        ({"autors": []}, "Did you mean 'authors'"),
        ({"systems": [system | {"nme": "x"}]}, "Did you mean 'name'"),
        ({"format": 2021}, "format: Input should be"),
        ({"team": "../up_x"}, "Lastname_Institute"),
        ({"report": entry["devtest"]["labels"]}, "is no PDF"),
        ({"systems": [{"models": "nowhere"}]}, "nowhere does not exist"),
        ({"systems": [system | {"name": "My baseline"}]}, "may not contain 'baseline'"),
        ({"authors": [{"firstname": "A", "lastname": "B"}]}, "corresponding"),
        ({"format": 2022, "systems": [{"models": [system["models"]] * 2}]}, "has one run"),
    ]:
        with pytest.raises(InputError, match=message):
            sedkit.submit(entry | changes, tmp_path)
    assert not list(tmp_path.iterdir())


def test_force_never_drops_a_file_added_by_hand(entry, tmp_path):
    (tmp_path / "task4a").mkdir()
    (tmp_path / "task4a/report.pdf").write_text("%PDF-")
    with pytest.raises(InputError, match=r"report\.pdf, which would be lost"):
        sedkit.submit(entry, tmp_path, force=True)


def test_energy_is_measured_offline_whatever_codecarbons_config(entry, tmp_path, monkeypatch):
    pytest.importorskip("codecarbon")
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError("no network")

    for owner, name in ((socket.socket, "connect"), (socket, "getaddrinfo")):
        monkeypatch.setattr(owner, name, refuse)
    monkeypatch.setattr("requests.Session.request", refuse)
    monkeypatch.setenv("CODECARBON_OUTPUT_METHODS", "api,prometheus")
    monkeypatch.setenv("CODECARBON_EMISSIONS_ENDPOINT", "unused")
    monkeypatch.setenv("CODECARBON_ELECTRICITYMAPS_API_TOKEN", "unused")
    folder, meta = built(entry, tmp_path, energy=True, devtest=None)
    energy = meta["system"]["energy_consumption"]
    assert energy["evaluation"] > 0 and energy["training"] is None
    assert len(list(folder.glob("*.csv"))) == 1 and not attempts


def test_the_baselines_size_is_as_published(untrained):
    model = untrained(DESED_CLASSES, {"type": "crnn"}, {"type": "detection"}, seconds=10)
    assert count_parameters(model) == 1_112_420
    assert count_macs(model) == pytest.approx(930.902e6, rel=0.002)


class Plain(Encoder):
    def __init__(self, *, layer: str):
        super().__init__()
        self.sample_rate, self.hop, self.dim = 80, 8, 8
        self.layer = {
            "lstm": nn.LSTM(8, 8, batch_first=True),
            "gru": nn.GRU(8, 8, batch_first=True),
            "attention": nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
        }[layer].requires_grad_(False)

    def body(self, features):
        output = self.layer(features.view(len(features), -1, 8))
        return output[0] if isinstance(output, tuple) else output


@pytest.mark.parametrize(
    ("layer", "per_frame"),
    [("lstm", 4 * 2 * 64), ("gru", 3 * 2 * 64), ("attention", 4 * 64 + 2 * 20 * 8 + 2 * 128 + 64)],
)
def test_macs_of_fused_layers_equal_a_count_by_hand(untrained, monkeypatch, layer, per_frame):
    monkeypatch.setattr("sedkit.models.encoders.Plain", Plain, raising=False)
    head = {"type": "detection", "rnn_layers": 0, "pooling": "linear_softmax"}
    model = untrained(("a",), {"type": "sedkit.models.encoders:Plain", "layer": layer}, head)
    assert count_macs(model) == 100 * (per_frame + 8)
    assert count_macs(sedkit.ensemble([model, model])) == 200 * (per_frame + 8)


def test_a_frozen_pretrained_encoder_counts_too(untrained):
    pytest.importorskip("transformers")
    head = {"type": "detection", "rnn_layers": 0, "pooling": "linear_softmax"}
    model = untrained(("a",), tiny_hf("whisper"), head, seconds=10)
    convolutions, block = 1000 * 80 * 16 * 3 + 500 * 16 * 16 * 3, 500 * (8 * 256 + 2 * 500 * 16)
    assert count_macs(model) == pytest.approx(convolutions + 3 * block, rel=0.05)
