"""Run one command: analyse, write, print; or say in one line what is wrong."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from latentia.cli.arguments import build_parser
from latentia.cli.folder import Folder
from latentia.cli.messages import one_line, printable, with_flags
from latentia.core.loading import collector_paused
from latentia.core.threads import using_cores
from latentia.core.wording import message_of

if TYPE_CHECKING:
    from latentia.cli.analyses import Outcome

_SHOW_CURSOR = "\x1b[?25h"


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status: 0 when done, 1 for bad input, 2 for bad arguments, 128 plus a signal's number."""
    arguments = build_parser().parse_args(argv)
    atexit.register(gc.freeze)  # every file is closed by then, so a last search for garbage would only delay

    logging.getLogger("latentia").disabled = arguments.quiet

    def worded(error: Any) -> str:
        return with_flags(message_of(error), vars(arguments))

    def warn(message: Any, *where: Any, **stream: Any) -> None:
        _say(f"warning: {worded(message)}")

    try:
        with warnings.catch_warnings(), _on_stop(_leave_at_once):
            warnings.showwarning = warn
            _run(arguments)
    except BrokenPipeError:  # whoever reads the summary, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        return _say(f"{error.filename}: {error.strerror}." if error.filename else str(error), status=1)
    except (ValueError, ImportError) as error:
        return _say(worded(error), status=1)
    except MemoryError:
        return _say("The analysis does not fit in memory. Keep fewer rows or columns.", status=1)
    return 0


def _run(arguments: Namespace) -> None:
    annotations = getattr(arguments, "annotations", None)
    folder = arguments.out and Folder(
        arguments.out, arguments.command, arguments.file, arguments.overwrite, annotations
    )
    if folder:
        folder.check()
    with collector_paused():
        from latentia.cli.analyses import analyse

    with using_cores(arguments.cores):
        outcome = analyse(arguments)
    summary = printable(repr(outcome.summary(vars(arguments))))
    if folder:
        with _on_stop(_leave_tidily), folder.drafts() as drafts:
            _write(outcome, summary, drafts)
    if not arguments.quiet:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        print(summary, flush=True)
        if not folder and sys.stderr.isatty():
            _say("Nothing was written. Pass --out DIR to keep the result, its tables and its figure.")


def _write(outcome: "Outcome", summary: str, folder: Path) -> None:
    import matplotlib

    from latentia.cli.tables import bicluster_tables, latent_tables, write_csv

    result, fits, tracks = outcome
    result.save(folder / "result.nc")
    (folder / "summary.txt").write_text(summary + "\n", encoding="utf-8")
    for name, table in latent_tables(result, fits) if fits else bicluster_tables(result):
        write_csv(table, folder / f"{name}.csv")
    matplotlib.use("agg")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # one for each letter that the font lacks
        figure = result.plot() if tracks is None else result.plot(annotations=tracks)
        figure.savefig(folder / "figure.png", dpi=150)


def _say(message: str, status: int = 0) -> int:
    print(f"latentia: {one_line(message)}", file=sys.stderr)
    return status


@contextmanager
def _on_stop(handler: Callable[[int, Any], None]) -> Iterator[None]:
    numbers = [n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


def _leave_at_once(number: int, frame: Any) -> None:
    """With nothing on the disk to clear away, there is no call to wait for threads, or for the compiler."""
    start = f"{_SHOW_CURSOR}\n" if os.isatty(2) else ""
    os.write(2, f"{start}latentia: Stopped.\n".encode())
    os._exit(128 + number)


def _leave_tidily(number: int, frame: Any) -> None:
    raise SystemExit(_say("Stopped.", status=128 + number))
