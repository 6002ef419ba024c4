"""Preparing the next inputs in threads while the current one is in use."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import repeat
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def map_ahead(function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """`map`, with the results for the next `threads` items under way. `items` may be endless."""
    coming: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            coming.append(pool.submit(function, item))
            if len(coming) > threads:
                yield coming.popleft().result()
        yield from (future.result() for future in coming)


def ahead(items: Iterator[T]) -> Iterator[T]:
    """The same items, none of which may be None, each made while the one before is in use."""
    for item in map_ahead(lambda source: next(source, None), repeat(items), 1):
        if item is None:
            return
        yield item
