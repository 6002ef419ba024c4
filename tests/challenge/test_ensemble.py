import itertools
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from factories import cli, options

import sedkit
from sedkit import Events, InputError, Scores
from sedkit.core.events import Event
from sedkit.formats.labels import write_events
from sedkit.formats.scores import read_scores, write_scores
from sedkit.postprocess.mixing import on_frames

NOISE = np.random.default_rng(0).uniform(-0.3, 0.3, 50_000)


@pytest.fixture(scope="module")
def good(trained):
    return sedkit.load(trained / "model")


@pytest.fixture(scope="module")
def poor(good, untrained):
    return untrained(good.classes[::-1])


def test_frames_and_classes_are_lined_up_as_worked_by_hand():
    fine = Scores.from_clips(["Cat", "Dog"], {"x.wav": ([0, 1, 2, 3.2], [[0, 1], [0, 1], [1, 1]])})
    coarse = Scores.from_clips(["dog", "cat"], {"x": ([0, 1.5, 3], [[0.2, 0.4], [0.6, 0.8]])})
    mixed = sedkit.ensemble([coarse, fine], weights=[1, 3])
    assert mixed.classes == ("dog", "cat") and mixed.edges.tolist() == [0, 1, 2, 3.2]
    np.testing.assert_allclose(mixed.values, [[0.8, 0.1], [0.85, 0.15], [0.9, 0.95]])


@pytest.mark.parametrize("seed", range(5))
def test_resampling_equals_the_mean_over_milliseconds(seed):
    rng = np.random.default_rng(seed)

    def random_scores():
        edges = [np.sort(rng.choice(60, rng.integers(2, 20), replace=False)) for _ in range(4)]
        clips = {str(i): (e / 1000, rng.random((len(e) - 1, 1))) for i, e in enumerate(edges)}
        return Scores.from_clips("a", clips)

    scores, like = random_scores(), random_scores()
    found = like.with_values(on_frames(scores, like))
    for clip in like:
        edges, values = scores[clip]
        dense = values[edges[1:-1].searchsorted((np.arange(60) + 0.5) / 1000), 0]
        bounds = np.rint(like[clip][0] * 1000).astype(int)
        expected = [dense[a:b].mean() for a, b in itertools.pairwise(bounds)]
        np.testing.assert_allclose(found[clip][1][:, 0], expected)


def test_an_ensemble_is_a_self_contained_model_and_may_nest(good, poor, toy, tmp_path):
    poor.save(tmp_path / "poor")
    sedkit.ensemble([tmp_path / "poor", good], tmp_path / "inner")
    sedkit.ensemble([tmp_path / "inner", good], tmp_path / "outer")
    for name in ("poor", "inner"):
        shutil.rmtree(tmp_path / name)
    outer = sedkit.load(tmp_path / "outer")
    parts = [model.predict(NOISE, 16000, raw=True) for model in (poor, good)]
    raw = outer.predict(iter([NOISE]), 16000, raw=True)
    np.testing.assert_array_equal(raw.edges, parts[1].edges)
    np.testing.assert_allclose(raw.values, sedkit.ensemble(parts, weights=[1, 3]).values, atol=1e-6)
    assert outer.card.for_events == good.card.for_events
    assert cli("predict", tmp_path / "outer", toy["val_audio"], "-o", tmp_path / "e.tsv").stdout
    assert sedkit.score(tmp_path / "e.tsv", toy["val_labels"]).event_f1.macro > 0
    shutil.rmtree(tmp_path / "outer/members/1/members/2")
    with pytest.raises(InputError, match="members/2: is missing"):
        sedkit.load(tmp_path / "outer")


def test_fitting_favours_the_good_member_and_ends_by_tuning(good, poor, development, tmp_path):
    learned = sedkit.ensemble([poor, good], tmp_path / "e", weights="learned", **development)
    assert learned.card.weights[1] > 0.8
    scores = sedkit.load(tmp_path / "e").predict(development["audio"])
    assert learned.card.provenance["tuning"]["after"]["psds1"] == pytest.approx(
        sedkit.score(scores, development["labels"]).psds1
    )
    tuned = sedkit.tune(tmp_path / "e", output=tmp_path / "e", metric="f1", **development)
    assert sedkit.load(tmp_path / "e").card == tuned.card != learned.card


