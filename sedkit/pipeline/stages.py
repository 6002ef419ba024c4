"""Running stages, and knowing which are finished."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sedkit.core.errors import InputError, choices, log
from sedkit.core.files import fingerprint, stamp, write_json
from sedkit.core.locks import exclusive

RESULTS = "results.json"


@dataclass(frozen=True)
class Stage:
    name: str
    work: Callable[[bool], object]
    """Called with False if it may resume an attempt that had the same settings and inputs."""
    outputs: Sequence[Path]
    inputs: Sequence[Path] = ()
    settings: object = None


def _state(paths: Iterable[Path]) -> list[object]:
    """Names are relative, so that a work folder can be moved."""
    return [
        (file.relative_to(path).as_posix(), stamp(file)[1:])
        for path in paths
        for file in (path, *sorted(path.rglob("*")))
        if file.is_file() and not file.name.startswith(".")
    ]


class _Record:
    """Written when a stage starts, and again, with `done`, as its very last act."""

    def __init__(self, stage: Stage, workdir: Path) -> None:
        self.path = workdir / ".stages" / f"{stage.name}.json"
        self.stored: dict[str, Any] = (
            json.loads(self.path.read_bytes()) if self.path.exists() else {}
        )
        self.fingerprint = fingerprint([stage.settings, _state(stage.inputs)])
        self.same = self.stored.get("fingerprint") == self.fingerprint
        whole = all(path.exists() for path in stage.outputs)
        self.finished = self.same and self.stored["done"] and whole

    def write(self, done: bool) -> None:
        write_json(self.path, {"format_version": 1, "fingerprint": self.fingerprint, "done": done})


def run_stages(
    plan: Sequence[Stage], workdir: Path, only: Sequence[str], force: bool, dry_run: bool
) -> dict[str, bool]:
    """Whether each chosen stage ran. One is skipped only if its record matches and is complete."""
    names = [stage.name for stage in plan]
    for name in only:
        if name not in names:
            raise InputError(f"'{name}' is not a stage of this recipe. {choices(name, names)}")
    if not dry_run:
        workdir.mkdir(parents=True, exist_ok=True)
    ran: dict[str, bool] = {}
    with nullcontext() if dry_run else exclusive(workdir):
        for index, stage in enumerate(plan):
            if only and stage.name not in only:
                continue
            sources = [earlier for earlier in plan[:index] if _feeds(earlier, stage)]
            record = _Record(stage, workdir)
            upstream_changes = dry_run and any(ran.get(source.name) for source in sources)
            ran[stage.name] = force or upstream_changes or not record.finished
            if dry_run:
                continue
            if not ran[stage.name]:
                log.info(f"Stage {stage.name}: finished already, skipped.")
                continue
            _check_ready(stage, record, sources, workdir)
            log.info(f"Stage {stage.name}: running.")
            record.write(done=False)
            stage.work(force or not record.same)
            record.write(done=True)
    return ran


def _feeds(earlier: Stage, later: Stage) -> bool:
    return any(path.is_relative_to(made) for path in later.inputs for made in earlier.outputs)


def _check_ready(stage: Stage, record: _Record, sources: list[Stage], workdir: Path) -> None:
    for source in sources:
        if not _Record(source, workdir).stored.get("done"):
            raise InputError(f"Stage {stage.name} needs stage {source.name}. Run that first.")
    for path in stage.outputs:
        if path.exists() and not record.stored:
            raise InputError(f"{path}: was not made by this recipe. Choose another --workdir.")
