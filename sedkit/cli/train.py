"""`sedkit train`, `sedkit pretrain` and `sedkit probe`."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sedkit.cli.data import data_options
from sedkit.cli.process import heavy

RUN_OPTIONS = [
    click.option("-o", "--output", required=True, type=Path, metavar="RUN", help="The run folder."),
    click.option(
        "--init", multiple=True, type=Path, metavar="MODEL", help="Start from its weights."
    ),
    click.option(
        "--max-time", metavar="TIME", help="For the whole command, such as 90s, 10m or 2h."
    ),
    click.option("--max-steps", type=int, help="A budget that makes the run repeatable."),
    click.option("--seed", type=int),
    click.option("--force", is_flag=True, help="Discard the run that is in RUN."),
    click.option("--alone", is_flag=True, help="Do not join the others of torchrun or srun."),
    click.argument("overrides", nargs=-1, metavar="[KEY=VALUE]..."),
]


def run_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(RUN_OPTIONS):
        command = option(command)
    return command


def _echo_model(options: dict[str, Any]) -> None:
    from sedkit.training.launch import find_launch

    if options["alone"] or not (launch := find_launch()) or not launch.rank:
        click.echo(options["output"] / "model")


@click.command()
@data_options
@click.option("--config", default="quick", show_default=True, metavar="NAME|FILE")
@run_options
def train(**options: Any) -> None:
    """Train a model into RUN/model. The same command resumes an interrupted run."""
    started = time.monotonic()
    heavy("train")(started=started, **options)
    _echo_model(options)


@click.command()
@click.option("--audio", required=True, multiple=True, type=Path, metavar="DIR", help="Repeatable.")
@click.option(
    "--test-audio", multiple=True, type=Path, metavar="DIR", help="Copies of these are left out."
)
@click.option("--config", default="atst_frame_tiny", show_default=True, metavar="NAME|FILE")
@run_options
def pretrain(**options: Any) -> None:
    """Train an encoder on audio without labels, for `train --init`."""
    started = time.monotonic()
    heavy("pretrain")(started=started, **options)
    _echo_model(options)


@click.command()
@click.argument("model", type=Path)
@data_options
def probe(**options: Any) -> None:
    """Score a linear classifier on MODEL's frozen encoder, and on random weights."""
    result = heavy("probe")(**options)
    click.echo(
        f"Accuracy {result.accuracy:.3f} on {result.clips} held-out recordings; "
        f"{result.random_accuracy:.3f} with random weights."
    )
