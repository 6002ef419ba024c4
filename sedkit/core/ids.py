"""Telling which names, in two lists, mean the same recording."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from typing import NamedTuple

from sedkit.core.errors import InputError, some

# Names hold dots (`Y0_350.000_360.000`), so only a known ending counts as an extension.
_ENDINGS = (
    "3gp aac ac3 aif aifc aiff amr ape au avi avr bwf caf csv flac htk ircam m4a m4v mat4 mat5 mka "
    "mkv mov mp2 mp3 mp4 mpc2k nist npy npz oga ogg opus paf pcm pt pvf raw rf64 sd2 sds snd sph "
    "svx tsv txt voc w4v w64 wac wav wave wavex webm wma wv wve xi"
)
EXTENSIONS = frozenset(_ENDINGS.split())
DEEPEST = 32  # folders further up a path than this tell no recordings apart
_YOUTUBE = re.compile(r"Y?([\w-]{11})_(\d{1,6}\.\d{1,3})_\d+\.\d+")


class Name(NamedTuple):
    """A clip id taken apart: its folders and stem, and its extension in lower case."""

    parts: tuple[str, ...]
    extension: str


@lru_cache(maxsize=1 << 16)
def split_id(clip: str) -> Name:
    *folders, name = clip.replace("\\", "/").split("/")
    stem, _, extension = name.rpartition(".")
    if not stem or extension.lower() not in EXTENSIONS:
        stem, extension = name, ""
    return Name((*(part for part in folders if part not in ("", ".")), stem), extension.lower())


class _Side:
    """One list of ids, and those of them that still lack a partner."""

    def __init__(self, ids: Iterable[str]) -> None:
        self.open = {clip: split_id(unicodedata.normalize("NFC", clip)) for clip in ids}
        self.folders = {name.parts[-2:-1] for name in self.open.values()}
        self.stems = Counter(name.parts[-1] for name in self.open.values())

    def grouped(self, key: Callable[[Name], Hashable]) -> dict[Hashable, list[str]]:
        groups = defaultdict(list)
        for clip, name in self.open.items():
            groups[key(name)].append(clip)
        return groups


def _apart(ours: _Side, one: str, theirs: _Side, other: str) -> bool:
    """Whether two ids lie in different folders, in lists that tell clips apart by folder."""
    a, b = ours.open[one].parts, theirs.open[other].parts
    if len(a) == 1 or len(b) == 1 or a[-2] == b[-2]:
        return False
    repeated = ours.stems[a[-1]] > 1 or theirs.stems[b[-1]] > 1
    return repeated or a[-2:-1] in theirs.folders or b[-2:-1] in ours.folders


def _audioset_id(name: Name) -> str:
    """DESED's downloader saves AudioSet's segment `ID_30000` as `YID_30.000_40.000.wav`."""
    saved = _YOUTUBE.fullmatch(name.parts[-1])
    return f"{saved[1]}_{round(1000 * float(saved[2]))}" if saved else name.parts[-1]


def match_ids(wanted: Iterable[str], available: Iterable[str]) -> dict[str, str]:
    """Pair each wanted id with the available id of the same recording, if there is one.

    Folders and extensions count only where they tell recordings apart: the pair that shares
    the longest end of its path wins. No id is used twice, and a tie is an error.
    """
    wanted, available = list(wanted), list(available)
    exact = set(wanted) & set(available)
    matches = {clip: clip for clip in wanted if clip in exact}
    if exact.issuperset(wanted) or exact.issuperset(available):
        return matches
    ours, theirs = _Side(wanted), _Side(available)
    for clip in exact:
        del ours.open[clip], theirs.open[clip]

    def pair(key: Callable[[Name], Hashable], ties_fail: bool) -> None:
        candidates = theirs.grouped(key) if ours.open else {}
        for shared, group in ours.grouped(key).items():
            others = candidates.get(shared, [])
            pairs = [(a, b) for a in group for b in others if not _apart(ours, a, theirs, b)]
            if len(pairs) == 1:
                one, other = pairs[0]
                matches[one] = other
                del ours.open[one], theirs.open[other]
            elif pairs and ties_fail:
                left, right = (some(sorted(set(side))) for side in zip(*pairs, strict=True))
                raise InputError(
                    f"Cannot tell how {left} should be matched with {right}. "
                    "Write the folder and extension into these names, or rename the files."
                )

    def pair_ends(depth: int) -> None:
        pair(lambda name: (name.parts[-depth:], name.extension), ties_fail=False)
        pair(lambda name: name.parts[-depth:], ties_fail=True)

    deepest = max(len(name.parts) for side in (ours, theirs) for name in side.open.values())
    for depth in range(min(deepest, DEEPEST), 0, -1):
        pair_ends(depth)
    spelt_out = [any(map(_YOUTUBE.fullmatch, side.stems)) for side in (ours, theirs)]
    if spelt_out[0] != spelt_out[1]:
        pair(_audioset_id, ties_fail=False)
    return {clip: matches[clip] for clip in wanted if clip in matches}
