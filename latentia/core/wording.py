"""Labels and counts as they appear in messages."""

from typing import Any

import pandas as pd


def some(labels: Any, most: int = 5) -> str:
    """The first few labels, for a message."""
    shown = ", ".join(repr(label) for label in pd.Index(labels[:most], tupleize_cols=False).tolist())
    return shown if len(labels) <= most else f"{shown} and {len(labels) - most:,} more"


def counted(number: int, noun: str, plural: str = "s") -> str:
    return f"{number:,} {noun}{plural * (number != 1)}"
