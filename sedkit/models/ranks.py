"""What the processes of one training run tell each other. A lone process is a group of one.

Every process must make the same calls in the same order.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from sedkit.core.errors import InputError

T = TypeVar("T")

# Not a context variable, because backward passes run in threads of their own.
_hosts: Any = None


@contextmanager
def together(hosts: Any) -> Iterator[None]:
    """Inside, tensors go through torch's default group, and objects through the group `hosts`."""
    global _hosts
    _hosts = hosts
    try:
        yield
    finally:
        _hosts = None


def count() -> int:
    return 1 if _hosts is None else dist.get_world_size()


def rank() -> int:
    return 0 if _hosts is None else dist.get_rank()


def from_each(value: T) -> list[T]:
    """Every process's value, by rank."""
    values = [value] * count()
    if count() > 1:
        dist.all_gather_object(values, value, _hosts)
    return values


def on_first(function: Callable[[], T]) -> T:
    """Only the first process calls it. All wait for it, and get its result or its input error."""
    if count() == 1:
        return function()
    outcome: list[Any] = [None, None]
    if rank() == 0:
        try:
            outcome[0] = function()
        except (InputError, OSError) as error:
            outcome[1] = error
    dist.broadcast_object_list(outcome, 0, _hosts)
    if outcome[1]:
        raise outcome[1]
    return outcome[0]


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        x = x.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(x)
        return x

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _Total.apply(gradient)


def total(x: Tensor) -> Tensor:
    """The sum over the processes. Gradients flow back to each of them."""
    return x if count() == 1 else _Total.apply(x)


def mean(x: Tensor) -> Tensor:
    return x if count() == 1 else total(x) / count()


def stack(x: Tensor) -> Tensor:
    """Every process's tensor, along a new first axis. Gradients flow back to each of them."""
    return total(torch.stack([x if n == rank() else torch.zeros_like(x) for n in range(count())]))
