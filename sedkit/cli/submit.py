"""`sedkit submit`."""

from pathlib import Path

import click

from sedkit.cli.process import keep_freed_memory
from sedkit.core.errors import InputError, log


@click.command()
@click.argument("path", type=Path, metavar="FILE.yaml|PACKAGE")
@click.option("-o", "--output", type=Path, metavar="DIR", help="Where the package goes.")
@click.option("--force", is_flag=True, help="Replace the package that is in DIR.")
@click.option("--check", is_flag=True, help="Check PACKAGE, a zip or a folder, instead.")
@click.option("--strict", is_flag=True, help="Also fail on what the challenge itself would miss.")
@click.option(
    "--format",
    type=click.Choice(["2022", "2023", "2024"]),
    help="The year to check for. By default as the layout says.",
)
def submit(
    path: Path, output: Path | None, force: bool, check: bool, strict: bool, format: str | None
) -> None:
    """Build the DCASE task 4 package that FILE.yaml describes, or check a package."""
    if check == bool(output) or (force if check else strict or format):
        raise click.UsageError("Give FILE.yaml -o DIR [--force], or --check PACKAGE [--strict].")
    from sedkit import submission

    if output:
        keep_freed_memory()
        click.echo(submission.submit(path, output, force))
        return
    verdict = submission.check_submission(path, format, strict)
    for notice in verdict.notices:
        log.warning(notice)
    if not verdict.ok:
        raise InputError(
            "\n".join([f"{path}: is no valid {verdict.format} package.", *verdict.problems])
        )
    click.echo(f"{path}: a valid {verdict.format} package with {', '.join(verdict.systems)}")
