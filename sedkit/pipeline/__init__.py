"""Recipes: stages that lead from data to results, and are never done twice."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sedkit.config import Overrides, nest
from sedkit.core.errors import InputError, choices
from sedkit.core.files import PathLike
from sedkit.core.parts import Settings
from sedkit.pipeline import demo
from sedkit.pipeline.stages import RESULTS, Stage, run_stages

RECIPES: dict[str, Callable[[Path, Settings], list[Stage]]] = {"demo": demo.stages}


@dataclass(frozen=True)
class Outcome:
    stages: dict[str, bool]
    """Whether each chosen stage ran or, in a dry run, would run."""
    results: dict[str, Any]
    """Each model's test scores, if the last stage was among those chosen."""


def run(
    recipe: str,
    workdir: PathLike | None = None,
    stages: Sequence[str] = (),
    force: bool = False,
    dry_run: bool = False,
    overrides: Overrides = (),
) -> Outcome:
    """Run a recipe's unfinished stages, or just those among `stages`."""
    if recipe not in RECIPES:
        raise InputError(f"'{recipe}' is not a recipe. {choices(recipe, RECIPES)}")
    folder = Path("runs", recipe) if workdir is None else Path(workdir)
    plan = RECIPES[recipe](folder, nest(overrides))
    ran = run_stages(plan, folder, stages, force, dry_run)
    scored = plan[-1].name in ran and not dry_run
    return Outcome(ran, json.loads((folder / RESULTS).read_bytes()) if scored else {})
