"""`sedkit train`."""

import time
from pathlib import Path
from typing import Any

import click

from sedkit.cli.data import data_options
from sedkit.cli.process import keep_freed_memory


@click.command()
@data_options
@click.option("-o", "--output", required=True, type=Path, metavar="RUN", help="The run folder.")
@click.option("--config", default="quick", show_default=True, metavar="NAME|FILE")
@click.option("--max-time", metavar="TIME", help="For the whole command, such as 90s, 10m or 2h.")
@click.option("--max-steps", type=int, help="A budget that makes the run repeatable.")
@click.option("--seed", type=int)
@click.option("--force", is_flag=True, help="Discard the run that is in RUN.")
@click.argument("overrides", nargs=-1, metavar="[KEY=VALUE]...")
def train(**options: Any) -> None:
    """Train a detector into RUN/model. The same command resumes an interrupted run."""
    started = time.monotonic()
    keep_freed_memory()
    from sedkit.training import fit

    fit.train(started=started, **options)
    click.echo(options["output"] / "model")
