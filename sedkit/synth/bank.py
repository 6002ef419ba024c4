"""The recordings that scenes are mixed from, and sharing them out among splits."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sedkit.core.audio import audio_info, find_audio
from sedkit.core.errors import InputError, some
from sedkit.core.files import PathLike
from sedkit.formats.labels import class_key

LONGEST_EVENT = 600  # seconds in a foreground file
PIECE = 60.0  # seconds of a background that are decoded at a time
MANY_BACKGROUNDS = 10  # from this many on, splits get whole files
ESC_NAME = re.compile(r"(?P<fold>[1-5])-(?P<source>\d+)-[A-Z](-\d+)?")
"""The stem of an ESC-50 file. Takes with one source were cut from one recording."""


class Stretch(NamedTuple):
    path: Path
    start: float
    seconds: float


@dataclass(frozen=True)
class Bank:
    events: dict[str, list[Stretch]]
    backgrounds: list[Stretch]
    """With none, noise is generated."""


def whole(path: Path) -> Stretch:
    return Stretch(path, 0.0, audio_info(path).duration)


def read_events(folder: Path) -> dict[str, list[Stretch]]:
    """A folder has one subfolder of isolated events for each class."""
    files = find_audio(folder)
    if loose := [name for name in files if "/" not in name]:
        raise InputError(
            f"{folder}: needs one subfolder per class, but {some(loose)} lie outside any. "
            "Move them into a folder that is named after their class."
        )
    events: dict[str, list[Stretch]] = {}
    spelt: dict[str, str] = {}
    for name, path in files.items():
        label, sound = name.partition("/")[0].strip(), whole(path)
        if sound.seconds > LONGEST_EVENT:
            raise InputError(
                f"{path}: lasts over {LONGEST_EVENT // 60} minutes. Cut its events out of it."
            )
        events.setdefault(spelt.setdefault(class_key(label), label), []).append(sound)
    return events


def read_backgrounds(folder: PathLike | None) -> list[Stretch]:
    return [] if folder is None else [whole(path) for path in find_audio(Path(folder)).values()]


def pieces(stretch: Stretch, seconds: float) -> list[Stretch]:
    """Equal parts that are short enough to decode whole, and no shorter than a scene."""
    count = max(1, math.floor(stretch.seconds / max(PIECE, seconds)))
    size = stretch.seconds / count
    return [Stretch(stretch.path, stretch.start + i * size, size) for i in range(count)]


def recording_sources(stretches: Sequence[Stretch]) -> dict[Stretch, object]:
    """Copies of a file have one source, and so have the takes of an ESC-50 recording."""
    sizes = {stretch: stretch.path.stat().st_size for stretch in stretches}
    repeats = Counter(sizes.values())
    first: dict[object, object] = {}
    sources = {}
    for stretch, size in sizes.items():
        path, esc = stretch.path, ESC_NAME.fullmatch(stretch.path.stem)
        content = hashlib.sha256(path.read_bytes()).digest() if repeats[size] > 1 else size
        sources[stretch] = first.setdefault(content, esc["source"] if esc else path)
    return sources


def _deal(
    groups: Mapping[str, Sequence[Stretch]], shares: Mapping[str, float], seed: int
) -> dict[Stretch, str]:
    """Each stretch's split. A group's sources go, in random order, to the neediest split."""
    sources = recording_sources([stretch for group in groups.values() for stretch in group])
    rng = np.random.default_rng(seed)
    dealt: dict[object, str] = {}
    for name, group in groups.items():
        own = list(dict.fromkeys(sources[stretch] for stretch in group))
        held = Counter(dealt[source] for source in own if source in dealt)
        for source in (own[i] for i in rng.permutation(len(own)) if own[i] not in dealt):
            dealt[source] = min(shares, key=lambda split: held[split] / shares[split])
            held[dealt[source]] += 1
        if len(held) < len(shares):
            raise InputError(
                f"'{name}' has too few recordings of its own for {len(shares)} sets that share "
                "none. Add recordings, or ask for fewer sets."
            )
    return {stretch: dealt[source] for stretch, source in sources.items()}


def split_backgrounds(
    backgrounds: Sequence[Stretch], shares: Mapping[str, float], seed: int
) -> dict[str, list[Stretch]]:
    """Whole files if there are many, and otherwise a stretch of each."""
    if len(set(recording_sources(backgrounds).values())) >= MANY_BACKGROUNDS:
        dealt = _deal({"background": backgrounds}, shares, seed)
        return {name: [b for b in backgrounds if dealt[b] == name] for name in shares}
    parts = np.array(list(shares.values())) / sum(shares.values())
    return {
        name: [Stretch(b.path, (end - part) * b.seconds, part * b.seconds) for b in backgrounds]
        for name, part, end in zip(shares, parts.tolist(), parts.cumsum().tolist(), strict=True)
    }


def split_bank(bank: Bank, shares: Mapping[str, float], seed: int) -> dict[str, Bank]:
    """Banks that all have every class, and share no source recording."""
    if len(shares) == 1:
        return dict.fromkeys(shares, bank)
    dealt = _deal(bank.events, shares, seed)
    return {
        name: replace(
            bank,
            events={c: [s for s in own if dealt[s] == name] for c, own in bank.events.items()},
            backgrounds=backgrounds,
        )
        for name, backgrounds in split_backgrounds(bank.backgrounds, shares, seed).items()
    }
