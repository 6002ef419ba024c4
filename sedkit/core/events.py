"""Events: which class sounds in which clip, from when to when."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sedkit.core.errors import InputError, some

if TYPE_CHECKING:
    import pandas as pd

MAX_SECONDS = 4e6
"""The latest time in a clip (46 days). Times compare as whole microseconds in 42 bits."""


class Event(NamedTuple):
    """The interval ``[onset, offset)`` in seconds."""

    onset: float
    offset: float
    label: str
    confidence: float = 1.0


def microseconds(seconds: np.ndarray | float) -> np.ndarray:
    return np.rint(np.multiply(seconds, 1e6)).astype(np.int64)


def encode(names: Sequence[str], known: Sequence[str]) -> np.ndarray:
    """The position of each name in `known`, or -1."""
    position = {name: i for i, name in enumerate(known)}
    return np.array([position.get(name, -1) for name in names], dtype=np.int64)


@dataclass(frozen=True, eq=False, repr=False)
class Events:
    """A table of events, held as columns with one row per event.

    `clips` also lists the clips in which nothing occurs, and `classes` is sorted. The columns
    `clip` and `label` hold positions in those two.
    """

    clips: tuple[str, ...]
    classes: tuple[str, ...]
    clip: np.ndarray
    onset: np.ndarray
    offset: np.ndarray
    label: np.ndarray
    confidence: np.ndarray

    @classmethod
    def from_clips(cls, clips: Mapping[str, Iterable[Event]]) -> "Events":
        rows = [(i, Event(*event)) for i, events in enumerate(clips.values()) for event in events]
        for i, event in rows:
            if not 0 <= event.onset <= event.offset <= MAX_SECONDS:
                raise InputError(
                    f"{list(clips)[i]}: '{event.label}' runs from {event.onset} to {event.offset}. "
                    "Give seconds from the start of the clip, with the onset first."
                )
        labels = [event.label for _, event in rows]
        classes = tuple(sorted(set(labels)))
        return cls(
            tuple(clips),
            classes,
            clip=np.array([i for i, _ in rows], dtype=np.int64),
            onset=np.array([event.onset for _, event in rows], dtype=float),
            offset=np.array([event.offset for _, event in rows], dtype=float),
            label=encode(labels, classes),
            confidence=np.array([event.confidence for _, event in rows], dtype=float),
        )

    def __len__(self) -> int:
        return len(self.onset)

    def __repr__(self) -> str:
        return f"Events({len(self)} events, {len(self.clips)} clips, {len(self.classes)} classes)"

    @property
    def occurring(self) -> list[str]:
        """The classes that have at least one event."""
        return [self.classes[label] for label in np.flatnonzero(np.bincount(self.label))]

    def take(self, rows: np.ndarray) -> "Events":
        """The rows that a mask or a list of positions picks. All clips and classes stay."""
        columns = (self.clip, self.onset, self.offset, self.label, self.confidence)
        return Events(self.clips, self.classes, *(column[rows] for column in columns))

    def select(
        self, clips: Sequence[str] | None = None, classes: Iterable[str] | None = None
    ) -> "Events":
        """The events of just these clips and classes. A name that is new here has no events."""
        clips = self.clips if clips is None else tuple(clips)
        classes = self.classes if classes is None else tuple(sorted(classes))
        clip, label = (
            encode(self.clips, clips)[self.clip],
            encode(self.classes, classes)[self.label],
        )
        renumbered = replace(self, clips=clips, classes=classes, clip=clip, label=label)
        return renumbered.take((clip >= 0) & (label >= 0))

    def cleaned(self, source: object, lines: Sequence[object] = ()) -> tuple["Events", list[str]]:
        """Drop zero-length events, merge overlaps within a class, and sort by clip and onset.

        Events that only touch stay two. A merged event has its parts' highest confidence.
        Also returns notices, which name the source and the rows, by their `lines` if given.
        """
        start, stop = microseconds(self.onset), microseconds(self.offset)
        unit, names = ("line", np.array(lines)) if lines else ("row", np.arange(len(self)))
        rows, notices = np.flatnonzero(stop > start), []
        if dropped := names[stop <= start].tolist():
            notices.append(
                f"{source}: dropped {len(dropped)} zero-length event(s), "
                f"on {unit}(s) {some(dropped)}."
            )
        if not len(rows):
            return self.take(rows), notices
        track = self.clip * len(self.classes) + self.label
        rows = rows[np.lexsort((start[rows], track[rows]))]
        # Each track gets its own stretch of one time axis, so one running maximum serves all.
        shift = np.cumsum(np.diff(track[rows], prepend=-1) != 0) * (stop.max() + 1)
        reach = np.maximum.accumulate(stop[rows] + shift)
        first = np.flatnonzero(np.append(True, (start[rows] + shift)[1:] >= reach[:-1]))
        size = np.diff(first, append=len(rows))
        events = replace(
            self.take(rows[first]),
            offset=np.maximum.reduceat(self.offset[rows], first),
            confidence=np.maximum.reduceat(self.confidence[rows], first),
        )
        if merged := sorted(
            sorted(names[rows[first[i] : first[i] + size[i]]].tolist())
            for i in np.flatnonzero(size > 1)
        ):
            notices.append(
                f"{source}: merged {sum(map(len, merged))} overlapping events of the same class "
                f"into {len(merged)}, on {unit}s {some('+'.join(map(str, m)) for m in merged)}."
            )
        return events.take(np.lexsort((events.onset, events.clip))), notices

    def flattened(self) -> "Events":
        """Soft labels without overlaps in a class: at each moment, the highest confidence holds."""
        events = self.take(microseconds(self.offset) > microseconds(self.onset))
        track = np.tile(events.clip * len(self.classes) + events.label, 2)
        times = microseconds(np.append(events.onset, events.offset))
        order = np.lexsort((times, track))
        new = (np.diff(track[order], prepend=-1) != 0) | (np.diff(times[order], prepend=-1) != 0)
        # The times in a track cut it into pieces, and each event covers a run of these.
        cuts, place = times[order][new], np.empty_like(order)
        place[order] = np.cumsum(new) - 1
        first, last = np.split(place, 2)
        owner = np.full(len(cuts), -1)
        for row in np.argsort(events.confidence, kind="stable").tolist():
            owner[first[row] : last[row]] = row
        starts = np.flatnonzero(np.diff(owner, prepend=-1))
        starts, stops = (ends[owner[starts[:-1]] >= 0] for ends in (starts[:-1], starts[1:]))
        flat = replace(
            events.take(owner[starts]), onset=cuts[starts] / 1e6, offset=cuts[stops] / 1e6
        )
        return flat.take(np.lexsort((flat.onset, flat.clip)))

    def hardened(self) -> "Events":
        """Soft labels as events: each unbroken stretch with a confidence above 0.5."""
        sure = self.take(self.confidence > 0.5)
        # One microsecond more makes stretches that touch overlap, and so merge.
        merged, _ = replace(sure, offset=sure.offset + 1e-6).cleaned("")
        offset = (microseconds(merged.offset) - 1) / 1e6
        merged = replace(merged, offset=offset, confidence=np.ones(len(merged)))
        return merged.take(microseconds(offset) > microseconds(merged.onset))

    def by_clip(self) -> dict[str, list[Event]]:
        """Each clip's events; a clip in which nothing occurs has an empty list."""
        clips: dict[str, list[Event]] = {clip: [] for clip in self.clips}
        columns = (self.clip, self.onset, self.offset, self.label, self.confidence)
        for clip, onset, offset, label, confidence in zip(
            *(column.tolist() for column in columns), strict=True
        ):
            clips[self.clips[clip]].append(Event(onset, offset, self.classes[label], confidence))
        return clips

    def to_frame(self) -> "pd.DataFrame":
        """A pandas table with DCASE's column names and one row per event."""
        import pandas as pd

        return pd.DataFrame(
            {
                "filename": np.array(self.clips, dtype=object)[self.clip],
                "onset": self.onset,
                "offset": self.offset,
                "event_label": np.array(self.classes, dtype=object)[self.label],
                "confidence": self.confidence,
            }
        )
