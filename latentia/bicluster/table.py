"""A table made ready for bicluster analyses, and the posterior of one bicluster in a part of it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from latentia.bicluster.chain.single import Target
from latentia.bicluster.kernels.label_prior import label_prior
from latentia.bicluster.likelihoods.base import LIKELIHOODS
from latentia.bicluster.likelihoods.levels import level_totals
from latentia.bicluster.parameters import SHIFT, check_parameter, complete_priors
from latentia.core.limits import check_bicluster_cells
from latentia.core.wording import some
from latentia.data.class_scale import ClassScale
from latentia.data.encoding import Encoded, encode
from latentia.data.normal_scores import normal_scores
from latentia.data.table import as_table

RATE_PRIOR = (2.0, 5.0)  # a bicluster is more often a minority of the rows or columns, and seldom none
QUERY_CHANCE = 0.9
LEAST_ROWS = 3
# Multiples of the default pattern prior, among which the data choose. Each costs time, and a little evidence.
PURITIES = (1.0, 0.3, 0.1)


@dataclass(frozen=True, eq=False)
class Part:
    """Some rows and columns of a table, by position, as one likelihood sees them."""

    kind: str
    rows: np.ndarray
    columns: np.ndarray
    observed: np.ndarray
    parameters: dict[str, np.ndarray]
    row_chance: np.ndarray
    row_rate: tuple[float, float] = RATE_PRIOR
    column_rate: tuple[float, float] = RATE_PRIOR
    scale: ClassScale | None = None
    purities: tuple[float, ...] = (1.0,)

    def at_purity(self, factor: float) -> "Part":
        if factor == 1:
            return self
        prior = factor * self.parameters["pattern_prior"]
        return replace(self, parameters=self.parameters | {"pattern_prior": prior}, purities=(1.0,))

    def targets(self) -> list[Target]:
        """The posterior at each purity that the data may choose."""
        return [self.at_purity(factor).target()[0] for factor in self.purities]

    def target(self) -> tuple[Target, float]:
        """The posterior, and the log density with no bicluster."""
        cells, shared, null = LIKELIHOODS[self.kind].kernel_form(self.observed, *self.parameters.values())
        row_prior = label_prior(self.row_chance, self.row_rate[0], self.row_rate[1] or 1.0)._replace(
            b=self.row_rate[1]
        )
        column_prior = label_prior(np.full(len(self.columns), np.nan), *self.column_rate)
        return Target(cells, shared, row_prior, column_prior, np.flatnonzero(self.row_chance > 0)), null

    def with_query(self, positions: np.ndarray) -> "Part":
        """A query reaches biclusters so small that chance columns would blur them, so columns are held dearer."""
        chance = np.where(np.isin(self.rows, positions), QUERY_CHANCE, np.nan)
        return replace(self, row_chance=chance, column_rate=(RATE_PRIOR[0], float(len(self.columns))))


@dataclass(frozen=True, eq=False)
class BiclusterTable:
    """`values` holds codes, or measurements for the normal likelihood. `priors` holds those that the user gave.

    Parts list their rows in `order`, which depends only on what the rows hold, so no result depends on the order
    in which they came.
    """

    data: Encoded
    kind: str
    values: np.ndarray
    priors: dict[str, np.ndarray]
    order: np.ndarray

    @property
    def levels(self) -> int:
        return int(self.data.encoding.n_levels.max())

    def part(self, masked: np.ndarray | None = None, hidden: np.ndarray | None = None) -> Part | None:
        """What is left without the `masked` rows and `hidden` cells; None if that is too little for a bicluster.

        Totals and ranks are taken afresh, or the hole that one bicluster leaves would pass for another. Constant
        columns and rows with no cells say nothing, and are left out.
        """
        rows = self.order if masked is None else self.order[~masked[self.order]]
        values = self.values[rows]
        if hidden is not None:
            values[hidden[rows]] = LIKELIHOODS[self.kind].missing
        columns = np.flatnonzero(_varies(self.values if self.kind == "shared" else values))
        values = values[:, columns]
        seen = _seen(values).any(axis=1)
        rows, values = rows[seen], np.ascontiguousarray(values[seen])
        if len(rows) < LEAST_ROWS:
            return None
        if self.kind == "normal":
            values, parameters = (
                normal_scores(values),
                {"sigma": np.ones(len(columns)), "shift": np.full(len(columns), SHIFT)},
            )
        else:
            parameters = self._pseudocounts(values, columns, masked)
        purities = (1.0,) if self.kind == "normal" or "pattern_prior" in self.priors else PURITIES
        chance = np.full(len(rows), np.nan)
        return Part(self.kind, rows, columns, values, parameters, chance, purities=purities)

    def _pseudocounts(
        self, codes: np.ndarray, columns: np.ndarray, masked: np.ndarray | None
    ) -> dict[str, np.ndarray]:
        given = {name: prior[columns] for name, prior in self.priors.items()}
        priors = complete_priors(level_totals(codes, self.levels), self.kind, given)
        if (
            self.kind == "shared" and masked is not None
        ):  # the paper keeps masked rows' cells in the background
            kept = level_totals(self.values[np.ix_(masked, columns)], self.levels).sum(axis=0)
            priors["background_prior"] = priors["background_prior"] + kept
        return priors

    def describe(self) -> str:
        if self.kind != "normal":
            return self.data.encoding.describe()
        left_out = self.data.encoding.left_out
        ids = f" Left out as ids or free text: {some(left_out)}." if left_out else ""
        return f"Columns: {len(self.data.columns):,} of measurements, put on a normal scale by rank.{ids}"


def bicluster_table(
    table: Any, kind: str, priors: dict[str, Any], encoding: dict[str, Any], data: Encoded | None = None
) -> BiclusterTable:
    """`encoding` holds the arguments of `encode`, unless its `data` are at hand."""
    n_rows, n_columns = (table.codes if isinstance(table, Encoded) else as_table(table)).shape
    check_bicluster_cells(n_rows, n_columns, kind)
    data = encode(table, pooled=True, **encoding) if data is None else data
    if len(data.rows) == 1:
        raise ValueError("The table has one row; a bicluster sets some rows apart from others.")
    given = {name: prior for name, prior in priors.items() if prior is not None}
    if kind == "normal" and given:
        raise ValueError(f"{next(iter(given))} holds pseudocounts, which likelihood='normal' does not use.")
    shape = len(data.columns), int(data.encoding.n_levels.max())
    checked = {name: check_parameter(name, prior, shape, kind) for name, prior in given.items()}
    values = data.encoding.measurements(table)[0] if kind == "normal" else data.codes
    mixers = np.random.default_rng(0).integers(2**40, size=shape[0])
    finer = [np.nansum(values * mixers, axis=1)] if kind == "normal" else []
    order = np.lexsort([*finer, np.einsum("nm,m->n", data.codes, mixers)])
    return BiclusterTable(data, kind, values, checked, order)


def _seen(values: np.ndarray) -> np.ndarray:
    return values >= 0 if values.dtype.kind == "i" else ~np.isnan(values)


def _varies(values: np.ndarray) -> np.ndarray:
    seen = _seen(values)
    bounds = (-1, 127) if values.dtype.kind == "i" else (-np.inf, np.inf)
    return np.where(seen, values, bounds[0]).max(axis=0, initial=bounds[0]) > np.where(
        seen, values, bounds[1]
    ).min(axis=0, initial=bounds[1])
