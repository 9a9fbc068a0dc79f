"""Turn a table into level codes, once, and remember how so that new rows get the same codes."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from latentia.core.checks import check_count
from latentia.core.limits import MAX_LEVELS, check_cells
from latentia.core.wording import Argument, input_error, some
from latentia.data.cells import MOST_CODES, parse_number
from latentia.data.discretizing import assign_bins, bin_edges
from latentia.data.items import item_columns, with_numbers
from latentia.data.missing_codes import FarCodes
from latentia.data.table import Table, as_missing, as_table

Kind = Literal["codes", "measurements", "counts"]
CHECKING_BINS = 5  # Of a column kept as numbers. More would show finer misfit, but leave two-way tables thin.
_MOST_NAMED = 10  # columns in a note: enough to spot a wrong guess, few enough for one line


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
    left_out : tuple
        Labels of the table's columns that were ids, dates or free text, and so are not among `columns`.
    unbinned : tuple
        The labels of the measured columns that are modelled as numbers. Their bins serve only to check a model.
    counts : tuple
        Those of them that hold counts.
    layer : str or None
        The layer of an AnnData that was encoded, and so the one that is read of a new AnnData.
    """

    columns: pd.Index
    categories: tuple[tuple[Any, ...] | None, ...]
    edges: np.ndarray
    ordered: np.ndarray
    missing: tuple[Any, ...] = ()
    left_out: tuple[Any, ...] = ()
    unbinned: tuple[Any, ...] = ()
    counts: tuple[Any, ...] = ()
    layer: str | None = None

    @property
    def is_unbinned(self) -> np.ndarray:
        return self._among(self.unbinned)

    @property
    def binned(self) -> np.ndarray:
        """Which columns are measurements that a model sees only as bins."""
        return self.measured & ~self.is_unbinned

    @property
    def kinds(self) -> list[Kind]:
        """What each column holds."""
        pairs = zip(self.measured, self._among(self.counts), strict=True)
        return [
            "counts" if is_count else "measurements" if measured else "codes" for measured, is_count in pairs
        ]

    def _among(self, labels: tuple[Any, ...]) -> np.ndarray:
        return self.columns.isin(labels) if labels else np.zeros(len(self.columns), bool)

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

    def shared_level_names(self) -> list[Any]:
        """Names for the levels of all columns: their own where the columns agree, and otherwise numbers."""
        names = [self.level_names(position) for position in range(len(self.columns))]
        longest = max(names, key=len)
        return longest if all(own == longest[: len(own)] for own in names) else list(range(len(longest)))

    def take(self, positions: np.ndarray) -> "Encoding":
        """The encoding of some of the columns."""
        categories = tuple(self.categories[position] for position in positions)
        parts = {"edges": self.edges[positions], "ordered": self.ordered[positions], "categories": categories}
        return replace(self, columns=self.columns[positions], **parts)

    def measurements(self, table: Any) -> tuple[np.ndarray, pd.Index]:
        """These columns of a table as floats, NaN where missing, and its row labels."""
        source, _ = self._own_columns(table)
        return np.concatenate([block for _, block in source.blocks(missing=self.missing)]).T, source.rows

    def _own_columns(self, table: Any) -> tuple[Table, np.ndarray]:
        """These columns of a table, with text read as numbers where the fit had numbers, and which those are."""
        source = as_table(table, self.layer).select(self.columns)
        check_cells(*source.shape)
        of_numbers = np.array([_are_numbers(values) for values in self.categories], dtype=bool)
        return with_numbers(source, np.flatnonzero(of_numbers & ~source.numeric), self.missing), of_numbers

    def describe(self) -> str:
        """A note on what was binned, taken as it is, read as missing and left out."""
        n_measured, is_count, parts = int(self.measured.sum()), self._among(self.counts), []
        for chosen, held in (
            (self.binned, f"measurements, cut into {self.edges.shape[1] + 1} quantile bins"),
            (self.is_unbinned & ~is_count, "measurements, taken as normal"),
            (is_count, "counts, taken as negative binomial"),
        ):
            if chosen.any():
                names = "every column" if chosen.all() else some(self.columns[chosen], _MOST_NAMED)
                parts.append(f"{chosen.sum():,} of {held} ({names})")
        if n_measured < len(self.columns):
            parts.append(f"{len(self.columns) - n_measured:,} of codes or categories, taken as they are")
        note = f" Read as missing: {some(self.missing)}." if self.missing else ""
        if self.left_out:
            note += f" Left out as ids, dates or free text: {some(self.left_out, _MOST_NAMED)}."
        return f"Columns: {'; '.join(parts)}.{note}"

    def apply(self, table: Any) -> "Encoded":
        """Encode rows, matching the columns by label."""
        (source, of_numbers), measured = self._own_columns(table), self.measured
        coded = of_numbers & ~measured & source.numeric
        codes = np.empty(source.shape[::-1], dtype=np.int8)
        unbinned = self.is_unbinned
        values, line = np.empty((unbinned.sum(), source.shape[0])), unbinned.cumsum() - 1
        for positions, block in source.blocks(np.flatnonzero(measured), self.missing):
            codes[positions] = assign_bins(block, self.edges[positions])
            values[line[positions[unbinned[positions]]]] = block[unbinned[positions]]
        for position in np.flatnonzero(self._among(self.counts)).tolist():
            _check_counts(values[line[position]], self.columns[[position]], source.rows)
        for positions, block in source.blocks(np.flatnonzero(coded), self.missing):
            codes[positions] = self._number_codes(block, positions)
        for position in np.flatnonzero(~measured & ~coded).tolist():
            codes[position] = self._category_codes(source.column(position), position)
        return Encoded(np.ascontiguousarray(codes.T), source.rows, self, values.T if len(values) else None)

    def _number_codes(self, block: np.ndarray, positions: np.ndarray) -> np.ndarray:
        codes = np.full(block.shape, -1, dtype=np.int8)
        levels = zip_longest(*(self.categories[position] or () for position in positions), fillvalue=np.nan)
        for code, values in enumerate(levels):
            codes += (block == np.array(values, dtype=float)[:, None]) * np.int8(code + 1)
        unseen = (codes < 0) & ~np.isnan(block)
        if unseen.any():
            line = unseen.any(axis=1).argmax()
            raise self._unseen(positions[line], _plain_numbers(np.unique(block[line, unseen[line]])))
        return codes

    def _unseen(self, position: int, values: Sequence[Any]) -> ValueError:
        return ValueError(
            f"Column {some(self.columns[[position]])} has levels that the fit never saw: {some(values)}. Its "
            f"levels are {some(self.categories[position], MOST_CODES)}. Set such cells to NaN to treat them "
            "as missing."
        )

    def _category_codes(self, column: pd.Series, position: int) -> np.ndarray:
        found, values = pd.factorize(column)
        known = self.categories[position] or ()
        code_of = dict.fromkeys(self.missing, -1) | {value: code for code, value in enumerate(known)}
        if unseen := [value for value in values.tolist() if value not in code_of]:
            raise self._unseen(position, unseen)
        return np.array([*(code_of[value] for value in values.tolist()), -1], dtype=np.int8)[found]


