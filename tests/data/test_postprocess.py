import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

from sedkit import Events, InputError, Scores
from sedkit.core.events import Event
from sedkit.metrics import GRID_2022, event_f1, psds, score
from sedkit.postprocess import PostProcessing
from sedkit.postprocess.judge import Judge
from sedkit.postprocess.tuning import tune_postprocessing


def scores_of(*clips, classes="ab"):
    named = {str(i): (np.arange(len(c) + 1) / 10, np.array(c)) for i, c in enumerate(clips)}
    return Scores.from_clips(list(classes), named)


@pytest.mark.parametrize("length", [1, 2, 3, 4, 7, 28])
def test_median_equals_scipy_on_each_clip(length):
    rng = np.random.default_rng(length)
    clips = [rng.random((frames, 2)) for frames in (30, 5, 1, 16)]
    raw = scores_of(*clips)
    filtered = PostProcessing(median={"a": length, "b": 1}).apply(raw)
    for number, clip in enumerate(clips):
        mirrored = np.pad(clip[:, 0], length, "symmetric")
        expected = ndimage.median_filter(mirrored, length)[length:-length]
        np.testing.assert_array_equal(filtered[str(number)][1].T, [expected, clip[:, 1]])
    np.testing.assert_array_equal(raw.values, np.concatenate(clips))


def test_an_even_median_looks_back_and_takes_the_upper_value():
    raw = scores_of([[0.0], [1], [0], [0]], classes="a")
    assert PostProcessing(median=2).apply(raw).values[:, 0].tolist() == [0, 1, 1, 0]


def test_temperature_divides_logits():
    raw = scores_of([[0, 1], [8 / 9, 0.5]])
    softened = PostProcessing(temperature=3, median=1).apply(raw)
    np.testing.assert_allclose(softened.values, [[0, 1], [2 / 3, 0.5]])


def test_gating_looks_no_further_than_its_reach_or_its_clip():
    raw = scores_of([[0.8], [0.2], [0.2]], [[0.9]], [[0.0]], classes="a")
    gated = PostProcessing(gate=1, median=1).apply(raw).values[:, 0]
    np.testing.assert_allclose(gated**2, [0.8 * 0.68, 0.2 * 0.6, 0.04, 0.81, 0])


def test_lifting_raises_what_is_over_half_of_a_peak_within_reach():
    raw = scores_of([[0.3], [0.5], [0.9], [0.4], [0.1], [0.1]], [[0.06]], classes="a")
    lifted = PostProcessing(median=1, lift=2).apply(raw).values[:, 0]
    np.testing.assert_allclose(lifted, [0.3, 0.86, 0.9, 0.4, 0.1, 0.1, 0.06])


def plain_csebb(scores, half, drop, ratio):
    """The paper's four steps, one frame edge at a time."""
    size = len(scores)
    step = [sum(scores[t : t + half]) - sum(scores[max(t - half, 0) : t]) for t in range(size + 1)]
    boxes, onset = [], None
    for t, (before, now, after) in enumerate(
        zip([-math.inf, *step], step, [*step[1:], math.inf], strict=False)
    ):
        if onset is None and before < now >= after:
            onset = t
        elif onset is not None and before >= now < after:
            boxes.append((onset, t))
            onset = None
    merged = [list(box) for box in boxes[:1]]
    for (a, b), (c, d) in itertools.pairwise(boxes):
        low, high = min(scores[b:c]) + 1e-3, max(scores[a:b] + scores[c:d]) + 1e-3
        if high - low < (drop or math.inf) and high / low < (ratio or math.inf):
            merged[-1][1] = d
        else:
            merged.append([c, d])
    result = np.zeros(size)
    for onset, offset in merged:
        result[onset:offset] = np.mean(scores[onset:offset])
    return result


@pytest.mark.parametrize("half", [1, 3, 8])
@pytest.mark.parametrize(("drop", "ratio"), [(0.3, None), (None, 2), (0.6, 3)])
def test_csebb_equals_the_plain_steps(half, drop, ratio):
    rng = np.random.default_rng(half)
    clips = [rng.integers(0, 9, (n, 1)).repeat(2, 0)[:n] / 8 for n in (60, 1, 2, 5, 33)]
    clips += [np.zeros((7, 1)), np.ones((20, 1)), rng.integers(0, 257, (80, 1)) / 256]
    settings = PostProcessing(median=1, csebb=half, merge_abs=drop, merge_rel=ratio)
    found = settings.apply(scores_of(*clips, classes="a"))
    for number, clip in enumerate(clips):
        expected = plain_csebb(clip[:, 0].tolist(), half, drop, ratio)
        np.testing.assert_allclose(found[str(number)][1][:, 0], expected)


def test_csebb_joins_across_a_shallow_dip_only():
    levels = np.repeat([0, 0.8, 0.5, 0.8, 0, 0.4, 0], 4)[:, None]
    events = PostProcessing(median=1, csebb=2).events(scores_of(levels, classes="a"), 0.1)
    np.testing.assert_allclose([e[:2] for e in events.by_clip()["0"]], [(0.4, 1.6), (2.0, 2.4)])
    np.testing.assert_allclose(events.confidence, [0.7, 0.4])


