"""The part of a table that can be modelled: no ids, and numbers as numbers even where they came as text."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .cells import StrayCell, as_numbers
from .identifiers import is_annotation, is_id_name, is_identifier, starts_with_counter
from .limits import MAX_LEVELS
from .table import Table, some


def item_columns(
    source: Table,
    missing: tuple[Any, ...] = (),
    kinds: Mapping[Hashable, str] | None = None,
    *,
    counter: bool = False,
) -> Table:
    """The table without its ids, dates and comments. A column in `kinds` is what the user says it is.

    With `counter`, a first column that numbers the rows is an id whatever its name.
    """
    kinds = kinds or {}
    is_id = np.array(
        [
            (not numeric or is_id_name(label))
            and label not in kinds
            and (is_identifier(label, source.column(p)) or (not numeric and is_annotation(source.column(p))))
            for p, (label, numeric) in enumerate(zip(source.columns, source.numeric, strict=True))
        ]
    )
    first = source.columns[0]
    if counter and isinstance(source.values, pd.DataFrame) and isinstance(first, str) and first not in kinds:
        is_id[0] |= starts_with_counter(source.values)
    if is_id.all():
        raise ValueError(
            f"The table has nothing to model: all of {some(source.columns)} look like ids, dates or free text. "
            "To use one as it is, pass kind={column: 'codes'}."
        )
    if is_id.any():
        source = source.take(columns=np.flatnonzero(~is_id))

    converted = {}
    for position in np.flatnonzero(~source.numeric).tolist():
        column, kind = source.column(position), kinds.get(source.columns[position])
        if kind == "measurements":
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
        other = "" if required else f"; if the column holds categories, pass kind={{{label}: 'codes'}}"
        raise ValueError(
            f"Row {some(source.rows[[cell.row]])}, column {label} has {cell.text!r} where a number should "
            f"be. Correct the cell, or pass missing={cell.text!r}{other}."
        ) from None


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
