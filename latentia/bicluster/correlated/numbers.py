"""A table as numbers that are read a block of rows at a time, so that a sparse one is never made dense."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from latentia.core.cancellation import check_interrupt
from latentia.data.counts import log_at_depth, row_totals, stored, typical_depth
from latentia.data.encoding import Encoded, Encoding
from latentia.data.table import as_table

BLOCK_CELLS = 2_000_000  # small enough for the cache, and large enough for BLAS
CLEAR_DEPTH = (
    2.0  # times the variance of the totals of independent columns; below it, depth makes no bicluster
)
AVERAGINGS = 30  # enough to rank the levels wherever one axis leads
LEAST_WHOLE, RARE_MAXIMUM = 0.25, 0.001  # shares of the positive cells
LEAST_GENES = 50  # in fewer columns, a row's total is signal rather than its depth


@dataclass(frozen=True, eq=False)
class Numbers:
    """`values` is dense or CSR, with NaN for a missing cell. Counts have `totals`, and are logs at `depth`."""

    values: Any
    rows: pd.Index
    depth: float | None = None
    totals: np.ndarray | None = None

    @classmethod
    def read(cls, table: Any, encoding: Encoding) -> "Numbers":
        """The columns of `encoding`: numbers as they are, and categories by their codes."""
        source = as_table(table, encoding.layer).select(encoding.columns)
        if sparse.issparse(source.values):
            values = sparse.csr_array(source.values, dtype=float, copy=True)
            values.data[np.isin(values.data, encoding.missing)] = np.nan
            if 0 not in encoding.missing:
                return cls(values, source.rows)
        holds_numbers = np.array(
            [own is None or all(type(v) in (int, float) for v in own) for own in encoding.categories]
        )
        values = np.empty(source.shape)
        if holds_numbers.any():
            values[:, holds_numbers] = encoding.take(np.flatnonzero(holds_numbers)).measurements(source)[0]
        if not holds_numbers.all():
            codes = encoding.take(np.flatnonzero(~holds_numbers)).apply(source).codes
            values[:, ~holds_numbers] = np.where(codes < 0, np.nan, codes)
        return cls(values, source.rows)

    @property
    def are_counts(self) -> bool:
        """Whether no cell is negative, and many are whole. Estimated counts have fractions too, but logs always do."""
        cells = stored(self.values)
        positive = cells[cells > 0]
        return not (cells < 0).any() and (positive == np.floor(positive)).sum() >= LEAST_WHOLE * len(positive)

    def differ_in_depth(self, encoding: Encoding) -> bool:
        """Whether the cells are counts, in rows whose totals vary far more than independent columns would make them.

        Counts take many columns, and thin out towards their maximum, as a survey's codes do not.
        """
        if len(encoding.columns) < LEAST_GENES or not self.are_counts:
            return False
        cells = stored(self.values)
        is_common = (cells == np.nanmax(cells, initial=1)).sum() > RARE_MAXIMUM * (cells > 0).sum()
        if is_common and not encoding.measured.all():
            return False
        sums = np.sum(
            [(np.nansum(block, axis=0), np.nansum(block**2, axis=0)) for _, block in self.blocks()], axis=0
        )
        mean, square = sums / len(self.rows)
        return bool(row_totals(self.values).var() > CLEAR_DEPTH * (square - mean**2).sum())

    def at_depth(self, depth: float | None = None) -> "Numbers":
        if not self.are_counts:
            raise ValueError(
                "The fit took raw counts, but these cells are negative or fractions. Pass counts again."
            )
        totals = row_totals(self.values)
        depth = depth or typical_depth(totals)
        return Numbers(log_at_depth(self.values, totals, depth), self.rows, depth, totals)

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Each block's rows and its cells, which must not be changed."""
        height = max(1, BLOCK_CELLS // self.values.shape[1])
        for first in range(0, len(self.rows), height):
            check_interrupt()
            block = self.values[rows := slice(first, first + height)]
            yield rows, block.toarray() if sparse.issparse(block) else block


def lack_order(encoding: Encoding) -> np.ndarray:
    """Which columns have three or more categories with no order."""
    has_words = [any(isinstance(value, str) for value in own or ()) for own in encoding.categories]
    return has_words & ~encoding.ordered & (encoding.n_levels > 2)


def with_categories_ranked(data: Encoded) -> Encoding:
    """The encoding, with any categories that have no order put in order along the table's main axis.

    That axis is the first of a correspondence analysis, by reciprocal averaging (Hill 1973).
    """
    encoding = data.encoding
    if not (unordered := lack_order(encoding)).any():
        return encoding
    (rows, columns), most = np.nonzero(data.codes >= 0), int(encoding.n_levels.max())
    shape = len(data.rows), len(encoding.columns) * most
    chosen = sparse.csr_array((np.ones(len(rows)), (rows, columns * most + data.codes[rows, columns])), shape)
    by_row, by_level = chosen.sum(axis=1), chosen.sum(axis=0)
    places = np.random.default_rng(0).normal(size=shape[1])
    for _ in range(AVERAGINGS):
        places = chosen.T @ (chosen @ places / by_row.clip(1)) / by_level.clip(1)
        places -= np.average(places, weights=by_level)
        places /= np.abs(places).max() or 1
    orders = np.where(by_level > 0, places.round(6), np.inf).reshape(-1, most).argsort(axis=1, kind="stable")
    categories = (
        tuple(own[code] for code in order if code < len(own)) if own and is_unordered else own
        for own, order, is_unordered in zip(encoding.categories, orders, unordered, strict=True)
    )
    return replace(encoding, categories=tuple(categories))
