"""Send a study's calls to an executor's workers once, since all of them refer to one table."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle

PIECE_BYTES = 8_000_000  # Dask warns of a message above 10 MB.


@contextmanager
def submissions(executor: Executor, calls: Sequence[Callable[[], Any]]) -> Iterator[list[tuple[Any, ...]]]:
    """For each call, the arguments of ``executor.submit`` that run it. They hold until the block ends."""
    numbers = range(len(calls))
    if isinstance(executor, ProcessPoolExecutor):
        with TemporaryDirectory() as folder:
            path = Path(folder, "calls")
            path.write_bytes(cloudpickle.dumps(calls))
            yield [(_call_from_file, path, number) for number in numbers]
    elif (client := getattr(executor, "_client", None)) and hasattr(client, "scatter"):
        # Dask cannot restore scattered data when a worker dies, but it can run a task again.
        packed = cloudpickle.dumps(calls)
        pieces = [
            client.submit(bytes, packed[start : start + PIECE_BYTES])
            for start in range(0, len(packed), PIECE_BYTES)
        ]
        joined = client.submit(b"".join, pieces)
        yield [(_call_from_bytes, joined, number) for number in numbers]
    else:
        yield [(call,) for call in calls]


def _call_from_bytes(packed: bytes, number: int) -> Any:
    return pickle.loads(packed)[number]()


def _call_from_file(path: Path, number: int) -> Any:
    return _call_from_bytes(path.read_bytes(), number)
