"""`sedkit report`."""

from pathlib import Path
from typing import Any

import click

from sedkit.core.errors import InputError


@click.command()
@click.argument("predictions", nargs=-1, required=True, type=Path)
@click.option("--truth", required=True, type=Path, metavar="PATH", help="The true events.")
@click.option("-o", "--output", required=True, type=Path, metavar="FILE.html")
@click.option("--audio", type=Path, metavar="DIR", help="The recordings, to see and hear.")
@click.option("--durations", type=Path, metavar="FILE", help="A table of filename and duration.")
@click.option("--name", "names", multiple=True, help="One for each of PREDICTIONS, in order.")
@click.option("--title", help="The page's heading.")
@click.option("--worst", type=int, help="How many of the worst clips to show.  [default: 8]")
@click.option("--threshold", type=float, help="For F1 and the detections.  [default: 0.5]")
@click.option("--skip-missing", is_flag=True, help="Leave out clips with no predictions.")
@click.option("--bootstrap", type=int, help="Samples to draw; 0 for none.  [default: 200]")
@click.option("--by-clip", is_flag=True, help="Draw clips even if the truth has groups.")
@click.option("--force", is_flag=True, help="Replace the output.")
def report(
    predictions: tuple[Path, ...], names: tuple[str, ...], by_clip: bool, **options: Any
) -> None:
    """Write one HTML file with the scores, curves and worst clips of one or more systems.

    Each of PREDICTIONS is a system's output, in any form that `sedkit score` takes.
    """
    if names and not len(set(names)) == len(names) == len(predictions):
        raise InputError(f"Give {len(predictions)} different names with --name, or none.")
    from sedkit import reporting

    systems = dict(zip(names, predictions, strict=True)) if names else predictions
    given = {key: value for key, value in options.items() if value is not None}
    click.echo(reporting.report(systems, groups={} if by_clip else None, **given))
