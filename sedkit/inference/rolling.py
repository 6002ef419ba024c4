"""The steps from audio to events, each for one recording that arrives piece by piece.

A step holds only what later pieces can still change, so memory does not grow with length.
"""

from typing import Any, NamedTuple

import numpy as np
import torch

from sedkit.core.audio import AudioInfo, Resampler
from sedkit.core.events import Event
from sedkit.core.scores import Scores, Threshold
from sedkit.core.windows import Stitcher
from sedkit.inference.batching import batches, outputs
from sedkit.postprocess import PostProcessing
from sedkit.postprocess.mixing import mix

FAR = 600.0  # seconds to each side that are given to post-processing whose reach has no limit


class Frames(NamedTuple):
    """Consecutive frames: their edges in seconds, and their scores (frames, classes)."""

    edges: np.ndarray
    values: np.ndarray

    @classmethod
    def none(cls, classes: int) -> "Frames":
        return cls(np.zeros(1), np.zeros((0, classes), "float32"))

    def part(self, start: int, stop: int) -> "Frames":
        return Frames(self.edges[start : stop + 1], self.values[start:stop])

    def since(self, time: float) -> "Frames":
        """The frames that end after a time."""
        return self.part(int(self.edges.searchsorted(time, "right")) - 1, len(self.values))

    def then(self, later: "Frames") -> "Frames":
        edges = np.concatenate([self.edges, later.edges[1:]])
        return Frames(edges, np.concatenate([self.values, later.values]))

    def as_scores(self, classes: tuple[str, ...], clip: str = "stream") -> Scores:
        return Scores(classes, (clip,), self.values, np.array([0, len(self.values)]), self.edges)


class Scorer:
    """A network's raw scores, from the same windows as for the whole recording.

    With `batch`, the network waits for that many windows.
    """

    def __init__(self, model: Any, sample_rate: int, batch: int = 1) -> None:
        self.network, self.batch, self.sample_rate = model.network, batch, sample_rate
        self.windows = windows = self.network.encoder.windows(model.card.window)
        self.frame_seconds = windows.hop / windows.rate
        self.resampler, self.stitcher = Resampler(sample_rate, windows.rate), Stitcher(windows)
        self.held: list[np.ndarray] = []
        self.position = self.end = 0  # of what is held, in resampled samples
        self.fed = self.started = self.given = 0  # samples, windows and frames so far
        self.span = max(windows.size, windows.frames * windows.hop) + 1
        # A frame is final once a later window has begun after it, and has been scored.
        self.delay = (self.span + windows.step) / windows.rate + self.resampler.delay

    def push(self, samples: np.ndarray, last: bool = False) -> Frames:
        windows, step = self.windows, self.windows.step
        self.held.append(self.resampler.push(samples, last))
        self.fed, self.end = self.fed + len(samples), self.end + len(self.held[-1])
        info = AudioInfo(self.fed, self.sample_rate)
        starts = list(range(self.started * step, self.end - self.span + 1, step))
        if last and self.fed:
            starts = windows.starts(info)[self.started :]
        elif len(starts) < self.batch:
            starts = []
        done = [Frames.none(len(self.network.classes)).values, *self._score(starts)]
        if last and self.fed:
            done.append(self.stitcher.rest(info))
        values = np.concatenate(done)
        edges = windows.edges(self.given, len(values))
        if last:
            edges[-1] = info.duration
        self.given += len(values)
        return Frames(edges, values)

    def _score(self, starts: list[int]) -> list[np.ndarray]:
        if not starts:
            return []
        audio = np.concatenate(self.held)
        cut = self.windows.cut([audio], [start - self.position for start in starts])
        frames = [frame for frame, _ in outputs(self.network, batches(cut, self.network.device))]
        # The recording's last window may start anywhere after this one.
        self.held, self.position = [audio[starts[-1] - self.position :]], starts[-1]
        self.started += len(starts)
        return list(map(self.stitcher.add, starts, frames))


