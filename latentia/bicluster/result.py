"""What `find_biclusters` and `fit_biclusters` return."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit, softmax

from latentia.bicluster import figures
from latentia.bicluster.correlated.classifier import Classifier
from latentia.bicluster.enrichment import enrichment
from latentia.bicluster.found import FoundBicluster
from latentia.bicluster.markers import contrasts, markers
from latentia.bicluster.mirrors import modules
from latentia.bicluster.values import Values, has_values
from latentia.bicluster.wild_rows import far_outside, without_wild_rows
from latentia.core.result import Result, Summary
from latentia.data.absent import with_absent_as_missing
from latentia.data.annotating import annotate
from latentia.data.encoding import Encoded
from latentia.data.table import check_same_width
from latentia.diagnostics.diagnosis import Diagnosis, combined

if TYPE_CHECKING:
    import pymc as pm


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
    number_probability : Series or None
        The posterior over the number of groups, where the columns are correlated and it was inferred. 0 is one cloud.
    measurements : ndarray, sparse array or None
        The table's own values, where it holds measurements, for `markers` and `plot`.
    obs : DataFrame or None
        That of the AnnData that was fitted, where `plot` looks up annotations by name. It is not saved.
    """

    data: Encoded
    biclusters: tuple[FoundBicluster, ...]
    settings: dict[str, Any]
    notes: tuple[str, ...]
    number_probability: pd.Series | None = None
    classifier: Classifier | None = None
    measurements: Any = None
    obs: pd.DataFrame | None = field(default=None, metadata={"saved": False})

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
        return self.predict()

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
    def shares_draws(self) -> bool:
        """Whether one model holds all the biclusters. Masking gives each a model of its own."""
        return all(found.idata is self[0].idata for found in self)

    @property
    def idata(self) -> xr.DataTree:
        """The draws, where all the biclusters share them."""
        return self._representative().idata

    @property
    def model(self) -> "pm.Model":
        """The PyMC model, where all the biclusters share it."""
        return self._representative().model

    def score(self, table: Any, *, covariates: Any = None) -> pd.DataFrame:
        """New rows x biclusters log likelihood ratios; see `FoundBicluster.score`."""
        is_correlated = self.settings["background"] == "correlated"
        table = self._completed(table, every_column=is_correlated)
        if self.classifier is not None and is_correlated:
            ratios = self.classifier.log_ratios(table, covariates)
            return self._side_by_side([ratios[group] for group in self.classifier.reported], ratios.index)
        scores = [found.score(table) for found in self]
        return self._side_by_side(scores, scores[0].index if scores else self.data.encoding.apply(table).rows)

    def predict_proba(self, table: Any = None, *, covariates: Any = None) -> pd.DataFrame:
        """Each new row's probability of being in each bicluster; without a table, `membership`.

        It weighs the rows' scores by the biclusters' sizes. Under masking, a row that an earlier bicluster takes
        is not offered to a later one. A fit with covariates needs those of the new rows, unless `table` has them.
        Up to a quarter of the columns that the fit uses may be absent: they count as missing, and a warning names them.
        A row on another scale than the fitted table gets 0 for every bicluster, and a warning too.
        """
        if table is None:
            return self.membership
        if self.classifier is not None:
            return self.classifier.probabilities(self._completed(table, every_column=True), covariates)
        scores = self.score(
            table := self._completed(table, every_column=self.settings["background"] == "correlated")
        )
        if not len(self):
            return scores
        prior, heights = self[0].spec.rows.prior, self.membership.sum().to_numpy()
        offered = np.array([len(found.spec.observed) for found in self])
        if prior.exclusive:
            weights = np.append(prior.a + heights, prior.b and prior.b + max(offered[0] - heights.sum(), 0))
            with np.errstate(divide="ignore"):
                chances = softmax(np.pad(scores, ((0, 0), (0, 1))) + np.log(weights), axis=1)[:, :-1]
        else:
            chances = expit(scores.to_numpy() + np.log((prior.a + heights) / (prior.b + offered - heights)))
            if not self.shares_draws:
                chances[:, 1:] *= np.cumprod(1 - chances[:, :-1], axis=1)
        frame = pd.DataFrame(chances, scores.index, scores.columns)
        if self.measurements is None:
            return frame
        used = np.flatnonzero(self.columns_.any(axis=0))
        return without_wild_rows(
            frame, far_outside(table, self.data.encoding.take(used), self.measurements[:, used])
        )

    def predict(self, table: Any = None, *, covariates: Any = None) -> pd.Series:
        """Each row's most probable bicluster among those above the threshold; -1 for none."""
        chances = self.predict_proba(table, covariates=covariates)
        with_none = np.column_stack([np.full(len(chances), self.settings["threshold"]), chances.to_numpy()])
        return pd.Series(with_none.argmax(axis=1) - 1, index=chances.index, name="bicluster")

    def annotate(self, adata: Any, key: str = "latentia") -> None:
        """Write `labels` into ``adata.obs[key]``, `membership` into ``obsm[key]`` and the markers into `varm`.

        ``varm[key]`` is `column_membership`, and ``varm[key + "_effect"]`` has every column's effect, as in `markers`.
        Groups are named by text, "0", "1", ..., and "-1" is none. Rows and columns are matched by name, and those
        that were not fitted are NaN.
        """
        by_column = {"": self.column_membership}
        if has_values(self):
            effects = contrasts(self, Values.of(self))[0].effect
            by_column["_effect"] = pd.DataFrame(effects.T, self.data.columns)
        annotate(adata, key, {"": (self.labels, self.membership)}, by_column, self.data)

    def sample(self, draws: int = 1000, chains: int = 4, **options: Any) -> xr.DataTree:
        """More draws of `model` through `pm.sample`; see `FoundBicluster.sample`."""
        return self._representative().sample(draws, chains, **options)

    def diagnose(self, dispersed: bool | None = None) -> Diagnosis:
        """Check the draws of all the biclusters; see `lt.diagnose`."""
        if not len(self):
            return Diagnosis({}, ("No bicluster was found, so there are no draws to check.",))
        if self.shares_draws:
            return self[0].diagnose(dispersed)
        return combined([found.diagnose(dispersed) for found in self])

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

    markers = markers
    modules = modules
    enrichment = enrichment
    plot = figures.plot
    plot_membership = figures.plot_membership
    plot_fingerprints = figures.plot_fingerprints
    plot_scores = figures.plot_scores
    plot_trace = figures.plot_trace
    plot_label_means = figures.plot_label_means
    plot_predictive = figures.plot_predictive

    def _completed(self, table: Any, *, every_column: bool) -> Any:
        columns = self.data.columns
        check_same_width(table, columns, self.data.encoding.left_out)
        needed = columns if every_column or not len(self) else columns[self.columns_.any(axis=0)]
        return with_absent_as_missing(table, needed)

    def _side_by_side(self, series: list[pd.Series], index: pd.Index) -> pd.DataFrame:
        values = np.reshape([line.to_numpy() for line in series], (len(series), len(index))).T
        return pd.DataFrame(values, index=index, columns=pd.RangeIndex(len(series), name="bicluster"))

    def _representative(self) -> FoundBicluster:
        if not self.biclusters:
            raise AttributeError("No bicluster was found, so there is no model and there are no draws.")
        if not self.shares_draws:
            raise AttributeError(
                "Each bicluster has a model and draws of its own: use found[0].model, .idata or .sample()."
            )
        return self.biclusters[0]
