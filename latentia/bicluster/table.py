"""A table made ready for the bicluster analyses, and the model of a bicluster in a part of it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from latentia.bicluster.likelihoods import LIKELIHOODS, choose_likelihood
from latentia.bicluster.likelihoods.base import Likelihood, Parameters
from latentia.bicluster.spec import Axis, BiclusterSpec
from latentia.core.limits import check_cells
from latentia.core.wording import Argument, input_error, some
from latentia.data.encoding import Encoded, Encoding, EncodingOptions
from latentia.data.table import BLOCK_CELLS, Table, as_table, is_anndata, named_columns

RATE_PRIOR = (2.0, 5.0)  # a bicluster is more often a minority of the rows or columns, and seldom none
LEAST_ROWS = 3  # two members, and one row to set them apart from


@dataclass(frozen=True, eq=False)
class BiclusterTable:
    """`source` holds the raw cells, and `stated` the likelihood's parameters as the user gave them, or None."""

    source: Any
    data: Encoded
    likelihood: Likelihood
    stated: Mapping[str, Any]

    @classmethod
    def read(
        cls, table: Any, likelihood: Likelihood | None, stated: Mapping[str, Any], options: EncodingOptions
    ) -> "BiclusterTable":
        """Encode a table, unless it is too large. With no `likelihood`, its cells decide on one."""
        source = replace(as_table(table), obs=named_columns(table)) if is_anndata(table) else as_table(table)
        _check_size(source, likelihood, options)
        data = options.encode(source, pooled=True)
        if len(data.rows) == 1:
            raise ValueError("The table has one row; a bicluster sets some rows apart from others.")
        read = cls(source, data, likelihood or _usual_likelihood(source, data.encoding), stated)
        read.given  # noqa: B018  (a wrong parameter is refused at once)
        return read

    @cached_property
    def given(self) -> Parameters:
        shape = len(self.data.columns), int(self.data.encoding.n_levels.max())
        stated = {name: value for name, value in self.stated.items() if value is not None}
        return {name: self.likelihood.check_parameter(name, value, *shape) for name, value in stated.items()}

    @cached_property
    def values(self) -> np.ndarray:
        """The cells as the likelihood reads them."""
        return self.likelihood.read(self.source, self.data)

    def query_positions(self, query: Any) -> np.ndarray | None:
        if query is None:
            return None
        labels, named = (
            pd.Index(list(query) if pd.api.types.is_list_like(query) else [query]).unique(),
            Argument("query"),
        )
        if labels.empty:
            raise input_error(
                named, " is empty. Give the labels of the rows to search around, or leave it out."
            )
        if ((positions := self.data.rows.get_indexer(labels)) < 0).any():
            raise input_error(named, f" names rows that the table lacks: {some(labels[positions < 0])}.")
        return positions

    def spec(
        self, masked: np.ndarray | None = None, hidden: np.ndarray | None = None
    ) -> BiclusterSpec | None:
        """One bicluster in what the `masked` rows and `hidden` cells leave; None if that is too little for one.

        Totals and ranks are taken afresh, or the hole that one bicluster leaves would pass for another. Constant
        columns and rows with no cells say nothing, and are left out.
        """
        likelihood, data = self.likelihood, self.data
        masked = np.zeros(len(self.values), dtype=bool) if masked is None else masked
        values = self.values[~masked]
        if hidden is not None:
            values[hidden[~masked]] = likelihood.missing
        columns = np.flatnonzero(self._varies(self.values if likelihood.ties_columns else values))
        values = values.take(columns, axis=1)
        has_cells = likelihood.seen(values).any(axis=1)
        if len(rows := np.flatnonzero(~masked)[has_cells]) < LEAST_ROWS:
            return None
        given = {name: value[columns] for name, value in self.given.items()}
        levels, others = int(data.encoding.n_levels.max()), self.values[np.ix_(masked, columns)]
        observed, parameters = likelihood.prepare(values[has_cells], levels, given, others)
        row_axis, column_axis = (
            Axis.of(data.rows, rows, *RATE_PRIOR),
            Axis.of(data.columns, columns, *RATE_PRIOR),
        )
        return BiclusterSpec(likelihood, observed, parameters, row_axis, column_axis).in_sweep_order()

    def purities(self, spec: BiclusterSpec) -> list[BiclusterSpec]:
        """The spec at each purity of its pattern among which the data choose."""
        return (
            [spec] if "pattern_prior" in self.given else list(map(spec.at_purity, spec.likelihood.purities))
        )

    def describe(self) -> str:
        return self.likelihood.describe(self.data.encoding)

    def _varies(self, values: np.ndarray) -> np.ndarray:
        if not len(values):
            return np.zeros(values.shape[1], dtype=bool)
        return (self.likelihood.seen(values) & (values != np.fmax.reduce(values))).any(axis=0)


def _check_size(table: Table, likelihood: Likelihood | None, options: EncodingOptions) -> None:
    """Where the limit hangs on a likelihood that is yet to be chosen, a sample of the rows tells which it is."""
    limits = [one.most_cells for one in ([likelihood] if likelihood else LIKELIHOODS.values())]
    check_cells(*table.shape, max(limits))
    if (cells := math.prod(table.shape)) > min(limits):
        sample = table.take(slice(None, None, cells // BLOCK_CELLS))
        check_cells(
            *table.shape, _usual_likelihood(sample, options.encode(sample, pooled=True).encoding).most_cells
        )


def _usual_likelihood(table: Table, encoding: Encoding) -> Likelihood:
    """Normal for measurements, unless most of them are zeros."""
    dense = bool(encoding.measured.all())
    if dense:
        source = table.select(encoding.columns)
        zeros = sum(int((block == 0).sum()) for _, block in source.blocks(np.flatnonzero(source.numeric)))
        dense = zeros <= math.prod(source.shape) / 2
    return choose_likelihood("normal" if dense else "categorical", "totals")
