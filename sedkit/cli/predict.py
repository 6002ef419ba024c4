"""`sedkit predict`."""

from pathlib import Path
from typing import Any

import click

from sedkit.cli.process import keep_freed_memory


@click.command()
@click.argument("model", type=Path)
@click.argument("audio", type=Path, nargs=-1, required=True)
@click.option("-o", "--output", required=True, type=Path, metavar="PATH")
@click.option(
    "--format",
    type=click.Choice(["tsv", "csv", "json", "scores", "store"]),
    help="A table of events, a folder of frame scores, or a binary score store. "
    "By default as PATH's extension says, or tsv.",
)
@click.option("--threshold", type=click.FloatRange(0, 1), help="Instead of the model's own.")
@click.option("--raw", is_flag=True, help="Without post-processing.")
@click.option("--force", is_flag=True, help="Replace PATH if it exists.")
@click.option("--device", default="auto", show_default=True, help="Such as cpu or cuda:1.")
@click.option("--precision", type=click.Choice(["auto", "float32", "bfloat16"]), default="auto")
def predict(model: Path, device: str, precision: str, **options: Any) -> None:
    """Detect events in AUDIO files and folders of any length."""
    keep_freed_memory()
    import sedkit

    click.echo(sedkit.predict(sedkit.load(model, device, precision), **options))
