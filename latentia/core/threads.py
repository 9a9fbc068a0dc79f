"""Run kernels side by side. They release the GIL, so threads use every core and copy no data."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from latentia.core.cancellation import check_interrupt, stop_on
from latentia.core.checks import check_count

_local = threading.local()


def available_cores() -> int:
    if limit := getattr(_local, "limit", None):
        return limit
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def using_cores(cores: int | None) -> Iterator[None]:
    """Within this, the calling thread spreads its work over this many cores. None leaves that as it is."""
    before = getattr(_local, "limit", None)
    _local.limit = before if cores is None else check_count("cores", cores)
    try:
        yield
    finally:
        _local.limit = before


def on_one_core[T, R](function: Callable[[T], R], task: T) -> R:
    """Run one of many tasks that already share the cores between them."""
    with using_cores(1):
        return function(task)


def thread_map[T, R](function: Callable[[T], R], tasks: Iterable[T], cores: int | None = None) -> list[R]:
    """Apply `function` to each task, in order. On Ctrl-C, each stops at its next `check_interrupt`."""
    tasks = list(tasks)
    workers = min(cores or available_cores(), len(tasks))
    if workers <= 1:
        return [_unless_interrupted(function, task) for task in tasks]
    over = threading.Event()
    pool = ThreadPoolExecutor(workers, initializer=stop_on, initargs=(over,))
    try:
        return list(pool.map(partial(on_one_core, function), tasks))
    finally:
        over.set()
        # Ctrl-C does not wait for a thread that is compiling a kernel, which may take many seconds.
        pool.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt), cancel_futures=True)


def _unless_interrupted[T, R](function: Callable[[T], R], task: T) -> R:
    check_interrupt()
    return function(task)
