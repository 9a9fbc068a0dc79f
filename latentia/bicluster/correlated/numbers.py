"""A table as numbers that are read a block of rows at a time, so that a sparse one is never made dense."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from latentia.core.cancellation import check_interrupt
from latentia.data.counts import column_shares, log_at_depth, typical_depth, whole_totals
from latentia.data.depth import differ_in_depth, may_be_counts
from latentia.data.encoding import Encoded, Encoding
from latentia.data.table import as_table

BLOCK_CELLS = 2_000_000  # small enough for the cache, and large enough for BLAS
AVERAGINGS = 30  # enough to rank the levels wherever one axis leads


@dataclass(frozen=True, eq=False)
class Numbers:
    """`values` is dense or CSR, with NaN for a missing cell. Counts are logs at `depth`, and keep their `counts`."""

    values: Any
    rows: pd.Index
    depth: float | None = None
    totals: np.ndarray | None = None
    counts: Any = None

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

    def differ_in_depth(self, encoding: Encoding) -> bool:
        return differ_in_depth(self.values, are_codes=not encoding.measured.all())

    def at_depth(self, depth: float | None = None, shares: np.ndarray | None = None) -> "Numbers":
        """Missing cells count towards the totals at their columns' `shares`, by default those in this table."""
        if not may_be_counts(self.values):
            raise ValueError(
                "The fit took raw counts, but these cells are negative, or look like logs. Pass counts again."
            )
        totals = whole_totals(self.values, column_shares(self.values) if shares is None else shares)
        depth = depth or typical_depth(totals)
        return Numbers(log_at_depth(self.values, totals, depth), self.rows, depth, totals, self.values)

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
