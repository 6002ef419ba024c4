"""Write commands.md from the command line's own help. `make docs` runs this."""

from pathlib import Path

import click

from sedkit.cli import main

PAGE = Path(__file__).with_suffix(".md")


def reference():
    root = click.Context(main, info_name="sedkit", terminal_width=100, **main.context_settings)
    parts = ["# Commands\n\n`make docs` writes this page from `sedkit COMMAND --help`.\n"]
    for name, command in sorted(main.commands.items()):
        text = command.get_help(click.Context(command, root, name))
        parts.append(f"## {name}\n\n```text\n{text}\n```\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