@dataclass(frozen=True, eq=False)
class Encoded:
    """A table as codes (int8, rows x columns, -1 where missing), with its row labels and its encoding.

    `values` holds the unbinned columns, if there are any, with NaN where missing.
    """

    codes: np.ndarray
    rows: pd.Index
    encoding: Encoding
    values: np.ndarray | None = None

    @cached_property
    def cells(self) -> np.ndarray:
        """What a model explains: the codes, with each unbinned column's values in the place of its bins."""
        if self.values is None:
            return self.codes
        if self.values.shape == self.codes.shape:
            return np.ascontiguousarray(self.values)
        cells = self.codes.astype(float)
        cells[:, self.encoding.is_unbinned] = self.values
        return cells

    @property
    def columns(self) -> pd.Index:
        return self.encoding.columns


@dataclass(frozen=True)
class EncodingOptions:
    """The arguments with which every analysis says what its table holds."""

    levels: int | None = 3
    kind: Kind | Mapping[Hashable, Kind] | None = None
    missing: Any = None

    def encode(self, table: Any, pooled: bool = False) -> Encoded:
        return encode(table, pooled=pooled, **vars(self))


def encode(
    table: Any,
    *,
    levels: int | None = 3,
    kind: Kind | Mapping[Hashable, Kind] | None = None,
    missing: Any = None,
    pooled: bool = False,
) -> Encoded:
    """Decide what each column holds, and encode the table. An `Encoded` passes through.

    With `levels` None, measurements are kept as numbers, as counts always are. With `pooled`, the numeric columns
    are all codes or all measurements, and columns of codes or categories share one list of levels wherever that list
    is short. Id columns are left out, unless `kind` names them.
    """
    if isinstance(table, Encoded):
        return table
    whole = as_table(table)
    check_cells(*whole.shape)
    keeps_numbers = levels is None and not pooled
    levels = CHECKING_BINS if keeps_numbers else check_count("levels", levels, 2, MAX_LEVELS)
    missing = as_missing(missing)
    _check_kind(kind, whole.columns, pooled)
    stated = kind if isinstance(kind, Mapping) else {}
    source = item_columns(whole, missing, stated, strict=True)
    measured, undecided = _known_kinds(source, kind, missing, pooled)

    edges = np.full((len(source.columns), levels - 1), np.inf)
    categories: list[tuple[Any, ...] | None] = [None] * len(source.columns)
    far, guessed = FarCodes(), ~source.columns.isin(list(stated)) & (not isinstance(kind, str))
    for positions, block in source.blocks(np.flatnonzero(source.numeric), missing):
        block.sort(axis=1)
        far.add(block[guessed[positions]], positions[guessed[positions]])
        is_first = ~np.isnan(block)
        is_first[:, 1:] &= block[:, 1:] != block[:, :-1]
        for line in np.flatnonzero(~measured[positions]):
            position, distinct = positions[line], block[line, is_first[line]]
            if undecided[position] and not _are_codes(distinct):
                measured[position] = True
            else:
                _check_levels(source.columns, position, len(distinct))
                categories[position] = _plain_numbers(distinct)
        if (binned := measured[positions]).any():
            edges[positions[binned]] = bin_edges(block[binned], levels)
    ordered = measured.copy()
    for position in np.flatnonzero(~source.numeric).tolist():
        column = source.column(position)
        present = [value for value in pd.factorize(column)[1].tolist() if value not in missing]
        _check_levels(source.columns, position, len(present))
        categories[position] = _categories(column, present)
        ordered[position] = isinstance(column.dtype, pd.CategoricalDtype) and bool(column.dtype.ordered)
        if guessed[position] and not any(np.isnan(parse_number(str(value))) for value in present):
            numbers = column[column.isin(present)].map({value: parse_number(str(value)) for value in present})
            far.add(np.sort(numbers.to_numpy(float))[None], np.array([position]))
    far.check(source, measured, missing)
    if pooled:
        categories = _pool(categories)
    left_out = tuple(whole.columns[~whole.columns.isin(source.columns)].tolist())
    named = [label for label, value in stated.items() if value == "counts"]
    is_count = source.columns.isin(named) | (kind == "counts")
    unbinned = measured & (is_count | keeps_numbers) & np.isfinite(edges[:, 0])  # A constant says nothing.
    numbers = [tuple(source.columns[chosen].tolist()) for chosen in (unbinned, unbinned & is_count)]
    ordered &= ~(measured & (is_count | keeps_numbers))
    encoding = Encoding(source.columns, tuple(categories), edges, ordered, missing, left_out, *numbers)
    return replace(encoding, layer=whole.layer).apply(source)


