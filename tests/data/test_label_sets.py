import shutil

import pytest
from factories import cli, options, write_noise

import sedkit


def make_set(folder, files, first_seed=0, beside=False):
    """`files` maps each recording to the text of its label file, or to None."""
    labels = folder if beside else folder.with_name(f"{folder.name}_labels")
    for seed, (name, text) in enumerate(files.items(), first_seed):
        write_noise(folder / f"{name}.wav", 4, seed, 2000)
        if text is not None:
            (labels / name).parent.mkdir(parents=True, exist_ok=True)
            (labels / f"{name}.txt").write_text(text.replace("|", "\t"))
    return {"audio": folder, "labels": labels}


def named(prefix, data):
    return {f"{prefix}_{key}": value for key, value in data.items()}


def ids(clips):
    return [clip.id for clip in clips]


@pytest.mark.parametrize("beside", [False, True])
def test_a_recording_without_a_label_file_is_unlabelled(tmp_path, beside):
    files = {"x/a": "1|2|owl", "y/a": "0|1|jay", "z/a": None, "quiet": ""}
    data = make_set(tmp_path / "train", files, beside=beside)
    corpus = sedkit.check(**({"labels": data["labels"]} if beside else data))
    labels = {clip.id: set(clip.labels) for clip in corpus.strong}
    assert labels == {"x/a.wav": {"owl"}, "y/a.wav": {"jay"}, "quiet.wav": set()}
    assert ids(corpus.unlabelled) == ["z/a.wav"] and corpus.unlabelled[0].events is None
    assert corpus.strong[0].known is None and corpus.strong[0].confidences is None
    assert ids(sedkit.check(**data, unlabelled=tmp_path / "train/z").unlabelled) == ["a.wav"]


def test_development_recordings_never_join_the_unlabelled_pool(tmp_path):
    data = make_set(tmp_path / "all", {"a": "1|2|owl", "dev": None, "free": None})
    (tmp_path / "dev.txt").write_text("1\t2\towl")
    corpus = sedkit.check(**data, val_labels=tmp_path / "dev.txt")
    assert ids(corpus.unlabelled) == ["free.wav"] and not corpus.leaks
    shutil.copy(tmp_path / "all/dev.wav", tmp_path / "all/copy.wav")
    corpus = sedkit.check(**data, val_labels=tmp_path / "dev.txt")
    assert ids(corpus.unlabelled) == ["free.wav"] and "copy.wav" in corpus.leaks[0]


def test_one_label_file_goes_with_the_only_recording(tmp_path):
    (tmp_path / "Labels 1.txt").write_text("0.1\t0.2\towl")
    audio = write_noise(tmp_path / "dawn.wav")
    assert ids(sedkit.check(audio=audio, labels=tmp_path / "Labels 1.txt").strong) == ["dawn.wav"]
    write_noise(tmp_path / "dusk.wav")
    with pytest.raises(sedkit.InputError, match="Name each label file after its recording"):
        sedkit.check(audio=tmp_path, labels=tmp_path / "Labels 1.txt")


def test_class_folders_may_hold_other_files(tmp_path):
    write_noise(tmp_path / "cat/1.wav"), (tmp_path / "testing_list.txt").write_text("cat/1.wav")
    assert sedkit.check(labels=tmp_path).weak[0].tags == ("cat",)


CAFE = "0|2|people talking|0.4\n1|3|children voices|0.8\n0|1|dog_bark|0.6\n3|4|car|0.1"


def test_maestro_beside_desed(tmp_path):
    desed = make_set(
        tmp_path / "desed", {"a": "0|1|Speech\n1|2|Dishes\n2|3|Dog\n3|4|Cat", "u": None}
    )
    soft = named("soft", make_set(tmp_path / "maestro", {"cafe": CAFE}, 5))
    dev = named("val", make_set(tmp_path / "dev", {"d": "0|1|Cat"}, 9))
    corpus = sedkit.check(**desed, **soft, **dev)
    own = {"people talking", "children voices", "car"}
    assert set(corpus.classes) == own | {"Speech", "Dishes", "Dog", "Cat"}
    for clip in corpus.strong + corpus.unlabelled + corpus.development:
        assert clip.known == {"Speech", "Dishes", "Dog", "Cat"}
    (clip,) = corpus.training["soft"]
    assert clip.known == own | {"Speech", "Dishes", "Dog"}
    pairs = zip(clip.events, clip.confidences, strict=True)
    assert [(*event[:3], level) for event, level in pairs if event.label not in own] == [
        (0, 1, "Dog", 0.6),
        (0, 1, "Speech", 0.4),
        (1, 3, "Speech", 0.8),
    ]


def test_another_soft_set_knows_only_its_own_classes(tmp_path):
    desed = make_set(tmp_path / "desed", {"a": "0|1|Speech\n1|2|Dog"})
    soft = make_set(tmp_path / "soft", {"b": "0|1|announcement|0.7\n0|1|train|0.2"}, 5)
    assert sedkit.check(**desed, **named("soft", soft)).soft[0].known == {"announcement", "train"}


def test_soft_labels_are_hard_in_development_and_excerpts_stay_together(tmp_path):
    text = "0|1|car|0.6\n1|2|car|0.9\n2|3|car|0.5"
    files = {f"r{i}-000{j}00-001{j}00": text for i in range(6) for j in range(2)}
    corpus = sedkit.check(**named("soft", make_set(tmp_path / "soft", files)))
    assert len(corpus.soft) == 10 and len({clip.group for clip in corpus.development}) == 1
    assert corpus.soft[0].confidences == (0.6, 0.9, 0.5)
    for clip in corpus.development:
        assert clip.events == ((0, 2, "car", 1),) and clip.confidences is None


def test_check_shows_hours_events_and_durations_per_class(tmp_path):
    data = make_set(tmp_path / "train", {"a": "0|0.08|owl\n1|2|owl", "b": "0|4|owl"})
    header, row = cli("check", *options(data)).stdout.splitlines()[-2:]
    assert header.split()[:4] == ["class", "events", "hours", "shortest"]
    assert row.split() == ["owl", "3", "0.001", "0.08", "1.00", "4.00", "0", "0"]
