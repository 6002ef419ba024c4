"""`sedkit tune`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sedkit.cli.process import heavy

TUNING_OPTIONS = [
    click.option("--audio", type=Path, metavar="DIR", help="Development recordings."),
    click.option(
        "--method",
        type=click.Choice(["median", "csebb"]),
        help="By default each class's scores get the better one, and events get median.",
    ),
    click.option(
        "--metric",
        type=click.Choice(["psds1", "psds2", "f1"], case_sensitive=False),
        default="psds1",
        show_default=True,
        help="What scores are tuned for. Events are always tuned for event F1.",
    ),
    click.option("--skip-missing", is_flag=True, help="Leave out listed clips that are missing."),
    click.option("--force", is_flag=True, help="Replace what the output holds."),
]


def tuning_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(TUNING_OPTIONS):
        command = option(command)
    return command


def echo_tuning(record: dict[str, Any]) -> None:
    click.echo(f"On the {record['clips']} clips used for tuning, so optimistic:")
    click.echo(f"{'':<9} {'before':>7} {'after':>7}")
    for name, before in record["before"].items():
        click.echo(f"{name:<9} {before:>7.3f} {record['after'][name]:>7.3f}")


@click.command()
@click.argument("model", type=Path)
@click.option("-o", "--output", required=True, type=Path, metavar="MODEL", help="May be MODEL.")
@click.option("--labels", required=True, type=Path, metavar="PATH", help="Development events.")
@click.option("--scores", type=Path, metavar="PATH", help="MODEL's raw scores, instead of --audio.")
@click.option("--grid", is_flag=True, help="Take PSDS on the 50 thresholds of DCASE 2022.")
@tuning_options
def tune(grid: bool, **options: Any) -> None:
    """Choose MODEL's post-processing on development data, never on test data."""
    from sedkit.metrics import GRID_2022

    model = heavy("tune")(grid=GRID_2022 if grid else None, **options)
    echo_tuning(model.card.provenance["tuning"])
    click.echo(options["output"])
