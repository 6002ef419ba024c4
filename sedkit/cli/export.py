"""`sedkit export`."""

from pathlib import Path

import click

from sedkit.cli.process import heavy


@click.command()
@click.argument("model", type=Path)
@click.argument("output", type=Path, metavar="FILE.onnx")
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
def export(model: Path, output: Path, force: bool) -> None:
    """Write MODEL as an ONNX file, with its front end and class names."""
    click.echo(heavy("export")(model, output, force))
