"""Seeded random systems score the same in sedkit and in the three published scorers."""

from dataclasses import asdict

import numpy as np
import pytest
from oracles import ask, plain_case
from scoring.cases import random_system

from sedkit import metrics, score
from sedkit.metrics import PSDS1, PSDS2, Criteria, Settings

KINDS = ("smooth", "ties", "saturated", "uneven")
SEEDS = range(24)
LEVELS = (0.15, 0.3, 0.45, 0.6, 0.75)
LENGTHS = (0, 0.5, 0.6, 0.75, 1.0, 1.4, 2.5)  # even, odd and fractional numbers of frames


def close(value):
    return pytest.approx(value, abs=1e-9, rel=0)


class Case:
    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.kind = KINDS[seed % 4]
        # Every third case has events so dense that several compete for one detection.
        dense = {"gap": 0.15, "hop": 0.06} if seed % 3 == 2 else {}
        self.data = random_system(seed, self.kind, presence=0.3, **dense)
        self.scores, self.truth, self.durations = self.data
        self.points = [self.scores.to_events(level) for level in LEVELS]
        dtc, gtc, cttc, alpha_ct, alpha_st = rng.uniform(0.05, 0.9, 5).tolist()
        # In so little audio, e_max must be high to admit more than one false positive.
        self.criteria = Criteria(dtc, gtc, cttc, alpha_ct, alpha_st, 10 ** rng.uniform(2, 3.7))
        collar, fraction = rng.uniform(0.1, 0.5, 2).round(5).tolist()
        segment = float(rng.choice([0.5, 1, 2]))
        self.settings = Settings(
            collar, fraction, segment, dtc, gtc, cttc, 0.1 * (1 + seed % 10), "max"
        )

    def requests(self):
        frames = {"case": plain_case(self.truth, self.durations, self.scores)}
        points = {"case": plain_case(self.truth, self.durations, points=self.points)}
        one = {"case": plain_case(self.truth, self.durations, points=self.points[2:3])}
        criteria, settings = {"criteria": asdict(self.criteria)}, self.settings
        collars = {"collar": settings.collar, "fraction": settings.offset_fraction}
        requests = {
            "psds1": ("exact_psds", frames | {"criteria": asdict(PSDS1)}),
            "psds2": ("exact_psds", frames | {"criteria": asdict(PSDS2)}),
            "psds": ("exact_psds", frames | criteria),
            "points": ("points_psds", points | criteria),
            "intersection": ("intersection_f1", one | criteria),
            "f_scores": ("f_scores", one | collars | {"segment": settings.segment}),
            "best": ("best_event_f1", frames | collars),
            "rankings": (
                "rankings",
                frames | {"segment": settings.segment, "max_fpr": settings.max_fpr},
            ),
        }
        if self.kind != "uneven":
            requests["median"] = ("exact_psds", frames | criteria | {"median_lengths": LENGTHS})
        return requests

    def score(self, predictions=None, **options):
        predictions = self.scores if predictions is None else predictions
        return score(predictions, self.truth, self.durations, settings=self.settings, **options)


@pytest.fixture(scope="module")
def cases():
    """The cases with the oracles' answers. One process serves all, as it takes long to start."""
    cases = [Case(seed) for seed in SEEDS]
    requests = [case.requests() for case in cases]
    answers = iter(ask([request for named in requests for request in named.values()]))
    for case, named in zip(cases, requests, strict=True):
        case.oracle = {name: next(answers) for name in named}
    return cases


@pytest.fixture(params=SEEDS)
def case(cases, request):
    return cases[request.param]


def test_the_cases_are_not_trivial(cases):
    assert sum(0.02 < case.oracle["psds"][0] < 0.98 for case in cases) >= 0.75 * len(cases)
    assert sum(0.02 < case.oracle["points"] < 0.98 for case in cases) >= 0.5 * len(cases)


def test_exact_psds_equals_sed_scores_eval(case):
    for name, criteria in (("psds1", PSDS1), ("psds2", PSDS2), ("psds", case.criteria)):
        ours = metrics.psds(case.scores, case.truth, criteria)
        assert [ours.value, ours.classes] == [close(each) for each in case.oracle[name]]


