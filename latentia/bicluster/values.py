"""The values that a result describes: the table's own, at one depth if they are counts, and less any covariates."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from latentia.bicluster.correlated.numbers import Numbers
from latentia.core.wording import some
from latentia.data.counts import stored
from latentia.data.encoding import Encoded, Encoding

type Fit = Any  # a BiclusterResult


def measurements_of(table: Any, data: Encoded) -> Any:
    """What a result keeps of a table beside its codes: None, if those say it all. It is halved only without loss."""
    if not data.encoding.measured.any():
        return None
    values = Numbers.read(table, data.encoding).values
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return single if np.array_equal(stored(single), stored(values), equal_nan=True) else values


def has_values(fit: Fit) -> bool:
    """False for measurements in a result that was saved without them."""
    return fit.measurements is not None or not fit.data.encoding.measured.any()


def holds_words(encoding: Encoding) -> np.ndarray:
    """Which columns hold categories that are not numbers."""
    return np.array([any(type(v) not in (int, float) for v in own or ()) for own in encoding.categories])


@dataclass(frozen=True, eq=False)
class Values:
    """`used` marks the rows that the model took in, and `design` holds the covariates, without an intercept."""

    numbers: Numbers
    labels: np.ndarray
    used: np.ndarray
    design: np.ndarray

    @classmethod
    def of(cls, fit: Fit, table: Any = None) -> "Values":
        rows, numbers = fit.data.rows, _numbers(fit, table)
        used, design = np.ones(len(rows), dtype=bool), np.empty((len(rows), 0))
        if fit.classifier is not None:
            projection = fit.classifier.projection
            used = rows.to_flat_index().isin(fit[0].idata["observed_data"]["x"].get_index("row"))
            numbers = numbers if projection.depth is None else numbers.at_depth(projection.depth)
            if projection.covariates is not None:
                design = projection.covariates.design[:, 1:]
                design = (design - design[used].mean(axis=0)) / design[used].std(axis=0)
        elif not len(fit) and numbers.differ_in_depth(fit.data.encoding):
            numbers = numbers.at_depth()
        return cls(numbers, fit.labels.to_numpy(), used, design)

    @classmethod
    def of_codes(cls, fit: Fit) -> "Values":
        codes = fit.data.codes
        numbers = Numbers(np.where(codes < 0, np.float32("nan"), codes), fit.data.rows)
        return cls(numbers, fit.labels.to_numpy(), np.ones(len(codes), dtype=bool), np.empty((len(codes), 0)))

    @property
    def units(self) -> str:
        name = "value" if self.numbers.depth is None else "log(1 + count) at one depth"
        return f"{name}, less covariates" if self.design.size else name

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Each block's rows and its cells. A row that was not used is all missing."""
        for rows, block in self.numbers.blocks():
            yield rows, np.where(self.used[rows, None], block - self.design[rows] @ self._slopes, np.nan)

    def take(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        cells = self.numbers.values[rows][:, columns]
        cells = cells.toarray() if sparse.issparse(cells) else cells
        return cells - self.design[rows] @ self._slopes[:, columns]

    @cached_property
    def _slopes(self) -> np.ndarray:
        """Covariates x columns, by least squares within the groups, so that no group's effect is taken for theirs."""
        count, width = self.design.shape[1], self.numbers.values.shape[1]
        if not count:
            return np.empty((0, width))
        terms = np.column_stack([self.design, self.labels[:, None] == np.unique(self.labels)])
        terms *= self.used[:, None]
        products, gaps = np.zeros((terms.shape[1], width)), []
        for rows, block in self.numbers.blocks():
            products += terms[rows].T @ np.nan_to_num(block)
            gaps.append(sparse.csc_array(np.isnan(block)))
        missing, gram = sparse.vstack(gaps, format="csc"), terms.T @ terms
        slopes = np.linalg.pinv(gram) @ products
        for column in np.flatnonzero(np.diff(missing.indptr)):
            absent = terms[missing.indices[missing.indptr[column] : missing.indptr[column + 1]]]
            slopes[:, column] = np.linalg.pinv(gram - absent.T @ absent, 1e-10) @ products[:, column]
        return slopes[:count]


def _numbers(fit: Fit, table: Any) -> Numbers:
    data = fit.data
    if table is not None:
        given = Numbers.read(table, data.encoding)
        if ((positions := given.rows.get_indexer(data.rows)) < 0).any():
            raise ValueError(f"The table lacks rows that were fitted: {some(data.rows[positions < 0])}.")
        numbers = Numbers(given.values[positions], data.rows)
        _check_fitted(numbers, data.encoding.apply(table).codes[positions], data)
        return numbers
    if fit.measurements is not None:
        return Numbers(fit.measurements.astype(float, copy=False), data.rows)
    if not has_values(fit):
        raise ValueError(
            "This result was saved without the table's measurements. Pass the table that was fitted, as table=."
        )
    is_word = holds_words(data.encoding)
    levels = [
        range(len(own)) if word else own for own, word in zip(data.encoding.categories, is_word, strict=True)
    ]
    by_code = np.pad(pd.DataFrame(levels).to_numpy(float), ((0, 0), (0, 1)), constant_values=np.nan)
    return Numbers(by_code[np.arange(len(levels)), data.codes], data.rows)


def _check_fitted(numbers: Numbers, codes: np.ndarray, data: Encoded) -> None:
    """Each cell must have the code that it had in the fit, unless rounding took it across the edge of its bin."""
    rows, columns = np.nonzero(codes != data.codes)
    if not len(rows):
        return
    cells, edges = numbers.values[rows, columns], data.encoding.edges[columns]
    is_other = ~np.isclose(cells[:, None], edges, atol=0).any(axis=1)
    if is_other.any():
        row, column = data.rows[rows[is_other][:1]], data.columns[columns[is_other][:1]]
        raise ValueError(
            f"This is not the table that was fitted: at least {is_other.sum():,} of its cells differ, the first in "
            f"row {some(row)}, column {some(column)}. Pass it as it was then, on the same scale."
        )
