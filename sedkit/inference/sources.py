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

Audio = PathLike | np.ndarray | Iterable[PathLike | np.ndarray] | Mapping[str, np.ndarray]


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
        for name, file in (find_audio(path) if path.is_dir() else {path.name: path}).items():
            named.setdefault(Path(os.path.abspath(file)), (name, file))  # noqa: PTH100
    ids = dict(named.values())
    if len(ids) == len(named):
        return ids
    root = Path(os.path.commonpath(list(named)))
    return {whole.relative_to(root).as_posix(): file for whole, (_, file) in named.items()}


def open_sources(audio: Audio, sample_rate: int | None, rate: int) -> dict[str, Source]:
    """The recordings by clip id, to be read at `rate`. Unnamed arrays are "0", "1" and so on."""
    if not isinstance(audio, Mapping):
        items = [audio] if isinstance(audio, str | Path | np.ndarray) else list(audio)
        if not items:
            raise InputError("No audio was given. Pass files, folders or arrays.")
        paths = [Path(item) for item in items if isinstance(item, str | Path)]
        if len(paths) == len(items):
            return {
                name: Source(audio_info(path), partial(stream_audio, path, rate))
                for name, path in name_files(paths).items()
            }
        audio = {str(index): np.asarray(item) for index, item in enumerate(items)}
    if not sample_rate or sample_rate < 0:
        raise InputError("Arrays need their sample rate. Pass sample_rate=..., in Hz.")
    sources = {}
    for name, array in audio.items():
        samples = convert_audio(np.asarray(array), sample_rate, rate, f"array {name}")
        sources[name] = Source(AudioInfo(len(array), sample_rate), partial(list, [samples]))
    return sources
