"""Running the Lightning module: logs, development checks, checkpoints and the end of the budget."""

import math
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from sedkit.core.errors import InputError, log
from sedkit.core.progress import progress
from sedkit.core.scores import Scores
from sedkit.models import ranks
from sedkit.models.network import Network
from sedkit.training.data import Sampler
from sedkit.training.history import History
from sedkit.training.module import TrainingModule
from sedkit.training.runs import Run
from sedkit.training.selection import Development
from sedkit.training.trainer import build_trainer, quiet_lightning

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
        self.budget = module.budget
        self.unread: list[tuple[int, dict[str, Any]]] = []
        """Steps whose losses and figures are still on the device."""
        self.best, self.checks = Best(), 0
        self.best_scores: Scores | None = None
        self.finished = self.terminated = False
        self.step_seconds = self.check_seconds = self.all_check_seconds = self.save_seconds = 0.0

    def fit(self) -> None:
        """Train to the end of the budget, from the run's checkpoint if it has one."""
        self._resume()
        if self.finished:
            return
        self.saved = self.tick = time.monotonic()
        module, device = self.module.train(), self.module.network.device
        with quiet_lightning(), progress(self.budget.done(module.step), lengthy=True) as self.show:
            try:
                trainer = build_trainer(module, self, self.run.logs)
                trainer.fit(module, self.sampler.batches(module.step + 1, device))
            except FloatingPointError as error:
                raise InputError(
                    f"Training diverged at step {module.step}: {error}. Any checkpoint in "
                    f"{self.run.folder} is from before that. Start again with a lower optimiser.lr."
                ) from error
        module.to(device)  # Lightning leaves it on the CPU

    def on_train_start(self, *_: Any) -> None:
        """Lightning's handler of SIGTERM sends a message while the other processes await a
        different one. It puts the program's own handler back at the end."""
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, lambda *_: setattr(self, "terminated", True))

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        module, step = self.module, self.module.step
        losses = {f"loss/{name}": term for name, term in module.terms.items()}
        self.unread.append((step, losses | module.method.figures))
        plans, terminated = zip(*ranks.from_each((self._plan(), self.terminated)), strict=True)
        done, self.finished, check, save = plans[0]  # the first process's clock decides
        save, logged = save or any(terminated), step % LOG_EVERY == 0 or step == 1 or self.finished
        if logged or check or save or module.network.device.type == "cpu":
            figures = self._read()
            self.show(done, f"step {step}, loss {figures['loss/total']:.4f}")
            if logged:
                self._log(trainer, figures | {"lr": module.optimiser.param_groups[0]["lr"]})
        if check:
            self.checks = check
            self._check(trainer)
        if save:
            self._save(trainer)
        if any(terminated):
            raise SystemExit(128 + signal.SIGTERM)
        trainer.should_stop = self.finished
        self.tick = time.monotonic()

    def _plan(self) -> tuple[float, bool, int, bool]:
        """The share done, whether that was the last step, the number of any check that is due,
        and whether to save."""
        step, budget, now = self.module.step, self.budget, time.monotonic()
        self.step_seconds += (now - self.tick - self.step_seconds) / min(step, 10)
        budget.reserve = self._closing_seconds()
        done, finished = budget.done(step), budget.done(step, self.step_seconds) >= 1
        due = int(done * self.module.config.selection.checks + 1e-9)
        cost = self.all_check_seconds + self._check_seconds()
        affordable = cost <= CHECK_SHARE * done * (budget.seconds or math.inf)
        check = max(1, due) if finished or (due > self.checks and affordable) else 0
        save = finished or now > self.saved + CHECKPOINT_EVERY * max(1, self.save_seconds)
        return done, finished, check, save

    def _read(self) -> dict[str, float]:
        """Wait for the device, test the weights, and record the unread steps. Returns the last."""
        network = self.module.network
        state = *(p for p in network.parameters() if p.requires_grad), *network.buffers()
        weights = [tensor.detach() for tensor in state if tensor.is_floating_point()]
        if not math.isfinite(torch.nn.utils.get_total_norm(weights)):
            raise FloatingPointError("the weights are not finite")
        shares = ranks.from_each([{k: float(v) for k, v in one.items()} for _, one in self.unread])
        for (step, names), *each in zip(self.unread, *shares, strict=True):
            means = {name: fmean(one[name] for one in each if name in one) for name in names}
            figures = {name: mean for name, mean in means.items() if not name.startswith("loss/")}
            self.history.add((step - 1) // self.module.epoch_steps, means["loss/total"], figures)
        self.unread.clear()
        return means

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
        ranks.on_first(lambda: self.keep(network, step, figures))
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
        ranks.on_first(lambda: self.run.save_state(state))
        self.saved = time.monotonic()
        self.save_seconds = self.saved - start

    def _resume(self) -> None:
        state, budget = ranks.on_first(self.run.load_state), self.budget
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
