"""Training configs: their keys, and reading them from YAML and KEY=VALUE pairs."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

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
from sedkit.core.yamlfile import parse_yaml, read_yaml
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
    gap: NonNegativeFloat = 0.0
    balance: Share = 0.0
    cache: Path | None = None


class SynthConfig(Section):
    """Scenes that are mixed during training."""

    foreground: Path
    background: Path | None = None
    scene: Settings = Field(default={})


class BatchConfig(Section):
    strong: PositiveInt = 12
    weak: PositiveInt = 12
    unlabelled: NonNegativeInt = 24
    soft: PositiveInt = 12
    synthetic: PositiveInt = 8


class OptimiserConfig(Section):
    name: Literal["adam", "muon"] = "adam"
    lr: PositiveFloat = 1e-3
    cnn_lr: PositiveFloat | None = None
    pretrained_lr: PositiveFloat | None = None
    layer_decay: Annotated[float, Field(gt=0, le=1)] = 1.0
    weight_decay: NonNegativeFloat = 0.0
    final_weight_decay: NonNegativeFloat | None = None
    decay_vectors: bool = True
    eps: PositiveFloat = 1e-8
    clip: PositiveFloat | None = None
    accumulate: PositiveInt = 1


class ScheduleConfig(Section):
    ramp: Share = 0.25
    rise: Literal["exponential", "linear"] = "exponential"
    decay: Share = 0.0
    fall: Literal["linear", "cosine", "quarter_cosine"] = "linear"
    floor: Share = 0.01
    patience: PositiveInt | None = None
    epoch: Literal["shortest", "longest"] = "shortest"


class BudgetConfig(Section):
    """Training ends at the first limit that it meets."""

    time: Seconds | None = None
    steps: PositiveInt | None = None
    epochs: PositiveInt | None = None


class SelectionConfig(Section):
    metric: Literal["psds", "f1"] = "psds"
    checks: PositiveInt = 8
    keep: NonNegativeInt = 0


class Config(Section):
    encoder: Settings = Field(default={"type": "crnn"})
    head: Settings = Field(default={"type": "detection"})
    method: Settings = Field(default={"type": "supervised"})
    window: Windowing = Windowing()
    data: DataConfig = DataConfig()
    synth: SynthConfig | None = None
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
    first: Settings | None = None
    """The keys in which an earlier stage differs, and its `share` of a time or step budget."""


class _First(Section):
    share: Annotated[float, Field(gt=0, lt=1)] = 0.3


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
        overrides = {key: parse_yaml(text, key) for key, _, text in pairs}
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
                section = next(iter(get_args(section)), section)  # of `Section | None`
            remedy = choices(str(fault["loc"][-1]), section.model_fields)
            message = f"{'.'.join(map(str, fault['loc']))}: unknown key. {remedy}"
        raise InputError(f"{source}{message}") from error


def _read(config: PathLike, folder: Path, seen: tuple[Path, ...] = ()) -> Settings:
    built_in = {
        path.relative_to(BUNDLED / "conf").with_suffix("").as_posix(): path
        for path in BUNDLED.glob("conf/**/*.yaml")
    }
    path = built_in.get(str(config), folder / config)
    if not path.is_file():
        raise InputError(f"{config}: no such config or file. {choices(str(config), built_in)}")
    if path.resolve() in seen:
        raise InputError(f"{path}: extends itself. Remove the loop.")
    own = read_yaml(path) or {}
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


def split_stages(config: Config) -> tuple[Config | None, Config]:
    """The first stage, if there is one, and the main stage.

    Steps are divided between them. Both count time from the start of the command.
    """
    if config.first is None:
        return None, config
    changes = {key: value for key, value in config.first.items() if key != "share"}
    own = {key: value for key, value in config.first.items() if key == "share"}
    share, whole = validate(_First, own, "first.").share, config.budget
    base = config.model_dump(exclude={"first"})
    first = validate(Config, _changed(base, {**changes, "tune": False}), "first.")
    if first.first is not None:
        raise InputError("first.first: a run has at most two stages. Chain runs with --init.")
    if not (whole.time or whole.steps):
        return first, config
    steps = whole.steps and max(1, round(share * whole.steps))
    rest = whole.steps and max(1, whole.steps - (steps or 0))
    budget = BudgetConfig(time=whole.time and share * whole.time, steps=steps)
    return (
        first.model_copy(update={"budget": budget}),
        config.model_copy(update={"budget": whole.model_copy(update={"steps": rest})}),
    )


def load_config(config: PathLike = DEFAULT, *overrides: Overrides) -> Config:
    """A built-in config by name, or a YAML file, which extends `quick` unless it says otherwise."""
    changes: Settings = {}
    for group in overrides:
        changes = merge(changes, nest(group))
    settings = _read(config, Path())
    if "batch" in changes and "batch" in (settings.get("first") or ()):  # it must fit in both
        changes = merge({"first": {"batch": changes["batch"]}}, changes)
    loaded = validate(Config, _changed(settings, changes))
    if loaded.budget == BudgetConfig():
        raise InputError("budget: training needs an end. Pass --max-time or --max-steps.")
    split_stages(loaded)
    return loaded
