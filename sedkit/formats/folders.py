"""Folders with one file for each recording: which file belongs to which."""

import re
from collections.abc import Iterable
from pathlib import Path

from sedkit.core.errors import InputError
from sedkit.core.files import visible_files
from sedkit.core.ids import split_id

LABEL_SUFFIXES = (".txt", ".tsv", ".csv", ".lab", ".jams", ".json")

_TOOL = re.compile(
    r"(\.Table\.\d+|\.BirdNET|\.Band\.Limited\.Energy\.Detector)?\.selections?(\.table)?$"
    r"|\.(audacity|raven|labels?|annotations?|BirdNET\.results)$",
    re.IGNORECASE,
)
_PAPERWORK = re.compile(r"readme|licen[cs]e|credits|notes|classes", re.IGNORECASE)


def recording_of(name: str) -> str:
    """The clip that a label file is named after: `site/a.Table.1.selections.txt` is `site/a`."""
    folder, slash, file = name.rpartition("/")
    stem = file.rpartition(".")[0] or file
    return folder + slash + (_TOOL.sub("", stem) or stem)


def find_labels(folder: Path) -> tuple[dict[str, Path], list[str]]:
    """A folder's label files by their path in it, and the audio files that lie among them.

    Beside audio, only selection tables and files that are named after a recording count.
    """
    from sedkit.core.audio import SUFFIXES

    files = visible_files(folder)
    audio = [name for name, path in files.items() if path.suffix.lower() in SUFFIXES]
    stems = {split_id(name).parts[-1] for name in audio}

    def counts(path: Path) -> bool:
        if not audio:
            return not _PAPERWORK.fullmatch(path.stem)
        named = split_id(recording_of(path.name)).parts[-1] in stems
        return named or "selection" in path.name.lower()

    found = {n: p for n, p in files.items() if p.suffix.lower() in LABEL_SUFFIXES and counts(p)}
    # Scaper writes each soundscape's events twice, and DESED tidies those in the text file.
    as_text = {recording_of(name) for name in found if name.lower().endswith(".txt")}
    twice = {n for n in found if n.lower().endswith(".jams") and recording_of(n) in as_text}
    return {name: path for name, path in found.items() if name not in twice}, audio


def file_names(clips: Iterable[str], suffix: str) -> dict[str, str]:
    """Each clip's file in a folder of results.

    An id loses its extension, its root, and leading dots, which would hide the file or lead out
    of the folder.
    """
    owners: dict[str, str] = {}
    for clip in clips:
        parts = (part.lstrip(".") for part in split_id(clip).parts if not part.endswith(":"))
        name = f"{'/'.join(filter(None, parts)) or '_'}{suffix}"
        if owners.setdefault(name, clip) != clip:
            raise InputError(f"{owners[name]} and {clip} would share the file {name}. Rename one.")
    return {clip: name for name, clip in owners.items()}