class Mixer:
    """An ensemble's raw scores, as far as all its members have come."""

    def __init__(self, model: Any, sample_rate: int, batch: int = 1) -> None:
        pairs = zip(model.members, model.card.weights, strict=True)
        self.members = sorted(pairs, key=lambda pair: pair[0].frame_seconds)
        self.classes, self.frame_seconds = model.classes, model.frame_seconds
        self.scorers = [scorer_for(member, sample_rate, batch) for member, _ in self.members]
        self.held = [Frames.none(len(self.classes))] * len(self.members)
        self.delay: float = max(scorer.delay for scorer in self.scorers) + self.frame_seconds

    def push(self, samples: np.ndarray, last: bool = False) -> Frames:
        new = [scorer.push(samples, last) for scorer in self.scorers]
        finest, *others = held = list(map(Frames.then, self.held, new))
        count = int(finest.edges.searchsorted(min(one.edges[-1] for one in held), "right")) - 1
        ready = finest.part(0, count)
        self.held = [one.since(ready.edges[-1]) for one in held]
        if not count:
            return ready
        parts = zip([ready, *others], self.members, strict=True)
        weighted = ((one.as_scores(member.classes), weight) for one, (member, weight) in parts)
        return Frames(ready.edges, mix(weighted, self.classes).values)


def scorer_for(model: Any, sample_rate: int, batch: int = 1) -> Scorer | Mixer:
    return (Mixer if model.card.kind == "ensemble" else Scorer)(model, sample_rate, batch)


class Smoother:
    """Post-processing, which waits for the frames that can affect a result.

    With `thrifty`, it also waits until the new frames outnumber that context.
    """

    def __init__(
        self,
        settings: PostProcessing | None,
        classes: tuple[str, ...],
        frame_seconds: float,
        thrifty: bool = False,
    ) -> None:
        context = settings.context(frame_seconds) if settings else 0
        self.context = round(FAR / frame_seconds) if context is None else context
        self.settings, self.classes = settings, classes
        self.least = 1 + 4 * self.context * thrifty
        self.held, self.given = Frames.none(len(classes)), 0

    def push(self, raw: Frames, last: bool = False) -> Frames:
        held = self.held = self.held.then(raw) if len(raw.values) else self.held
        start, stop = self.given, len(held.values) - (0 if last else self.context)
        if stop - start < (1 if last else self.least):
            return held.part(start, start)
        self.held = held.part(max(0, stop - self.context), len(held.values))
        self.given = min(stop, self.context)
        if self.settings:
            held = Frames(held.edges, self.settings.apply(held.as_scores(self.classes)).values)
        return held.part(start, stop)


class EventFinder:
    """Events, each given once, when it has ended."""

    def __init__(self, classes: tuple[str, ...], threshold: Threshold) -> None:
        self.classes = classes
        self.levels = Frames.none(len(classes)).as_scores(classes).thresholds(threshold)
        self.open: dict[str, tuple[Event, int]] = {}  # with the number of frames so far

    def push(self, frames: Frames, last: bool = False) -> list[Event]:
        if not len(frames.values) and not last:
            return []
        earlier, self.open, ended = self.open, {}, []
        found = (
            frames.as_scores(self.classes).to_events(self.levels) if len(frames.values) else None
        )
        for event in found.by_clip()["stream"] if found else ():
            if frames.edges[0] < event.onset and event.offset < frames.edges[-1]:
                ended.append(event)
                continue
            size = int(np.ptp(frames.edges.searchsorted(event[:2])))
            if event.onset == frames.edges[0] and event.label in earlier:
                start, before = earlier.pop(event.label)
                mean = (start.confidence * before + event.confidence * size) / (before + size)
                event, size = event._replace(onset=start.onset, confidence=mean), before + size
            if event.offset == frames.edges[-1] and not last:
                self.open[event.label] = event, size
            else:
                ended.append(event)
        return sorted(ended + [event for event, _ in earlier.values()])


def event_steps(
    model: Any, frame_seconds: float, threshold: Threshold | None, raw: bool, thrifty: bool = False
) -> tuple[Smoother, EventFinder]:
    """What `model.detect` does to raw scores."""
    settings = None if raw else model.card.for_events
    if threshold is None:
        threshold = settings.threshold if settings else 0.5
    smoother = Smoother(settings, model.classes, frame_seconds, thrifty)
    return smoother, EventFinder(model.classes, threshold)


def networks(model: Any) -> list[torch.nn.Module]:
    if hasattr(model, "network"):
        return [model.network]
    return [network for member in model.members for network in networks(member)]
