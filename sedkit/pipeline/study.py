"""Which classifiers a recipe trains: configs x label subsets x methods x seeds x variants."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import BeforeValidator, Field, NonNegativeInt

from sedkit.config import BUNDLED, Config, Section, load_config, merge, split_stages, validate
from sedkit.core.errors import InputError, choices
from sedkit.core.parts import Settings

THESIS_CONFIGS = [f"selfmatch_{name}" for name in ("tcn", "ckcnn", "gabor", "m11")]
AUGMENTATIONS = ("crop", "stretch", "warp", "filter", "overlay", "noise", "band_mask", "time_mask")


def _without(*names: str, **waveform: float) -> Settings:
    """In both stages, switch these spectral augmentations off and any waveform ones on."""
    change = {"method": {"spectral": dict.fromkeys(names, 0), "waveform": waveform}}
    return {**change, "first": change}


GRIDS: dict[str, Settings] = {
    "thesis": {"configs": THESIS_CONFIGS, "labels": [0.01, 0.1, 1.0], "split": "thesis"},
    "ablations": {
        "configs": THESIS_CONFIGS[:2],
        "labels": 0.1,
        "methods": "selfmatch",
        "split": "thesis",
        "variants": {
            "": {},
            **{f"cooldown{n}": {"method": {"cooldown": n}} for n in (10, 50)},
            **{f"threshold{c}": {"method": {"threshold": c}} for c in (0.5, 0.7, 0.8, 0.95)},
            **{f"ratio{mu}": {"ratio": mu} for mu in (1, 3, 15)},
        },
    },
    "augmentations": {
        "methods": "selfmatch",
        "variants": {
            "": {},
            **{f"no_{name}": _without(name) for name in AUGMENTATIONS},
            "thesis": _without(*AUGMENTATIONS, mix=2, shift=0.15, mask=0.5),
            "none": _without(*AUGMENTATIONS),
        },
    },
}


def _amount(value: object) -> int | float:
    if value == "all":
        return 1.0
    if isinstance(value, str) and re.fullmatch(r"\d*\.?\d+ ?%", value):
        value = float(value[:-1]) / 100
    if (type(value) is int and value > 0) or (type(value) is float and 0 < value <= 1):
        return value
    raise ValueError("give a count such as 245, a share such as 0.01 or 1%, or all")


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


Item = TypeVar("Item")
OneOrMore = Annotated[list[Item], BeforeValidator(_listed), Field(min_length=1)]
Amount = Annotated[int | float, BeforeValidator(_amount)]
MethodName = Literal["supervised", "fixmatch", "selfmatch"]


@dataclass(frozen=True)
class Trial:
    """One classifier. `first` is the SimCLR stage that it starts from, if any."""

    config: str
    variant: str
    split: str
    labels: int | float
    method: MethodName
    seed: int
    main: Config
    first: Config | None
    first_name: str

    @property
    def name(self) -> str:
        amount = self.labels if type(self.labels) is int else f"{100 * self.labels:g}pc"
        return _name(self.config, self.variant, self.split, amount, self.method, f"seed{self.seed}")


def _name(*parts: object) -> str:
    return "-".join(str(part) for part in parts if part != "")


class Study(Section):
    """A recipe's own keys. All others change the training configs."""

    configs: OneOrMore[str] = Field(default=["selfmatch"])
    labels: OneOrMore[Amount] = Field(default=[0.01])
    methods: OneOrMore[MethodName] = Field(default=["supervised", "selfmatch"])
    seeds: OneOrMore[NonNegativeInt] = Field(default=[0])
    variants: dict[Annotated[str, Field(pattern=r"^[\w.]*$")], Settings] = Field(
        default={"": {}}, min_length=1
    )
    split: Literal["official", "thesis"] = "official"

    def trials(self, recipe: str, splits: list[str], changes: Settings) -> list[Trial]:
        names = [Path(config).stem for config in self.configs]
        if len(set(names)) < len(set(self.configs)):
            raise InputError("configs: two files have the same name. Rename one.")
        return list({trial.name: trial for trial in self._each(recipe, splits, changes)}.values())

    def _each(self, recipe: str, splits: list[str], changes: Settings) -> Iterator[Trial]:
        for config, variant, seed in product(self.configs, self.variants, self.seeds):
            own, name = BUNDLED / "recipes" / recipe / f"{config}.yaml", Path(config).stem
            source, seeded = own if own.is_file() else config, {**changes, "seed": seed}
            whole = _config(source, merge(seeded, self.variants[variant]))
            first, main = split_stages(whole)
            alone = whole.model_copy(update={"first": None})
            stages = {
                "selfmatch": (main.model_copy(update={"first": None}), first),
                "fixmatch": (alone, None),
                "supervised": (_unlabelled(alone, 0), None),
            }
            usual = first == split_stages(_config(source, seeded))[0]
            for split, labels, method in product(splits, self.labels, self.methods):
                shared = _name(name, "" if usual else variant, split, f"seed{seed}")
                yield Trial(name, variant, split, labels, method, seed, *stages[method], shared)


def _unlabelled(config: Config, count: int) -> Config:
    batch = config.batch.model_copy(update={"unlabelled": count})
    return config.model_copy(update={"batch": batch})


def _config(source: Path | str, changes: Settings) -> Config:
    """`ratio` is FixMatch's mu: the unlabelled clips in a step for each labelled one."""
    config = load_config(source, {key: value for key, value in changes.items() if key != "ratio"})
    if config.head["type"] == "detection":
        raise InputError(f"configs: {source} trains a detector. Choose one such as selfmatch.")
    if (ratio := changes.get("ratio")) is None:
        return config
    if type(ratio) not in (int, float) or not 0 <= ratio < 1e6:
        raise InputError(f"ratio: give a number of unlabelled clips per label (got {ratio!r}).")
    return _unlabelled(config, round(ratio * config.batch.weak))


Kind = TypeVar("Kind", bound=Study)


def read_study(kind: type[Kind], overrides: Settings) -> tuple[Kind, Settings]:
    """The recipe's keys, on top of those of any `grid`, and the changes to the configs."""
    changes = dict(overrides)
    for one, several in (("seed", "seeds"), ("config", "configs")):
        if one in changes:
            changes.setdefault(several, changes.pop(one))
    grid = changes.pop("grid", None)
    if grid is not None and str(grid) not in GRIDS:
        raise InputError(f"grid: '{grid}' is unknown. {choices(str(grid), GRIDS)}")
    own = {key: changes.pop(key) for key in kind.model_fields if key in changes}
    return validate(kind, {**GRIDS.get(grid, {}), **own}), changes
