"""`sedkit ensemble`."""

from pathlib import Path
from typing import Any

import click

from sedkit.cli.process import heavy
from sedkit.cli.tune import echo_tuning, tuning_options


def _weights(context: click.Context, option: click.Parameter, text: str) -> str | list[float]:
    try:
        return text if text in ("mean", "learned") else [float(w) for w in text.split(",")]
    except ValueError:
        raise click.BadParameter("Give mean, learned, or numbers such as 2,1.") from None


@click.command()
@click.argument("members", type=Path, nargs=-1, required=True, metavar="MODEL...|SCORES...")
@click.option("-o", "--output", required=True, type=Path, metavar="PATH")
@click.option("--weights", default="mean", callback=_weights, metavar="mean|learned|W,W...")
@click.option("--select", is_flag=True, help="Keep only the members that improve the metric.")
@click.option("--average", is_flag=True, help="Average one run's weights into a single network.")
@click.option("--labels", type=Path, metavar="PATH", help="Development events, to end by tuning.")
@click.option(
    "--scores",
    type=Path,
    multiple=True,
    metavar="PATH",
    help="A member's raw development scores, once for each, instead of --audio.",
)
@click.option("--raw", is_flag=True, help="Write combined scores without post-processing.")
@tuning_options
def ensemble(**options: Any) -> None:
    """Combine models into a model, or folders of raw scores into a folder of scores."""
    import sedkit

    result = heavy("ensemble")(**options)
    if options["labels"] and not isinstance(result, sedkit.Scores):
        echo_tuning(result.card.provenance["tuning"])
    click.echo(options["output"])
