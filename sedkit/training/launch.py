"""Joining the other processes that torchrun or SLURM's srun started for one run."""

import atexit
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from pytorch_lightning.plugins.environments import SLURMEnvironment

from sedkit.core.errors import InputError, log
from sedkit.models import ranks
from sedkit.models.device import pick_device

MEETING = timedelta(minutes=10)
PATIENCE = timedelta(days=7)  # the others wait while the first process fills the cache
ALONE = "To train a separate model in each process, pass --alone."


class Launch(NamedTuple):
    count: int  # type: ignore[assignment]
    rank: int
    local_rank: int
    address: str


def find_launch() -> Launch | None:
    """SLURM counts only inside a step of srun, as a batch script or a shell is a single process
    however many tasks its job has."""
    env = os.environ
    if {"WORLD_SIZE", "RANK", "MASTER_ADDR", "MASTER_PORT"} <= env.keys():
        numbers, address = (env["WORLD_SIZE"], env["RANK"], env.get("LOCAL_RANK", 0)), "env://"
    elif "SLURM_STEP_NUM_TASKS" in env and "SLURM_PTY_PORT" not in env:
        numbers = env["SLURM_STEP_NUM_TASKS"], env["SLURM_PROCID"], env["SLURM_LOCALID"]
        first = SLURMEnvironment.resolve_root_node_address(env["SLURM_STEP_NODELIST"])
        # Steps that share a node need different ports, below those that the system hands out.
        port = 15000 + (37 * int(env["SLURM_JOB_ID"]) + int(env["SLURM_STEP_ID"])) % 15000
        address = f"tcp://{env.get('MASTER_ADDR', first)}:{env.get('MASTER_PORT', port)}"
    else:
        return None
    count, rank, local_rank = map(int, numbers)
    return Launch(count, rank, local_rank, address) if count > 1 else None


@cache
def _meet(launch: Launch, backend: str) -> Any:
    """Once in a process: a second group at the same address could find the first one's keys."""
    log.info(f"Joining {launch.count} processes in one run.")
    try:
        if not dist.is_initialized():
            dist.init_process_group(backend, launch.address, MEETING, launch.count, launch.rank)
            atexit.register(lambda: dist.destroy_process_group() if dist.is_initialized() else None)
        return dist.new_group(timeout=PATIENCE, backend="gloo")
    except dist.DistError as error:
        raise InputError(
            f"The {launch.count} processes did not meet ({str(error).splitlines()[0]}). "
            f"Check MASTER_ADDR and MASTER_PORT. {ALONE}"
        ) from error


@contextmanager
def joined(device: str, alone: bool) -> Iterator[None]:
    """Inside, `ranks` spans the launch, each process has its own GPU, and only the first logs."""
    launch = None if alone else find_launch()
    if launch is None:
        yield
        return
    kind, level = pick_device(device).type, log.level
    if kind not in ("cpu", "cuda") or ":" in device:
        raise InputError(f"device: several processes cannot share {device}. Use cuda or cpu.")
    if kind == "cuda":  # SLURM may show each task only its own GPU
        torch.cuda.set_device(launch.local_rank % torch.cuda.device_count())
    log.setLevel(logging.ERROR if launch.rank else level)
    try:
        with ranks.together(_meet(launch, "nccl" if kind == "cuda" else "gloo")):
            yield
    finally:
        log.setLevel(level)


def require_same(**things: object) -> None:
    for name, thing in things.items():
        if any(other != thing for other in ranks.from_each(thing)):
            raise InputError(
                f"The {ranks.count()} processes of this launch differ in their {name}. "
                f"Give them all the same command and files. {ALONE}"
            )
