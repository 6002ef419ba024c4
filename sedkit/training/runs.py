"""The run folder: what a training run is, how far it got, and its result."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import yaml

from sedkit.config import Config
from sedkit.core.errors import InputError, some
from sedkit.core.files import atomic, remove, write_json
from sedkit.core.locks import exclusive

FORMAT_VERSION = 1
MOVABLE = {"device": True, "precision": True, "data": {"cache"}}  # a run may resume elsewhere


def _differences(old: Any, new: Any, key: str = "") -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):  # keys added by a later release are new
        return [d for name in old for d in _differences(old[name], new.get(name), f"{key}.{name}")]
    return [] if old == new else [key.lstrip(".").removeprefix("config.")]


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.record, self.config = folder / "run.json", folder / "config.yaml"
        self.checkpoint, self.model = folder / "checkpoint.pt", folder / "model"
        self.logs, self.cache = folder / "logs", folder / "cache"
        self.first, self.kept = folder / "first", folder / "checkpoints"
        self.products = [self.model, self.checkpoint, self.logs, self.cache, self.config]
        self.products += [self.first, self.kept]

    def refuse_own(self, models: list[Path]) -> None:
        """A run cannot start from a model that discarding the run would delete."""
        for model in models:
            if any(model.resolve().is_relative_to(path.resolve()) for path in self.products):
                raise InputError(f"{model}: belongs to {self.folder}. Train into another folder.")

    @contextmanager
    def claim(self, config: Config, data: str, force: bool, models: list[str]) -> Iterator[None]:
        """Lock the folder for these settings, and these fingerprints of data and of models used.

        A run with others is an error, unless `force` discards it. Users' files are never touched.
        """
        if not self.record.exists() and (taken := [p.name for p in self.products if p.exists()]):
            raise InputError(
                f"{self.folder}: is not a run folder, yet holds {some(taken)}. Choose another one."
            )
        self.folder.mkdir(parents=True, exist_ok=True)
        settings = config.model_dump(mode="json", exclude=MOVABLE)  # type: ignore[arg-type]
        record = {"format_version": FORMAT_VERSION, "config": settings, "data files": data}
        record["models used"] = models
        with exclusive(self.folder):
            if self.record.exists():
                self._reconcile(record, force)
            for place in (self.folder, self.first):  # what a killed process was writing
                for unfinished in place.glob(f".sedkit-*/{self.checkpoint.name}"):
                    remove(unfinished.parent)
            write_json(self.record, record)
            with atomic(self.config) as temporary:
                whole = {"extends": None, **config.model_dump(mode="json")}
                temporary.write_text(yaml.safe_dump(whole, sort_keys=False), encoding="utf-8")
            yield

    def _reconcile(self, record: dict[str, Any], force: bool) -> None:
        try:
            stored = json.loads(self.record.read_bytes())
            newer = stored["format_version"] > FORMAT_VERSION
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.record}: is not sedkit's. Choose another folder.") from error
        changed = (
            ["format_version"] if newer else _differences({"models used": []} | stored, record)
        )
        begun = self.model, self.checkpoint, self.first / "checkpoint.pt"
        if changed and not force and any(path.exists() for path in begun):
            raise InputError(
                f"{self.folder}: holds a run that differs in {some(changed)}. "
                "Choose another folder, or pass --force to discard it."
            )
        if changed or force:
            # A run that had no use for these two names may share its folder with a user's.
            old = stored.get("config", {})
            used = {self.first: old.get("first"), self.kept: old.get("selection", {}).get("keep")}
            for path in self.products:
                if used.get(path, True):
                    remove(path)

    def save_state(self, state: dict[str, Any]) -> None:
        try:
            with atomic(self.checkpoint) as temporary, temporary.open("wb") as file:
                torch.save(state, file)
        except (OSError, RuntimeError) as error:  # torch hides the first behind the second
            raise OSError(
                f"{self.checkpoint}: cannot be written ({error.__context__ or error}). "
                "Make room, and repeat the command to go on from the last checkpoint."
            ) from error

    def load_state(self) -> dict[str, Any] | None:
        if not self.checkpoint.exists():
            return None
        return torch.load(self.checkpoint, map_location="cpu", weights_only=True)
