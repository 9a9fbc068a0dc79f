"""What `find_biclusters` and `fit_biclusters` return."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from latentia.bicluster import figures as bicluster_plots
from latentia.bicluster.fingerprints import Fingerprint
from latentia.core.result import Result, Summary
from latentia.core.wording import some
from latentia.data.encoding import Encoded
from latentia.data.table import check_same_width

if TYPE_CHECKING:
    import pymc as pm
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class FoundBicluster:
    """One bicluster of a `BiclusterResult`.

    Attributes
    ----------
    row_probability, column_probability : Series
        The posterior probability of membership, over all the table's rows and columns.
    log_bayes_factor : float
        Against no bicluster: on the rows still unmasked or, from `fit_biclusters`, on the whole table. It is an
        importance-sampling estimate that on average errs low, so read it as a lower bound.
    idata : DataTree
        The draws, over the rows and columns that took part. Biclusters fitted together share one.
    line : int
        Its place along the `bicluster` dimension of a shared `idata`.
    """

    row_probability: pd.Series
    column_probability: pd.Series
    threshold: float
    log_bayes_factor: float
    fingerprint: Fingerprint
    idata: xr.DataTree
    line: int = 0

    @property
    def rows(self) -> pd.Index:
        """The labels of the rows whose probability is above the threshold."""
        return self.row_probability.index[self.row_probability > self.threshold]

    @property
    def columns(self) -> pd.Index:
        """The labels of the columns whose probability is above the threshold."""
        return self.column_probability.index[self.column_probability > self.threshold]

    @property
    def pattern(self) -> pd.DataFrame:
        """The fingerprint: each member column's level probabilities or, for the normal likelihood, its mean."""
        return self.fingerprint.pattern

    @property
    def background(self) -> pd.DataFrame:
        """As `pattern`, outside the bicluster."""
        return self.fingerprint.background

    def score(self, table: Any) -> pd.Series:
        """Each new row's log likelihood ratio, pattern against background, from raw values.

        Only the bicluster's columns are needed; they are matched by label. A missing cell adds nothing.
        """
        check_same_width(table, self.column_probability.index, self.fingerprint.encoding.left_out)
        return self.fingerprint.score(table)

    @cached_property
    def model(self) -> "pm.Model":
        """The PyMC model that `idata` samples."""
        from latentia import samplers  # noqa: F401  (lets pm.sample assign our step method)
        from latentia.models.from_trace import bicluster_model

        return bicluster_model(self.idata)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "model"}

    def __repr__(self) -> str:
        return (
            f"Bicluster of {len(self.rows):,} rows x {len(self.columns):,} columns, "
            f"log Bayes factor {self.log_bayes_factor:.1f}\n"
            f"rows: {some(self.rows, 8)}\ncolumns: {some(self.columns, 8)}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class BiclusterResult(Result):
    """The biclusters of a table, as a sequence of `FoundBicluster`. It may be empty.

    Attributes
    ----------
    data : Encoded
        The table as level codes.
    settings : dict
        The analysis that was called, under "analysis", and its arguments.
    notes : tuple of str
        What was done, and why the search stopped.
    """

    data: Encoded
    biclusters: tuple[FoundBicluster, ...]
    settings: dict[str, Any]
    notes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.biclusters)

    def __iter__(self) -> Iterator[FoundBicluster]:
        return iter(self.biclusters)

    def __getitem__(self, number: int) -> FoundBicluster:
        if isinstance(number, int) and not -len(self) <= number < len(self):
            raise IndexError(f"There is no bicluster {number}: {len(self)} were found.")
        return self.biclusters[number]

    @property
    def membership(self) -> pd.DataFrame:
        """Rows x biclusters probabilities; 0 for a row that was masked."""
        return self._side_by_side([found.row_probability for found in self], self.data.rows)

    @property
    def column_membership(self) -> pd.DataFrame:
        """Columns x biclusters probabilities."""
        return self._side_by_side([found.column_probability for found in self], self.data.columns)

    @property
    def labels(self) -> pd.Series:
        """Each row's most probable bicluster among those that hold it; -1 for none."""
        threshold = self.settings["threshold"]
        chances = np.column_stack([np.full(len(self.data.rows), threshold), self.membership.to_numpy()])
        return pd.Series(chances.argmax(axis=1) - 1, index=self.data.rows, name="bicluster")

    @property
    def rows_(self) -> np.ndarray:
        """Biclusters x rows booleans, as in scikit-learn."""
        return self.settings["threshold"] < self.membership.to_numpy().T

    @property
    def columns_(self) -> np.ndarray:
        """Biclusters x columns booleans, as in scikit-learn."""
        return self.settings["threshold"] < self.column_membership.to_numpy().T

    @property
    def biclusters_(self) -> tuple[np.ndarray, np.ndarray]:
        """`rows_` and `columns_`, the pair that `sklearn.metrics.consensus_score` takes."""
        return self.rows_, self.columns_

    @property
    def idata(self) -> xr.DataTree:
        """The draws, where all the biclusters share them."""
        return self._representative().idata

    @property
    def model(self) -> "pm.Model":
        """The PyMC model, where all the biclusters share it."""
        return self._representative().model

    def score(self, table: Any) -> pd.DataFrame:
        """New rows x biclusters log likelihood ratios; see `FoundBicluster.score`."""
        scores = [found.score(table) for found in self]
        return self._side_by_side(scores, scores[0].index if scores else self.data.encoding.apply(table).rows)

    def summary(self) -> Summary:
        count, (n, m) = len(self), self.data.codes.shape
        sizes = pd.DataFrame(
            {
                "rows": self.rows_.sum(axis=1),
                "columns": self.columns_.sum(axis=1),
                "log_bayes_factor": [found.log_bayes_factor for found in self],
            }
        ).rename_axis("bicluster")
        title = f"{count or 'No'} bicluster{'s' * (count > 1)} in {n:,} rows x {m:,} columns"
        unassigned = [f"Rows in no bicluster: {(self.labels < 0).sum():,}."] if count else []
        return Summary(title, {"Biclusters": sizes}, (*unassigned, *self.notes))

    def plot(self) -> "Figure":
        """The table's levels as a heat map, reordered by bicluster, with bars of membership probability."""
        from latentia.plots.heat_map import bicluster_heat_map

        codes = pd.DataFrame(self.data.codes, index=self.data.rows, columns=self.data.columns, copy=False)
        level_names = self.data.encoding.shared_level_names()
        return bicluster_heat_map(
            codes, level_names, self.membership, self.column_membership, self.settings["threshold"]
        )

    plot_membership = bicluster_plots.plot_membership
    plot_fingerprints = bicluster_plots.plot_fingerprints
    plot_scores = bicluster_plots.plot_scores
    plot_trace = bicluster_plots.plot_trace
    plot_label_means = bicluster_plots.plot_label_means
    plot_predictive = bicluster_plots.plot_predictive

    def _side_by_side(self, series: list[pd.Series], index: pd.Index) -> pd.DataFrame:
        values = np.reshape([line.to_numpy() for line in series], (len(series), len(index))).T
        return pd.DataFrame(values, index=index, columns=pd.RangeIndex(len(series), name="bicluster"))

    def _representative(self) -> FoundBicluster:
        if not self.biclusters:
            raise AttributeError("No bicluster was found, so there is no model and there are no draws.")
        if len(self) > 1 and self.settings["analysis"] == "find_biclusters":
            raise AttributeError(
                "Each bicluster has a model and draws of its own: use found[0].model, found[0].idata."
            )
        return self.biclusters[0]
