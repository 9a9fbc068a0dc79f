"""Turn a table into level codes, once, and remember how so that new rows get the same codes."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from .discretizing import assign_bins, bin_edges
from .limits import MAX_LEVELS, check_cells, check_count
from .table import Table, as_table, some

Kind = Literal["codes", "measurements"]
MOST_CODES = 12


@dataclass(frozen=True, eq=False)
class Encoding:
    """How each column's values become the codes 0, 1, ..., with -1 for a missing cell.

    Attributes
    ----------
    categories : tuple
        For each column, the value behind each code; None for a column of measurements.
    edges : ndarray
        For each column of measurements, the cuts between its bins, padded with infinity.
    ordered : ndarray of bool
        Whether a column's levels have a known order: binned measurements and ordered categoricals.
    missing : tuple
        Values that stand for a missing cell, besides NaN, None and pd.NA.
    """

    columns: pd.Index
    categories: tuple[tuple[Any, ...] | None, ...]
    edges: np.ndarray
    ordered: np.ndarray
    missing: tuple[Any, ...] = ()

    @property
    def measured(self) -> np.ndarray:
        return np.array([values is None for values in self.categories], dtype=bool)

    @property
    def n_levels(self) -> np.ndarray:
        """Levels in each column: at least 1, even where every cell is missing."""
        n_categories = np.array([len(values or ()) for values in self.categories], dtype=np.int64)
        return np.where(self.measured, np.isfinite(self.edges).sum(axis=1) + 1, np.maximum(n_categories, 1))

    def level_names(self, position: int) -> list[Any]:
        """The value behind each code of one column; bins go by their numbers."""
        values = self.categories[position]
        return list(values or range(np.isfinite(self.edges[position]).sum() + 1))

    def describe(self) -> str:
        n_measured = int(self.measured.sum())
        parts = []
        if n_measured:
            parts.append(f"{n_measured:,} of measurements, cut into {self.edges.shape[1] + 1} quantile bins")
        if n_measured < len(self.columns):
            parts.append(f"{len(self.columns) - n_measured:,} of codes or categories, taken as they are")
        note = f" Read as missing: {some(self.missing)}." if self.missing else ""
        return f"Columns: {'; '.join(parts)}.{note}"

    def apply(self, table: Any) -> "Encoded":
        """Encode rows, matching the columns by label."""
        source = as_table(table).select(self.columns)
        check_cells(*source.shape)
        codes = np.empty(source.shape, dtype=np.int8)
        measured = self.measured
        for positions, block in source.blocks(np.flatnonzero(measured), self.missing):
            codes[:, positions] = assign_bins(block, self.edges[positions]).T
        for position in np.flatnonzero(~measured):
            codes[:, position] = self._category_codes(source.column(position), position)
        return Encoded(codes, source.rows, self)

    def _category_codes(self, column: pd.Series, position: int) -> np.ndarray:
        found, values = pd.factorize(column)
        known = self.categories[position] or ()
        code_of = dict.fromkeys(self.missing, -1) | {value: code for code, value in enumerate(known)}
        if unseen := [value for value in values.tolist() if value not in code_of]:
            raise ValueError(
                f"Column {some(self.columns[[position]])} has levels that the fit never saw: {some(unseen)}. "
                f"Its levels are {some(known, MOST_CODES)}. Set such cells to NaN to treat them as missing."
            )
        return np.array([*(code_of[value] for value in values.tolist()), -1], dtype=np.int8)[found]


@dataclass(frozen=True, eq=False)
class Encoded:
    """A table as codes (int8, rows x columns, -1 where missing), with its row labels and its encoding."""

    codes: np.ndarray
    rows: pd.Index
    encoding: Encoding

    @property
    def columns(self) -> pd.Index:
        return self.encoding.columns


def encode(
    table: Any,
    *,
    levels: int = 3,
    kind: Kind | Mapping[Hashable, Kind] | None = None,
    missing: Any = None,
    pooled: bool = False,
) -> Encoded:
    """Decide what each column holds, and encode the table. An `Encoded` passes through.

    With `pooled`, the numeric columns are all codes or all measurements, and columns of codes or categories
    share one list of levels wherever that list is short.
    """
    if isinstance(table, Encoded):
        return table
    source = as_table(table)
    check_cells(*source.shape)
    levels = check_count("levels", levels, 2, MAX_LEVELS)
    missing = () if missing is None else tuple(missing) if pd.api.types.is_list_like(missing) else (missing,)
    measured = _guess_measured(source, missing, pooled)
    _override_kinds(measured, kind, source)
    edges = np.full((len(source.columns), levels - 1), np.inf)
    for positions, block in source.blocks(np.flatnonzero(measured), missing):
        edges[positions] = bin_edges(block, levels)
    categories: list[tuple[Any, ...] | None] = [None] * len(source.columns)
    ordered = measured.copy()
    for position in np.flatnonzero(~measured):
        column = source.column(position)
        categories[position] = _categories(column, source.columns[position], missing)
        ordered[position] = isinstance(column.dtype, pd.CategoricalDtype) and bool(column.dtype.ordered)
    if pooled:
        categories = _pool(categories)
    return Encoding(source.columns, tuple(categories), edges, ordered, missing).apply(source)


def _guess_measured(source: Table, missing: tuple[Any, ...], pooled: bool) -> np.ndarray:
    measured = np.zeros(len(source.columns), dtype=bool)
    distinct = np.empty(0)
    for positions, block in source.blocks(np.flatnonzero(source.numeric), missing):
        if not pooled:
            measured[positions] = [not _are_codes(pd.unique(line)) for line in block]
            continue
        distinct = np.union1d(distinct, pd.unique(block.ravel()))
        if not _are_codes(distinct):
            return source.numeric
    return measured


def _are_codes(distinct: np.ndarray) -> bool:
    distinct = distinct[~np.isnan(distinct)]
    return len(distinct) <= MOST_CODES and bool((distinct == np.round(distinct)).all())


def _override_kinds(measured: np.ndarray, kind: Kind | Mapping[Hashable, Kind] | None, source: Table) -> None:
    if kind is None:
        return
    for value in kind.values() if isinstance(kind, Mapping) else [kind]:
        if value not in ("codes", "measurements"):
            raise ValueError(f"kind must be 'codes' or 'measurements', or one per column; got {value!r}.")
    if not isinstance(kind, Mapping):
        measured[:] = source.numeric & (kind == "measurements")
        return
    for label, value in kind.items():
        if label not in source.columns:
            raise ValueError(f"kind names the column {label!r}, which the table lacks.")
        measured[source.columns.get_loc(label)] = value == "measurements"


def _categories(column: pd.Series, label: Hashable, missing: tuple[Any, ...]) -> tuple[Any, ...]:
    present = [value for value in pd.factorize(column)[1].tolist() if value not in missing]
    if len(present) > MAX_LEVELS:
        raise ValueError(
            f"Column {label!r} has {len(present):,} distinct values, over the limit of {MAX_LEVELS} levels. "
            "If it names the rows, make it the index; otherwise merge its rare values."
        )
    if isinstance(column.dtype, pd.CategoricalDtype):
        return tuple(value for value in column.dtype.categories.tolist() if value in present)
    return _in_order(int(v) if isinstance(v, float) and v.is_integer() else v for v in present)


def _in_order(values: Any) -> tuple[Any, ...]:
    return tuple(sorted(values, key=lambda value: (isinstance(value, str), value)))


def _pool(categories: list[tuple[Any, ...] | None]) -> list[tuple[Any, ...] | None]:
    lists = [values for values in categories if values is not None]
    union = {value for values in lists for value in values}
    longest = max(lists, key=len, default=())
    if len(union) > max(MOST_CODES, len(longest)):
        return categories
    shared = longest if len(longest) == len(union) else _in_order(union)
    return [None if values is None else shared for values in categories]
