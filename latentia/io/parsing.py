"""Have pandas parse the rows of a file, and make sure that it neither padded nor dropped a cell."""

import warnings
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from latentia.core.limits import check_file_cells
from latentia.core.wording import Argument, input_error
from latentia.data.cells import MISSING
from latentia.io.layouts import Layout
from latentia.io.sources import Record, TextSource, records


@dataclass(frozen=True)
class Body:
    """The rows below a header."""

    source: TextSource
    layout: Layout

    def rows(self) -> Iterator[Record]:
        with self.source.lines(self.layout.start) as lines:
            yield from records(lines, self.layout.sep, self.layout.start)

    def filled_rows(self, start: int, stop: int) -> list[Record]:
        """The records behind these rows of the table."""
        return list(islice((row for row in self.rows() if row.extent), start, stop))

    def parse(
        self, sample: list[Record], verbatim: Collection[int], decimal: str, missing: tuple[Any, ...]
    ) -> pd.DataFrame:
        """The layout's columns, under their positions. Each is numbers or text; `verbatim` ones are text."""
        layout, body = self.layout, self
        census = self.source.census(layout.sep, layout.width, layout.start)
        if census.has_bare_returns:  # pandas would lose an empty cell after one, so Python ends the lines
            body = replace(body, source=replace(body.source, plain_path=None))
        if layout.last_line:
            if not census.ending.endswith(layout.last_line):
                raise ValueError(f"The file is cut short: it does not end with {layout.last_line}.")
            body = body._without({census.n_lines})
        length = body._audit([row for row in sample if row.line not in body.source.skipped])[1]
        check_file_cells(census.n_lines, length)
        # Skipping spaces costs pandas half as much time again, so it is asked for only where there are some.
        gaps = [*MISSING, *map(str, missing)]
        options = {"decimal": decimal, "na_values": gaps, "skipinitialspace": census.is_padded}
        try:
            frame = body._read(length, verbatim, **options)
        except ValueError:
            frame = None
        # pandas pads short rows without a word. If the separators add up, there were none.
        if frame is None or census.n_separators != len(frame) * (length - 1) or _has_blank_row(frame):
            blank, length = body._audit(body.rows())
            check_file_cells(census.n_lines, length)
            if frame is None or blank:
                body, frame = body._without(blank), None
                frame = body._read(length, verbatim, **options)
        if layout.n_rows not in (None, len(frame)):
            raise ValueError(f"The file declares {layout.n_rows:,} rows, but has {len(frame):,}.")

        # pandas types a long file piece by piece, so a column with a late word comes back half converted.
        dtypes = frame.dtypes.to_dict()
        if mixed := [p for p in layout.names if dtypes[p] == np.dtype(object) and p not in verbatim]:
            frame[mixed] = body._read(length, mixed, usecols=mixed, **options)
        return frame if len(layout.names) == frame.shape[1] else frame[list(layout.names)]

    def _without(self, lines: set[int]) -> "Body":
        return replace(self, source=replace(self.source, skipped=self.source.skipped | lines))

    def _read(self, length: int, verbatim: Collection[int], **options: Any) -> pd.DataFrame:
        with self.source.for_pandas(self.layout.start) as (lines, skip), warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            try:
                return pd.read_csv(
                    lines,
                    sep=self.layout.sep,
                    skiprows=skip,
                    compression=None,
                    header=None,
                    names=range(length),
                    converters=dict.fromkeys(verbatim, _shield),
                    keep_default_na=False,
                    **options,
                )
            except pd.errors.ParserError as error:
                if "out of memory" in str(error):
                    raise MemoryError from error
                if "EOF inside string" in str(error):
                    line = deque(self.rows(), maxlen=1)[0].line
                    raise ValueError(f"Line {line:,} opens a quote that is never closed.") from error
                raise

    def _audit(self, rows: Iterable[Record]) -> tuple[set[int], int]:
        """Refuse a row that does not fit the header. Gives the blank lines, and the longest row's length."""
        width = length = self.layout.width
        gaps = [position for position in range(width) if position not in self.layout.names]
        blank: set[int] = set()
        for row in rows:
            length = max(length, len(row.cells))
            if not (extent := row.extent):
                blank.update(range(row.line, row.last_line + 1) if row.cells else ())
            elif len(row.cells) < width or extent > width:
                count = len(row.cells) if len(row.cells) < width else extent
                quote = " or close its quote" if row.last_line > row.line else ""
                raise input_error(
                    f"Line {row.line:,} has {count:,} cell(s) where the header has {width:,}; it starts "
                    f"{row.cells[0][:30]!r}. Correct it{quote}, or pass ",
                    Argument("skip_lines", [row.line]),
                    ". The separator (",
                    Argument("sep", ...),
                    f") was taken to be {self.layout.sep!r}.",
                )
            elif not self.layout.is_matrix and (stray := [p for p in gaps if row.cells[p]]):
                raise ValueError(
                    f"Line {row.line:,} has a value in column {stray[0] + 1}, which has no name."
                )
        return blank, length


def _shield(cell: str) -> str:
    """Keep pandas from taking the name NA for a gap. Its own way, a list per column, is much slower."""
    return cell and " " + cell


def _has_blank_row(frame: pd.DataFrame) -> bool:
    suspects = np.arange(len(frame))
    for position in frame.columns:
        suspects = suspects[frame[position].iloc[suspects].isna().to_numpy()]
        if not suspects.size:
            return False
    return True
