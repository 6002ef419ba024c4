"""A recording and what is known about it."""

from dataclasses import dataclass
from pathlib import Path

from sedkit.core.audio import AudioInfo
from sedkit.core.events import Event


@dataclass(frozen=True)
class Clip:
    """None means "not labelled that way"; an empty tuple means that nothing occurs."""

    id: str
    path: Path
    info: AudioInfo
    events: tuple[Event, ...] | None = None
    tags: tuple[str, ...] | None = None
    group: str | None = None
    confidences: tuple[float, ...] | None = None
    """Soft labels, from 0 to 1, one for each event. Events of one class never overlap."""
    known: frozenset[str] | None = None
    """The classes that this clip's data set annotates; None means all."""

    @property
    def duration(self) -> float:
        return self.info.duration

    @property
    def labels(self) -> frozenset[str]:
        """The classes known to occur."""
        return frozenset(self.tags or ()) | {event.label for event in self.events or ()}
