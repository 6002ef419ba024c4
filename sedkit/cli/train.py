"""`sedkit check` and `sedkit train`."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sedkit.cli.process import keep_freed_memory
from sedkit.core.errors import InputError

DATA_OPTIONS = [
    ("--audio", "DIR", "Labelled recordings."),
    ("--labels", "PATH", "A table of events or of clip labels, or one folder per class."),
    ("--weak-audio", "DIR", "Recordings with clip labels."),
    ("--weak-labels", "PATH", "Their table: filename, event_labels."),
    ("--unlabelled", "DIR", "Recordings with no labels."),
    ("--val-audio", "DIR", "Development recordings. By default some labelled ones are held out."),
    ("--val-labels", "PATH", "Their labels."),
    ("--test-audio", "DIR", "Test recordings, only to keep copies of them out of the other sets."),
]


def data_options(command: Callable[..., None]) -> Callable[..., None]:
    help = "Leave out listed recordings whose audio is missing."
    command = click.option("--skip-missing", is_flag=True, help=help)(command)
    for name, metavar, help in reversed(DATA_OPTIONS):
        command = click.option(name, type=click.Path(), metavar=metavar, help=help)(command)
    return command


@click.command()
@data_options
def check(**data: Any) -> None:
    """Check training data, and show what it holds."""
    from sedkit import corpora

    corpus = corpora.check(**data)
    click.echo(corpus.summary())
    if corpus.leaks:
        raise InputError(
            "The same recording is in two sets. Remove the first of each pair; until then, "
            "training leaves it out.\n" + "\n".join(corpus.leaks)
        )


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
