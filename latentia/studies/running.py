"""Run a study's tasks on any executor. Each task carries its own seed, so the place does not matter."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any

import numpy as np

from latentia.core.cancellation import as_finished
from latentia.core.progress import progress_bar
from latentia.core.threads import on_one_core, thread_map


def run_tasks[T, R](
    function: Callable[[T], R],
    tasks: Sequence[T],
    executor: Executor | None,
    description: str,
    progressbar: bool,
) -> list[R]:
    """The results, in the order of the tasks. Without an executor, threads share the local cores."""
    if executor is not None and not isinstance(executor, Executor):
        hint = " For a Dask client, pass client.get_executor()." if hasattr(executor, "get_executor") else ""
        raise TypeError(
            f"executor must be a concurrent.futures.Executor; got {type(executor).__name__}.{hint}"
        )
    task_of = partial(on_one_core, function) if len(tasks) > 1 else function
    with progress_bar(description, show=progressbar, total=len(tasks)) as bar:
        if executor is None:

            def counted(task: T) -> R:
                result = task_of(task)
                bar.advance()
                return result

            return thread_map(counted, tasks)
        futures: list[Future[R]] = []
        try:
            futures += (executor.submit(task_of, task) for task in tasks)
            for _ in as_finished(futures):  # the first failure ends the study
                bar.advance()
            return [future.result() for future in futures]
        finally:
            for future in futures:
                if not future.done():
                    future.cancel()


def seeds(random_seed: Any, count: int) -> list[int]:
    return np.random.default_rng(random_seed).integers(2**63, size=count).tolist()
