"""How much of a run is spent."""

import math
import time
from dataclasses import dataclass


@dataclass
class Budget:
    """A limit on steps, on seconds or on both. Time counts from the start of the command."""

    steps: int | None
    seconds: float | None
    started: float
    """On the clock of `time.monotonic`."""
    reserve: float = 0.0
    """Seconds kept for what follows the last step."""
    began: float = 0.0
    """Seconds that had passed before the first step."""

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def deadline(self) -> float:
        return self.started + (self.seconds or math.inf)

    def done(self, step: int, step_seconds: float = 0.0) -> float:
        """The share spent once this step, which may take `step_seconds` more, is over."""
        by_steps = step / self.steps if self.steps else 0.0
        if not self.seconds:
            return min(1.0, by_steps)
        available = max(1e-9, self.seconds - self.reserve - self.began)
        return min(1.0, max(by_steps, (self.elapsed + step_seconds - self.began) / available))
