"""Running the Lightning module: logs, development checks, checkpoints and the end of the budget."""

import itertools
import logging
import math
import signal
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.loggers import CSVLogger, TensorBoardLogger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import SIGTERMException
from torch import Tensor

from sedkit.core.errors import InputError, log
from sedkit.core.scores import Scores
from sedkit.models.network import Network
from sedkit.training.data import Sampler
from sedkit.training.display import Display
from sedkit.training.history import History
from sedkit.training.module import TrainingModule
from sedkit.training.runs import Run
from sedkit.training.selection import Development

CHECKPOINT_EVERY = 30.0  # seconds, or more where saving would take over a thirtieth of the time
LOG_EVERY = 10  # steps
CHECK_SHARE = 0.05  # of a time budget, at most, goes to development checks before the last
TUNING_SHARE = 0.05  # of a time budget, at most, is kept for tuning
CLOSING = 2.5  # seconds kept for saving the model and leaving Python


@dataclass
class Best:
    """The best network so far on development data; the latest wins a tie."""

    step: int = 0
    figures: dict[str, float] = field(default_factory=dict)
    weights: dict[str, Tensor] = field(default_factory=dict)


class Loop(pl.Callback):
    def __init__(
        self,
        module: TrainingModule,
        sampler: Sampler,
        development: Development | None,
        run: Run,
        keep: Callable[[Network, int, dict[str, float]], None],
    ) -> None:
        """`keep` is shown the network, step and figures of each check."""
        self.keep, self.history = keep, History()
        self.module, self.sampler, self.development, self.run = module, sampler, development, run
        self.budget, self.display = module.budget, Display()
        self.best, self.checks = Best(), 0
        self.best_scores: Scores | None = None
        self.finished = False
        self.step_seconds = self.check_seconds = self.all_check_seconds = self.save_seconds = 0.0

    def fit(self) -> None:
        """Train to the end of the budget, from the run's checkpoint if it has one."""
        self._resume()
        if self.finished:
            return
        self.saved = self.tick = time.monotonic()
        self.origin = self.tick, self.budget.done(self.module.step)
        device, logs = self.module.network.device, self.run.logs
        loggers = (
            TensorBoardLogger(logs, "tensorboard", default_hp_metric=False),
            CSVLogger(logs, "csv"),
        )
        with _quiet_lightning(), self.display.bar:
            trainer = pl.Trainer(
                accelerator=device.type,
                devices=[device.index] if device.type == "cuda" else 1,
                plugins=[LightningEnvironment()],  # one process, also inside a cluster job
                max_epochs=1,
                gradient_clip_val=self.module.config.optimiser.clip,
                logger=loggers,
                callbacks=[self],
                enable_checkpointing=False,
                enable_progress_bar=False,
                enable_model_summary=False,
            )
            batches = map(self.sampler.batch, itertools.count(self.module.step + 1))
            try:
                trainer.fit(self.module.train(), batches)
            except FloatingPointError as error:
                raise InputError(
                    f"Training diverged at step {self.module.step}: {error}. Any checkpoint in "
                    f"{self.run.folder} is from before that. Start again with a lower optimiser.lr."
                ) from error
            except SIGTERMException:  # raised between steps; it would exit with status 0
                self._save(trainer)
                raise SystemExit(128 + signal.SIGTERM) from None
        self.module.to(device)  # Lightning leaves it on the CPU

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        module, budget, now = self.module, self.budget, time.monotonic()
        state = (
            *(p for p in module.network.parameters() if p.requires_grad),
            *module.network.buffers(),
        )
        weights = [tensor.detach() for tensor in state if tensor.is_floating_point()]
        if not math.isfinite(torch.nn.utils.get_total_norm(weights)):
            raise FloatingPointError("the weights are not finite")
        self.step_seconds += (now - self.tick - self.step_seconds) / min(module.step, 10)
        budget.reserve = self._closing_seconds()
        done = budget.done(module.step)
        self.finished = budget.done(module.step, self.step_seconds) >= 1
        figures = {name: float(value) for name, value in module.method.figures.items()}
        epoch = (module.step - 1) // module.epoch_steps
        self.history.add(epoch, float(module.terms["total"]), figures)
        if module.step % LOG_EVERY == 0 or module.step == 1 or self.finished:
            losses = {f"loss/{name}": float(term) for name, term in module.terms.items()}
            self._log(trainer, {**losses, **figures, "lr": module.optimiser.param_groups[0]["lr"]})
        left = (now - self.origin[0]) * (1 - done) / max(1e-9, done - self.origin[1])
        self.display.show(module.step, done, float(module.terms["total"]), left)

        due = int(done * module.config.selection.checks + 1e-9)
        cost = self.all_check_seconds + self._check_seconds()
        affordable = cost <= CHECK_SHARE * done * (budget.seconds or math.inf)
        if self.finished or (due > self.checks and affordable):
            self.checks = due
            self._check(trainer)
        if self.finished or now > self.saved + CHECKPOINT_EVERY * max(1, self.save_seconds):
            self._save(trainer)
        trainer.should_stop = self.finished
        self.tick = time.monotonic()

    def _check_seconds(self) -> float:
        """Until a check has been timed, a forward pass counts as a third of a training step."""
        windows = self.development.size if self.development else 0
        guess = self.step_seconds / 3 * windows / sum(self.sampler.sizes.values())
        return self.check_seconds or guess

    def _closing_seconds(self) -> float:
        """What the last check, tuning and saving will take."""
        check, tunes = self._check_seconds(), self.module.config.tune and self.development
        tuning = min(TUNING_SHARE * (self.budget.seconds or 0), 2 + 4 * check) if tunes else 0
        return CLOSING + 1.3 * check + tuning + 2 * self.save_seconds

    def _log(self, trainer: pl.Trainer, figures: dict[str, float]) -> None:
        for logger in trainer.loggers:
            logger.log_metrics(figures, self.module.step)

    def _check(self, trainer: pl.Trainer) -> None:
        start, step = time.monotonic(), self.module.step
        network = self.module.method.result(self.module.network)
        figures, scores = self.development.measure(network) if self.development else ({}, None)
        if sum(figures.values()) >= sum(self.best.figures.values()):
            self.best = Best(step, figures, _learnt(network, self.module.network))
            self.best_scores = scores
        self.keep(network, step, figures)
        self.history.check(figures, self.module.config.schedule.patience)
        self.module.plateau_factor = self.history.factor
        if figures:
            self._log(trainer, {f"development/{name}": value for name, value in figures.items()})
            text = ", ".join(f"{name} {value:.3f}" for name, value in figures.items())
            log.info(f"Development data at step {step}: {text}")
        self.check_seconds = time.monotonic() - start
        self.all_check_seconds += self.check_seconds

    def _save(self, trainer: pl.Trainer) -> None:
        start = time.monotonic()
        for logger in trainer.loggers:
            logger.save()
        state = {
            "module": self.module.state_dict(),
            "optimiser": self.module.optimiser.state_dict(),
            "step": self.module.step,
            "best": vars(self.best),
            "history": asdict(self.history),
            "checks": self.checks,
            "finished": self.finished,
            "seconds": self.budget.elapsed,
            "began": self.budget.began,
        }
        self.run.save_state(state)
        self.saved = time.monotonic()
        self.save_seconds = self.saved - start

    def _resume(self) -> None:
        state, budget = self.run.load_state(), self.budget
        budget.began = budget.elapsed
        if state is None:
            return
        self.module.load_state_dict(state["module"])
        self.module.optimiser.load_state_dict(state["optimiser"])
        self.module.step, self.best = state["step"], Best(**state["best"])
        self.checks, self.finished = state["checks"], state["finished"]
        self.history = History(**state.get("history", {}))
        self.module.plateau_factor = self.history.factor
        # The clock goes on from where it stopped.
        budget.started, budget.began = time.monotonic() - state["seconds"], state["began"]
        log.info(f"Resuming {self.run.folder} after step {self.module.step}.")


def _learnt(network: Network, student: Network) -> dict[str, Tensor]:
    """The network's state, with copies of all that training changes."""
    frozen = {p.data_ptr() for p in student.parameters() if not p.requires_grad}
    state = network.state_dict()
    return {key: t if t.data_ptr() in frozen else t.clone() for key, t in state.items()}


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Its tips and device reports concern settings that users of sedkit do not have."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning")
        for logger in loggers:
            logger.setLevel(logging.WARNING)
        try:
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
