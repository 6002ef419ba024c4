"""`sedkit import`."""

from pathlib import Path
from typing import Any

import click

from sedkit.cli.process import heavy


@click.command("import")
@click.argument("checkpoint", type=Path)
@click.option("-o", "--output", required=True, type=Path, metavar="MODEL")
@click.option("--classes", type=Path, metavar="FILE", help="The outputs' names, one a line.")
@click.option(
    "--scaling",
    type=click.Choice(["unit", "signed", "fixed", "fixed_clamped"]),
    help="Of the input. DESED_task's is unit before April 2024, and signed since.",
)
@click.option("--weights", type=click.Choice(["student", "teacher"]), help="If it holds both.")
@click.option("--kind", type=click.Choice(["clip", "frame"]), help="If an ATST's keys mislead.")
@click.option("--encoder-only", is_flag=True, help="Drop the head.")
@click.option("--force", is_flag=True, help="Replace the model that is in MODEL.")
def import_checkpoint(**options: Any) -> None:
    """Make a model of a DESED_task, RCT, ATST-RCT, audiossl, ATST-SED or PretrainedSED file."""
    click.echo(heavy("import_checkpoint")(**options))
