"""The commands that score, compare and pack a system's output. None of them loads torch."""

import json
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import click

from sedkit.core.errors import InputError, choices, log

PATH = click.Path(path_type=Path)
KEYS = "KEY=VALUE,..."

_SHARED = (
    click.option("--truth", type=PATH, required=True, help="A label file, or a folder of them."),
    click.option("--durations", type=PATH, help="A table of filename and duration."),
    click.option("--audio", type=PATH, help="A folder of audio to take the durations from."),
    click.option("--threshold", type=float, help="The threshold for F1.  [default: 0.5]"),
    click.option("--class", "classes", multiple=True, help="Score only this class; repeatable."),
    click.option(
        "--maestro", is_flag=True, help="Score only the 11 classes of DCASE 2024's mpAUC."
    ),
    click.option("--skip-missing", is_flag=True, help="Leave out clips with no predictions."),
    click.option(
        "--psds",
        metavar=KEYS,
        help="Add a PSDS that differs from PSDS1 in dtc, gtc, cttc, alpha_ct, alpha_st or e_max.",
    ),
    click.option("--grid-2022", is_flag=True, help="PSDS at the 50 thresholds of DCASE 2022."),
    click.option("--median-independent", is_flag=True, help="Add median-filter-independent PSDS."),
    click.option("--median-lengths", metavar="SECONDS,...", help="The same, with these filters."),
    click.option(
        "--set",
        "settings",
        metavar=KEYS,
        help="For the other metrics: collar, offset_fraction, segment, dtc, gtc, cttc, max_fpr, "
        "pooling.",
    ),
    click.option("--groups", type=PATH, help="A table of filename and group, to draw groups."),
    click.option("--by-clip", is_flag=True, help="Draw clips even if the truth has groups."),
    click.option("--seed", default=0, show_default=True, help="For the bootstrap."),
    click.option("--json", "as_json", is_flag=True, help="Print everything as JSON."),
)


def _shared(samples: int, confidence: float) -> Callable[[Any], Any]:
    options = (
        *_SHARED,
        click.option("--bootstrap", default=samples, show_default=True, help="Samples to draw."),
        click.option("--confidence", default=confidence, show_default=True, help="Of intervals."),
    )

    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _number(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError as error:
        raise InputError(f"{option}: '{text}' is not a number. Write one like 0.5.") from error


def _changed(defaults: Any, option: str, text: str) -> Any:
    """A dataclass with the changes that `key=value,key=value` states."""
    known = [field.name for field in fields(defaults)]
    changes: dict[str, object] = {}
    for item in text.split(","):
        key, equals, value = (part.strip() for part in item.partition("="))
        if not equals:
            raise InputError(f"{option}: '{item}' has no value. Write it like dtc=0.5,gtc=0.5.")
        if key not in known:
            raise InputError(f"{option}: there is no setting '{key}'. {choices(key, known)}")
        is_word = isinstance(getattr(defaults, key), str)
        changes[key] = value if is_word else _number(f"{option} {key}", value)
    return replace(defaults, **changes)


def _arguments(options: dict[str, Any]) -> dict[str, Any]:
    """The shared options as arguments of `sedkit.score`."""
    from sedkit.formats import maestro
    from sedkit.metrics import GRID_2022, MEDIAN_LENGTHS, PSDS1, Settings

    psds, lengths, settings = map(options.pop, ("psds", "median_lengths", "settings"))
    if psds:
        options["criteria"] = _changed(PSDS1, "--psds", psds)
    if settings:
        options["settings"] = _changed(Settings(), "--set", settings)
    if options.pop("grid_2022"):
        options["grid"] = GRID_2022
    if options.pop("median_independent"):
        options["median_lengths"] = MEDIAN_LENGTHS
    if lengths:
        options["median_lengths"] = [_number("--median-lengths", n) for n in lengths.split(",")]
    if options.pop("by_clip"):
        if options["groups"]:
            raise InputError("Give --groups or --by-clip, not both.")
        options["groups"] = {}
    if options.pop("maestro"):
        options["classes"] += maestro.SCORED
    return options | {"classes": options["classes"] or None}


@click.command()
@click.argument("predictions", type=PATH)
@_shared(samples=0, confidence=0.9)
@click.option("--best-thresholds", is_flag=True, help="Find each class's best one for event F1.")
@click.option("--details", is_flag=True, help="Show precision, recall, counts and confusions.")
@click.option("--curves", is_flag=True, help="Print JSON that also holds the PSD-ROC curves.")
def score(predictions: Path, as_json: bool, details: bool, curves: bool, **options: Any) -> None:
    """Score PREDICTIONS on the clips that the truth lists.

    PREDICTIONS is a folder or store of frame scores (exact PSDS, mpAUC and F1), a folder with a
    table of events for each threshold (operating-point PSDS), or one system's events or clip
    labels, as a table or as a folder with a label file for each recording (F1).
    """
    from sedkit import metrics
    from sedkit.metrics.text import describe

    result = metrics.score(predictions, **_arguments(options))
    if as_json or curves:
        click.echo(json.dumps(result.to_dict(curves), indent=2))
    else:
        click.echo(describe(result, details))


@click.command()
@click.argument("a", type=PATH)
@click.argument("b", type=PATH)
@_shared(samples=1000, confidence=0.95)
def compare(a: Path, b: Path, as_json: bool, **options: Any) -> None:
    """Say whether system A beats system B, by a paired bootstrap."""
    from sedkit import metrics
    from sedkit.metrics.text import describe_comparison

    comparison = metrics.compare(a, b, **_arguments(options))
    if as_json:
        click.echo(json.dumps(comparison.to_dict(), indent=2))
    else:
        click.echo(describe_comparison(comparison, str(a), str(b)))


@click.command()
@click.argument("folder", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="The store to write.")
@click.option(
    "--bits",
    type=click.Choice([32, 64]),
    default=64,
    show_default=True,
    help="Of each score. 32 is enough for the output of a float32 network.",
)
def pack(folder: Path, output: Path, bits: int) -> None:
    """Turn a FOLDER of score files into one binary store."""
    from sedkit.formats.scores import stream_scores, write_store

    parts = stream_scores(folder)
    write_store((part.with_values(part.values.astype(f"float{bits}")) for part in parts), output)
    log.info(f"Wrote {output}")


@click.command()
@click.argument("store", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="The folder to write.")
def unpack(store: Path, output: Path) -> None:
    """Turn a binary STORE into a folder of score files."""
    from sedkit.formats.scores import read_scores, write_scores

    write_scores(read_scores(store), output)
    log.info(f"Wrote {output}")
