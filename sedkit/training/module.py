"""The one Lightning module."""

import pytorch_lightning as pl
import torch
from torch import Tensor

from sedkit.config import Config
from sedkit.models import ranks
from sedkit.models.network import Network
from sedkit.training.batch import Batch, Progress
from sedkit.training.budget import Budget
from sedkit.training.methods import Method
from sedkit.training.optim import Optimisation, learning_rate_factor


class TrainingModule(pl.LightningModule):
    """Trains any network with any Method."""

    def __init__(
        self, network: Network, method: Method, config: Config, budget: Budget, epoch_steps: int = 1
    ) -> None:
        super().__init__()
        self.network, self.method, self.config, self.budget = network, method, config, budget
        self.optimisation = Optimisation(self, network.encoder, config.optimiser)
        self.optimiser, self.epoch_steps = self.optimisation.optimiser, epoch_steps
        self.step = 0
        """Steps finished, including those before an interruption."""
        self.plateau_factor = 1.0
        self.terms: dict[str, Tensor] = {}
        """The last step's losses."""

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.optimiser

    def training_step(self, batch: Batch, _: int) -> Tensor:
        step, config = self.step + 1, self.config
        # Seeding each step makes a resumed run exact without storing any generator.
        torch.manual_seed((hash((config.seed, step)) + ranks.rank()) % 2**32)
        done = self.budget.done(step)
        done = ranks.from_each(done)[0] if self.budget.seconds else done  # one clock for all
        progress = Progress(step, done, config.schedule.ramp, self.step // self.epoch_steps)
        factor = self.plateau_factor * learning_rate_factor(progress, config.schedule)
        self.optimisation.prepare(factor, progress.done)
        self.optimiser.zero_grad()
        self.terms = {}
        *earlier, last = _parts(batch, config.optimiser.accumulate)
        for part in earlier:
            self._loss(part, progress, len(earlier) + 1).backward()
        return self._loss(last, progress, len(earlier) + 1)

    def _loss(self, batch: Batch, progress: Progress, parts: int) -> Tensor:
        terms = self.method.losses(self.network, batch, progress)
        loss = torch.stack(list(terms.values())).sum()
        for name, term in {"total": loss, **terms}.items():
            self.terms[name] = self.terms.get(name, 0) + term.detach() / parts
        return loss / parts

    def optimizer_zero_grad(self, *_: object, **__: object) -> None:
        """Lightning would do this after `training_step`, and so drop accumulated gradients."""

    def optimizer_step(self, *arguments: object, **keywords: object) -> None:
        super().optimizer_step(*arguments, **keywords)  # type: ignore[arg-type]
        self.method.after_step(self.network)
        self.step += 1


def _parts(batch: Batch, count: int) -> list[Batch]:
    """At most `count` parts, each with its share of every kind of row."""
    if count == 1:
        return [batch]
    groups = batch.groups().values()
    count = min(count, *map(len, groups))
    return [batch.rows(torch.cat([rows[k::count] for rows in groups])) for k in range(count)]
