import shutil

import numpy as np
import pytest
import soundfile
import soxr
from factories import cli, options, write_noise

import sedkit
from sedkit.core import audio

HEADER = "filename\tonset\toffset\tevent_label"


def make_set(folder, count, first_seed=0, label=lambda i: "a", group=None):
    rows = [HEADER + "\tgroup" * bool(group)]
    for i in range(count):
        write_noise(folder / f"{i}.wav", seed=first_seed + i)
        rows.append(f"{i}.wav\t0.1\t0.5\t{label(i)}" + (f"\t{group(i)}" if group else ""))
    folder.with_suffix(".tsv").write_text("\n".join(rows) + "\n")
    return {"audio": folder, "labels": folder.with_suffix(".tsv")}


def as_development(data):
    return {f"val_{key}": value for key, value in data.items()}


def append(data, row):
    with data["labels"].open("a") as file:
        file.write(row + "\n")


def ids(clips):
    return {clip.id for clip in clips}


@pytest.mark.parametrize("suffix", ["wav", "FLAC", "ogg", "mp3", "aiff"])
@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (44100, 2)])
def test_any_format_rate_and_channel_count(tmp_path, monkeypatch, suffix, rate, channels):
    monkeypatch.setattr(audio, "BLOCK", 4000)
    tone = 0.5 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)
    soundfile.write(tmp_path / f"x.{suffix}", np.stack([tone, 0 * tone][:channels], 1), rate)
    whole, _ = soundfile.read(tmp_path / f"x.{suffix}", always_2d=True)
    (tmp_path / f"._x.{suffix}").write_text("left by macOS")
    (path,) = audio.find_audio(tmp_path).values()
    samples = np.concatenate(list(audio.stream_audio(path, 16000)))
    expected = 0.5 / channels * np.sin(2 * np.pi * 440 * np.arange(16000) / 16000)
    np.testing.assert_allclose(samples[500:-500], expected[500:-500], atol=0.1)  # lossy codecs
    np.testing.assert_allclose(samples, soxr.resample(whole.mean(1), rate, 16000), atol=1e-5)


def test_clips_with_no_events_are_kept_and_unlisted_audio_is_not(tmp_path):
    data = make_set(tmp_path / "train", 2, label=["dog", "NA"].__getitem__)
    write_noise(tmp_path / "train/quiet.flac", seed=8), write_noise(tmp_path / "train/other.wav")
    append(data, "quiet.wav\t\t\t")
    corpus = sedkit.check(**data)
    assert corpus.classes == ("NA", "dog") and not corpus.development and not corpus.unlabelled
    assert {c.id: len(c.events) for c in corpus.strong} == {"0.wav": 1, "1.wav": 1, "quiet.flac": 0}


def test_one_folder_per_class(tmp_path):
    write_noise(tmp_path / "cat/1.wav"), write_noise(tmp_path / "dog/1.wav", seed=1)
    corpus = sedkit.check(audio=tmp_path, labels=tmp_path)
    assert {c.id: c.tags for c in corpus.weak} == {"cat/1.wav": ("cat",), "dog/1.wav": ("dog",)}


def test_missing_audio_is_an_error_unless_skipped(tmp_path):
    data = make_set(tmp_path / "train", 3)
    (tmp_path / "train/1.wav").unlink()
    with pytest.raises(sedkit.InputError, match=r"1 of 3 .* 1\.wav"):
        sedkit.check(**data)
    assert ids(sedkit.check(**data, skip_missing=True).strong) == {"0.wav", "2.wav"}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("", "lists no clips"),
        ("0.wav\t\t\t", "name no class"),
        ("0.wav\t100\t500\ta", "must be seconds"),
        ("x.wav\t0\t1\ta", r"lists x\.wav; the folder has 0\.wav"),
    ],
)
def test_useless_tables_are_refused(tmp_path, rows, message):
    data = make_set(tmp_path / "train", 1)
    data["labels"].write_text(f"{HEADER}\n{rows}\n")
    with pytest.raises(sedkit.InputError, match=message):
        sedkit.check(**data)


