import numpy as np
import pytest
from factories import cli, options

import sedkit
from sedkit import InputError
from sedkit.postprocess import PostProcessing


@pytest.fixture
def spoilt(trained, tmp_path):
    """A good network under post-processing that detects nothing."""
    bad = PostProcessing(median=301, threshold=1)
    sedkit.load(trained / "model").with_card(for_scores=bad, for_events=bad).save(tmp_path / "bad")
    return tmp_path / "bad"


@pytest.fixture
def labelled(toy):
    return {"audio": toy["audio"], "labels": toy["labels"]}


def test_tuning_stores_settings_whose_figures_the_scorer_confirms(spoilt, labelled, tmp_path):
    result = cli("tune", spoilt, *options(labelled), "-o", tmp_path / "tuned")
    model, old = sedkit.load(tmp_path / "tuned"), sedkit.load(spoilt)
    record, audio = model.card.provenance["tuning"], labelled["audio"]
    psds1 = sedkit.score(model.predict(audio), labelled["labels"]).psds1
    f1 = sedkit.score(model.detect(audio), labelled["labels"]).event_f1.macro
    assert record["after"]["psds1"] == pytest.approx(psds1)
    assert record["after"]["event_f1"] == pytest.approx(f1)
    assert psds1 > record["before"]["psds1"] + 0.2 and f1 > 0.3
    assert f"{psds1:.3f}" in result.stdout
    assert old.card.for_events.threshold == 1
    np.testing.assert_array_equal(*(m.predict(audio, raw=True).values for m in (model, old)))


def test_stored_scores_tune_as_the_audio_does(spoilt, labelled, tmp_path):
    sedkit.predict(spoilt, labelled["audio"], tmp_path / "raw.scores", "store", raw=True)
    stored = sedkit.tune(spoilt, scores=tmp_path / "raw.scores", labels=labelled["labels"])
    assert stored.card == sedkit.tune(spoilt, **labelled).card


def test_another_models_scores_are_refused(spoilt, labelled, untrained):
    scores = untrained(sedkit.load(spoilt).classes).predict(labelled["audio"], raw=True)
    with pytest.raises(InputError, match=r"frames of 0\.064 s"):
        sedkit.tune(spoilt, scores=scores, labels=labelled["labels"])


def test_method_and_metric_are_obeyed(spoilt, labelled):
    card = sedkit.tune(spoilt, **labelled, method="csebb", metric="f1").card
    assert card.for_scores == card.for_events and card.for_events.context(0.04) is None


def test_only_the_model_itself_is_replaced_unasked(spoilt, labelled, trained, tmp_path):
    with pytest.raises(InputError, match="--force"):
        sedkit.tune(spoilt, **labelled, output=trained / "model")
    with pytest.raises(InputError, match="something other than a model"):
        sedkit.tune(spoilt, **labelled, output=tmp_path, force=True)
    sedkit.tune(spoilt, **labelled, output=spoilt)
    assert min(sedkit.load(spoilt).card.for_events.threshold.values()) < 1


def test_unfit_input_is_named(spoilt, labelled, toy, untrained, tmp_path):
    with pytest.raises(InputError, match="no onsets"):
        sedkit.tune(spoilt, audio=toy["weak_audio"], labels=toy["weak_labels"])
    with pytest.raises(InputError, match="classes to detect are x, y"):
        sedkit.tune(untrained(("x", "y")), **labelled)
    with pytest.raises(InputError, match="Did you mean 'csebb'"):
        sedkit.tune(spoilt, **labelled, method="sebb")
    untrained(("x",)).with_card(kind="encoder").save(tmp_path / "encoder")
    with pytest.raises(InputError, match="'encoder', which detects no events"):
        sedkit.tune(tmp_path / "encoder", **labelled)
