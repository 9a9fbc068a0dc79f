"""Run kernels side by side. They release the GIL, so threads use every core and copy no data."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from ..kernels.interrupts import stop_on


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_map[T, R](function: Callable[[T], R], tasks: Iterable[T], cores: int | None = None) -> list[R]:
    """Apply `function` to each task, in order. On Ctrl-C, each stops at its next `check_interrupt`."""
    tasks = list(tasks)
    workers = min(cores or available_cores(), len(tasks))
    if workers <= 1:
        return [function(task) for task in tasks]
    over = threading.Event()
    pool = ThreadPoolExecutor(workers, initializer=stop_on, initargs=(over,))
    try:
        return list(pool.map(function, tasks))
    finally:
        over.set()
        pool.shutdown(cancel_futures=True)
