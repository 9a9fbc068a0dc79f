"""Refuse rows that are remarks on a table and would pass for data: totals, notes, units, another header."""

import re
from typing import NoReturn

import numpy as np
import pandas as pd

from .parsing import Body

_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?|(source|notes?): .*", re.I)
_DASHES = re.compile(r"[-:\N{EN DASH}\N{EM DASH}]*")


def check_last_row(body: Body, frame: pd.DataFrame, labels: pd.Series | None) -> None:
    column = frame.iloc[:, 0] if labels is None else labels
    last = str(column.iloc[-1]).strip()
    if body.layout.is_matrix or not _SUMMARY.fullmatch(last) or (column == column.iloc[-1]).sum() > 1:
        return
    if labels is not None or last.lower() != "average":  # which is also an answer
        _refuse(body, len(frame) - 1, f"({last[:30]!r}) looks like a summary or a note")


def check_second_header(body: Body, frame: pd.DataFrame) -> None:
    """Among numbers such a row is a stray word; among words it would add a level to every column."""
    if all(map(_DASHES.fullmatch, body.filled_rows(0, 1)[0].cells)) and frame.iloc[0].isna().all():
        _refuse(body, 0, "has only dashes, like a row of units")
    if frame.shape[1] < 2 or any(dtype != "str" for dtype in frame.dtypes):
        return
    repeats = _rows_equal(frame, [body.layout.names[position] for position in frame.columns])
    if repeats.size and len(set(frame.iloc[repeats[0]])) < frame.shape[1]:
        raise ValueError(
            "The first line repeats its names and recurs as a row, like data. Pass header=False."
        )
    if repeats.size:
        _refuse(body, repeats[0], "repeats the header")
    if frame.shape[1] > 2 and all(_starts_with_outsider(column) for _, column in frame.items()):
        _refuse(body, 0, "shares no value with any other row, like a second header")


def _rows_equal(frame: pd.DataFrame, values: list[str]) -> np.ndarray:
    rows = np.arange(len(frame))
    for (_, column), value in zip(frame.items(), values, strict=True):
        rows = rows[(column.iloc[rows] == value).to_numpy()]
    return rows


def _starts_with_outsider(column: pd.Series) -> bool:
    return (column == column.iloc[0]).sum() == 1 and 4 * column.nunique() <= len(column)


def _refuse(body: Body, row: int, finding: str) -> NoReturn:
    line = body.filled_rows(row, row + 1)[0].line
    raise ValueError(f"Line {line:,} {finding}. Pass skip_lines=[{line}] or, if it is data, reword it.")