@pytest.mark.parametrize("seed", [seed for seed in SEEDS if KINDS[seed % 4] != "uneven"])
def test_median_filter_independent_psds_equals_sed_scores_eval(cases, seed):
    case = cases[seed]
    ours = case.score(criteria=case.criteria, median_lengths=LENGTHS).psds["mi_psds"]
    assert [ours.value, ours.classes] == [close(each) for each in case.oracle["median"]]


def test_operating_point_psds_equals_psds_eval(case):
    from_lists = case.score(case.points, criteria=case.criteria)
    from_grid = case.score(criteria=case.criteria, grid=LEVELS)
    for result in (from_lists, from_grid):
        assert result.psds_mode == "operating_points"
        assert result.psds["psds"].value == close(case.oracle["points"])


def test_intersection_f1_and_confusions_equal_psds_eval(case):
    result = case.score(case.points[2])
    f1, counts = case.oracle["intersection"]
    classes = result.intersection_f1.classes
    assert {name: each.f1 for name, each in classes.items()} == close(
        {name: np.nan_to_num(value) for name, value in f1.items()}
    )
    assert result.confusion[:-1, :-1].T.tolist() == [row[:-1] for row in counts[:-1]]
    assert [each.fp for each in classes.values()] == [row[-1] for row in counts[:-1]]


@pytest.mark.parametrize("metric", ["event_f1", "segment_f1"])
def test_event_and_segment_f1_equal_sed_eval(case, metric):
    ours, theirs = case.score(case.points[2]).to_dict(), case.oracle["f_scores"][metric]
    for name, counts in theirs["classes"].items():
        found = ours["classes"][name][metric]
        assert (found["tp"], found["fp"], found["fn"]) == (
            counts["Ntp"],
            counts["Nfp"],
            counts["Nfn"],
        )
    overall = theirs["overall"]["f_measure"]
    assert ours[metric]["micro"] == close(overall["f_measure"])
    assert ours[metric]["precision"]["micro"] == close(overall["precision"])
    assert ours[metric]["recall"]["micro"] == close(overall["recall"])


def test_segment_error_rate_equals_sed_eval(case):
    theirs = case.oracle["f_scores"]["segment_f1"]["overall"]["error_rate"]
    names = ("error_rate", "substitution_rate", "deletion_rate", "insertion_rate")
    assert case.score(case.points[2]).segment_f1.errors == close([theirs[name] for name in names])


def test_best_thresholds_equal_sed_scores_eval(case):
    f1, thresholds = case.oracle["best"]
    best = metrics.best_thresholds(case.scores, case.truth, case.settings)
    reached = case.score(threshold={name: level for name, (level, _) in best.items()}).event_f1
    for name, (level, value) in best.items():
        assert value == close(f1[name]) == reached.classes[name].f1
        if np.isfinite(thresholds[name]):
            assert level == close(thresholds[name])


def test_clip_metrics_equal_sed_scores_eval(case):
    result, theirs = case.score(), case.oracle["rankings"]
    assert result.map == close(theirs["map"]["mean"])
    assert result.clip_f1.macro == close(theirs["clip_f1"]["macro_average"])
    assert result.clip_f1.micro == close(theirs["clip_f1"]["micro_average"])


def test_mpauc_equals_sed_scores_eval_but_for_slopes_at_ties(cases):
    untied = 0
    for case in cases:
        ours, limit = case.score().means["mpauc"].classes, case.settings.max_fpr
        for name, curve in case.oracle["rankings"]["roc"].items():
            fpr, tpr = np.array(curve)
            end = fpr.searchsorted(limit)
            x = np.append(fpr[:end], limit)
            y = np.append(
                tpr[:end], np.interp(limit, fpr[end - 1 : end + 1], tpr[end - 1 : end + 1])
            )
            assert ours[name] == close(np.trapezoid(y, x) / limit)
            if not (np.diff(fpr) * np.diff(tpr)).any():
                untied += 1
                assert ours[name] == close(case.oracle["rankings"]["mpauc"][name])
    assert untied >= 10
