"""What a fitted latent model says of rows: its own, new ones, or ones that it draws."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from latentia.data.annotating import annotate
from latentia.data.encoding import Encoded
from latentia.data.respondents import check_not_coded_missing
from latentia.data.table import check_same_width
from latentia.data.weights import has_answer
from latentia.latent.estimate import LatentEstimate
from latentia.latent.network import Network
from latentia.latent.replicates import simulate


class LatentPredictions(LatentEstimate):
    """The methods of a `LatentFit` that classify, score and simulate rows."""

    @property
    def labels(self) -> pd.Series:
        """Each row's most probable state of the root, or -1 if it has no answer: `predict()`."""
        return self.predict()

    @property
    def membership(self) -> pd.DataFrame:
        """Each row's probability of each state of the root: `predict_proba()`."""
        return self.predict_proba()

    def log_prob(self, table: Any = None, *, covariates: Any = None) -> pd.Series:
        """The log probability of each row, with the latents summed out.

        Like the predictions, it uses smoothed tables, so a level with no count in a class is not impossible.

        Parameters
        ----------
        table : table, optional
            Rows with the fit's columns, in any order. By default, the rows that were fitted.
        covariates : array or DataFrame, optional
            For a fit with covariates, unless `table` has them as columns.
        """
        data, design = self._rows(table, covariates)
        return pd.Series(self._smoothed.infer(data.cells, design).log_prob, data.rows, name="log_prob")

    def predict_proba(self, table: Any = None, latent: Any = None, *, covariates: Any = None) -> pd.DataFrame:
        """The posterior probability of each state of a latent, for each row; NaN if it has no answer.

        See `log_prob` for the rest.
        """
        latent = self._latent(latent)
        data, design = self._rows(table, covariates)
        posterior = self._smoothed.infer(data.cells, design, [latent]).latents[0]
        posterior[:, ~has_answer(data)] = np.nan
        return pd.DataFrame(posterior.T, data.rows, self._states(latent))

    def predict(self, table: Any = None, latent: Any = None, *, covariates: Any = None) -> pd.Series:
        """The most probable state of a latent, for each row; -1 if it has no answer. See `log_prob`."""
        probabilities = self.predict_proba(table, latent, covariates=covariates)
        states = np.where(probabilities.iloc[:, 0].isna(), -1, probabilities.to_numpy().argmax(axis=1))
        latent = self._latent(latent)
        return pd.Series(self._by_name(states, latent), probabilities.index, name=latent)

    def annotate(self, adata: Any, key: str = "latentia") -> None:
        """Write `labels` into ``adata.obs[key]`` and `membership` into ``adata.obsm[key]``.

        Every other latent gets the same under ``<key>_<latent>``. States without names become "0", "1", .... Rows are
        matched by name, and those that were not fitted are NaN.
        """
        suffixes = {z: "" if z == self.structure.root else f"_{z}" for z in self.structure.latents}
        parts = {end: (self.predict(latent=z), self.predict_proba(latent=z)) for z, end in suffixes.items()}
        annotate(adata, key, parts, {})

    def simulate(
        self, n: int | None = None, *, covariates: Any = None, latents: bool = False, random_seed: Any = None
    ) -> pd.DataFrame:
        """Draw rows from the maximum likelihood tables.

        Parameters
        ----------
        n : int, optional
            How many. By default, as many as there were respondents, or one for each row of `covariates`.
        covariates : array or DataFrame, optional
            The new rows' covariates. By default they are drawn from those that were fitted.
        latents : bool
            Whether to add a column for each latent.

        Returns
        -------
        DataFrame
            In the table's own values. A binned measurement gets one value from within its bin.
        """
        table = simulate(self, n, covariates, latents, np.random.default_rng(random_seed))
        for latent in (self.state_names or ()) if latents else ():
            table[latent] = self._by_name(table[latent].to_numpy(), latent)
        return table

    @cached_property
    def _smoothed(self) -> Network:
        return self.network.smoothed(self.n_observations)

    def _by_name(self, states: np.ndarray, latent: Any) -> Any:
        names = (self.state_names or {}).get(latent)
        return states if names is None else pd.Categorical.from_codes(states, list(names))

    def _rows(self, table: Any, covariates: Any) -> tuple[Encoded, np.ndarray | None]:
        if table is None:
            table = self.data
        fitted = self.unsplit_data.encoding
        if isinstance(table, Encoded) and table is not self.data and table.encoding is not fitted:
            given = table.encoding
            same_values = given.categories == fitted.categories and np.array_equal(given.edges, fitted.edges)
            same_values &= given.unbinned == fitted.unbinned and given.counts == fitted.counts
            if not (same_values and given.columns.equals(fitted.columns)):
                raise ValueError(
                    "These rows were encoded differently from the fitted ones. Pass their raw values."
                )
        if table is self.data and covariates is None:
            return self.data, self._design
        table = self.unsplit_data if table is self.data else table
        check_same_width(table, fitted.columns, fitted.left_out)
        data = table if isinstance(table, Encoded) else fitted.apply(table)
        if self.covariates is None:
            if covariates is not None:
                raise ValueError("This model was fitted without covariates.")
            return data, None
        if covariates is None:
            covariates = self.covariates.within(table)
            if isinstance(table, pd.DataFrame):
                check_not_coded_missing(covariates, data.encoding.missing)
        design = self.covariates.apply(covariates, data.rows, has_answer(data))
        return self.groups.split(data, design) if self.groups else data, design
