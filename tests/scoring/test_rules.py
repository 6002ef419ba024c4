"""Cases worked by hand, above all where the published scorers disagree or are wrong."""

import numpy as np
import pytest
from scoring.cases import events, painted, random_system

from sedkit import InputError, metrics, score
from sedkit.core.events import Event, Events
from sedkit.core.scores import Scores
from sedkit.formats.labels import Labels
from sedkit.metrics import PSDS1, PSDS2, Counts, Criteria, Settings


def test_one_class_alone_can_be_perfect():
    truth = events(x="1-2 A")
    for result in (score(painted(truth), truth), score([truth], truth, {"x": 10})):
        assert (result.psds1, result.psds2) == (1, 1)


def test_a_class_with_no_hit_stays_in_the_mean():
    result = score(events(x="1-2 A"), events(x="1-2 A, 4-5 B"))
    assert [each.macro for each in result.f_scores.values()] == [0.5] * 4
    assert result.psds1 is result.psds_mode is None


def test_a_class_with_no_score_column_scores_zero():
    result = score(painted(events(x="1-2 A")), events(x="1-2 A, 4-5 B"))
    assert result.psds["psds1"].classes == result.means["mpauc"].classes == {"A": 1, "B": 0}
    assert "B: in the truth, but never predicted" in result.notices[0]


def test_a_class_with_no_truth_is_reported_and_left_out_of_the_means():
    result = score(painted(events(x="1-2 A, 4-5 B")), events(x="1-2 A"))
    assert (result.psds1, result.psds2, result.event_f1.macro, result.mpauc) == (1, 1, 1, 1)
    assert result.event_f1.classes["B"] == Counts(tp=0, fp=1, fn=0)
    assert result.event_f1.micro == pytest.approx(2 / 3)
    assert "B: predicted, but never true" in result.notices[0]


def test_overlapping_events_are_merged_with_a_notice(caplog):
    result = score(events(x="1-3 A"), events(x="1-2.5 A, 2-3 A"))
    assert result.event_f1.macro == 1
    assert "merged 2 overlapping events of the same class into 1, on rows 0+1" in caplog.text


def test_events_that_touch_stay_two_and_zero_length_ones_go():
    result = score(events(x="1-3 A"), events(x="1-2 A, 2-3 A, 5-5 A"))
    assert result.event_f1.total == Counts(tp=0, fp=1, fn=2)
    assert result.intersection_f1.total == Counts(tp=2, fp=0, fn=0)
    assert result.notices == ("The truth: dropped 1 zero-length event(s), on row(s) 2.",)


def test_clips_with_no_events_count():
    result = score(events(x="1-2 A", y="1-2 A"), events(x="1-2 A", y=""))
    assert (result.clips, result.event_f1.macro) == (2, pytest.approx(2 / 3))


def test_times_compare_as_microseconds():
    assert score(events(x="0.9-2 A"), events(x="1.1-2 A")).event_f1.macro == 1
    assert score(events(x="0.899999-2 A"), events(x="1.1-2 A")).event_f1.macro == 0
    settings = Settings(gtc=0.7, segment=0.1)
    assert (
        metrics.intersection_f1(events(x="5.4-6.1 A"), events(x="5.4-6.4 A"), settings).macro == 1
    )
    short = events(x="0.3-0.4 A")
    assert metrics.segment_f1(short, short, settings).total.tp == 1


def test_event_matching_is_a_maximum_one():
    # Giving the first event its nearest detection would leave the second with none.
    found, true = events(x="0.85-0.9 A, 1-1.05 A"), events(x="1-1.05 A, 1.15-1.2 A")
    assert metrics.event_f1(found, true).total == Counts(2, 0, 0)


def test_the_published_psds_vector():
    found = [Event(0, 10, "A", 0.9), Event(20, 30, "A", 0.4), Event(40, 50, "A", 0.6)]
    scores = painted(Events.from_clips({"x": [*found, Event(40, 50, "B", 0.8)]}), seconds=360)
    result = score(scores, events(x="0-10 A, 20-30 A, 40-50 B"))
    assert (result.psds1, result.psds2) == pytest.approx((0.95, 0.5))
    curve = result.psds["psds1"].curves["A"]
    assert (curve.efpr.tolist(), curve.tpr.tolist()) == ([0, 10, 100], [0.5, 1, 1])
    assert result.confusion.tolist() == [[1, 0, 1], [1, 1, 0], [0, 0, 0]]


def test_a_low_threshold_that_joins_false_positives_is_an_operating_point():
    # 500 false positives an hour at high thresholds become 2 once the floor between them is on.
    values = np.tile([0.9, 0.2], 500)
    values[498:503] = [0, 0.1, 0.1, 0.1, 0]
    scores = Scores.from_clips(["A"], {"x": (np.arange(1001) * 3.6, values[:, None])})
    assert metrics.psds(scores, events(x="1796.4-1807.2 A")).value == pytest.approx(0.98)


@pytest.mark.parametrize("seed", range(4))
def test_exact_psds_equals_trying_every_threshold(seed):
    scores, truth, durations = random_system(seed, "ties", clips=40, presence=0.2)
    points = [scores.to_events(level) for level in np.arange(-0.05, 1, 0.1)]
    assert score(scores, truth).psds2 == pytest.approx(score(points, truth, durations).psds2)


