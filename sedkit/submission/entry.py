"""The entry file: what goes into a submission."""

import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from sedkit.config import BUNDLED, Section, nest
from sedkit.core.errors import InputError, choices
from sedkit.core.files import PathLike
from sedkit.core.parts import Settings, explain
from sedkit.core.yamlfile import read_yaml
from sedkit.submission.rules import LONGEST_ABBREVIATION, MOST_SYSTEMS, RUNS


def _existing(path: Path, info: ValidationInfo) -> Path:
    found = Path(str(info.context)) / path.expanduser()
    if not found.exists():
        raise ValueError(f"{found} does not exist. Check the path")
    return found


def _file(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"{path} is a folder. Give a file")
    return path


def _template(name: object) -> object:
    bundled = BUNDLED.glob("submission/*.meta.yaml")
    return {path.name.partition(".")[0]: path for path in bundled}.get(str(name), name)


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | Path) else value


def _team(team: str) -> str:
    team = unicodedata.normalize("NFC", team)
    parts = team.split("_")
    if len(parts) != 2 or not all(part.replace("-", "").isalnum() for part in parts):
        raise ValueError("write it as Lastname_Institute, with only letters, digits and hyphens")
    return team


def _writable(values: Settings) -> Settings:
    try:
        yaml.safe_dump(values)
    except yaml.YAMLError:
        raise ValueError("give only plain texts, numbers, lists and mappings") from None
    return values


Existing = Annotated[Path, AfterValidator(_existing)]
File = Annotated[Existing, AfterValidator(_file)]


class _Keys(Section):
    @model_validator(mode="before")
    @classmethod
    def _only_known(cls, given: Any) -> Any:
        for key in given if isinstance(given, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(
                    f"'{key}' is an unknown key. {choices(str(key), cls.model_fields)}"
                )
        return given


class LabelledSet(_Keys):
    audio: Existing
    labels: Existing
    skip_missing: bool = False


class System(_Keys):
    models: Annotated[
        list[Existing], BeforeValidator(_listed), Field(min_length=1, max_length=len(RUNS))
    ]
    template: Annotated[File, BeforeValidator(_template)] | None = None
    name: str | None = None
    abbreviation: Annotated[str, Field(max_length=LONGEST_ABBREVIATION)] | None = None
    training_energy: NonNegativeFloat | None = None
    files: Annotated[list[File], BeforeValidator(_listed)] = Field(default=[])
    meta: Annotated[Settings, AfterValidator(_writable), AfterValidator(nest)] = Field(default={})


class Entry(_Keys):
    format: Annotated[Literal["2022", "2023", "2024", "csv"], BeforeValidator(str)]
    team: Annotated[str, AfterValidator(_team)]
    audio: Existing
    report: File | None = None
    authors: list[Annotated[Settings, AfterValidator(_writable)]] | None = None
    devtest: LabelledSet | None = None
    maestro: LabelledSet | None = None
    energy: bool | None = None
    systems: Annotated[list[System], Field(min_length=1, max_length=MOST_SYSTEMS)]


def read_entry(source: Mapping[str, Any] | PathLike) -> Entry:
    """Paths start from the file's folder, or for a mapping from the current one."""
    if isinstance(source, Mapping):
        given, folder, where = dict(source), Path(), "The entry"
    else:
        given, folder, where = read_yaml(source), Path(source).parent, str(source)
    if not isinstance(given, dict):
        raise InputError(f"{where}: an entry holds 'key: value' lines. See docs/submitting.md.")
    try:
        entry = Entry.model_validate(given, context=folder)
    except ValidationError as error:
        raise InputError(f"{where}: {explain(error)}") from error
    if entry.format in ("2022", "csv") and any(len(s.models) > 1 for s in entry.systems):
        raise InputError(f"{where}: systems.models: format {entry.format} has one run. Give one.")
    if entry.maestro and entry.format != "2024":
        raise InputError(f"{where}: maestro: only format 2024 reports it. Leave it out.")
    if entry.report and not is_pdf(entry.report):
        raise InputError(f"{where}: report: {entry.report} is no PDF. Export it as one.")
    return entry


def is_pdf(path: Path) -> bool:
    with path.open("rb") as file:
        return b"%PDF-" in file.read(1024)
