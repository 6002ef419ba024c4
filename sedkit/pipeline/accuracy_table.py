"""A classification recipe's results in words, beside the SelfMatch thesis's."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

# By encoder and variant: supervised and SelfMatch accuracy in %, for each share of the labels.
Published = Mapping[tuple[str, str], Mapping[float, tuple[float | None, float | None]]]
NOTE = (
    "Accuracy in %, as the mean and deviation over runs. The thesis's figures are single runs on\n"
    "the whole data set, with its own split and budget; 'best' is that of its best encoder."
)


def _published(row: dict[str, Any], table: Published, counts: Mapping[int, float]) -> str:
    share = counts.get(row["labels"]) if type(row["labels"]) is int else row["labels"]
    column = {"supervised": 0, "selfmatch": 1}.get(row["method"])
    if column is None or share is None:
        return ""
    figures = {key: shares[share][column] or 0 for key, shares in table.items() if share in shares}
    encoder = row["config"].removeprefix("selfmatch_")
    if (encoder, "") in table or row["variant"]:
        figure = figures.get((encoder, row["variant"]))
        return f"{figure:.1f}" if figure else ""
    return f"best {best:.1f}" if (best := max(figures.values(), default=0)) else ""


def _amount(labels: float) -> str:
    return str(labels) if type(labels) is int else f"{100 * labels:g} %"


def _spread(values: pd.Series) -> str:
    percent = 100 * values
    return f"{percent.mean():.1f}" + (f" ± {percent.std():.1f}" if len(values) > 1 else "")


def accuracy_table(results: dict[str, Any], table: Published, counts: Mapping[int, float]) -> str:
    """Seeds and folds are averaged. `counts` gives the share that a number of labels stands for
    in the thesis."""
    rows = pd.DataFrame(
        {
            **row,
            "config": f"{row['config']} {row['variant']}".strip(),
            "labels": _amount(row["labels"]),
            "thesis": _published(row, table, counts),
        }
        for row in results.values()
    )
    means = rows.groupby(["config", "labels", "method"], sort=False).agg(
        runs=("seed", "size"),
        steps=("steps", lambda steps: round(steps.mean())),
        cpu_s=("cpu_seconds", lambda seconds: round(seconds.mean())),
        development=("development_accuracy", _spread),
        test=("accuracy", _spread),
        thesis=("thesis", "first"),
    )
    return f"{means.reset_index().to_string(index=False)}\n{NOTE}"
