"""`sedkit run`."""

from pathlib import Path
from typing import Any

import click

from sedkit.cli.process import keep_freed_memory


@click.command()
@click.argument("recipe")
@click.option("--data", type=Path, metavar="DIR", help="The recipe's data set.")
@click.option("--eval-audio", type=Path, metavar="DIR", help="The audio to make a submission for.")
@click.option("--workdir", type=Path, metavar="DIR", help="By default runs/RECIPE.")
@click.option("--stage", "stages", multiple=True, metavar="NAME", help="Only this stage or group.")
@click.option("--force", is_flag=True, help="Also run stages that are finished.")
@click.option("--dry-run", is_flag=True, help="Only say which stages would run.")
@click.argument("overrides", nargs=-1, metavar="[KEY=VALUE]...")
def run(**options: Any) -> None:
    """Run the stages of a RECIPE, such as demo, that are not finished yet."""
    keep_freed_memory()
    from sedkit import pipeline

    outcome = pipeline.run(**options)
    if options["dry_run"]:
        for stage, runs in outcome.stages.items():
            click.echo(f"{stage}: {'would run' if runs else 'finished'}")
    if outcome.summary:
        click.echo(outcome.summary)
