import numpy as np
import pytest
from scipy import ndimage

from sedkit import Events, InputError, Scores
from sedkit.core.events import Event
from sedkit.metrics import event_f1
from sedkit.postprocess import PostProcessing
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
    assert for_scores.median["a"] > 7 == for_scores.median["c"] > for_scores.median["b"]
    assert event_f1(PostProcessing().events(raw), truth).macro == 0
    assert event_f1(for_events.events(raw), truth).macro == pytest.approx(2 / 3)
    assert tune_postprocessing(raw, truth, PostProcessing(), deadline=0)[0] == PostProcessing()
