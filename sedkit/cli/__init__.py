"""The command line: each command parses, calls the Python API and prints."""

import logging
import pkgutil
import sys
from importlib import import_module
from typing import Any

import click

from sedkit.core.errors import InputError, log


class _Stderr(logging.Handler):
    """Writes to stderr as it is now, which a progress bar may have redirected."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        handler = _Stderr()
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from error
        finally:
            log.removeHandler(handler)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="sedkit")
def main() -> None:
    """Sound event detection: which sound, from when to when."""


for module in pkgutil.iter_modules(__path__):
    for member in vars(import_module(f"{__name__}.{module.name}")).values():
        if isinstance(member, click.Command):
            main.add_command(member)
