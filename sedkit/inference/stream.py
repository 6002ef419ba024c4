"""Detection on live audio."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sedkit.core.audio import convert_audio
from sedkit.core.errors import InputError
from sedkit.core.events import Event
from sedkit.core.scores import Threshold
from sedkit.inference.rolling import Smoother, event_steps, scorer_for


@dataclass(frozen=True)
class Update:
    """What has become final. Times are seconds from the start of the stream."""

    edges: np.ndarray
    """The new frames' boundaries, one more than there are frames."""
    scores: np.ndarray
    """(frames, classes), as `model.predict` gives them."""
    events: list[Event]
    """Those that have ended, as `model.detect` gives them."""
    ongoing: list[Event]
    """Those that have begun and not ended, as far as they have come."""


class Stream:
    """Feed audio chunk by chunk, and get the results of predicting on the whole recording.

    `delay` is the most audio, in seconds, that must follow an event's end before it is given, and
    `score_delay` the same for a frame's scores. `raw` skips post-processing, and its share of both.
    """

    def __init__(
        self, model: Any, sample_rate: int, threshold: Threshold | None = None, raw: bool = False
    ) -> None:
        if not hasattr(model, "detect"):
            raise InputError("A stream needs a detector. Open one with sedkit.load.")
        if not 1 <= (sample_rate or 0) < np.inf:
            raise InputError(f"The sample rate is {sample_rate}. Give it in Hz, such as 48000.")
        self.classes: tuple[str, ...] = model.classes
        self.sample_rate = sample_rate
        self._scorer = scorer_for(model, sample_rate)
        frame = self._scorer.frame_seconds
        self._for_scores = Smoother(None if raw else model.card.for_scores, self.classes, frame)
        self._for_events, self._finder = event_steps(model, frame, threshold, raw)
        self.delay: float = self._scorer.delay + (self._for_events.context + 1) * frame
        self.score_delay: float = self._scorer.delay + (self._for_scores.context + 1) * frame
        self._finished = False

    def feed(self, chunk: np.ndarray) -> Update:
        """Take the next floats, (samples,) or (samples, channels), of any length."""
        chunk, rate = np.array(chunk), self.sample_rate  # a sound card reuses its buffer
        if not chunk.size:
            return self._push(np.zeros(0, "float32"), last=False)
        return self._push(convert_audio(chunk, rate, rate, "The chunk", part=True), last=False)

    def finish(self) -> Update:
        """End the recording, and give all that is left."""
        return self._push(np.zeros(0, "float32"), last=True)

    def _push(self, samples: np.ndarray, last: bool) -> Update:
        if self._finished:
            raise InputError("This stream is finished. Start a new one.")
        self._finished = last
        raw = self._scorer.push(samples, last)
        events = self._finder.push(self._for_events.push(raw, last), last)
        ongoing = [event for event, _ in self._finder.open.values()]
        edges, scores = self._for_scores.push(raw, last)
        return Update(edges.copy(), scores.copy(), events, ongoing)
