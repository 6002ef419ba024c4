"""Predicting into a file or folder, as a job that skips bad files and can be resumed."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from sedkit.core.audio import AudioInfo, audio_info
from sedkit.core.errors import InputError, choices, log, some
from sedkit.core.files import PathLike, fingerprint, visible_files
from sedkit.core.progress import progress
from sedkit.formats.folders import file_names
from sedkit.formats.scores import check_score_folder
from sedkit.inference.model import load
from sedkit.inference.outputs import FOLDERS, FORMATS, SCORES, TABLES, Output
from sedkit.inference.rolling import networks
from sedkit.inference.sources import Audio, Item, name_audio
from sedkit.inference.workspace import (
    Workspace,
    open_workspace,
    origin,
    part_name,
    workspace_folder,
)

# Short recordings are predicted and saved in groups of at most this size; longer ones in pieces.
GROUP_SECONDS, GROUP_SIZE = 320.0, 256
MAX_NAME = 255  # bytes in a file name


class SkippedFiles(InputError):
    """Raised once all other recordings are written. `reasons` has a message for each clip id."""

    def __init__(self, message: str, reasons: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.reasons = dict(reasons or {})


def predict(
    model: Any,
    audio: Audio,
    output: PathLike,
    format: str | None = None,
    threshold: float | Mapping[str, float] | None = None,
    raw: bool = False,
    force: bool = False,
    sample_rate: int | None = None,
    shard: tuple[int, int] | None = None,
) -> Path:
    """Write a model's events (tsv, csv, json, audacity, raven), frame scores (scores, store) or
    classes (tsv, csv, json), and return their path. `model` may be a model's folder.

    With no `format`, the extension decides, and otherwise it is tsv. Nothing but this job's own
    unfinished output is replaced unless `force`. `shard=(i, n)` does every n-th recording from
    the i-th, counted from 1; a single file then gets `-i-of-n` in its name.
    """
    output = Path(output)
    suffix = output.suffix.lower().lstrip(".")
    format = format or (suffix if suffix in (*TABLES, *SCORES) else "tsv")
    if format not in FORMATS:
        raise InputError(f"'{format}' is not an output format. {choices(format, FORMATS)}")
    if format in SCORES and threshold is not None:
        raise InputError("A threshold applies to events, not to scores. Leave it out.")
    index, count = shard or (1, 1)
    if not 1 <= index <= count:
        raise InputError(f"There is no shard {index}/{count}. Count from 1/N to N/N.")
    tag = f"-{index}-of-{count}" if count > 1 else ""
    _check_kind(output, format)
    if format not in FOLDERS:
        output = output.with_stem(output.stem + tag)
    items = name_audio(audio, sample_rate)
    names = file_names(items, FOLDERS[format]) if format in FOLDERS else {}
    items = dict(list(items.items())[index - 1 :: count])
    if not items:
        log.warning(f"There are fewer than {index} recordings, so this shard has none.")
        return output
    model = load(model) if isinstance(model, str | Path) else model
    form = Output(model, format, threshold, raw, sample_rate)
    form.check()
    key = fingerprint([version("sedkit"), _digest(model), format, threshold, raw, sample_rate])
    with open_workspace(workspace_folder(output.resolve(), tag), key, output) as space:
        job = _Job(form, items, space, force)
        if format in FOLDERS:
            job.into_folder(output, names, whole=format == "scores" and not tag)
        else:
            job.into_file(output)
        log.info(f"Predicted {len(items) - len(job.skipped)} of {len(items)} recordings.")
        if job.skipped:
            raise SkippedFiles(
                f"{len(job.skipped)} of {len(items)} recordings were skipped: "
                f"{some(map(_printable, job.skipped))}. "
                "Repair or remove them; the same command then does only what is left.",
                job.skipped,
            )
    return output


def _check_kind(output: Path, format: str) -> None:
    if format == "scores":
        check_score_folder(output)
    elif format in FOLDERS:
        if output.exists() and not output.is_dir():
            raise InputError(f"{output}: is a file. Give a folder for the label files.")
    elif output.is_dir():
        raise InputError(
            f"{output}: is a folder. Give a file name, or pass --format scores, audacity or raven."
        )
    elif output.exists() and not output.is_file():
        raise InputError(f"{output}: is a device or pipe. Give a file name.")


def _digest(model: Any) -> str:
    digest = hashlib.sha256(model.card.model_dump_json().encode())
    for network in networks(model):
        for weights in network.state_dict().values():
            digest.update(weights.cpu().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _exists(path: Path) -> InputError:
    return InputError(f"{path}: already exists. Choose another name, or pass --force.")


@dataclass
class _Job:
    form: Output
    items: dict[str, Item]
    space: Workspace
    force: bool
    skipped: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.parts = {clip: part_name(clip, item) for clip, item in self.items.items()}

    def part(self, clip: str) -> Path:
        return self.space.folder / self.parts[clip]

    def into_file(self, output: Path) -> None:
        def check() -> None:
            ours = self.space.wrote(output, "all") and self.space.holds_only(self.parts)
            if output.exists() and output.stat().st_size and not (ours or self.force):
                raise _exists(output)

        check()
        self.compute(list(self.items), lambda clip: None)
        if done := {clip: self.part(clip) for clip in self.items if clip not in self.skipped}:
            joined = self.space.folder / "joined"
            self.form.join(done, joined)
            check()
            self.space.publish(joined, output.resolve(), "all")

    def into_folder(self, folder: Path, names: Mapping[str, str], whole: bool) -> None:
        """Files appear as they are done, but any earlier results stay until all are.

        With `whole`, the folder is to hold nothing else.
        """
        for clip in self.items:
            if len(Path(names[clip]).name.encode(errors="replace")) > MAX_NAME:
                self.skip(clip, f"{self.items[clip]}: the name is too long. Shorten it.")
        targets = {clip: folder / names[clip] for clip in self.items if clip not in self.skipped}

        def foreign(clip: str) -> bool:
            path = targets[clip]
            return path.exists() and not self.space.wrote(path, origin(self.parts[clip]))

        def publish(clip: str) -> None:
            if foreign(clip) and not self.force:
                raise _exists(targets[clip])
            part = self.parts[clip]
            self.space.publish(self.part(clip), targets[clip], part, origin(part))

        earlier = [path for clip, path in targets.items() if foreign(clip)]
        if whole:
            earlier += sorted(set(visible_files(folder).values()) - set(targets.values()))
        if earlier and not self.force:
            raise _exists(earlier[0])
        todo = [c for c, path in targets.items() if not self.space.wrote(path, self.parts[c])]
        self.compute(todo, (lambda clip: None) if earlier else publish)
        if earlier and len(self.skipped) < len(self.items):
            for clip in todo:
                if clip not in self.skipped:
                    publish(clip)
            kept = {path for clip, path in targets.items() if clip not in self.skipped}
            for path in set(earlier) - kept if whole else ():
                path.unlink()

    def skip(self, clip: str, reason: object) -> None:
        self.skipped[clip] = _printable(str(reason))
        log.warning(f"Skipped {self.skipped[clip]}")

    def compute(self, clips: list[str], finished: Callable[[str], None]) -> None:
        """Make the parts that are not there yet, and call `finished` for each that is."""
        infos = {}
        for clip in clips:
            if self.part(clip).exists():
                finished(clip)
            elif info := self._info(clip):
                infos[clip] = info
        seconds = sum(info.duration for info in infos.values())
        done = len(self.items) - len(self.skipped) - len(infos)
        log.info(
            f"Predicting {len(infos)} recordings ({timedelta(seconds=round(seconds))})"
            + (f"; {done} are already done." if done else ".")
        )
        files, heard = 0, 0.0

        def advance(more_files: int, more_seconds: float) -> None:
            nonlocal files, heard
            files, heard = files + more_files, heard + more_seconds
            show(heard / max(seconds, 1e-9), f"{files} of {len(infos)} recordings")

        with progress() as show:
            for group in _groups(infos):
                self._compute(group, advance)
                for clip in group:
                    if clip not in self.skipped:
                        finished(clip)

    def _info(self, clip: str) -> AudioInfo | None:
        item = self.items[clip]
        try:
            if clip != _printable(clip):
                raise InputError(f"{item}: the name is not UTF-8 text. Rename it.")
            if isinstance(item, Path):
                return audio_info(item)
            return AudioInfo(len(item), self.form.sample_rate or 1)
        except InputError as error:
            self.skip(clip, error)
            return None

    def _compute(self, group: dict[str, AudioInfo], advance: Callable[[int, float], None]) -> None:
        first = next(iter(group))
        item, seconds = self.items[first], sum(info.duration for info in group.values())
        results: Mapping[str, Iterable[Any]]
        try:
            if seconds > GROUP_SECONDS and isinstance(item, Path) and not self.form.classifies:
                pieces = self.form.piecewise(item, group[first].rate, lambda s: advance(0, s))
                results, seconds = {first: pieces}, 0
            else:
                results = self.form.whole({clip: self.items[clip] for clip in group})
            for clip, result in results.items():
                self.form.write_part(result, self.part(clip), group[clip].rate)
        except InputError as error:
            if len(group) > 1:  # damage past a header shows only now, so find whose it is
                for clip, info in group.items():
                    self._compute({clip: info}, advance)
                return
            self.skip(first, error)
        advance(len(group), seconds)


def _groups(infos: Mapping[str, AudioInfo]) -> Iterator[dict[str, AudioInfo]]:
    group, seconds = dict[str, AudioInfo](), 0.0
    for clip, info in infos.items():
        if group and (seconds + info.duration > GROUP_SECONDS or len(group) == GROUP_SIZE):
            yield group
            group, seconds = {}, 0.0
        group[clip], seconds = info, seconds + info.duration
    if group:
        yield group
