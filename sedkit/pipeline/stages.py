"""Running stages, and knowing which are finished."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any

from sedkit.core.errors import InputError, choices, log
from sedkit.core.files import fingerprint, remove, write_json
from sedkit.core.locks import exclusive
from sedkit.core.parts import Settings

RESULTS = "results.json"


@dataclass(frozen=True)
class Context:
    """What the user gave `sedkit run`."""

    workdir: Path
    data: Path | None = None
    eval_audio: Path | None = None
    overrides: Settings = field(default_factory=dict)
    """The KEY=VALUE pairs, nested."""


@dataclass(frozen=True)
class Stage:
    name: str
    """GROUP/NAME makes it one of a group, which `--stage GROUP` selects."""
    work: Callable[[bool], object]
    """Called with False if it may resume an attempt that had the same settings and inputs."""
    outputs: Sequence[Path]
    inputs: Sequence[Path] = ()
    settings: object = None
    on_request: str = ""
    """If given, the reason why the stage runs only when `--stage` names it."""


def _state(paths: Iterable[Path]) -> list[object]:
    """Names are relative, so that a work folder can be moved."""
    return [file for path in paths for file in _files(path, ".")]


def _files(path: Path | os.DirEntry[str], name: str) -> Iterator[object]:
    if path.is_file():
        status = path.stat()
        yield name, (status.st_size, status.st_mtime_ns)
    elif path.is_dir() and (name == "." or not path.is_symlink()):
        for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
            if not entry.name.startswith("."):
                yield from _files(entry, f"{name}/{entry.name}".removeprefix("./"))


class _Record:
    """Written when a stage starts, and again, with `done`, as its very last act."""

    def __init__(self, stage: Stage, workdir: Path) -> None:
        self.path = workdir / ".stages" / f"{stage.name}.json"
        self.stored: dict[str, Any] = (
            json.loads(self.path.read_bytes()) if self.path.exists() else {}
        )
        self.fingerprint = fingerprint([stage.settings, _state(stage.inputs)])
        self.same = self.stored.get("fingerprint") == self.fingerprint
        self.done = self.stored.get("done") and all(path.exists() for path in stage.outputs)
        self.finished = self.same and self.done
        self.outputs = {os.path.relpath(path, workdir): path for path in stage.outputs}
        self.owned = self.stored.get("outputs", list(self.outputs) if self.stored else [])
        """What the stage has written, with these settings or others, and so may replace."""

    def write(self, done: bool) -> None:
        state = {"fingerprint": self.fingerprint, "done": done}
        outputs = sorted({*self.owned, *self.outputs})
        write_json(self.path, {"format_version": 1, **state, "outputs": outputs})


def run_stages(
    plan: Sequence[Stage], workdir: Path, only: Sequence[str], force: bool, dry_run: bool
) -> dict[str, bool]:
    """Whether each chosen stage ran. One is skipped only if its record matches and is complete."""
    names = {name for stage in plan for name in _names(stage)}
    for name in only:
        if name not in names:
            raise InputError(f"'{name}' is not a stage of this recipe. {choices(name, names)}")
    if not dry_run:
        workdir.mkdir(parents=True, exist_ok=True)
    ran: dict[str, bool] = {}
    with nullcontext() if dry_run else exclusive(workdir):
        for index, stage in enumerate(plan):
            if only and _names(stage).isdisjoint(only):
                continue
            if stage.on_request and not only:
                log.info(f"Stage {stage.name}: left out, as {stage.on_request}.")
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
            if record.stored and not record.stored["done"]:
                _sweep(stage, workdir)
            record.write(done=False)
            stage.work(force or not record.same)
            record.write(done=True)
    return ran


def _names(stage: Stage) -> set[str]:
    return set(accumulate(stage.name.split("/"), "{}/{}".format))


def _sweep(stage: Stage, workdir: Path) -> None:
    """A killed stage leaves the scratch folders of its atomic writes behind."""
    for path in stage.outputs:
        if path.is_relative_to(workdir):
            for scratch in path.parent.glob(".sedkit-*"):
                remove(scratch)


def _feeds(earlier: Stage, later: Stage) -> bool:
    return any(path.is_relative_to(made) for path in later.inputs for made in earlier.outputs)


def _check_ready(stage: Stage, record: _Record, sources: list[Stage], workdir: Path) -> None:
    for source in sources:
        earlier = _Record(source, workdir)
        if not earlier.done:
            raise InputError(f"Stage {stage.name} needs stage {source.name}. Run that first.")
        if not earlier.same:
            log.warning(f"Stage {source.name} ran with other settings or inputs than these.")
    for name, path in record.outputs.items():
        if path.exists() and name not in record.owned:
            raise InputError(f"{path}: was not made by this recipe. Choose another --workdir.")
