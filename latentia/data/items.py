"""The part of a table that can be modelled: no ids, and numbers as numbers even where they came as text."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from latentia.core.limits import MAX_LEVELS
from latentia.core.wording import Argument, Message, input_error, some
from latentia.data.cells import StrayCell, as_numbers
from latentia.data.identifiers import is_annotation, is_identifier, may_be_serial, may_say_id, serial_numbers
from latentia.data.table import Table


def item_columns(
    source: Table,
    missing: tuple[Any, ...] = (),
    kinds: Mapping[Hashable, str] | None = None,
    *,
    strict: bool = False,
) -> Table:
    """The table without its ids, dates and comments. A column in `kinds` is what the user says it is.

    With `strict`, numbers that could be either ids or measurements are an error. Otherwise they stay.
    """
    kinds = kinds or {}
    is_id = np.array(
        [
            (not numeric or may_say_id(label))
            and label not in kinds
            and (is_identifier(label, source.column(p)) or (not numeric and is_annotation(source.column(p))))
            for p, (label, numeric) in enumerate(zip(source.columns, source.numeric, strict=True))
        ]
    )
    source = _text_as_numbers(source, np.flatnonzero(~source.numeric & ~is_id), missing, kinds)
    if len(is_id) > 1 and source.numeric[1:].all() and source.columns[0] not in kinds:
        side = source.column(0)  # words at the side of a matrix are its names, however few the rows
        is_id[0] |= _is_text(side) and side.is_unique and len(side) > 1
    open_to_doubt = np.flatnonzero(source.numeric & ~is_id & ~source.columns.isin(list(kinds)))
    verdicts = serial_numbers(_whole_and_distinct(source, open_to_doubt, missing), len(source.columns))
    is_id[[p for p, verdict in verdicts.items() if verdict == "id"]] = True
    if strict and (doubtful := source.columns[[p for p in verdicts if not is_id[p]]].tolist()):
        raise input_error(
            f"The whole numbers in {some(doubtful)} hardly recur, and may be ids or measurements. If a column "
            "names the rows, ",
            Argument("drop", by_hand="drop it"),
            " or ",
            Argument("index_col", by_hand="make it the index"),
            "; otherwise pass ",
            Argument("kind", dict.fromkeys(doubtful, "measurements")),
            ".",
        )
    if is_id.all():
        raise input_error(
            f"The table has nothing to model: all of {some(source.columns)} look like ids, dates or free text. "
            "To use one as it is, pass ",
            Argument("kind", dict.fromkeys(source.columns[:1].tolist(), "codes")),
            ".",
        )
    return source.take(columns=np.flatnonzero(~is_id)) if is_id.any() else source


def _whole_and_distinct(source: Table, among: np.ndarray, missing: tuple[Any, ...]) -> dict[int, np.ndarray]:
    """The columns that could be serial numbers. The first rows rule out most, at little cost."""
    if not isinstance(source.values, pd.DataFrame):
        return {}
    likely = [part[may_be_serial(block)] for part, block in source.take(slice(200)).blocks(among, missing)]
    blocks = source.blocks(np.concatenate([among[:0], *likely]), missing)
    found = ((part, block, np.flatnonzero(may_be_serial(block))) for part, block in blocks)
    return {int(part[line]): block[line].copy() for part, block, lines in found for line in lines}


def _text_as_numbers(
    source: Table, positions: np.ndarray, missing: tuple[Any, ...], kinds: Mapping[Hashable, str]
) -> Table:
    converted = {}
    for position in positions.tolist():
        column, kind = source.column(position), kinds.get(source.columns[position])
        if kind in ("measurements", "counts"):
            converted[position] = _numbers(source, position, missing, required=True)
        elif kind is None and _is_text(column):
            numbers = _numbers(source, position, missing, required=False)
            if numbers is not None and not _are_labels(numbers, column):
                converted[position] = numbers
    return _replace(source, converted)


def with_numbers(source: Table, positions: Iterable[int], missing: tuple[Any, ...]) -> Table:
    """The table with any text at these positions read as numbers."""
    text = [position for position in positions if _is_text(source.column(position))]
    return _replace(source, {p: _numbers(source, p, missing, required=True) for p in text})


def _is_text(column: pd.Series) -> bool:
    return column.dtype == object or isinstance(column.dtype, pd.StringDtype) or column.dtype.kind == "U"


def _numbers(source: Table, position: int, missing: tuple[Any, ...], *, required: bool) -> np.ndarray | None:
    try:
        return as_numbers(source.column(position), missing=missing, required=required)
    except StrayCell as cell:
        label = some(source.columns[[position]])
        as_codes = Argument("kind", dict.fromkeys(source.columns[[position]].tolist(), "codes"))
        other = "" if required else Message("; if the column holds categories, pass ", as_codes)
        fault = (
            f"Row {some(source.rows[[cell.row]])}, column {label} has {cell.text!r} where a number should be."
        )
        as_gap = Argument("missing", cell.text)
        raise input_error(fault, " Correct the cell, or pass ", as_gap, other, ".") from None


def _are_labels(numbers: np.ndarray, column: pd.Series) -> bool:
    """Strings of digits that recur, such as postcodes, stay categories, as other strings do."""
    distinct = np.unique(numbers[~np.isnan(numbers)])
    recur = 0 < len(distinct) <= min(MAX_LEVELS, column.count() / 2)
    return recur and len(distinct) == column.nunique() and bool((distinct == np.floor(distinct)).all())


def _replace(source: Table, columns: Mapping[Any, np.ndarray | None]) -> Table:
    if not columns:
        return source
    frame = source.values.copy(deep=False)
    for position, values in columns.items():
        frame.isetitem(position, values)
    return Table(frame, source.rows, source.columns)
