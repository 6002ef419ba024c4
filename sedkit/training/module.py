"""The one Lightning module."""

import pytorch_lightning as pl
import torch
from torch import Tensor

from sedkit.config import Config
from sedkit.models.network import Network
from sedkit.training.batch import Batch, Progress
from sedkit.training.budget import Budget
from sedkit.training.methods import Method
from sedkit.training.optim import build_optimiser, learning_rate_factor


class TrainingModule(pl.LightningModule):
    """Trains any network with any Method."""

    def __init__(self, network: Network, method: Method, config: Config, budget: Budget) -> None:
        super().__init__()
        self.network, self.method, self.config, self.budget = network, method, config, budget
        self.optimiser = build_optimiser(self.parameters(), config.optimiser)
        self.step = 0
        """Steps finished, including those before an interruption."""
        self.terms: dict[str, Tensor] = {}
        """The last step's losses."""

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.optimiser

    def training_step(self, batch: Batch, _: int) -> Tensor:
        step, config = self.step + 1, self.config
        # Seeding each step makes a resumed run exact without storing any generator.
        torch.manual_seed(hash((config.seed, step)) % 2**32)
        progress = Progress(step, self.budget.done(step), config.schedule.ramp)
        for group in self.optimiser.param_groups:
            group["lr"] = config.optimiser.lr * learning_rate_factor(progress, config.schedule)
        terms = self.method.losses(self.network, batch, progress)
        loss = torch.stack(list(terms.values())).sum()
        self.terms = {name: term.detach() for name, term in {"total": loss, **terms}.items()}
        return loss

    def optimizer_step(self, *arguments: object, **keywords: object) -> None:
        super().optimizer_step(*arguments, **keywords)  # type: ignore[arg-type]
        self.method.after_step(self.network)
        self.step += 1
