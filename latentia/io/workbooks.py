"""A sheet of an Excel workbook as CSV text, so that one reader serves both."""

import csv
import io
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from latentia.core import limits
from latentia.core.wording import Argument, input_error
from latentia.data.cells import decimal_mark, tidy
from latentia.io.extras import library
from latentia.io.sources import TextSource

type Sheets = dict[str, Callable[[], Iterable[Sequence[Any]]]]


def workbook_source(
    path: Path, sheet: str | int | None, decimal: str | None, *, zipped: bool
) -> tuple[TextSource, str]:
    """One line for each row of the sheet, and the decimal mark that its numbers are written with."""
    library("openpyxl" if zipped else "xlrd", "excel", path)
    try:
        with ExitStack() as stack, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # of styles and other parts that go unread
            sheets, hidden = _xlsx_sheets(path, stack) if zipped else (_xls_sheets(path), set())
            rows = list(_trimmed(sheets[_choose(sheets, hidden, sheet)]()))
    except (ValueError, MemoryError):
        raise
    except Exception as error:  # a damaged workbook fails in as many ways as it has parts
        raise ValueError(
            f"This is not an Excel workbook, or is damaged or locked by a password ({error}). Save the table "
            "again as .xlsx or .csv."
        ) from error
    texts = (cell for row in rows for cell in row if isinstance(cell, str))
    mark = decimal or decimal_mark(texts, likely=None) or "."
    width, text = max(map(len, rows), default=0), io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [_text(cell, mark) for cell in row] + [""] * (width - len(row)) if row else [] for row in rows
    )
    content = text.getvalue().encode()
    return TextSource(lambda: io.TextIOWrapper(io.BytesIO(content), encoding="utf-8")), mark


def _xlsx_sheets(path: Path, stack: ExitStack) -> tuple[Sheets, set[str]]:
    """Rows are streamed, since pandas would fill the whole grid up to one far-off cell before any check."""
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        limits.check_file_size(sum(part.file_size for part in archive.infolist()), limits.MAX_WORKBOOK_BYTES)
    book = openpyxl.load_workbook(stack.enter_context(path.open("rb")), read_only=True, data_only=True)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # the stated size is often wrong
    sheets: Sheets = {sheet.title: partial(sheet.iter_rows, values_only=True) for sheet in book.worksheets}
    return sheets, {sheet.title for sheet in book.worksheets if sheet.sheet_state != "visible"}


def _xls_sheets(path: Path) -> Sheets:
    frames = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="xlrd")
    return {name: frame.fillna("").to_numpy().tolist for name, frame in frames.items()}


def _choose(sheets: Sheets, hidden: set[str], sheet: str | int | None) -> str:
    names = list(sheets)
    if isinstance(sheet, int) and 0 <= sheet < len(names):
        return names[sheet]
    if sheet is not None:
        if sheet not in sheets:
            raise ValueError(f"There is no sheet {sheet!r}. The sheets are {', '.join(map(repr, names))}.")
        return str(sheet)
    tables = [
        name for name in names if name not in hidden and (len(names) == 1 or _has_table(sheets[name]()))
    ]
    if len(tables) > 1:
        raise input_error(
            f"Several sheets hold a table: {', '.join(map(repr, tables))}. Choose one with ",
            Argument("sheet", ...),
            ".",
        )
    return (tables or names)[0]


def _has_table(rows: Iterable[Sequence[Any]]) -> bool:
    return sum(sum(cell is not None and cell != "" for cell in row) > 1 for row in islice(rows, 100)) > 2


def _trimmed(rows: Iterable[Sequence[Any]]) -> Iterator[Sequence[Any]]:
    width = 0
    for number, row in enumerate(rows, 1):
        extent = 0 if row.count(None) == len(row) else len(row)
        while extent and row[extent - 1] in (None, ""):
            extent -= 1
        width = max(width, extent)
        limits.check_file_cells(number if extent else 0, width)
        yield row[:extent]


def _text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 2**53 else repr(cell).replace(".", decimal)
    return "" if cell is None else tidy(str(cell))
