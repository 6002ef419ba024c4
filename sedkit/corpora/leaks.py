"""Finding training recordings that also occur in development or test data."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np

from sedkit.core.audio import read_excerpt, stream_audio
from sedkit.core.clips import Clip

EXCERPT = 0.25  # seconds from the middle of a recording that find candidates for an exact copy
COMPARED = 60.0  # seconds from the middle that are compared for a converted copy


class Recordings:
    """Recognises a recording as the same samples under any name, or under the same name after
    resampling or lossy coding. Excerpts and renamed conversions are not recognised."""

    def __init__(self, clips: Iterable[Clip]) -> None:
        self.by_name: dict[str, list[Clip]] = defaultdict(list)
        self.by_excerpt: dict[bytes, list[Clip]] = defaultdict(list)
        self.shapes = set()
        for clip in clips:
            self.by_name[clip.path.stem].append(clip)
            self.by_excerpt[_excerpt_digest(clip)].append(clip)
            self.shapes.add(clip.info)
        self.digest = cache(_whole_digest)

    def twin(self, clip: Clip) -> Clip | None:
        if clip.info in self.shapes:
            for other in self.by_excerpt.get(_excerpt_digest(clip), ()):
                if other.path.samefile(clip.path):
                    return other
                digest = self.digest(clip.path, clip.info.rate)
                if digest and digest == self.digest(other.path, other.info.rate):
                    return other
        for other in self.by_name.get(clip.path.stem, ()):
            if abs(other.duration - clip.duration) < 0.1 and _alike(clip, other):
                return other
        return None


def _excerpt_digest(clip: Clip) -> bytes:
    samples = read_excerpt(clip.path, (clip.duration - EXCERPT) / 2, EXCERPT, clip.info.rate)
    return hashlib.sha256(samples.tobytes()).digest()


def _whole_digest(path: Path, rate: int) -> bytes | None:
    """None for digital silence, which is the same in unrelated recordings."""
    digest, sounds = hashlib.sha256(), False
    for block in stream_audio(path, rate):
        digest.update(block.tobytes())
        sounds = sounds or bool(block.any())
    return digest.digest() if sounds else None


def _alike(one: Clip, other: Clip) -> bool:
    start, rate = int(one.duration - COMPARED) // 2, min(one.info.rate, other.info.rate)
    a, b = (read_excerpt(clip.path, start, COMPARED, rate) for clip in (one, other))
    length = min(len(a), len(b))
    if length < 2:
        return False
    a, b = a[:length] - a.mean(), b[:length] - b.mean()
    return bool(a @ b > 0.9 * np.linalg.norm(a) * np.linalg.norm(b))
