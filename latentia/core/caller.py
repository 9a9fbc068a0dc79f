"""Warnings that point at the user's own line."""

import os
import warnings
from pathlib import Path

_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"


def warn_caller(message: str) -> None:
    """Warn at the first line outside the package."""
    warnings.warn(message, skip_file_prefixes=(_PACKAGE,), stacklevel=2)
