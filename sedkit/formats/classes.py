"""Lists of class names."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from sedkit.core.errors import InputError, some
from sedkit.core.files import PathLike
from sedkit.formats.labels import class_key
from sedkit.formats.table import read_text

DESED_CLASSES = (
    "Alarm_bell_ringing",
    "Blender",
    "Cat",
    "Dishes",
    "Dog",
    "Electric_shaver_toothbrush",
    "Frying",
    "Running_water",
    "Speech",
    "Vacuum_cleaner",
)


def class_names(source: PathLike | Sequence[str]) -> list[str]:
    """From a list, or from a file with one name a line. Names may hold commas."""
    if isinstance(source, str | Path):
        where, lines = source, read_text(Path(source)).splitlines()
    else:
        where, lines = "classes", list(source)
    names = [name for line in lines if (name := line.replace("\xa0", " ").strip())]
    if split := [name for name in names if "\t" in name]:
        raise InputError(f"{where}: {split[0]!r} has several columns. Give one name a line.")
    counts = Counter(map(class_key, names))
    if twice := [name for name in names if counts[class_key(name)] > 1]:
        raise InputError(f"{where}: names a class twice ({some(twice)}). Tell them apart.")
    return names
