"""What the benchmarks share. Run one from the repository root: `python -m benchmarks.NAME`."""

import os
import time
from pathlib import Path

SHARED_DATA = Path(os.environ.get("LATENTIA_DATA", "")).resolve()
FOLDERS = ("categorical", "expression", "structure", "subtypes", "surveys")


def has_shared_data(*folders):
    """Whether LATENTIA_DATA holds these folders of public data, or all five. Says what is missing."""
    missing = [folder for folder in folders or FOLDERS if not (SHARED_DATA / folder).is_dir()]
    if missing:
        print(f"skipped: LATENTIA_DATA names no folder with {', '.join(missing)}; see docs/data-sources.md")
    return not missing


def timed(function, *args, **kwargs):
    """The function's value, and the seconds that it took."""
    start = time.perf_counter()
    value = function(*args, **kwargs)
    return value, time.perf_counter() - start


def cpu_timed(function, *args, **kwargs):
    """The function's value, and the CPU seconds that it took in all threads."""
    start = time.process_time()
    value = function(*args, **kwargs)
    return value, time.process_time() - start
