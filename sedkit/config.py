"""Training configs: their keys, and reading them from YAML and KEY=VALUE pairs."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from sedkit.core.errors import InputError, choices
from sedkit.core.files import PathLike
from sedkit.core.parts import Settings, explain
from sedkit.core.windows import Windowing
from sedkit.corpora.corpus import HOLDOUT
from sedkit.postprocess import PostProcessing

DEFAULT = "quick"
_PACKAGE = Path(__file__).parent
# A wheel carries conf/ and recipes/ inside the package, and a checkout has them beside it.
BUNDLED = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent

Overrides = Mapping[str, Any] | Iterable[str]
Schema = TypeVar("Schema", bound=BaseModel)


def _seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    number = r"(\d+\.?\d*|\.\d+)"
    match = re.fullmatch(f"(?:{number}h)?(?:{number}m(?:in)?)?(?:{number}s?)?", value.lower())
    if not match:
        raise ValueError("give a time such as 90s, 10m or 1h30m")
    return sum(float(n or 0) * unit for n, unit in zip(match.groups(), (3600, 60, 1), strict=True))


Seconds = Annotated[PositiveFloat, BeforeValidator(_seconds)]
Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class DataConfig(Section):
    holdout: Annotated[float, Field(ge=0, lt=0.5)] = HOLDOUT
    weak_holdout: Annotated[float, Field(ge=0, lt=0.5)] = 0.0
    targets: Literal["cover", "share"] = "cover"
    balance: Share = 0.0
    cache: Path | None = None


class BatchConfig(Section):
    strong: PositiveInt = 12
    weak: PositiveInt = 12
    unlabelled: NonNegativeInt = 24


class OptimiserConfig(Section):
    name: Literal["adam", "muon"] = "adam"
    lr: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.0


class ScheduleConfig(Section):
    ramp: Share = 0.25
    decay: Share = 0.0


class BudgetConfig(Section):
    """Training ends at the first limit that it meets."""

    time: Seconds | None = None
    steps: PositiveInt | None = None
    epochs: PositiveInt | None = None


class SelectionConfig(Section):
    metric: Literal["psds", "f1"] = "psds"
    checks: PositiveInt = 8


class Config(Section):
    encoder: Settings = Field(default={"type": "crnn"})
    head: Settings = Field(default={"type": "detection"})
    method: Settings = Field(default={"type": "supervised"})
    window: Windowing = Windowing()
    data: DataConfig = DataConfig()
    batch: BatchConfig = BatchConfig()
    optimiser: OptimiserConfig = OptimiserConfig()
    schedule: ScheduleConfig = ScheduleConfig()
    budget: BudgetConfig = BudgetConfig()
    selection: SelectionConfig = SelectionConfig()
    postprocess: PostProcessing = PostProcessing()
    tune: bool = True
    seed: NonNegativeInt = 0
    device: str = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"


def _parse(text: str | bytes, source: object) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{source}, line {mark.line + 1}" if mark else source
        raise InputError(
            f"{where}: not valid YAML ({getattr(error, 'problem', error)})."
        ) from error


def merge(base: Settings, changes: Settings) -> Settings:
    """Nested keys are merged, but a part that changes its type drops the old type's settings."""
    merged = dict(base)
    for key, value in changes.items():
        old = base.get(key)
        both = isinstance(old, dict) and isinstance(value, dict)
        if both and value.get("type", base[key].get("type")) == base[key].get("type"):
            value = merge(base[key], value)
        merged[key] = value
    return merged


def nest(overrides: Overrides) -> Settings:
    """``["a.b=1"]`` or ``{"a.b": 1}`` as ``{"a": {"b": 1}}``."""
    if not isinstance(overrides, Mapping):
        pairs = [pair.partition("=") for pair in overrides]
        for key, equals, _ in pairs:
            if not (key and equals):
                raise InputError(
                    f"'{key}' is not a setting. Write KEY=VALUE, as in batch.strong=8."
                )
        overrides = {key: _parse(text, key) for key, _, text in pairs}
    nested: Settings = {}
    # Types come first, because a new type drops the keys before it.
    for key, value in sorted(overrides.items(), key=lambda pair: not pair[0].endswith(".type")):
        for name in reversed(key.split(".")):
            value = {name: value}
        nested = merge(nested, value)
    return nested


def validate(schema: type[Schema], settings: Settings, source: str = "") -> Schema:
    try:
        return schema.model_validate(settings)
    except ValidationError as error:
        fault, message = error.errors()[0], explain(error)
        if fault["type"] == "extra_forbidden":
            section: Any = schema
            for name in fault["loc"][:-1]:
                section = section.model_fields[name].annotation
            remedy = choices(str(fault["loc"][-1]), section.model_fields)
            message = f"{'.'.join(map(str, fault['loc']))}: unknown key. {remedy}"
        raise InputError(f"{source}{message}") from error


def _read(config: PathLike, folder: Path, seen: tuple[Path, ...] = ()) -> Settings:
    built_in = {path.stem: path for path in BUNDLED.glob("conf/*.yaml")}
    path = built_in.get(str(config), folder / config)
    if not path.is_file():
        raise InputError(f"{config}: no such config or file. {choices(str(config), built_in)}")
    if path.resolve() in seen:
        raise InputError(f"{path}: extends itself. Remove the loop.")
    own = _parse(path.read_bytes(), path) or {}
    if not isinstance(own, dict):
        raise InputError(f"{path}: a config holds 'key: value' lines.")
    parent = own.pop("extends", None if str(config) in built_in else DEFAULT)
    base = _read(str(parent), path.parent, (*seen, path.resolve())) if parent else {}
    settings = _changed(base, own)
    validate(Config, settings, f"{path}: ")
    return settings


def _changed(base: Settings, changes: Settings) -> Settings:
    """A new budget replaces the old one whole: 500 steps must not also mean 10 minutes."""
    return merge({**base, "budget": {}} if "budget" in changes else base, changes)


def load_config(config: PathLike = DEFAULT, *overrides: Overrides) -> Config:
    """A built-in config by name, or a YAML file, which extends `quick` unless it says otherwise."""
    changes: Settings = {}
    for group in overrides:
        changes = merge(changes, nest(group))
    loaded = validate(Config, _changed(_read(config, Path()), changes))
    if loaded.budget == BudgetConfig():
        raise InputError("budget: training needs an end. Pass --max-time or --max-steps.")
    return loaded
