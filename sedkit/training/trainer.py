"""Setting up Lightning, for one process or for several under DDP."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.loggers import CSVLogger, TensorBoardLogger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities import rank_zero_only

from sedkit.models import ranks
from sedkit.models.norms import share_statistics
from sedkit.training.module import TrainingModule


class _Joined(LightningEnvironment):
    """The processes have met and chosen their devices, so each counts as a node with one."""

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return 0

    def node_rank(self) -> int:
        return ranks.rank()

    def global_rank(self) -> int:
        return ranks.rank()

    def teardown(self) -> None:
        """Lightning would delete WORLD_SIZE, and the program's next run would not be joined."""


def build_trainer(module: TrainingModule, callback: pl.Callback, logs: Path) -> pl.Trainer:
    device, several = module.network.device, ranks.count() > 1
    strategy: Any = "auto"
    # Lightning read the rank in the launch, which a run alone has left.
    rank_zero_only.rank = ranks.rank()  # type: ignore[attr-defined]
    if several:
        # Which parameters a step uses is the method's choice. Buffers agree without being sent.
        strategy = DDPStrategy(find_unused_parameters=True, broadcast_buffers=False)
        if device.type == "cpu":
            share_statistics(module)
    loggers = (
        TensorBoardLogger(logs, "tensorboard", default_hp_metric=False),
        CSVLogger(logs, "csv"),
    )
    trainer = pl.Trainer(
        accelerator=device.type,
        devices=[device.index] if device.type == "cuda" else 1,
        num_nodes=ranks.count(),
        strategy=strategy,
        plugins=[_Joined()],
        sync_batchnorm=several and device.type == "cuda",
        max_epochs=1,
        gradient_clip_val=module.config.optimiser.clip,
        logger=loggers,
        callbacks=[callback],
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    # The callback handles SIGTERM. Lightning would wait for the GPU at each step to ask about it.
    trainer.fit_loop.epoch_loop._broadcast_sigterm_tensor = lambda: None  # type: ignore[method-assign]
    return trainer


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Its tips and device reports concern settings that users of sedkit do not have."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        for logger in loggers:
            logger.setLevel(logging.WARNING)
        try:
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
