"""`sedkit synth`."""

from pathlib import Path
from typing import Any

import click


@click.command()
@click.option("--foreground", required=True, type=Path, metavar="DIR", help="A folder per class.")
@click.option("--background", type=Path, metavar="DIR", help="By default, generated noise.")
@click.option("-o", "--output", required=True, type=Path, metavar="DIR", help="A new folder.")
@click.option("-n", "--clips", type=int, help="How many to make.  [default: 100]")
@click.option("--val-clips", type=int, help="Also a development set, from other recordings.")
@click.option("--test-clips", type=int, help="Also a test set, from other recordings.")
@click.option("--seconds", type=float, help="The length of a clip.  [default: 10]")
@click.option("--rate", type=int, help="The sample rate.  [default: 16000]")
@click.option("--events", type=(int, int), metavar="MIN MAX", help="Sounds a clip.  [default: 1 4]")
@click.option("--snr", type=(float, float), metavar="MIN MAX", help="In dB.  [default: 3 24]")
@click.option("--polyphony", type=int, help="The most events at one time.  [default: 3]")
@click.option("--trim", type=float, help="dB under the peak that are silence.  [default: 30]")
@click.option("--gap", type=float, help="Seconds of silence that part events.  [default: 0.15]")
@click.option("--shortest", type=float, help="Seconds that an event lasts at least.  [default: 0]")
@click.option("--sustained", multiple=True, metavar="CLASS", help="Has no pauses; repeatable.")
@click.option("--seed", type=int, help="[default: 0]")
def synth(**options: Any) -> None:
    """Mix isolated events into backgrounds, and write the clips with their strong labels."""
    from sedkit.synth.scenes import synthesise

    click.echo(synthesise(**{key: value for key, value in options.items() if value is not None}))