def test_members_must_fit_and_outputs_are_safe(good, untrained, trained, tmp_path):
    for members, keywords, message in [
        ([good, untrained(("x", *good.classes))], {}, "Only one of Member 1 and Member 2 has x"),
        ([good], {}, "two members or more"),
        ([good, good], {"weights": [1]}, "2 numbers above 0"),
        ([good, good], {"weights": [1, np.nan]}, "2 numbers above 0"),
        ([good, good], {"select": True}, "Pass --labels"),
        ([good, tmp_path], {}, "is no model"),
        ([good, trained], {}, "Use .*model"),
        ([good, good], {"output": trained / "model"}, "--force"),
        ([good, good], {"output": trained, "force": True}, "other than a model"),
    ]:
        with pytest.raises(InputError, match=message):
            sedkit.ensemble(members, **keywords)


def test_a_runs_checkpoints_average_into_one_network(trained, development, tmp_path):
    for step, scale in ((90, 0.9), (100, 1.2)):
        model = sedkit.load(trained / "model")
        for value in model.network.state_dict().values():
            value.copy_(value * scale)
        model.save(tmp_path / f"run/checkpoints/step_{step}")
    cli("ensemble", tmp_path / "run", "--average", "-o", tmp_path / "mean", *options(development))
    mean, original = (sedkit.load(path) for path in (tmp_path / "mean", trained / "model"))
    for key, value in original.network.state_dict().items():
        if value.is_floating_point():
            torch.testing.assert_close(mean.network.state_dict()[key], 1.05 * value)
    assert mean.card.provenance["averaged"] == 2 and "tuning" in mean.card.provenance
    twice = sedkit.ensemble([original, original], average=True, select=True, **development)
    assert twice.card.provenance["averaged"] == 1


def test_unrelated_networks_are_not_averaged(good, poor, untrained, trained):
    for members, message in [
        ([good, poor], "differs from"),
        ([poor, untrained(poor.classes, seed=1)], "unrelated"),
        ([trained], r"selection\.keep"),
    ]:
        with pytest.raises(InputError, match=message):
            sedkit.ensemble(members, average=True)


@pytest.fixture
def folders(tmp_path):
    """Two systems that each miss other events, and one that is wrong throughout."""
    edges, names = np.arange(41) / 10, [f"{n}.wav" for n in range(12)]
    write_events(
        Events.from_clips({name: [Event(1, 2, "a")] for name in names}), tmp_path / "t.tsv"
    )
    active = ((edges[:-1] >= 1) & (edges[:-1] < 2))[:, None]
    for system, values in {
        "even": lambda n: 0.9 * active * (n % 2 == 0),
        "odd": lambda n: 0.9 * active * (n % 2 == 1),
        "wrong": lambda n: 1.0 * ~active,
    }.items():
        clips = {name: (edges, values(n)) for n, name in enumerate(names)}
        write_scores(Scores.from_clips("a", clips), tmp_path / system)
    return [tmp_path / name for name in ("wrong", "even", "odd")]


@pytest.mark.parametrize("how", [{"select": True}, {"weights": "learned"}])
def test_fitting_finds_the_members_that_complement_each_other(folders, tmp_path, how):
    fitted = sedkit.ensemble(folders, labels=tmp_path / "t.tsv", scores=folders, raw=True, **how)
    np.testing.assert_allclose(fitted.values, sedkit.ensemble(folders[1:]).values, atol=0.01)


def test_score_folders_are_combined_and_tuned_without_torch(folders, tmp_path):
    code = (
        "import sys; from sedkit.cli import main; main(sys.argv[1:], standalone_mode=False); "
        "assert 'torch' not in sys.modules"
    )
    arguments = [*folders, "-o", tmp_path / "out", "--select", "--labels", tmp_path / "t.tsv"]
    subprocess.run([sys.executable, "-c", code, "ensemble", *arguments], check=True)
    assert sedkit.score(tmp_path / "out", tmp_path / "t.tsv").psds1 == 1
    assert "--force" in cli("ensemble", *arguments).stderr


def test_score_folders_must_hold_probabilities_for_the_same_clips(folders):
    scores = read_scores(folders[0])
    with pytest.raises(InputError, match="not logits"):
        sedkit.ensemble([scores, scores.with_values(scores.values - 0.5)])
    backwards = Scores.from_clips("a", {c: read_scores(folders[1])[c] for c in scores.clips[::-1]})
    np.testing.assert_array_equal(
        sedkit.ensemble([scores, backwards]).values, sedkit.ensemble(folders[:2]).values
    )
    (folders[1] / "3.tsv").unlink()
    with pytest.raises(InputError, match="has scores for 3"):
        sedkit.ensemble(folders)