def test_unreadable_audio_is_named(tmp_path):
    data = make_set(tmp_path / "train", 2)
    (tmp_path / "train/1.wav").write_text("not audio")
    with pytest.raises(sedkit.InputError, match=r"1\.wav: cannot be read"):
        sedkit.check(**data)


def test_copies_of_development_and_test_recordings_are_never_trained_on(tmp_path):
    data, dev = make_set(tmp_path / "train", 5), make_set(tmp_path / "dev", 3, first_seed=10)
    samples, _ = soundfile.read(tmp_path / "train/1.wav")
    shutil.copy(tmp_path / "train/0.wav", tmp_path / "dev/2.wav")
    write_noise(tmp_path / "test/3.wav", seed=20)  # only the name is the same
    soundfile.write(tmp_path / "test/1.ogg", soxr.resample(samples, 16000, 44100), 44100)
    soundfile.write(
        tmp_path / "test/renamed.flac", *soundfile.read(tmp_path / "train/2.wav", dtype="int16")
    )
    write_noise(tmp_path / "pool/a.wav", seed=10), write_noise(tmp_path / "pool/b.wav", seed=30)
    data |= as_development(dev) | {"test_audio": tmp_path / "test", "unlabelled": tmp_path / "pool"}
    corpus = sedkit.check(**data)
    assert ids(corpus.strong) == {"3.wav", "4.wav"} and ids(corpus.unlabelled) == {"b.wav"}
    result = cli("check", *options(data))
    assert result.exit_code == 1 and "renamed.flac" in result.stderr


def test_the_training_set_cannot_be_the_development_set(tmp_path):
    data = make_set(tmp_path / "train", 3)
    with pytest.raises(sedkit.InputError, match="All training recordings"):
        sedkit.check(**data, **as_development(data))


def test_held_out_groups_leave_every_training_set(tmp_path):
    data = make_set(tmp_path / "train", 24, group=lambda i: f"site{i % 8}")
    weak = tmp_path / "weak.tsv"
    weak.write_text("filename\tevent_labels\n" + "".join(f"{i}.wav\ta\n" for i in range(24)))
    corpus = sedkit.check(**data, weak_labels=weak, unlabelled=data["audio"])
    held = ids(corpus.development)
    assert len(held) == 6
    assert {c.group for c in corpus.development}.isdisjoint(c.group for c in corpus.strong)
    for clips in (corpus.strong, corpus.weak, corpus.unlabelled):
        assert len(clips) == 18 and held.isdisjoint(ids(clips))


def test_holding_out_covers_classes_but_never_takes_most_of_one(tmp_path):
    names = ["once", "twice", "twice", "few", "few", "few", *["many"] * 14]
    corpus = sedkit.check(**make_set(tmp_path / "train", 20, label=names.__getitem__))
    assert {label for clip in corpus.development for label in clip.labels} == {"few", "many"}
    assert corpus.classes == ("few", "many", "once", "twice")


def test_tables_that_differ_in_letter_case_name_one_class(tmp_path):
    data = make_set(tmp_path / "train", 2, label=lambda i: "Dog")
    dev = make_set(tmp_path / "dev", 2, first_seed=5, label=lambda i: "DOG")
    write_noise(tmp_path / "weak/dog/x.wav", seed=9)
    corpus = sedkit.check(**data, **as_development(dev), weak_labels=tmp_path / "weak")
    assert corpus.classes == ("Dog",)
    assert {clip.labels for clip in corpus.weak + corpus.development} == {frozenset({"Dog"})}


def test_digital_silence_in_two_sets_is_no_leak(tmp_path):
    data, dev = make_set(tmp_path / "train", 2), make_set(tmp_path / "dev", 2, first_seed=5)
    for name in ("train", "dev"):
        soundfile.write(tmp_path / name / "0.wav", np.zeros(16000), 16000)
    corpus = sedkit.check(**data, **as_development(dev))
    assert len(corpus.strong) == 2 and not corpus.leaks
