"""`sedkit predict`."""

import re
from pathlib import Path
from typing import Any

import click

from sedkit.cli.process import heavy


def _shard(context: click.Context, option: click.Option, text: str | None) -> Any:
    if text is not None and not re.fullmatch(r"[0-9]{1,9}/[0-9]{1,9}", text):
        raise click.BadParameter("Write it like 2/8.")
    return text and tuple(map(int, text.split("/")))


@click.command()
@click.argument("model", type=Path)
@click.argument("audio", type=Path, nargs=-1, required=True)
@click.option("-o", "--output", required=True, type=Path, metavar="PATH")
@click.option(
    "--format",
    type=click.Choice(["tsv", "csv", "json", "audacity", "raven", "scores", "store"]),
    help="A table, a folder of label files or of frame scores, or a binary score store. "
    "By default as PATH's extension says, or tsv.",
)
@click.option("--threshold", type=click.FloatRange(0, 1), help="Instead of the model's own.")
@click.option("--raw", is_flag=True, help="Without post-processing.")
@click.option("--force", is_flag=True, help="Replace earlier results in PATH.")
@click.option("--shard", metavar="I/N", callback=_shard, help="Do only part I of N, from 1/N.")
@click.option("--device", default="auto", show_default=True, help="Such as cpu or cuda:1.")
@click.option("--precision", type=click.Choice(["auto", "float32", "bfloat16"]), default="auto")
def predict(model: Path, device: str, precision: str, **options: Any) -> None:
    """Detect events in AUDIO files and folders of any length, or classify them.

    A file that cannot be read is skipped, and the exit status is then 1. After that, or an
    interruption, the same command does only what is left.
    """
    click.echo(heavy("predict")(heavy("load")(model, device, precision), **options))
