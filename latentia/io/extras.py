"""The optional libraries, each of which reads a format of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any


def library(name: str, extra: str, path: Path) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise ImportError(
            f"Reading {path.name} needs {name}, from latentia's extra '{extra}': pip install {name}"
        ) from error


@contextmanager
def blaming_the_file(kind: str) -> Iterator[None]:
    """Each library has errors of its own for a damaged file, and most do not say what it was taken for."""
    try:
        yield
    except (MemoryError, PermissionError):
        raise
    except Exception as error:
        raise ValueError(f"The file cannot be read as {kind}. It may be damaged ({error}).") from error
