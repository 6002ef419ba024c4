"""The output formats of `predict`: how one recording's part is made, and how parts are joined."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sedkit.core.audio import mono_blocks
from sedkit.core.errors import InputError
from sedkit.core.events import Event
from sedkit.core.prefetch import ahead
from sedkit.formats import audacity, raven
from sedkit.formats.labels import write_events
from sedkit.formats.scores import write_score_file, write_store
from sedkit.formats.table import write_table
from sedkit.inference.rolling import EventFinder, Frames, Smoother, event_steps, scorer_for
from sedkit.inference.sources import Item

TABLES = ("tsv", "csv", "json")
SCORES = ("scores", "store")
FOLDERS = {"audacity": audacity.SUFFIX, "raven": raven.SUFFIX, "scores": ".tsv"}
"""The formats with a file for each recording, and how its name ends."""
FORMATS = tuple(dict.fromkeys((*TABLES, *FOLDERS, *SCORES)))
BATCH = 16  # windows of a long recording
ROWS = 4096  # events that are Python objects at one time


@dataclass(frozen=True)
class Output:
    """A recording's result is an iterable of Frames or of Events; a class is a timeless event."""

    model: Any
    format: str
    threshold: float | Mapping[str, float] | None
    raw: bool
    sample_rate: int | None

    @property
    def classifies(self) -> bool:
        return hasattr(self.model, "classify")

    def whole(self, items: Mapping[str, Item]) -> dict[str, Iterable[Any]]:
        """Several recordings, whose windows share batches."""
        if self.classifies:
            table = self.model.classify(items, self.sample_rate)
            rows = zip(table.filename, table.label, table.confidence, strict=True)
            return {clip: [Event(0, 0, label, level)] for clip, label, level in rows}
        if self.format in SCORES:
            scores = self.model.predict(items, self.sample_rate, raw=self.raw)
            return {clip: [Frames(*scores[clip])] for clip in scores}
        return self.model.detect(items, self.sample_rate, self.threshold, self.raw).by_clip()

    def piecewise(self, path: Path, rate: int, heard: Callable[[float], None]) -> Iterator[Any]:
        """One long recording, which is never in memory whole."""
        model = self.model
        scorer = scorer_for(model, rate, BATCH)

        def raw() -> Iterator[tuple[Frames, bool]]:
            for block, last in ahead(mono_blocks(path)):
                yield scorer.push(block, last), last
                heard(len(block) / rate)

        if self.format in SCORES:
            settings = None if self.raw else model.card.for_scores
            smoother = Smoother(settings, model.classes, scorer.frame_seconds, thrifty=True)
            pieces = (smoother.push(*piece) for piece in raw())
            return (frames for frames in pieces if len(frames.values))
        smoother, finder = event_steps(
            model, scorer.frame_seconds, self.threshold, self.raw, thrifty=True
        )
        ended = (finder.push(smoother.push(frames, last), last) for frames, last in raw())
        rows = np.concatenate(
            [self._rows(events) for events in ended if events] or [self._rows([])]
        )
        alphabetical = np.argsort(np.argsort(model.classes))[rows[:, 2].astype(int)]
        return self._events(rows[np.lexsort((alphabetical, rows[:, 0]))])

    def _rows(self, events: Iterable[Event]) -> np.ndarray:
        number = {name: index for index, name in enumerate(self.model.classes)}
        rows = ((e.onset, e.offset, number[e.label], e.confidence) for e in events)
        return np.fromiter(rows, np.dtype((float, 4)))

    def _events(self, rows: np.ndarray) -> Iterator[Event]:
        for first in range(0, len(rows), ROWS):
            for onset, offset, label, confidence in rows[first : first + ROWS].tolist():
                yield Event(onset, offset, self.model.classes[int(label)], confidence)

    def write_part(self, result: Iterable[Any], path: Path, rate: int) -> None:
        """For a folder this is the recording's final file, and otherwise what `join` reads."""
        temporary = path.with_name(".sedkit-part")  # a job has its folder to itself
        temporary.parent.mkdir(exist_ok=True)
        temporary.unlink(missing_ok=True)
        if self.format == "audacity":
            audacity.write_audacity(result, path)
        elif self.format == "raven":
            raven.write_raven(result, path, rate)
        elif self.format == "scores":
            write_score_file(self.model.classes, result, temporary)
        elif self.format == "store":
            with temporary.open("wb") as file:
                for array in (array for frames in result for array in frames):
                    np.save(file, array)
        else:
            temporary.write_bytes(self._rows(result).tobytes())
        if temporary.exists():
            temporary.replace(path)

    def join(self, parts: Mapping[str, Path], path: Path) -> None:
        if self.format == "store":
            pieces = ((clip, frames) for clip, part in parts.items() for frames in _stored(part))
            write_store((one.as_scores(self.model.classes, clip) for clip, one in pieces), path)
            return
        clips = (
            (clip, self._events(np.fromfile(part).reshape(-1, 4))) for clip, part in parts.items()
        )
        if self.classifies:
            rows = ((clip, e.label, round(e.confidence, 6)) for clip, one in clips for e in one)
            write_table(path, ("filename", "label", "confidence"), rows, self.format)
        else:
            write_events(clips, path, self.format)

    def check(self) -> None:
        if self.classifies and (self.format not in TABLES or self.threshold is not None):
            raise InputError(
                "A classifier gives one label for each recording. "
                "Choose tsv, csv or json, with no threshold."
            )
        if not self.classifies and not hasattr(self.model, "detect"):
            self.model.predict()  # which says what such a model is for
        if self.threshold is not None:
            EventFinder(self.model.classes, self.threshold)


def _stored(part: Path) -> Iterator[Frames]:
    with part.open("rb") as file:
        while file.peek(1):
            yield Frames(np.load(file), np.load(file))
