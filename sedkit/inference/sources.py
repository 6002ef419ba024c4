"""What can be predicted on: files, folders and arrays."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from sedkit.core.audio import AudioInfo, audio_info, convert_audio, find_audio, stream_audio
from sedkit.core.errors import InputError
from sedkit.core.files import PathLike

Item = Path | np.ndarray
Audio = (
    PathLike | np.ndarray | Iterable[PathLike | np.ndarray] | Mapping[str, PathLike | np.ndarray]
)


@dataclass(frozen=True)
class Source:
    info: AudioInfo
    blocks: Callable[[], Iterable[np.ndarray]]


def name_files(paths: Iterable[Path]) -> dict[str, Path]:
    """Clip ids: a file's name, or its path below the folder given.

    If two files would share an id, all ids start from the folder that holds every file.
    """
    named: dict[Path, tuple[str, Path]] = {}
    for path in paths:
        if not os.path.lexists(path):
            raise InputError(f"{path}: no such file or folder. Check the path.")
        for name, file in (find_audio(path) if path.is_dir() else {path.name: path}).items():
            named.setdefault(Path(os.path.abspath(file)), (name, file))  # noqa: PTH100
    ids = dict(named.values())
    if len(ids) == len(named):
        return ids
    root = Path(os.path.commonpath(list(named)))
    return {whole.relative_to(root).as_posix(): file for whole, (_, file) in named.items()}


def name_audio(audio: Audio, sample_rate: int | None) -> dict[str, Item]:
    """The files or arrays by clip id. Unnamed arrays are "0", "1" and so on."""
    if not isinstance(audio, Mapping):
        items = [audio] if isinstance(audio, str | Path | np.ndarray) else list(audio)
        paths = [Path(item) for item in items if isinstance(item, str | Path)]
        if paths and len(paths) == len(items):
            return dict(name_files(paths))
        audio = {str(index): item for index, item in enumerate(items)}
    if not audio:
        raise InputError("No audio was given. Pass files, folders or arrays.")
    named = {
        name: Path(item) if isinstance(item, str | Path) else np.atleast_1d(item)
        for name, item in audio.items()
    }
    if (sample_rate or 0) <= 0 and not all(isinstance(item, Path) for item in named.values()):
        raise InputError("Arrays need their sample rate. Pass sample_rate=..., in Hz.")
    return named


def open_sources(audio: Audio, sample_rate: int | None, rate: int) -> dict[str, Source]:
    """The recordings by clip id, to be read at `rate`."""
    sources = {}
    for name, item in name_audio(audio, sample_rate).items():
        if isinstance(item, Path):
            sources[name] = Source(audio_info(item), partial(stream_audio, item, rate))
        else:
            assert sample_rate is not None
            samples = convert_audio(item, sample_rate, rate, f"array {name}")
            sources[name] = Source(AudioInfo(len(item), sample_rate), partial(list, [samples]))
    return sources
