"""The options that say where the data is, and `sedkit check`."""

from collections.abc import Callable
from typing import Any

import click

from sedkit.core.errors import InputError

DATA_OPTIONS = [
    ("--audio", "DIR", "Labelled recordings."),
    ("--labels", "PATH", "A table, a folder of label files, or one folder per class."),
    ("--weak-audio", "DIR", "Recordings with clip labels."),
    ("--weak-labels", "PATH", "Their table: filename, event_labels."),
    ("--soft-audio", "DIR", "A second data set, with soft labels and classes of its own."),
    ("--soft-labels", "PATH", "Their events, with confidences from 0 to 1."),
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
