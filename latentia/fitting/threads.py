"""Run kernels side by side. They release the GIL, so threads use every core and copy no data."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_map[T, R](function: Callable[[T], R], tasks: Iterable[T], cores: int | None = None) -> list[R]:
    """Apply `function` to each task, in order. On Ctrl-C, the tasks that have not begun are dropped."""
    tasks = list(tasks)
    workers = min(cores or available_cores(), len(tasks))
    if workers <= 1:
        return [function(task) for task in tasks]
    pool = ThreadPoolExecutor(workers)
    try:
        return list(pool.map(function, tasks))
    finally:
        pool.shutdown(cancel_futures=True)