def _check_counts(values: np.ndarray, column: pd.Index, rows: pd.Index) -> None:
    if (bad := (values < 0) | (values > np.floor(values))).any():
        raise input_error(
            f"Row {some(rows[[bad.argmax()]])}, column {some(column)} has {values[bad][0]:g}, but counts are whole "
            "numbers from 0. If it marks a missing cell, pass ",
            Argument("missing", _plain_numbers(values[bad][:1])[0]),
            ".",
        )


def _check_kind(kind: Kind | Mapping[Hashable, Kind] | None, columns: pd.Index, pooled: bool) -> None:
    for value in kind.values() if isinstance(kind, Mapping) else [] if kind is None else [kind]:
        if value == "counts" and pooled:
            raise ValueError(
                "Only latent models have count items. For biclusters, call counts 'measurements'."
            )
        if value not in ("codes", "measurements", "counts"):
            raise ValueError(
                f"kind must be 'codes' or 'measurements' or 'counts', or one per column; got {value!r}."
            )
    if isinstance(kind, Mapping) and (unknown := [label for label in kind if label not in columns]):
        raise input_error(Argument("kind"), f" names the column {some(unknown)}, which the table lacks.")


def _known_kinds(
    source: Table, kind: Kind | Mapping[Hashable, Kind] | None, missing: tuple[Any, ...], pooled: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Which columns are known to be measurements, and which are left for their own values to decide."""
    measured, undecided = np.zeros_like(source.numeric), source.numeric.copy()
    if isinstance(kind, Mapping):
        for label, value in kind.items():
            position = source.columns.get_loc(label)
            measured[position], undecided[position] = value != "codes", False
        kind = None
    if kind is not None or pooled:
        if kind in ("measurements", "counts") or (
            kind is None and not _share_codes(source, undecided, missing)
        ):
            measured |= undecided
        undecided[:] = False
    return measured, undecided


def _share_codes(source: Table, among: np.ndarray, missing: tuple[Any, ...]) -> bool:
    distinct = np.empty(0)
    for _, block in source.blocks(np.flatnonzero(among), missing):
        distinct = np.union1d(distinct, block[~np.isnan(block)])
        if not _are_codes(distinct):
            return False
    return True


def _are_codes(distinct: np.ndarray) -> bool:
    return len(distinct) <= MOST_CODES and all(value.is_integer() for value in distinct.tolist())


def _are_numbers(values: tuple[Any, ...] | None) -> bool:
    return values is None or (len(values) > 0 and all(type(value) in (int, float) for value in values))


def _plain_numbers(distinct: np.ndarray) -> tuple[float, ...]:
    return tuple(int(value) if value.is_integer() else value for value in distinct.tolist())


def _check_levels(columns: pd.Index, position: int, n_distinct: int) -> None:
    if n_distinct > MAX_LEVELS:
        raise input_error(
            f"Column {some(columns[[position]])} has {n_distinct:,} distinct values, over the limit of "
            f"{MAX_LEVELS} levels. If it names the rows, ",
            Argument("index_col", by_hand="make it the index"),
            "; otherwise merge its rare values.",
        )


def _categories(column: pd.Series, present: list[Any]) -> tuple[Any, ...]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return tuple(value for value in column.dtype.categories.tolist() if value in present)
    return _in_order(present)


def _in_order(values: Any) -> tuple[Any, ...]:
    """Numbers by size, even when they are written as text, and then the rest by name."""

    def place(value: Any) -> tuple[bool, float, str]:
        number = float(value) if isinstance(value, Real) else parse_number(str(value))
        return bool(np.isnan(number)), 0.0 if np.isnan(number) else number, str(value)

    return tuple(sorted(values, key=place))


def _pool(categories: list[tuple[Any, ...] | None]) -> list[tuple[Any, ...] | None]:
    lists = [values for values in categories if values is not None]
    union = {value for values in lists for value in values}
    longest = max(lists, key=len, default=())
    if len(union) > max(MOST_CODES, len(longest)):
        return categories
    shared = longest if len(longest) == len(union) else _in_order(union)
    return [None if values is None else shared for values in categories]
