"""How each year's package is laid out."""

from sedkit.formats import maestro
from sedkit.formats.classes import DESED_CLASSES

YEARS = ("2022", "2023", "2024")
RUNS = (1, 2, 3)
MOST_SYSTEMS, USUAL_SYSTEMS = 8, 4
LONGEST_ABBREVIATION = 10
CLIPS_2024, CLASSES_2024 = 2200, (*DESED_CLASSES, *maestro.CLASSES)


def task(year: str) -> str:
    return "task4a" if year == "2023" else "task4"


def meta_file(label: str) -> str:
    return f"{label}.meta.yaml"


def run_folder(label: str, run: int, raw: bool = False) -> str:
    return f"{label}_run{run}{'_unprocessed' if raw else ''}.output"


def lists_folder(label: str) -> str:
    return f"{label}.output"
