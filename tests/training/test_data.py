from itertools import count, islice

import numpy as np
import pytest
import soundfile
import torch
from factories import write_noise

from sedkit.config import DataConfig, load_config
from sedkit.core.audio import audio_info
from sedkit.core.clips import Clip
from sedkit.core.events import Event
from sedkit.core.prefetch import ahead, map_ahead
from sedkit.core.windows import Windowing
from sedkit.corpora import Corpus
from sedkit.models.network import Network
from sedkit.training import budget, cache
from sedkit.training.data import Sampler, WindowSet, frame_targets, parted
from sedkit.training.suit import suit


def clip_at(path, *events, **known):
    return Clip(path.name, path, audio_info(path), **({"events": events} | known))


def make_cache(folder, padding="repeat"):
    network = Network({"type": "quick"}, {"type": "detection"}, ["a", "b"])
    windows = network.encoder.windows(Windowing(seconds=1, padding=padding))
    return cache.Cache(folder / "cache", network, windows)


def window_set(store, clips, **config):
    cached = store.get(clips, store.windows.training_starts, "audio")
    return WindowSet(cached, store.windows, ["a", "b"], DataConfig(**config))


def test_targets_floor_the_onset_and_ceil_the_offset():
    spans = np.array([[0.1, 0.2, 0], [0.192, 0.256, 1], [0.35, 9, 1]]) / [0.064, 0.064, 1]
    assert frame_targets(spans, 6, 2, "cover").T.tolist() == [
        [0, 1, 1, 1, 0, 0],
        [0, 0, 0, 1, 0, 1],
    ]
    assert frame_targets(spans, 6, 2, "share")[:, 0].tolist() == [0, 0.4375, 1, 0.125, 0, 0]


@pytest.mark.parametrize("padding", ["zeros", "repeat"])
@pytest.mark.parametrize("seconds", [0.43, 1.0, 3.3])
def test_targets_match_the_audio_in_every_window(tmp_path, padding, seconds):
    events = [Event(a, b, "a") for a, b in ((0.1, 0.25), (0.7, 1.9), (3.1, 3.5)) if a < seconds]
    audio = np.zeros(round(seconds * 16000))
    for event in events:
        audio[round(event.onset * 16000) : round(event.offset * 16000)] = 1
    soundfile.write(tmp_path / "x.wav", audio, 16000, "FLOAT")
    clips = [clip_at(tmp_path / "x.wav", *events)]
    batch = window_set(make_cache(tmp_path, padding), clips, targets="share").batch(
        np.arange(np.ceil(seconds), dtype=int)
    )
    filled = batch.inputs.unflatten(1, (25, 640)).mean(2)
    np.testing.assert_allclose(batch.frames[..., 0], filled, atol=1e-5)
    assert batch.tags[:, 0].tolist() == filled.amax(1).ceil().tolist()


def test_nothing_occurs_is_a_label_and_unlabelled_is_not(tmp_path):
    path = write_noise(tmp_path / "x.wav")
    clips = [clip_at(path), clip_at(path, events=None, tags=()), clip_at(path, events=None)]
    batch = window_set(make_cache(tmp_path), clips).batch(np.arange(3))
    groups = {name: rows.tolist() for name, rows in batch.groups().items()}
    assert groups == {"strong": [0], "weak": [1], "unlabelled": [2]}


def test_cache_is_mapped_reused_and_notices_a_changed_file(tmp_path, monkeypatch):
    store, path = make_cache(tmp_path), write_noise(tmp_path / "x.wav")
    request = [clip_at(path)], store.windows.training_starts, "front"
    first = store.get(*request).values
    assert isinstance(first, np.memmap)
    with monkeypatch.context() as patch:
        patch.setattr(cache, "stream_audio", None)
        np.testing.assert_array_equal(store.get(*request).values, first)
    write_noise(path, seed=1)
    assert not np.array_equal(store.get(*request).values, first)


