"""Results as plain text for a terminal."""

from collections.abc import Sequence
from typing import Any

from sedkit.metrics.comparison import Comparison
from sedkit.metrics.result import NOTHING, Result

TITLES = {
    "psds1": "PSDS1",
    "psds2": "PSDS2",
    "psds": "PSDS",
    "mi_psds1": "miPSDS1",
    "mi_psds2": "miPSDS2",
    "mi_psds": "miPSDS",
    "event_f1": "Event F1",
    "segment_f1": "Segment F1",
    "intersection_f1": "Intersection F1",
    "clip_f1": "Clip F1",
    "mpauc": "mpAUC",
    "map": "Clip mAP",
    "accuracy": "Clip accuracy",
}


def _title(name: str) -> str:
    metric, _, average = name.partition(".")
    return f"{TITLES[metric]}, {average}" if average else TITLES[metric]


def _cell(value: object) -> str:
    return "-" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)


def _table(rows: Sequence[Sequence[object]], words_last: bool = False) -> str:
    """Names to the left and numbers to the right."""
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    left = {0, len(widths) - 1} if words_last else {0}
    return "\n".join(
        "  ".join(
            cell.ljust(widths[i]) if i in left else cell.rjust(widths[i])
            for i, cell in enumerate(row)
        ).rstrip()
        for row in cells
    )


def _scope(result: Result) -> list[str]:
    """Which clips were scored, and how."""
    parameters = result.parameters
    part = f" of {result.listed_clips}" if result.clips != result.listed_clips else ""
    lines = [f"Scored {result.clips}{part} clips"]
    if "hours" in parameters:
        lines[0] += (
            f", {parameters['hours']:.4g} hours (durations from the {parameters['durations']})"
        )
    if result.psds_mode == "exact":
        lines.append("PSDS: exact, over all thresholds")
    elif result.psds_mode:
        lines.append(f"PSDS: over {parameters['operating_points']} operating points")
    if lengths := parameters.get("median_lengths"):
        lines.append(f"miPSDS: over {len(lengths)} median filters of up to {max(lengths):g} s")
    if (threshold := parameters["threshold"]) is not None:
        lines.append(f"F1: at threshold {threshold}")
    if drawn := parameters.get("bootstrap"):
        lines.append(
            f"Intervals: {100 * drawn['confidence']:g}%, from {drawn['samples']} bootstrap "
            f"samples of {drawn['units']} {drawn['by']}s"
        )
    return lines


def _settings(name: str, result: Result) -> str:
    metric, _, average = name.partition(".")
    used: dict[str, Any] = result.parameters.get(metric.removeprefix("mi_"), {})
    unused = "cttc" if used.get("alpha_ct") == 0 else None
    words = [
        f"{k} {v}" if isinstance(v, str) else f"{k} {v:g}" for k, v in used.items() if k != unused
    ]
    return "" if average == "micro" else ", ".join(words)


def _overall(result: Result) -> str:
    intervals = result.intervals
    rows: list[list[object]] = []
    for name, value in result.summary.items():
        bounds = ["[{:.4f}, {:.4f}]".format(*intervals[name])] if intervals else []
        rows.append([_title(name), value, *bounds, _settings(name, result)])
    if "segment_f1" in result.f_scores and (errors := result.segment_f1.errors):
        parts = ", ".join(f"{k} {v:.4f}" for k, v in list(errors._asdict().items())[1:])
        rows.append(["Segment error rate", errors.total, *([""] if intervals else []), parts])
    return _table(rows, words_last=True)


def _classes(result: Result) -> str:
    """A class with no truth is in no mean, so it has no figures."""
    columns = {TITLES[name]: each.classes for name, each in result.psds.items()}
    for name, score in result.f_scores.items():
        columns[TITLES[name]] = {c: n.f1 for c, n in score.classes.items() if result.events[c]}
    columns |= {TITLES[name]: m.classes for name, m in result.means.items() if name != "accuracy"}
    rows = [
        [c, n, *(column.get(c) for column in columns.values())] for c, n in result.events.items()
    ]
    return _table([["Class", "True", *columns], *rows])


def _details(result: Result) -> list[str]:
    tables = []
    for name, score in result.f_scores.items():
        header = [TITLES[name], "Hits", "False", "Missed", "Precision", "Recall", "F1"]
        rows = [
            [label, *counts, counts.precision, counts.recall, counts.f1]
            for label, counts in (*score.classes.items(), ("(all)", score.total))
        ]
        tables.append(_table([header, *rows]))
    if result.confusion is not None:
        labels = [f"{i} {name}" for i, name in enumerate(result.events, 1)]
        header = ["True \\ detected", *map(str, range(1, len(labels) + 1)), NOTHING]
        pairs = zip([*labels, NOTHING], result.confusion.tolist(), strict=True)
        tables.append(_table([header, *([label, *row] for label, row in pairs)]))
    return tables


def describe(result: Result, details: bool = False) -> str:
    """`details` adds counts, precision and recall for each class, and the confusion table."""
    parts = ["\n".join(_scope(result)), _overall(result), _classes(result)]
    if result.best_thresholds:
        # In full, because a rounded threshold can fall on the other side of a score.
        rows = [[name, repr(level), f1] for name, (level, f1) in result.best_thresholds.items()]
        parts.append(_table([["Class", "Best threshold", "Event F1"], *rows]))
    return "\n\n".join(parts + (_details(result) if details else []))


def describe_comparison(comparison: Comparison, first: str, second: str) -> str:
    verdicts = {"first": "A is better", "second": "B is better", None: "no clear difference"}
    rows = [
        [_title(name), a, b, f"{gap:+.4f}", f"[{low:+.4f}, {high:+.4f}]", verdicts[winner]]
        for name, (a, b, gap, low, high, winner) in comparison.metrics.items()
    ]
    ours, theirs = _scope(comparison.first), _scope(comparison.second)
    head = [f"A: {first}", *(f"   {line}" for line in ours if line not in theirs)]
    head += [f"B: {second}", *(f"   {line}" for line in theirs if line not in ours)]
    head += [line for line in ours if line in theirs]
    table = _table([["", "A", "B", "A - B", "Interval", ""], *rows], words_last=True)
    return "\n".join([*head, "", table])
