"""Runs the published scorers. It needs their environment, and does not import sedkit.

Usage: python witness.py REQUESTS.json, a list of [function, keyword arguments]. Prints the list
of answers. A case has `truth` ({clip: [[onset, offset, label]]}), `durations`, `classes`, and
`scores` ({clip: [edges, values]}) or `points` (a list of detections, each shaped like the truth).
"""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

COLUMNS = ["filename", "onset", "offset", "event_label"]


def frames(case):
    from sed_scores_eval.base_modules.scores import create_score_dataframe

    return {
        clip: create_score_dataframe(np.array(values), np.array(edges), case["classes"])
        for clip, (edges, values) in case["scores"].items()
    }


def table(events):
    return pd.DataFrame([[clip, *row] for clip in events for row in events[clip]], columns=COLUMNS)


def sse_criteria(criteria):
    return {
        "dtc_threshold": criteria["dtc"],
        "gtc_threshold": criteria["gtc"],
        "cttc_threshold": criteria["cttc"] if criteria["alpha_ct"] else None,
        "alpha_ct": criteria["alpha_ct"],
        "alpha_st": criteria["alpha_st"],
        "max_efpr": criteria["e_max"],
    }


def exact_psds(case, criteria, median_lengths=None):
    from sed_scores_eval import intersection_based

    data, options = (frames(case), case["truth"], case["durations"]), sse_criteria(criteria)
    if median_lengths:
        return intersection_based.median_filter_independent_psds(
            *data, median_filter_lengths_in_sec=median_lengths, **options
        )[:2]
    return intersection_based.psds(*data, **options)[:2]


def best_event_f1(case, collar, fraction):
    from sed_scores_eval import collar_based

    f1, _, _, thresholds, _ = collar_based.best_fscore(
        frames(case),
        case["truth"],
        onset_collar=collar,
        offset_collar=collar,
        offset_collar_rate=fraction,
    )
    return f1, thresholds


def rankings(case, segment, max_fpr):
    from sed_scores_eval import clip_based, segment_based

    scores, truth = frames(case), case["truth"]
    tags = {clip: sorted({label for *_, label in events}) for clip, events in truth.items()}
    areas, curves = segment_based.auroc(
        scores, truth, case["durations"], segment_length=segment, max_fpr=max_fpr
    )
    return {
        "mpauc": areas,
        "roc": {name: [curve[1].tolist(), curve[0].tolist()] for name, curve in curves.items()},
        "map": clip_based.average_precision(scores, tags)[0],
        "clip_f1": clip_based.fscore(scores, tags, 0.5)[0],
    }


def evaluator(case, criteria):
    from psds_eval import PSDSEval

    metadata = pd.DataFrame(case["durations"].items(), columns=["filename", "duration"])
    shares = (criteria[name] for name in ("dtc", "gtc", "cttc"))
    return PSDSEval(*shares, ground_truth=table(case["truth"]), metadata=metadata)


def points_psds(case, criteria):
    scorer = evaluator(case, criteria)
    for point in case["points"]:
        scorer.add_operating_point(table(point))
    return scorer.psds(criteria["alpha_ct"], criteria["alpha_st"], criteria["e_max"]).value


def intersection_f1(case, criteria):
    """Each class's F1, and the counts with detected classes down and true classes across."""
    scorer, detections = evaluator(case, criteria), table(case["points"][0])
    scorer.add_operating_point(detections)
    return scorer.compute_macro_f_score(detections)[1], scorer.operating_points.counts[0].tolist()


def sed_eval_rows(case):
    return [
        [[dict(zip(COLUMNS, (clip, *row), strict=True)) for row in side[clip]] for clip in side]
        for side in (case["truth"], case["points"][0])
    ]


def sed_eval_scorers(classes, rows, collar, fraction, segment):
    from sed_eval import sound_event

    scorers = {
        "event_f1": sound_event.EventBasedMetrics(
            classes, t_collar=collar, percentage_of_length=fraction
        ),
        "segment_f1": sound_event.SegmentBasedMetrics(classes, time_resolution=segment),
    }
    for true, found in zip(*rows, strict=True):
        for scorer in scorers.values():
            scorer.evaluate(true, found)
    return scorers


def f_scores(case, collar, fraction, segment):
    scorers = sed_eval_scorers(case["classes"], sed_eval_rows(case), collar, fraction, segment)
    return {
        name: {"overall": scorer.results_overall_metrics(), "classes": scorer.class_wise}
        for name, scorer in scorers.items()
    }


def timed(function):
    """The function's result, with its wall and CPU seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    return function(), time.perf_counter() - wall, time.process_time() - cpu


def folder_psds(folder, criteria):
    """Read a folder with scores/, truth.tsv and durations.tsv, then time the PSDS alone."""
    from sed_scores_eval import intersection_based, io

    scores = {path.stem: io.read_sed_scores(path) for path in Path(folder, "scores").iterdir()}
    truth = io.read_ground_truth_events(f"{folder}/truth.tsv")
    durations = io.read_audio_durations(f"{folder}/durations.tsv")
    return timed(
        lambda: [
            intersection_based.psds(scores, truth, durations, **sse_criteria(each))[0]
            for each in criteria
        ]
    )


def timed_f_scores(case):
    import sed_eval  # noqa: F401  (so that the import is not timed)

    rows = sed_eval_rows(case)
    return timed(
        lambda: [
            scorer.results_overall_metrics()["f_measure"]["f_measure"]
            for scorer in sed_eval_scorers(case["classes"], rows, 0.2, 0.2, 1.0).values()
        ]
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    requests = json.loads(Path(sys.argv[1]).read_text())
    print(json.dumps([globals()[name](**options) for name, options in requests], default=float))
