"""The `latentia` command. Nothing heavy is imported until the arguments have been read."""

from latentia.cli.program import main

__all__ = ["main"]
