import json
import os
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile
from detectors import ENCODERS, assert_same_events, sound, untrained
from factories import cli

import sedkit
from sedkit.core import audio as decoding
from sedkit.core.locks import exclusive
from sedkit.formats.labels import read_labels
from sedkit.formats.scores import read_scores
from sedkit.inference import predict as jobs
from sedkit.inference.classifier import Classifier
from sedkit.inference.outputs import FORMATS, Output
from sedkit.models.network import Network


@pytest.fixture(scope="module")
def model():
    return untrained(padding="repeat", stitch="fade")


@pytest.fixture
def audio(tmp_path):
    for seed, name in enumerate(["a.wav", "b.flac", "site/a.wav", "z.wav"]):
        (tmp_path / "audio" / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(tmp_path / "audio" / name, sound(3 + 4 * seed, 8000, seed), 8000)
    return tmp_path / "audio"


@pytest.fixture
def computed(monkeypatch):
    """One entry for each recording that has been predicted."""
    calls, write = [], Output.write_part
    monkeypatch.setattr(Output, "write_part", lambda *given: calls.append(write(*given)))
    return calls


def assert_complete(model, audio, output, format):
    if format in ("scores", "store"):
        found, expected = read_scores(output), model.predict(audio)
        np.testing.assert_allclose(found.values, expected.values, atol=1e-5)
        np.testing.assert_allclose(found.edges, expected.edges, atol=1e-6)
    else:
        found, expected = read_labels(output).events, model.detect(audio)
        assert len(found.clips) == len(expected.clips) and len(expected) > 5
        for column in ("clip", "onset", "offset", "label"):
            np.testing.assert_allclose(getattr(found, column), getattr(expected, column), atol=1e-6)


def contents(path):
    return {file: file.read_bytes() for file in (path, *path.rglob("*")) if file.is_file()}


@pytest.mark.parametrize("format", FORMATS)
def test_long_and_short_recordings_in_every_format(model, audio, format, tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "GROUP_SECONDS", 10.0), monkeypatch.setattr(decoding, "BLOCK", 9000)
    monkeypatch.setattr("sedkit.inference.outputs.BATCH", 2)
    output = sedkit.predict(model, audio, tmp_path / f"out.{format}", format)
    assert_complete(model, audio, output, format)
    assert set(tmp_path.iterdir()) == {audio, output}
    if format == "csv":
        assert_same_events(
            read_labels(output).events.by_clip()["z.wav"], model.detect(audio).by_clip()["z.wav"]
        )


@pytest.mark.parametrize("format", ["tsv", "store"])
def test_memory_does_not_grow_with_length(model, format, tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "GROUP_SECONDS", 10.0), monkeypatch.setattr(decoding, "BLOCK", 9000)
    peaks = []
    for seconds in (40, 40, 400):
        soundfile.write(tmp_path / "x.wav", sound(seconds), 4000)
        tracemalloc.start()
        sedkit.predict(model, tmp_path / "x.wav", tmp_path / "out", format, force=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


@pytest.mark.parametrize("format", ["tsv", "raven", "scores"])
def test_bad_files_are_skipped_and_a_rerun_does_the_rest(model, audio, format, tmp_path, computed):
    whole, output = (audio / "b.flac").read_bytes(), tmp_path / "out"
    (audio / "b.flac").write_bytes(whole[: len(whole) // 2])
    (audio / "text.wav").write_text("not audio"), (audio / "gone.wav").symlink_to("nowhere")
    with pytest.raises(jobs.SkippedFiles, match="3 of 6") as caught:
        sedkit.predict(model, audio, output, format)
    assert set(caught.value.reasons) == {"b.flac", "text.wav", "gone.wav"}
    assert_complete(model, [audio / n for n in ("a.wav", "site/a.wav", "z.wav")], output, format)
    with pytest.raises(sedkit.InputError, match="already exists"):  # another job's results
        sedkit.predict(model, audio, output, format, raw=True)
    (audio / "b.flac").write_bytes(whole), (audio / "text.wav").unlink()
    (audio / "gone.wav").unlink(), soundfile.write(audio / "z.wav", sound(2), 4000)
    computed.clear()
    sedkit.predict(model, audio, output, format)
    assert len(computed) == 2
    assert_complete(model, audio, output, format)


def test_a_rerun_keeps_edits_and_the_rows_of_other_recordings(model, audio, tmp_path):
    (audio / "text.wav").write_text("not audio")
    model.save(tmp_path / "model")
    result = cli("predict", tmp_path / "model", audio, "-o", tmp_path / "out.tsv")
    assert result.exit_code == 1 and "text.wav: cannot be read" in result.stderr
    with pytest.raises(sedkit.InputError, match="already exists"):
        sedkit.predict(model, audio / "a.wav", tmp_path / "out.tsv")
    with (tmp_path / "out.tsv").open("a") as file:
        file.write("a.wav\t0\t1\tmine\n")
    with pytest.raises(sedkit.InputError, match="already exists"):
        sedkit.predict(model, audio, tmp_path / "out.tsv")


def test_label_files_go_beside_audio_but_never_over_a_users(model, audio):
    (audio / "z.txt").write_text("")
    with pytest.raises(sedkit.InputError, match=r"z\.txt: already exists"):
        sedkit.predict(model, audio, audio, "audacity")
    assert not (audio / "a.txt").exists()
    (audio / "z.txt").unlink()
    assert_complete(model, audio, sedkit.predict(model, audio, audio, "audacity"), "audacity")


def test_force_leaves_no_earlier_scores(model, audio, tmp_path):
    output = sedkit.predict(model, audio, tmp_path / "out", "scores")
    sedkit.predict(model, audio / "z.wav", output, "scores", force=True)
    assert read_scores(output).clips == ("z",)


def test_two_jobs_cannot_share_an_output(model, audio, tmp_path):
    with exclusive(tmp_path / ".sedkit-out.unfinished"):  # noqa: SIM117
        with pytest.raises(sedkit.InputError, match="another process"):
            sedkit.predict(model, audio, tmp_path / "out")


@pytest.mark.parametrize("format", ["tsv", "scores"])
def test_shards_make_the_whole(model, audio, format, tmp_path):
    model.save(tmp_path / "model")
    command = "predict", tmp_path / "model", audio, "-o", tmp_path / "out/x", "--format", format
    for shard in ("3/3", "1/3", "2/3"):
        assert cli(*command, "--shard", shard).exit_code == 0
    assert "Count from 1/N" in cli(*command, "--shard", "0/3").stderr
    if format == "scores":
        assert_complete(model, audio, tmp_path / "out/x", format)
    else:
        for part in list((tmp_path / "out").iterdir()):
            part.rename(part.with_suffix(".tsv"))
        assert sedkit.score(tmp_path / "out", model.detect(audio)).event_f1.micro == 1


def test_odd_names_stay_text_and_inside_the_folder(model, tmp_path):
    names = ["../up", "/root", "=1+1", "n" * 250]
    with pytest.raises(jobs.SkippedFiles, match="1 of 4"):
        sedkit.predict(
            model, dict.fromkeys(names, sound(1)), tmp_path / "o", "raven", sample_rate=4000
        )
    assert set(read_labels(tmp_path / "o").events.clips) == {"up", "root", "=1+1"}
    sedkit.predict(model, {" =A1": sound(1)}, tmp_path / "o.csv", sample_rate=4000)
    assert (tmp_path / "o.csv").read_text().splitlines()[1].startswith("' =A1,")


def test_a_classifier_writes_one_row_for_each_recording(audio, tmp_path, computed):
    network = Network(ENCODERS["quick"], {"type": "classification"}, ("no", "0")).eval()
    changes = {"kind": "classifier", "classes": network.classes, "head": network.head_settings}
    model = Classifier(network, untrained().card.model_copy(update=changes))
    expected = model.classify(audio)
    (audio / "text.wav").write_text("not audio")
    with pytest.raises(jobs.SkippedFiles):
        sedkit.predict(model, audio, tmp_path / "out.json")
    (audio / "text.wav").unlink()
    rows = json.loads(sedkit.predict(model, audio, tmp_path / "out.json").read_text())
    assert rows == [pytest.approx(row, abs=1e-5) for row in expected.to_dict("records")]
    assert len(computed) == 4
    with pytest.raises(sedkit.InputError, match="Choose tsv, csv or json"):
        sedkit.predict(model, audio, tmp_path / "out", "raven")


# One process imports torch, and forks one that fails for each request on its standard input.
FAILING = """
import os, resource, signal, sys, torch
torch.set_num_threads(1)
import pyarrow.csv, scipy.ndimage
from sedkit.cli import main
from sedkit.inference import predict
predict.GROUP_SECONDS = 10.0
for line in sys.stdin:
    how, amount, *arguments = line.rstrip().split("|")
    if not os.fork():
        left = [int(amount)]
        def count(event, _):
            left[0] -= event == "os.rename"
            if event == "os.rename" and not left[0]:
                os.kill(os.getpid(), signal.SIGKILL)
        if how == "kill":
            sys.addaudithook(count)
        else:
            resource.setrlimit(resource.RLIMIT_FSIZE, (left[0], left[0]))
        sys.stdout = sys.stderr = message = __import__("io").StringIO()
        try:
            main(arguments)
        except SystemExit as end:
            os.write(1, repr(message.getvalue()).encode())
            os._exit(end.code)
    print("|", os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.fixture(scope="module")
def failing():
    """Run a command that is killed before its n-th rename, or whose files cannot pass n bytes."""
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", FAILING], **pipes) as server:

        def run(*request):
            print(*request, sep="|", file=server.stdin, flush=True)
            message, _, status = server.stdout.readline().rpartition("|")
            return int(status), message

        yield run


@pytest.mark.parametrize("format", ["tsv", "scores"])
def test_a_job_killed_at_any_step_resumes(model, audio, format, tmp_path, failing, computed):
    model.save(tmp_path / "model")
    redone = []
    for moment in range(1, 20):
        output = tmp_path / str(moment) / "out"
        command = "predict", tmp_path / "model", audio, "-o", output, "--format", format
        status, _ = failing("kill", moment, *command)
        if status != -signal.SIGKILL:
            break
        before = contents(output)
        computed.clear()
        assert cli(*command).exit_code == 0
        redone.append(len(computed))
        assert before.items() <= contents(output).items()
        assert_complete(model, audio, output, format)
        assert list(output.parent.iterdir()) == [output]
    assert status == 0 and redone == sorted(redone, reverse=True) and set(redone) == {0, 1, 2, 3, 4}


@pytest.mark.parametrize(("format", "room"), [("store", 9000), ("scores", 9000)])
def test_a_full_disk_leaves_earlier_results_whole(
    model, audio, format, room, tmp_path, failing, computed
):
    model.save(tmp_path / "model")
    output = sedkit.predict(model, audio, tmp_path / "out", format, raw=True)
    before = contents(output)
    command = "predict", tmp_path / "model", audio, "-o", output, "--format", format, "--force"
    status, message = failing("fill", room, *command)
    assert status == 1 and "the same command does the rest" in message
    assert contents(output) == before
    computed.clear()
    assert cli(*command).exit_code == 0 and len(computed) < 4
    assert_complete(model, audio, output, format)