def test_a_detection_after_the_end_counts_only_where_it_does_in_the_references():
    truth, found, seconds = events(x="1-2 A"), events(x="1-2 A, 8-9 A"), {"x": 5}
    assert score([found], truth, seconds).psds1 == 1
    assert score(painted(found), truth, seconds, grid=[0.5]).psds1 == 1
    assert score(painted(found), truth, seconds).psds1 == 0


def test_order_and_extra_clips_change_nothing():
    scores, truth, _ = random_system(3)
    clips = {"extra": scores["clip1"]} | {f"d/{c}.wav": scores[c] for c in scores.clips[::-1]}
    flipped = {clip: (edges, values[:, ::-1]) for clip, (edges, values) in clips.items()}
    other = Scores.from_clips(scores.classes[::-1], flipped)
    ours, theirs = (score(s, truth, best_thresholds=True) for s in (scores, other))
    assert theirs.summary == pytest.approx(ours.summary)
    assert theirs.best_thresholds == ours.best_thresholds


def test_mpauc_averages_frames_by_their_overlap_and_treats_ties_as_chance():
    truth, edges = events(x="0-1 A"), [0, 0.75, 1.25, 2]

    def mpauc(values, **settings):
        scores = Scores.from_clips(["A"], {"x": (edges, np.array(values)[:, None])})
        return score(scores, truth, settings=Settings(**settings)).mpauc

    assert mpauc([0.5, 0.9, 0.4]) == 1
    assert mpauc([0.4, 0.9, 0.5]) == 0
    assert mpauc([0.5, 0.9, 0.4], pooling="max") == pytest.approx(0.05)
    assert mpauc([0.1, 0.1, 0.1]) == pytest.approx(0.05)


def test_clip_labels_give_f1_map_and_accuracy():
    truth = Labels(tags={"x": ("A",), "y": ("B",), "z": ("A",), "w": ()})
    sure = {("x", "A"): 0.9, ("y", "A"): 0.8, ("y", "B"): 0.2, ("z", "A"): 0.7}
    found = Labels(tags={"x": ("A",), "y": ("A", "B"), "z": ("A",)}, confidences=sure)
    result = score(found, truth, threshold=0.5)
    assert result.clip_f1.classes == {"A": Counts(2, 1, 0), "B": Counts(0, 0, 1)}
    assert result.means["map"].classes == pytest.approx({"A": (1 + 2 / 3) / 2, "B": 1})
    assert result.accuracy == pytest.approx(2 / 3)
    with pytest.raises(InputError, match="give no event_f1"):
        _ = result.event_f1


def test_only_the_chosen_classes_are_scored():
    found, truth = events(x="1-2 A, 7-8 C"), events(x="1-2 A, 4-5 B")
    assert score(found, truth, classes=["A"]).event_f1.micro == 1
    with pytest.raises(InputError, match="no class 'D'"):
        score(found, truth, classes=["D"])


@pytest.mark.parametrize("value", [0, 1, -np.inf])
def test_constant_scores_are_scored(value):
    scores = Scores.from_clips(["A"], {"x": (np.arange(11), np.full((10, 1), float(value)))})
    result = score(scores, events(x="1-2 A"), best_thresholds=True, median_lengths=[2, 3])
    assert (result.psds1, result.event_f1.macro, result.best_thresholds["A"][1]) == (0, 0, 0)


def test_a_best_threshold_separates_neighbouring_float32_scores():
    low = np.nextafter(np.float32(1), np.float32(0))
    values = np.array([[low], [1], [low], [low]], np.float32)
    scores, truth = Scores.from_clips(["A"], {"x": (np.arange(5), values)}), events(x="1-2 A")
    level, f1 = metrics.best_thresholds(scores, truth)["A"]
    assert f1 == metrics.event_f1(scores.to_events(level), truth).macro == 1


def test_single_metrics_are_silent_and_agree_with_score(caplog):
    scores, truth, _ = random_system(5)
    truth = truth.select(truth.clips[:-1])  # leaves a clip to set aside
    both = [each.value for each in metrics.psds_each(scores, truth, [PSDS1, PSDS2])]
    f1 = metrics.intersection_f1(scores.to_events(), truth).macro
    assert not caplog.text
    result = score(scores, truth)
    assert [*both, f1] == [result.psds1, result.psds2, result.intersection_f1.macro]


def test_nan_scores_in_memory_are_an_error():
    scores = painted(events(x="1-2 A", y="1-2 A"))
    scores.values[23] = np.nan
    with pytest.raises(InputError, match="y: the score of 'A' in frame 3 is NaN"):
        metrics.psds(scores, events(x="1-2 A", y=""))


def test_median_filters_need_even_frames():
    scores, truth, _ = random_system(0, "uneven")
    with pytest.raises(InputError, match="frames of several lengths"):
        score(scores, truth, median_lengths=[1])


@pytest.mark.parametrize("wrong", [{"dtc": 0}, {"gtc": 70}, {"e_max": 0}, {"alpha_st": np.nan}])
def test_criteria_are_checked(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        Criteria(**wrong)