def test_frames_beyond_the_context_change_nothing():
    settings = PostProcessing(temperature=2, gate={"a": 6, "b": 2}, median=4, lift=3)
    reach, values = settings.context(0.1), np.random.default_rng(0).random((200, 2))
    whole = settings.apply(scores_of(values)).values
    part = settings.apply(scores_of(values[50 - reach : 150 + reach])).values
    np.testing.assert_array_equal(part[reach:-reach], whole[50:150])
    assert reach == 11
    assert PostProcessing(csebb={"a": 0, "b": 3}).context(0.1) is None


def test_events_use_class_thresholds():
    raw = scores_of([[0.4, 0.4], [0.6, 0.6]])
    events = PostProcessing(median=1, threshold={"a": 0.3, "b": 0.6}).events(raw)
    assert events.by_clip() == {"0": [Event(0, 0.2, "a", 0.5)]}
    with pytest.raises(InputError, match="no value for b"):
        PostProcessing(median={"a": 3}).apply(raw)


def test_tuning_smooths_long_events_and_spares_short_and_rare_ones():
    rng, clips, truth = np.random.default_rng(0), [], {}
    for number in range(12):
        clip = np.full((120, 3), 0.02)
        clip[20:100, 0] = np.where(np.arange(80) % 30 // 4 == 4, 0.02, 0.4)
        clip[50:52, 1] = 0.9
        clips.append(clip + rng.random((120, 3)) / 100)
        truth[str(number)] = [Event(2, 10, "a"), Event(5, 5.2, "b")] + [Event(0, 1, "c")] * (
            number == 0
        )
    raw, truth = scores_of(*clips, classes="abc"), Events.from_clips(truth)
    for_scores, for_events = tune_postprocessing(raw, truth, PostProcessing())
    assert for_events.median["a"] > 7 == for_events.median["c"] > for_events.median["b"]
    assert for_scores.median["a"] == 7  # which PSDS1 already finds perfect
    assert psds(for_scores.apply(raw), truth).classes == {"a": 1, "b": 1, "c": 0}
    assert event_f1(PostProcessing().events(raw), truth).macro == 0
    assert event_f1(for_events.events(raw), truth).macro == pytest.approx(2 / 3)
    assert tune_postprocessing(raw, truth, PostProcessing(), deadline=0)[0] == PostProcessing()


def noisy_case(seed, clips=30):
    """One event a clip, in scores of varied height and with slow edges."""
    rng, values, truth = np.random.default_rng(seed), [], {}
    for number in range(clips):
        onset, length = rng.integers(10, 50), rng.integers(10, 30)
        level = np.zeros((100, 1))
        level[onset : onset + length] = rng.uniform(0.2, 1)
        level = ndimage.gaussian_filter1d(level, 2, axis=0) * rng.uniform(0.5, 1, (100, 1))
        values.append((level + rng.random((100, 1)) ** 30 / 2).clip(0, 1))
        truth[str(number)] = [Event(onset / 10, (onset + length) / 10, "a")]
    return scores_of(*values, classes="a"), Events.from_clips(truth)


@pytest.mark.parametrize("method", [None, "median", "csebb"])
def test_tuning_helps_on_other_clips(method):
    start = PostProcessing(median=1)
    for_scores, for_events = tune_postprocessing(*noisy_case(0), start, method=method)
    raw, truth = noisy_case(1)
    assert psds(for_scores.apply(raw), truth).value > psds(raw, truth).value + 0.1
    assert event_f1(for_events.events(raw), truth).macro > 0.2 + (
        event_f1(start.events(raw), truth).macro
    )
    assert (for_events.context(0.1) is None) == (method == "csebb")
    assert method is None or bool(for_scores.csebb) == (method == "csebb")


def test_the_tuners_f1_is_the_scorers(monkeypatch):
    monkeypatch.setattr("sedkit.postprocess.judge.BLUR", 1e-3)
    (raw, truth), settings = noisy_case(2), PostProcessing(median=3)
    f1, threshold = Judge(raw, truth).f1("a", settings)
    every = [event_f1(settings.events(raw, n / 50), truth).macro for n in range(1, 50)]
    assert f1 == pytest.approx(max(every))
    assert f1 == pytest.approx(event_f1(settings.events(raw, threshold), truth).macro)


def test_temperature_is_tuned_where_a_grid_would_miss_the_scores():
    raw, truth = noisy_case(3)
    raw, start = raw.with_values(raw.values / 40), PostProcessing()
    exact, on_grid = (
        tune_postprocessing(raw, truth, start, method="median", grid=grid)[0]
        for grid in (None, GRID_2022)
    )
    assert exact.temperature == 1 < on_grid.temperature
    worse, better = (score(s.apply(raw), truth, grid=GRID_2022).psds1 for s in (exact, on_grid))
    assert better > worse


def test_tuning_stops_before_its_deadline_with_what_it_has(monkeypatch):
    clock = itertools.count()
    monkeypatch.setattr("sedkit.postprocess.judge.time", SimpleNamespace(monotonic=clock.__next__))
    start = PostProcessing(median=1)
    for_scores, for_events = tune_postprocessing(*noisy_case(0), start, deadline=12)
    assert next(clock) == 13
    assert for_scores.for_class("a") != start == for_events.for_class("a")


def test_tuning_keeps_the_settings_of_a_class_that_is_never_detected():
    raw, truth = noisy_case(0)
    start = PostProcessing(median=3, threshold=0.3)
    assert tune_postprocessing(raw.with_values(raw.values * 0), truth, start) == (start, start)
