from itertools import repeat

import numpy as np
import pytest
from detectors import assert_same_events, sound, untrained

import sedkit
from sedkit import InputError
from sedkit.core.audio import AudioInfo
from sedkit.inference import rolling
from sedkit.inference.stream import Stream

MODELS = {
    "quick": {"padding": "repeat", "stitch": "fade"},
    "half": {"padding": "repeat", "stitch": "fade", "overlap": 0.7},
    "crnn": {"encoder": "crnn"},
    "abutting": {"encoder": "crnn", "overlap": 0},
}


def fed(stream, audio, seed=0):
    """Each update with the seconds of audio before its chunk."""
    cuts = np.sort(np.random.default_rng(seed).integers(0, len(audio) + 1, 60))
    chunks = zip([0, *cuts], np.split(audio, cuts), strict=True)
    updates = [(start / stream.sample_rate, stream.feed(chunk)) for start, chunk in chunks]
    return [*updates, (len(audio) / stream.sample_rate, stream.finish())]


@pytest.mark.parametrize("rate", [4000, 11025])
@pytest.mark.parametrize("kind", [*MODELS, "ensemble"])
def test_a_stream_matches_the_whole_recording_within_its_delay(kind, rate):
    model = untrained(**MODELS.get(kind, {}))
    if kind == "ensemble":
        model = sedkit.ensemble([untrained("crnn"), model], weights=[1, 200])
    for seed, seconds in enumerate([0.003, 0.6, 1, 1.001, 1.8, 1.83, 2.59, 9.37]):
        audio, stream = sound(seconds, rate, seed), Stream(model, rate)
        updates = fed(stream, audio, seed)
        edges, values = model.predict(audio, rate)["0"]
        assert np.concatenate([[0], *(u.edges[1:] for _, u in updates)]).tolist() == edges.tolist()
        np.testing.assert_allclose(np.vstack([u.scores for _, u in updates]), values, atol=1e-5)
        events = [event for _, update in updates for event in update.events]
        assert_same_events(events, model.detect(audio, rate).by_clip()["0"])
        waits = [before - u.edges[0] for before, u in updates if len(u.scores)]
        assert max(waits) <= stream.score_delay
        ends = [before - event.offset for before, u in updates for event in u.events]
        assert max(ends, default=0) <= stream.delay < stream.score_delay
    assert len(events) > 3 and max(waits) > 0.7 * stream.score_delay


def test_an_event_is_ongoing_until_it_ends():
    stream = Stream(untrained(), 4000, threshold=0, raw=True)
    update = stream.feed(np.stack([sound(5)] * 2, 1))
    assert not update.events and {event.label for event in update.ongoing} == {"a", "b"}
    last = stream.finish()
    assert [event[:2] for event in last.events] == [(0, 5)] * 2 and not last.ongoing
    with pytest.raises(InputError, match="finished"):
        stream.feed(sound(1))


def test_a_reused_buffer_and_an_empty_stream():
    model, audio, buffer = untrained(), sound(3), np.zeros(400, "float32")
    stream, scores = Stream(model, 4000), []
    for chunk in np.split(audio, 30):
        buffer[:] = chunk
        scores.append(stream.feed(buffer).scores)
    scores.append(stream.finish().scores)
    np.testing.assert_allclose(np.vstack(scores), model.predict(audio, 4000).values, atol=1e-5)
    assert Stream(model, 8000).finish().scores.shape == (0, 2)


def test_unbounded_post_processing_gets_a_wide_context(monkeypatch):
    monkeypatch.setattr(rolling, "FAR", 5.0)
    model, audio = untrained(smoothing={"median": 1, "csebb": 3, "merge_rel": 1.001}), sound(30)
    events = [event for _, update in fed(Stream(model, 4000), audio) for event in update.events]
    assert_same_events(events, model.detect(audio, 4000).by_clip()["0"])
    assert len(events) > 10


def test_times_are_exact_in_the_tenth_hour():
    model = untrained("crnn")
    windows = model.network.encoder.windows(model.card.window)
    info, output = AudioInfo(36000 * 44100 + 1, 44100), np.zeros((windows.frames, 1))
    edges, _ = windows.stitch(info, repeat(output))
    assert edges[500_000] == 32000 and edges[-1] == 36000 + 1 / 44100


@pytest.mark.parametrize("kind", ["quick", "crnn"])
def test_scores_do_not_depend_on_the_batch_and_silence_is_finite(kind):
    model = untrained(**MODELS[kind])
    clips = {"short": sound(0.3), "silent": np.zeros(9000), "loud": 5 * sound(7, seed=1)}
    together = model.predict(clips, 4000)
    for name, audio in clips.items():
        np.testing.assert_allclose(together[name][1], model.predict(audio, 4000).values, atol=1e-6)
    assert np.isfinite(together.values).all()
