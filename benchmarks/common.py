"""What the benchmarks share. Run one from the repository root: `python -m benchmarks.NAME`."""

import time
from pathlib import Path

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def has_shared_data():
    if not SHARED_DATA.is_dir():
        print("skipped: the reference data in ../shared/data is not part of this repository")
    return SHARED_DATA.is_dir()


def timed(function, *args, **kwargs):
    """The function's value, and the seconds that it took."""
    start = time.perf_counter()
    value = function(*args, **kwargs)
    return value, time.perf_counter() - start
