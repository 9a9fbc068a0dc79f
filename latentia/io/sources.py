"""A file as lines of text, whether plain or gzipped, measured against the limits before it is parsed."""

import codecs
import csv
import gzip
import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from latentia.core import limits
from latentia.core.wording import Argument, input_error

_HEAD_LINES, _HEAD_LENGTH = 1000, 2**17  # a longer head shows the layout better, but Python parses it slowly
_CHUNK = 2**18  # characters counted at a time: few calls, yet within the processor's cache


class Record(NamedTuple):
    """The cells of one row, stripped, with its first and last lines in the file, counted from 1."""

    line: int
    last_line: int
    cells: list[str]

    @property
    def extent(self) -> int:
        """The number of cells up to the last one that is filled."""
        extent = len(self.cells)
        while extent and not self.cells[extent - 1]:
            extent -= 1
        return extent


class Census(NamedTuple):
    n_lines: int  # without the blank ones at the end
    n_separators: int
    ending: str
    is_padded: bool  # whether a space ever follows a separator
    has_bare_returns: bool  # whether a line ever ends as on the old Mac OS


def records(lines: Iterable[str], sep: str, start: int = 0) -> Iterator[Record]:
    """The rows of these lines, which follow line `start`. Only for checks: pandas parses the table."""
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    line = start + 1
    try:
        for cells in reader:
            yield Record(line, start + reader.line_num, [cell.strip() for cell in cells])
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"Line {line:,} has a huge cell, or a quote that is never closed ({error})."
        ) from None


@dataclass(frozen=True)
class TextSource:
    """Text that can be read again and again. Skipped lines read as blank, so the rest keep their numbers."""

    open: Callable[[], IO[str]]
    skipped: frozenset[int] = frozenset()
    plain_path: Path | None = None  # set for an unpacked UTF-8 file

    @contextmanager
    def for_pandas(self, start: int) -> Iterator[tuple[Any, int]]:
        """What follows line `start`, and the lines to skip. Given a path, pandas reads on several cores."""
        if self.plain_path and start == 1 and not self.skipped and self.head()[0].count('"') % 2 == 0:
            yield self.plain_path, start
        else:
            with self.lines(start) as lines:
                yield lines, 0

    @contextmanager
    def lines(self, start: int = 0) -> Iterator[Any]:
        """A stream of the lines after line `start`."""
        with self.open() as stream:
            for _ in islice(stream, start):
                pass
            if any(number > start for number in self.skipped):
                yield _Lines("\n" if n in self.skipped else line for n, line in enumerate(stream, start + 1))
            else:
                yield stream

    def head(self) -> list[str]:
        """The first lines: enough to see the layout."""
        lines: list[str] = []
        total = length = n_filled = 0
        with self.open() as stream:
            while len(lines) < _HEAD_LINES and (length < _HEAD_LENGTH or n_filled < 8):
                line = stream.readline(limits.MAX_LINE_LENGTH)
                if not line:
                    break
                _check_text(line, len(lines))
                _check_line_length(len(line))
                lines.append("\n" if len(lines) + 1 in self.skipped else line.removeprefix("\ufeff"))
                if not lines[-1].startswith(("#", "!", "\n")):
                    length, n_filled = length + len(line), n_filled + 1
                total += len(line)
                if length > limits.MAX_LINE_LENGTH or total > 4 * limits.MAX_LINE_LENGTH:
                    break
        return lines

    def census(self, sep: str, width: int, start: int) -> Census:
        """Count what follows line `start`, in constant memory, and stop at the first limit that is passed."""
        size = n_breaks = n_separators = line_length = 0
        n_lines, ending, is_padded = start, "", sep == " "
        with self.open() as stream:
            for _ in range(start):
                stream.readline(limits.MAX_LINE_LENGTH)
            while chunk := stream.read(_CHUNK):
                _check_text(chunk, start + n_breaks)
                size += len(chunk)
                # NumPy counts a common character several times faster than str.count does.
                raw = np.frombuffer(chunk.encode(), np.uint8)
                n_breaks += int(np.count_nonzero(raw == ord("\n")))
                n_separators += int(np.count_nonzero(raw == ord(sep)))
                is_padded = is_padded or (" " in chunk and f"{sep} " in chunk)
                last_break = chunk.rfind("\n")
                line_length = line_length + len(chunk) if last_break < 0 else len(chunk) - last_break
                if filled := len(chunk.rstrip()):
                    n_lines = start + n_breaks - chunk.count("\n", filled) + 1
                    ending = (ending + chunk[max(0, filled - 100) : filled])[-100:]
                limits.check_file_size(size, limits.MAX_FILE_BYTES)
                limits.check_file_cells(n_breaks, width)
                _check_line_length(line_length)
            line_ends = getattr(stream, "newlines", None)
        has_bare_returns = "\r" in (line_ends if isinstance(line_ends, tuple) else [line_ends])
        return Census(n_lines, n_separators, ending, is_padded, has_bare_returns)


def text_source(path: Path, encoding: str, *, gzipped: bool) -> TextSource:
    limits.check_file_size(path.stat().st_size, limits.MAX_FILE_BYTES)
    opener: Any = gzip.open if gzipped else open
    plain = not gzipped and codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
    plain_path = path.absolute() if plain else None
    return TextSource(lambda: opener(path, "rt", encoding=encoding), plain_path=plain_path)


class _Lines(io.TextIOBase):
    """An iterator of lines, as the stream that pandas wants."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines

    def readline(self, size: int | None = -1, /) -> str:  # type: ignore[override]
        return next(self._lines, "")

    def read(self, size: int | None = -1, /) -> str:
        return "".join(islice(self._lines, 100))


def _check_text(text: str, lines_before: int) -> None:
    if "\0" in text:
        line = lines_before + text.count("\n", 0, text.index("\0")) + 1
        fault = f"Line {line:,} has a NUL character. The file is damaged, or is not text, or needs "
        raise input_error(fault, Argument("encoding", "utf-16-le"), ".")


def _check_line_length(length: int) -> None:
    if length >= limits.MAX_LINE_LENGTH:
        raise ValueError(
            f"A line is over the limit of {limits.MAX_LINE_LENGTH:,} characters. Save the table transposed."
        )