def test_an_entry_cut_short_by_a_deadline_is_not_taken_for_whole(tmp_path):
    store, clips = make_cache(tmp_path), [clip_at(write_noise(tmp_path / "x.wav", 70))]
    assert len(store.get(clips, store.windows.training_starts, "front", deadline=0).places) < 70
    assert len(store.get(clips, store.windows.training_starts, "front").places) == 70


def test_sampler_caps_batches_and_goes_through_each_set(tmp_path):
    store = make_cache(tmp_path)
    clips = [clip_at(write_noise(tmp_path / f"{i}.wav", seed=i)) for i in range(8)]
    sets = {"strong": window_set(store, clips[:6]), "weak": window_set(store, clips[6:])}
    sampler = Sampler(sets, {"strong": 2, "weak": 12}, seed=0)
    assert (len(sampler.stored(1)), sampler.steps_per_epoch()) == (4, 1)
    assert next(sampler.batches(3, torch.device("meta"))).inputs.is_meta
    seen = [x for step in range(1, 7) for x in sampler.stored(step).inputs[:2, 0].tolist()]
    assert len(set(seen[:6])) == len(set(seen[6:])) == 6 and seen[:6] != seen[6:]


def test_rare_classes_and_scarce_events_are_repeated(tmp_path):
    path, rare = write_noise(tmp_path / "x.wav", 50), Event(40.2, 40.4, "b")

    def repeats(balance, *events):
        pool = window_set(make_cache(tmp_path), [clip_at(path, *events)], balance=balance).pool
        return np.bincount(pool).tolist()

    assert repeats(0.5, Event(0, 25, "a"), rare) == [1] * 40 + [5] + [1] * 9
    assert repeats(0.5, Event(0, 2, "a")) == [12] * 2 + [1] * 48
    assert repeats(0, rare) == repeats(0.5) == [1] * 50


@pytest.mark.parametrize(
    ("rate", "length", "seconds", "expected"),
    [(48000, 0.08, 30, (0.01, 2.5)), (16000, 3.0, 30, (0.04, 10)), (8000, 0.5, 4, (0.04, 4))],
)
def test_the_default_suits_the_data(tmp_path, rate, length, seconds, expected):
    clip = clip_at(write_noise(tmp_path / "x.wav", seconds, rate=rate), Event(0, length, "a"))
    corpus = Corpus(("a",), [clip], [], [], [], [])
    config = suit(load_config(), corpus)
    assert config.encoder["sample_rate"] == rate
    assert (config.encoder["frame_step"], config.window.seconds) == expected
    assert (
        suit(load_config("quick", ["encoder.frame_step=0.1"]), corpus).encoder["frame_step"] == 0.1
    )


def test_a_time_budget_stretches_over_what_is_left_for_training(monkeypatch):
    monkeypatch.setattr(budget.time, "monotonic", lambda: 1050.0)
    timed = budget.Budget(None, 100, started=1000, reserve=10, began=10)
    assert (timed.done(1), timed.done(1, step_seconds=40)) == (0.5, 1)
    timed.steps = 4
    assert (timed.done(1), timed.done(3)) == (0.5, 0.75)


def test_close_events_are_parted_and_others_left_alone():
    spans = [[0, 8, 0], [8, 16, 0], [17, 18, 0], [30, 40, 0], [39, 45, 0], [16.5, 20, 1]]
    expected = [[0, 7, 0], [9, 15.5, 0], [17.25, 18, 0], [30, 40, 0], [39, 45, 0], [16.5, 20, 1]]
    assert parted(np.array(spans[::-1], float), 2).tolist() == expected
    assert parted(np.zeros((0, 4)), 2).shape == (0, 4)


def test_reading_ahead_keeps_the_order_and_passes_errors_on():
    assert list(islice(map_ahead(lambda n: n * n, count(), 3), 6)) == [0, 1, 4, 9, 16, 25]
    assert list(map_ahead(str, range(2), 4)) == ["0", "1"]
    assert list(ahead(iter([0, "", 2]))) == [0, "", 2]
    items = ahead(1 / n for n in (2, 0))
    assert next(items) == 0.5
    with pytest.raises(ZeroDivisionError):
        next(items)
