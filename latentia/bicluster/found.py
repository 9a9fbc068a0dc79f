"""One bicluster that an analysis found."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from latentia.bicluster.correlated.columns import GroupFingerprint
from latentia.bicluster.correlated.trace import holds_groups, spec_of_groups
from latentia.bicluster.likelihoods.base import Fingerprint
from latentia.bicluster.spec import BiclusterSpec
from latentia.bicluster.trace import spec_of_trace
from latentia.core.wording import some
from latentia.data.absent import with_absent_as_missing
from latentia.data.table import check_same_width
from latentia.diagnostics.diagnosis import Diagnosis, diagnose
from latentia.diagnostics.roles import dataset_of

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, eq=False, repr=False)
class FoundBicluster:
    """One bicluster of a `BiclusterResult`.

    Attributes
    ----------
    row_probability, column_probability : Series
        The posterior probability of membership, over all the table's rows and columns.
    log_bayes_factor : float
        Against no bicluster: on the rows still unmasked or, from `fit_biclusters`, on the whole table. It is an
        importance-sampling estimate that on average errs low, so read it as a lower bound. Where the columns are
        correlated, it is against the group's being one with the nearest other.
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

        Columns are matched by label, and a missing cell adds nothing. Only the bicluster's own are needed, unless
        the columns are correlated: the score is then against the cloud of all rows, and takes every column.
        A few absent ones count as missing, with a warning.
        """
        check_same_width(table, self.column_probability.index, self.fingerprint.encoding.left_out)
        is_group = isinstance(self.fingerprint, GroupFingerprint)
        needed = self.column_probability.index if is_group else self.fingerprint.encoding.columns
        return self.fingerprint.score(with_absent_as_missing(table, needed))

    @property
    def draws(self) -> xr.Dataset:
        """Its own part of the posterior."""
        own = dataset_of(self.idata, "posterior").isel(bicluster=self.line, missing_dims="ignore")
        return own.assign(rows=own["groups"] == self.line) if holds_groups(self.idata) else own

    @cached_property
    def spec(self) -> BiclusterSpec:
        return spec_of_trace(self.idata)

    @cached_property
    def model(self) -> "pm.Model":
        """The PyMC model that `idata` samples."""
        import latentia.samplers  # noqa: F401  (lets pm.sample assign our step method)
        from latentia.models.bicluster_spec import model_of_spec
        from latentia.models.partition import model_of_partition

        return (
            model_of_partition(spec_of_groups(self.idata))
            if holds_groups(self.idata)
            else model_of_spec(self.spec)
        )

    def sample(self, draws: int = 1000, chains: int = 4, **options: Any) -> xr.DataTree:
        """Go on sampling `model` with `pm.sample`, from where the chains of `idata` ended.

        Parameters
        ----------
        draws, chains : int
            Each draw takes as many sweeps as those of `idata` did.
        **options
            For `pm.sample`, such as `random_seed` and `progressbar`. By default there is no tuning, and `cores` is
            1, as sending a draw between processes takes longer than most sweeps.
        """
        from latentia.samplers.continuing import continue_sampling

        return continue_sampling(self.idata, self.model, draws, chains, options)

    def diagnose(self, dispersed: bool | None = None) -> Diagnosis:
        """Check the draws; see `lt.diagnose`."""
        return diagnose(self.idata, dispersed=dispersed)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __repr__(self) -> str:
        return (
            f"Bicluster of {len(self.rows):,} rows x {len(self.columns):,} columns, "
            f"log Bayes factor {self.log_bayes_factor:.1f}\n"
            f"rows: {some(self.rows, 8)}\ncolumns: {some(self.columns, 8)}"
        )
