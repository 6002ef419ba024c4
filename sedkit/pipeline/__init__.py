"""Recipes: stages that lead from data to results, and are never done twice.

A recipe is a module of this package with `stages(context)`. If its results are not detection
scores, it also has `summary(results)`, which puts them into words.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from sedkit.config import Overrides, nest
from sedkit.core.audio import find_audio
from sedkit.core.errors import InputError, choices
from sedkit.core.files import PathLike
from sedkit.pipeline import detection
from sedkit.pipeline.stages import RESULTS, Context, run_stages

RECIPES = ("demo", "esc10", "desed", "atst_pretrain", "speech_commands", "urbansound8k")


@dataclass(frozen=True)
class Outcome:
    stages: dict[str, bool]
    """Whether each chosen stage ran or, in a dry run, would run."""
    results: dict[str, Any]
    """Each model's test scores, if the stage that gathers them was among those chosen."""
    summary: str = ""
    """The results in words."""


def run(
    recipe: str,
    workdir: PathLike | None = None,
    stages: Sequence[str] = (),
    force: bool = False,
    dry_run: bool = False,
    overrides: Overrides = (),
    data: PathLike | None = None,
    eval_audio: PathLike | None = None,
) -> Outcome:
    """Run a recipe's unfinished stages, or just those among `stages`."""
    if recipe not in RECIPES:
        raise InputError(f"'{recipe}' is not a recipe. {choices(recipe, RECIPES)}")
    if eval_audio is not None:
        find_audio(Path(eval_audio))  # a wrong folder must not wait for the last stage
    module = import_module(f"{__name__}.{recipe}")
    folder = Path("runs", recipe) if workdir is None else Path(workdir)
    context = Context(
        folder,
        None if data is None else Path(data),
        None if eval_audio is None else Path(eval_audio),
        nest(overrides),
    )
    plan = module.stages(context)
    ran = run_stages(plan, folder, stages, force, dry_run)
    if dry_run or not any(folder / RESULTS in s.outputs for s in plan if s.name in ran):
        return Outcome(ran, {})
    results = json.loads((folder / RESULTS).read_bytes())
    return Outcome(ran, results, getattr(module, "summary", detection.summary)(results))
