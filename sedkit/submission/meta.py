"""A system's meta file: reading, filling, writing and checking it."""

import copy
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from sedkit.config import merge
from sedkit.core.errors import InputError, log, some
from sedkit.core.parts import Settings
from sedkit.core.yamlfile import MAX_BYTES, parse_yaml
from sedkit.submission.entry import Entry, System

PSDS1, MPAUC = "results.devtest.desed.PSDS1", "results.devtest.maestro.mPAUC"
PARAMETERS = "system.complexity.total_parameters"
RATE = "system.description.input_sampling_rate"
FEATURES = "system.description.acoustic_features"
ENERGY = "system.energy_consumption"
MISSING = object()
_FIGURES = re.compile(r"^results\.|complexity|energy|subsystem_count")


def parse_meta(data: bytes, source: object) -> Settings:
    """As the organisers read it: each line ends at its first #, even inside quotes."""
    if len(data) <= MAX_BYTES:
        data = b"\n".join(line.partition(b"#")[0].rstrip() for line in data.splitlines())
    meta = parse_yaml(data, source)
    if not isinstance(meta, dict):
        raise InputError(f"{source}: a meta file holds 'key: value' lines.")
    return meta


def dump_meta(meta: Settings) -> str:
    """A # is written as an escape, so that it survives the organisers' reading."""

    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: object) -> bool:
            return True

    def text(dumper: yaml.SafeDumper, value: str) -> yaml.Node:
        return dumper.represent_scalar(
            "tag:yaml.org,2002:str", value, '"' if "#" in value else None
        )

    Dumper.add_representer(str, text)
    written = yaml.dump(meta, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=1 << 20)
    return written.replace("#", r"\x23")


def get(meta: Any, key: str) -> Any:
    for name in key.split("."):
        meta = meta.get(name, MISSING) if isinstance(meta, dict) else MISSING
    return meta


def put(meta: Settings, key: str, value: object) -> None:
    *parents, last = key.split(".")
    for name in parents:
        if not isinstance(meta.get(name), dict):
            meta[name] = {}
        meta = meta[name]
    meta[last] = value


def _leaves(meta: Settings, above: str = "") -> Iterator[tuple[str, Settings, str]]:
    """Each value's whole key, the mapping that holds it, and its key there."""
    for name, value in meta.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{above}{name}.")
        else:
            yield f"{above}{name}", meta, name


def _read_template(path: Path, team: str) -> Settings:
    """Unless its label is the team's, its people, links and figures are somebody else's."""
    with path.open("rb") as file:
        meta = parse_meta(file.read(MAX_BYTES + 1), path)
    label = get(meta, "submission.label")
    if not isinstance(label, str) or label.startswith(f"{team}_"):
        return meta
    cleared = []
    for key, parent, name in _leaves(meta):
        if _FIGURES.search(key) or name in ("name", "abbreviation", "authors", "source_code"):
            cleared += [key] * (parent[name] is not None)
            parent[name] = None
    log.warning(
        f"{path}: is an example for {label}, so its values were dropped from {some(cleared)}. "
        "Give your own under meta, and check the description that remains."
    )
    return meta


def describe(entry: Entry, system: System, label: str) -> Settings:
    """All that is known before anything is measured."""
    meta: Settings = {"submission": {"label": label}}
    if system.template:
        meta = merge(meta, _read_template(system.template, entry.team))
    number = label.rpartition("_")[2]
    for key, value, default in (
        ("submission.label", label, None),
        ("submission.name", system.name, f"System {number}"),
        ("submission.abbreviation", system.abbreviation, f"System{number}"),
        ("submission.authors", entry.authors, []),
        (FEATURES, None, None),
        ("system.source_code", None, None),
    ):
        if value is not None or get(meta, key) in (None, MISSING):
            put(meta, key, default if value is None else value)
    return meta


def fill(described: Settings, measured: dict[str, Any], changes: Settings, year: str) -> Settings:
    """Put each measure where the template has a key of its name, or else under its own key.

    A measure that is None leaves what the template has.
    """
    meta = copy.deepcopy(described)
    plain = re.compile(r"[^a-z0-9]")
    for key, value in measured.items():
        section, name = key.split(".")[0], plain.sub("", key.rpartition(".")[2].lower())
        places = [
            whole
            for whole, _, own in _leaves(described)
            if whole.startswith(f"{section}.")
            and plain.sub("", str(own).lower()) == name
            and ("energy" in whole) == ("energy" in key)
            and "baseline" not in whole
        ]
        places = places if len(places) == 1 else [key]
        if key in (PARAMETERS, RATE) or (year == "2024" and key in (PSDS1, MPAUC)):
            places.append(key)  # the organisers' script looks here
        for place in places:
            if value is not None or get(meta, place) is MISSING:
                put(meta, place, value)
    return merge(meta, changes)


def _is_number(value: object) -> bool:
    return type(value) in (int, float) and 0 <= value < math.inf  # type: ignore[operator]


def naming_faults(meta: Settings, label: str) -> Iterator[str]:
    """What is wrong under `submission`. Having no authors at all is left to the caller."""
    if get(meta, "submission.label") != label:
        yield f"submission.label must be {label}, as the folder is named."
    for key in ("label", "name", "abbreviation"):
        value = get(meta, f"submission.{key}")
        if not isinstance(value, str) or not value.strip():
            yield f"submission.{key} is missing or is no text. Give it one."
        elif "baseline" in value.lower():
            yield f"submission.{key} may not contain 'baseline'. Choose another."
    authors = get(meta, "submission.authors")
    if authors in (MISSING, None, []):
        return
    if not isinstance(authors, list) or not all(
        isinstance(get(author, key), str) for author in authors for key in ("firstname", "lastname")
    ):
        yield "submission.authors must be a list, each with a firstname and a lastname."
    elif not any(author.get("corresponding") for author in authors):
        yield "submission.authors: give one of them 'corresponding: true'."


def system_faults(meta: Settings) -> Iterator[str]:
    if not _is_number(get(meta, RATE)):
        yield f"{RATE} must be a number."
    if not (get(meta, FEATURES) is None or isinstance(get(meta, FEATURES), str | list)):
        yield f"{FEATURES} must be a text or a list, such as 'log-mel energies'."
    if type(get(meta, PARAMETERS)) is not int:
        yield f"{PARAMETERS} must be a whole number."
    if get(meta, "system.source_code") is MISSING:
        yield "system.source_code is missing. Give an address, or null."
    for key in (PSDS1, MPAUC):
        if (value := get(meta, key)) not in (MISSING, None) and not (
            isinstance(value, float) and _is_number(value)
        ):
            yield f"{key} must be a number with a decimal point."


def gaps(meta: Settings, year: str) -> Iterator[str]:
    """What is still to be filled in."""
    if get(meta, "submission.authors") in (MISSING, None, []):
        yield "submission.authors is empty. Name the authors."
    for key in (PSDS1, MPAUC) if year == "2024" else ():
        if get(meta, key) in (MISSING, None):
            yield f"{key} is empty. Measure it, or state it."


def has_energy(meta: Settings) -> bool:
    values = [parent[name] for key, parent, name in _leaves(meta) if "energy" in key.lower()]
    return bool(values) and None not in values
