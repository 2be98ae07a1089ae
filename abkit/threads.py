"""Work on all cores. NumPy and Arrow release the interpreter lock while they compute."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from abkit import shards

Item = TypeVar("Item")
Made = TypeVar("Made")

MOST_THREADS, READ_AHEAD = 8, 8
WORKER = "abkit-worker"


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_THREADS)


def in_order(work: Callable[[Item], Made], items: Iterable[Item]) -> Iterator[Made]:
    """map() on threads. Results keep their order, so sums do not depend on timing."""
    items = list(items)
    # On a shard or a worker, the other cores are in use. A shard's questions must keep their order.
    if len(items) < 2 or shards.are_several() or threading.current_thread().name.startswith(WORKER):
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(thread_count(), WORKER)
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Produce the next few items while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        pending = deque(pool.submit(next, items, None) for _ in range(READ_AHEAD))
        while (item := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, items, None))
            yield item
