"""What a run remembers of its course: figures by epoch, and plateaus."""

from dataclasses import dataclass, field

PLATEAU_CUT = 5  # divides the learning rate, as in the SelfMatch thesis's code base


@dataclass
class History:
    totals: list[dict[str, list[float]]] = field(default_factory=list)
    """For each epoch, the sum and the count of each of the method's figures."""
    loss: float = 0.0
    steps: int = 0
    """The training loss and the steps since the last check."""
    best: float | None = None
    stale: int = 0
    factor: float = 1.0
    """What plateaus have left of the learning rate."""

    def add(self, epoch: int, loss: float, figures: dict[str, float]) -> None:
        self.loss, self.steps = self.loss + loss, self.steps + 1
        for name, value in figures.items():
            self.totals += [{} for _ in range(len(self.totals), epoch + 1)]
            total, count = self.totals[epoch].get(name, (0.0, 0))
            self.totals[epoch][name] = [total + value, count + 1]

    def epochs(self) -> list[dict[str, float]]:
        return [{name: total / n for name, (total, n) in one.items()} for one in self.totals]

    def check(self, development: dict[str, float], patience: int | None) -> None:
        """Without development figures, a gain is a lower mean training loss."""
        figure = sum(development.values()) if development else -self.loss / max(1, self.steps)
        self.loss, self.steps, self.stale = 0.0, 0, self.stale + 1
        if self.best is None or figure > self.best:
            self.best, self.stale = figure, 0
        if patience and self.stale >= patience:
            self.factor, self.stale = self.factor / PLATEAU_CUT, 0
