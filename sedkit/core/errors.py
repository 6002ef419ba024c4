"""How sedkit tells users about their input."""

import logging
from collections.abc import Iterable
from difflib import get_close_matches

log = logging.getLogger("sedkit")
"""Notices are warnings and progress is info. The command line prints both to stderr."""


class InputError(ValueError):
    """Bad input. The message names the file, the line or key, and the remedy."""


def some(items: Iterable[object], limit: int = 5) -> str:
    """The first few items, for a message: ``a, b, c and 7 more``."""
    names = [str(item) for item in items]
    shown = ", ".join(names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit} more"


def choices(wrong: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known one, or else all of them."""
    names = sorted(known)
    near = get_close_matches(wrong, names, n=1)
    return f"Did you mean '{near[0]}'?" if near else f"Choose from: {some(names, 20)}."
