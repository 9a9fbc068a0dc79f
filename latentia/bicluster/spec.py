"""Everything about one bicluster model. The chains, the `pm.Model`, the evidence and the trace all come from it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from latentia.bicluster.kernels.label_prior import LabelPrior, label_prior
from latentia.bicluster.likelihoods.base import KernelForm, Likelihood, Parameters

LARGEST_ANSWER = 0.7  # of the rows; all that another bicluster leaves out would hold any query


class Axis(NamedTuple):
    """The model's rows or columns: their `positions` among all the `names` of a table, and their labels' prior."""

    names: pd.Index
    positions: np.ndarray
    prior: LabelPrior

    @classmethod
    def of(cls, names: pd.Index, positions: np.ndarray, a: float = 1.0, b: float = 1.0) -> "Axis":
        """With labels that all share one Beta(a, b) rate."""
        return cls(names, positions, label_prior(np.full(len(positions), np.nan), a, b))

    @property
    def index(self) -> pd.Index:
        return self.names[self.positions].to_flat_index().rename(None)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Values along this axis, laid out over the whole table with 0 for the rest."""
        whole = np.zeros((*values.shape[:-1], len(self.names)), values.dtype)
        whole[..., self.positions] = values
        return whole


@dataclass(frozen=True, eq=False)
class BiclusterSpec:
    """With rows in `query`, by position, only modes that keep most of them count."""

    likelihood: Likelihood
    observed: np.ndarray
    parameters: Parameters
    rows: Axis
    columns: Axis
    biclusters: int = 1
    query: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    purity: float = 1.0

    @cached_property
    def form(self) -> KernelForm:
        return self.likelihood.kernel_form(self.observed, *self.parameters.values())

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.observed, self.rows.index, self.columns.index, copy=False)

    @property
    def levels(self) -> int:
        """Of the codes; measurements have none."""
        return 0 if self.likelihood.measured else self.parameters["pattern_prior"].shape[1]

    def with_priors(
        self, rows: LabelPrior, columns: LabelPrior, form: KernelForm | None = None
    ) -> "BiclusterSpec":
        """Other priors for the labels. The kernels' tables are kept, or replaced by `form`."""
        axes = self.rows._replace(prior=rows), self.columns._replace(prior=columns)
        other = replace(self, rows=axes[0], columns=axes[1])
        vars(other)["form"] = form or self.form
        return other

    def at_purity(self, factor: float) -> "BiclusterSpec":
        """With the pattern's pseudocounts multiplied by `factor`."""
        if factor == 1:
            return self
        parameters = self.parameters | {"pattern_prior": factor * self.parameters["pattern_prior"]}
        return replace(self, parameters=parameters, purity=factor * self.purity)

    def in_sweep_order(self) -> "BiclusterSpec":
        return self._reordered(sweep_order(self.observed))

    def in_table_order(self) -> "BiclusterSpec":
        return self._reordered(np.argsort(self.rows.positions))

    def _reordered(self, order: np.ndarray) -> "BiclusterSpec":
        rows = Axis(self.rows.names, self.rows.positions[order], self.rows.prior.take(order))
        return replace(self, observed=self.observed[order], rows=rows)

    def answers_query(self, row_probability: np.ndarray) -> bool:
        inside = row_probability > 0.5
        return not self.query.size or bool(
            inside[..., self.query].mean() > 0.5 and inside.mean() <= LARGEST_ANSWER
        )


def sweep_order(observed: np.ndarray) -> np.ndarray:
    """An order of the rows that depends only on what they hold. In it, no draw depends on how a table was sorted."""
    mixers = np.random.default_rng(0).integers(2**40, size=observed.shape[1])
    cells = np.nan_to_num(observed, nan=-1.5) if observed.dtype.kind == "f" else observed
    return np.argsort(np.einsum("nm,m->n", cells, mixers), kind="stable")
