"""`sedkit run`."""

from pathlib import Path
from typing import Any

import click

from sedkit.cli.process import keep_freed_memory


@click.command()
@click.argument("recipe")
@click.option("--workdir", type=Path, metavar="DIR", help="By default runs/RECIPE.")
@click.option("--stage", "stages", multiple=True, metavar="NAME", help="Only this stage.")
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
    for model, scores in outcome.results.items():
        click.echo(
            f"{model}: test PSDS1 {scores['psds1']:.3f}, PSDS2 {scores['psds2']:.3f} "
            f"({scores['psds_mode']}, {scores['clips']} clips)"
        )
