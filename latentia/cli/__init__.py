"""The `latentia` command. Nothing heavy is imported until the arguments have been read."""

from .program import main

__all__ = ["main"]
