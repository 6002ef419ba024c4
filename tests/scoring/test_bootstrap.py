import numpy as np
import pytest
from scoring.cases import events, random_system

from sedkit import InputError, score
from sedkit.core.events import Events
from sedkit.core.scores import Scores
from sedkit.metrics import Criteria, compare
from sedkit.metrics.bootstrap import draw


@pytest.mark.parametrize("seed", range(4))
def test_a_sample_scores_as_if_its_clips_were_copied(seed):
    scores, truth, _ = random_system(seed, clips=30, presence=0.1)
    options = {"criteria": Criteria(0.3, 0.3, 0.2, 1, 0.2, 150), "median_lengths": [0, 0.75]}
    samples = score(scores, truth, bootstrap=5, seed=seed, **options).samples
    true = truth.by_clip()
    for i, weights in enumerate(draw(truth.clips, {}, 5, seed)[0][1:].astype(int)):
        copies = dict(enumerate(np.repeat(truth.clips, weights).tolist()))
        plain = score(
            Scores.from_clips(scores.classes, {str(n): scores[c] for n, c in copies.items()}),
            Events.from_clips({str(n): true[c] for n, c in copies.items()}),
            **options,
        )
        assert {name: each[i] for name, each in samples.items()} == pytest.approx(plain.summary)


def test_a_bootstrap_leaves_the_figures_alone_and_repeats_from_its_seed():
    scores, truth, _ = random_system(1, clips=30)
    first, again, other = (score(scores, truth, bootstrap=20, seed=seed) for seed in (0, 0, 1))
    assert first.summary == pytest.approx(score(scores, truth).summary, abs=1e-12)
    assert first.intervals == again.intervals != other.intervals
    assert first.intervals["psds2"] == pytest.approx(np.percentile(first.samples["psds2"], [5, 95]))


def test_groups_are_drawn_whole_and_widen_the_interval():
    clips = [f"c{i}" for i in range(100)]
    groups = {clip: f"site{i // 10}" for i, clip in enumerate(clips)}
    truth = events(**dict.fromkeys(clips, "1-2 A"))
    found = events(**dict.fromkeys(clips[:50], "1-2 A"))  # five sites work and five fail
    weights = draw(clips, groups, 10, 0)[0].reshape(11, 10, 10)
    assert (weights == weights[..., :1]).all()
    by_clip, by_group = (
        np.ptp(score(found, truth, bootstrap=200, groups=g).intervals["event_f1.macro"])
        for g in ({}, groups)
    )
    assert by_group > 2 * by_clip


@pytest.mark.parametrize(
    ("groups", "message"), [({"x": "a"}, "no group for y"), ({"x": "a", "y": "a"}, "two groups")]
)
def test_unusable_groups_are_an_error(groups, message):
    truth = events(x="1-2 A", y="")
    with pytest.raises(InputError, match=message):
        score(truth, truth, bootstrap=10, groups=groups)


def test_pairing_finds_a_gain_that_separate_intervals_hide():
    clips = [f"c{i}" for i in range(200)]
    truth = events(**dict.fromkeys(clips, "1-2 A"))
    good, near, bad = (events(**dict.fromkeys(clips[:n], "1-2 A")) for n in (108, 107, 100))
    comparison = compare(good, bad, truth, bootstrap=300)
    name = "event_f1.macro"
    assert comparison.first.intervals[name].low < comparison.second.intervals[name].high
    assert comparison.metrics[name].winner == "first"
    assert compare(bad, good, truth, bootstrap=300).metrics[name].winner == "second"
    assert compare(good, near, truth, bootstrap=300).metrics[name].winner is None
    assert compare(good, good, truth, bootstrap=300).metrics[name][2:] == (0, 0, 0, None)


def test_only_like_is_compared_with_like():
    scores, truth, durations = random_system(2)
    comparison = compare(scores, [scores.to_events()], truth, durations, bootstrap=5)
    assert "psds1" not in comparison.metrics and "event_f1.macro" in comparison.metrics
    fewer = Scores.from_clips(scores.classes, {clip: scores[clip] for clip in scores.clips[:-1]})
    with pytest.raises(InputError, match="Only one of the systems has predictions for clip7"):
        compare(scores, fewer, truth, bootstrap=5, skip_missing=True)
