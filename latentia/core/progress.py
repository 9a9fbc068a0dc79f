"""The progress bar that every analysis shows."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn


@dataclass(frozen=True)
class Bar:
    progress: Progress
    task: TaskID

    def advance(self, steps: float = 1) -> None:
        self.progress.advance(self.task, steps)

    def describe(self, text: str) -> None:
        self.progress.update(self.task, description=text)


@contextmanager
def progress_bar(description: str, *, show: bool, total: float | None = None) -> Iterator[Bar]:
    """A bar that pulses where `total` is unknown, and leaves nothing behind in a log or a notebook."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    # Rich heeds its own TTY_INTERACTIVE=0 only in terminals; a notebook run unattended needs it too.
    visible = (
        show and (console.is_terminal or console.is_jupyter) and os.environ.get("TTY_INTERACTIVE") != "0"
    )
    with Progress(*columns, console=console, transient=True, disable=not visible) as progress:
        yield Bar(progress, progress.add_task(description, total=total))
