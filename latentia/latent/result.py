"""What fitting a latent class, hierarchical latent class or latent structure model gives back."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import entr

from latentia.core.result import Result, Summary
from latentia.core.wording import some
from latentia.data.encoding import Encoded
from latentia.data.respondents import Covariates, check_not_coded_missing
from latentia.data.table import check_same_width
from latentia.data.weights import has_answer, row_frequencies
from latentia.latent import checks as latent_checks
from latentia.latent import pairs as latent_pairs
from latentia.latent import reading as latent_reading
from latentia.latent.network import Network
from latentia.latent.structure import Structure
from latentia.latent.summary import summarise
from latentia.latent.unrestricted import unrestricted_dimension
from latentia.latent.verdicts import judge_fit

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr
    from matplotlib.figure import Figure

    from latentia.diagnostics.diagnosis import Diagnosis

SAME_OPTIMUM = 0.01


@dataclass(frozen=True, eq=False, repr=False)
class LatentFit(Result):
    """A structure with its maximum likelihood tables.

    The states of each latent are numbered from 0, the largest first. Wherever a method takes `latent`, it
    means the root unless one is named.

    Attributes
    ----------
    structure : Structure
    tables : dict of ndarray
        For each node, its probabilities: one axis for each parent, then one for its own states or levels.
        With covariates, the root's table is its mean over the rows.
    log_likelihood : float
    data : Encoded
        The rows that were fitted.
    weights : ndarray or None
        How many respondents each row stands for.
    ordered : tuple
        The items that were fitted as ordered leaves.
    covariates : Covariates or None
    logit : ndarray or None
        Terms x root states: the log odds against state 0. `coefficients` has them with labels.
    restart_log_likelihoods : ndarray
        Where each run of EM ended, the best first.
    converged : bool
        Whether the best run met the tolerance.
    search_path : DataFrame or None
        After a structure search, each accepted move and the score that it led to.
    finished : bool
        False if a structure search was cut short by its time limit or by Ctrl-C.
    sampling_weights : ndarray or None
        The survey's weights, as given. `frequencies` has them scaled to the sample.
    separation : tuple of str
        The covariates' terms whose maximum likelihood coefficients are infinite. If there are any, the estimates
        are the mode under a weak prior, while `log_likelihood` is still the highest that EM reached.
    """

    structure: Structure
    tables: Mapping[Any, np.ndarray]
    log_likelihood: float
    data: Encoded
    weights: np.ndarray | None
    ordered: tuple[Any, ...]
    covariates: Covariates | None
    logit: np.ndarray | None
    restart_log_likelihoods: np.ndarray
    converged: bool
    search_path: pd.DataFrame | None = None
    finished: bool = True
    sampling_weights: np.ndarray | None = None
    separation: tuple[str, ...] = ()

    @property
    def levels(self) -> dict[Any, int]:
        """The number of levels of each item."""
        return dict(zip(self.data.columns.tolist(), self.data.encoding.n_levels.tolist(), strict=True))

    @cached_property
    def frequencies(self) -> np.ndarray:
        """What each row counts for: 1, its weight or its scaled sampling weight; 0 if it has no answer."""
        return row_frequencies(has_answer(self.data), self.weights, self.sampling_weights)

    @property
    def n_observations(self) -> float:
        """The number of respondents: the rows that have an answer, or the sum of their `weights`."""
        return round(float(self.frequencies.sum()), 6)

    @property
    def n_parameters(self) -> int:
        """The standard dimension, with the coefficients of any covariates."""
        slopes = 0 if self.logit is None else (self.logit.shape[0] - 1) * (self.logit.shape[1] - 1)
        return self.structure.dimension(self.levels, self.ordered) + slopes

    @property
    def aic(self) -> float:
        return -2 * self.log_likelihood + 2 * self.n_parameters

    @property
    def bic(self) -> float:
        """-2 log L + d ln N: lower is better."""
        return float(-2 * self.log_likelihood + self.n_parameters * np.log(self.n_observations))

    @cached_property
    def g_squared(self) -> float:
        """The deviance from one unrestricted table of the items, with any covariates averaged over.

        It is NaN where the missing cells can be filled in too many ways for that table to be fitted.
        """
        return latent_checks.g_squared(self._network, self.data.codes, self.frequencies)

    @cached_property
    def degrees_of_freedom(self) -> float:
        """Those of `g_squared`. The covariates' slopes do not count: they add nothing to the items' table."""
        observed = self.data.codes[self.frequencies > 0] >= 0
        unrestricted = unrestricted_dimension(observed, self.data.encoding.n_levels)
        return unrestricted - self.structure.dimension(self.levels, self.ordered)

    @property
    def entropy(self) -> float:
        """The root's relative entropy: 1 if every row's class is certain, 0 if all are equally likely."""
        return self._entropies[self.structure.root]

    @property
    def recurrences(self) -> int:
        """How many runs of EM ended within 0.01 of the best log likelihood."""
        return int((self.restart_log_likelihoods >= self.log_likelihood - SAME_OPTIMUM).sum())

    @property
    def coefficients(self) -> pd.DataFrame | None:
        """Each term's effect on the log odds of each state of the root against state 0."""
        if self.covariates is None:
            return None
        terms = pd.Index(self.covariates.terms, name="term")
        return pd.DataFrame(self.logit, terms, self._states(self.structure.root))

    @cached_property
    def identified(self) -> bool | None:
        """Whether the items' distribution fixes the tables, up to labels. None if too large to check."""
        return latent_checks.is_identified(self.structure, self.levels, self.ordered)

    def class_sizes(self, latent: Any = None) -> pd.Series:
        """The share of each state."""
        latent = self._latent(latent)
        return pd.Series(self._network.marginals[latent], self._states(latent), name="size")

    def empty_classes(self, latent: Any = None) -> list[int]:
        """The states that hold less than half a respondent."""
        return np.flatnonzero(self.class_sizes(latent) * self.n_observations < 0.5).tolist()

    def duplicate_classes(self, latent: Any = None) -> list[tuple[int, int]]:
        """The pairs of states that give every child of the latent the same probabilities, to 0.01."""
        return latent_checks.duplicates(self._network, self._latent(latent), self.empty_classes(latent))

    def profiles(self, latent: Any = None) -> pd.DataFrame:
        """The probability of each level of each item (rows) in each state of the latent (columns)."""
        latent = self._latent(latent)
        index = latent_reading.level_index(self.data.encoding)
        return pd.DataFrame(self._network.profiles(latent), index, self._states(latent))

    def defining_items(self, latent: Any = None) -> pd.Series:
        """Each item's mutual information with the latent, in nats, the greatest first."""
        information = self._network.item_information(self._latent(latent))
        series = pd.Series(information, self.data.columns, name="mutual information")
        return series.sort_values(ascending=False, kind="stable")

    def edges(self) -> pd.DataFrame:
        """Every arrow, with the mutual information between its ends, in nats."""
        return latent_reading.edges(self._network)

    def bivariate_residuals(self) -> pd.DataFrame:
        """For each pair of items, Pearson's chi-square against the model, per degree of freedom.

        Values well above 4 point to a dependence that the latents do not explain. The largest come first.
        Missing cells are filled with what the model expects of them.
        """
        return latent_pairs.bivariate_residuals(self)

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
        return pd.Series(self._smoothed.infer(data.codes, design).log_prob, data.rows, name="log_prob")

    def predict_proba(self, table: Any = None, latent: Any = None, *, covariates: Any = None) -> pd.DataFrame:
        """The posterior probability of each state of a latent, for each row; NaN if it has no answer.

        See `log_prob` for the rest.
        """
        latent = self._latent(latent)
        data, design = self._rows(table, covariates)
        posterior = self._smoothed.infer(data.codes, design, [latent]).latents[0]
        posterior[:, ~has_answer(data)] = np.nan
        return pd.DataFrame(posterior.T, data.rows, self._states(latent))

    def predict(self, table: Any = None, latent: Any = None, *, covariates: Any = None) -> pd.Series:
        """The most probable state of a latent, for each row; -1 if it has no answer. See `log_prob`."""
        probabilities = self.predict_proba(table, latent, covariates=covariates)
        states = np.where(probabilities[0].isna(), -1, probabilities.to_numpy().argmax(axis=1))
        return pd.Series(states, probabilities.index, name=self._latent(latent))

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
        return latent_reading.simulate(self, n, covariates, latents, np.random.default_rng(random_seed))

    @property
    def model(self) -> "pm.Model":
        """The PyMC model whose posterior `sample()` draws with its default prior: `build_model()`."""
        return self.build_model()

    def build_model(self, *, prior: float = 1.0) -> "pm.Model":
        """The PyMC model whose posterior ``sample(prior=prior)`` draws, with the states summed out."""
        from latentia.latent.spec import BayesianFit

        return BayesianFit(self, prior).model()

    def sample(
        self,
        draws: int = 1000,
        chains: int = 4,
        *,
        tune: int = 500,
        prior: float = 1.0,
        sweeps: int | None = None,
        init: str = "fit",
        target_accept: float = 0.8,
        log_likelihood: bool = True,
        cores: int | None = None,
        random_seed: Any = None,
        progressbar: bool = True,
    ) -> "xr.DataTree":
        """Draw from the posterior by collapsed Gibbs, or by NUTS with covariates or ordered leaves.

        Parameters
        ----------
        draws, chains, tune : int
        prior : float
            The Dirichlet pseudocount of every probability. ``build_model(prior=prior)`` is the model sampled.
        sweeps : int, optional
            Gibbs sweeps for each draw. By default, tuning chooses them from the autocorrelation, and
            sampling is repeated with more if the ESS falls short. A warning tells of any problem left.
        init : {"fit", "search"}
            A Gibbs chain starts near the fit, unless its search finds a clearly heavier mode; with "search",
            wherever its search ends, which disperses the chains.
        target_accept : float
            For NUTS.
        log_likelihood : bool
            Whether to keep each respondent's log likelihood, which `az.loo` needs.
        cores : int, optional
            By default, all. One seed gives the same draws on any number.

        Returns
        -------
        DataTree
            `posterior` holds ``<latent>_size`` and the tables ``p_<node>``, with the states of every draw
            numbered as in the fit. `membership` holds each row's posterior state probabilities.
        """
        from latentia.diagnostics.diagnosis import warn_of_problems
        from latentia.latent.posterior.sampling import sample_checked

        sampler = draws, chains, tune, prior, sweeps, init, target_accept
        idata, diagnosis = sample_checked(self, *sampler, log_likelihood, cores, random_seed, progressbar)
        warn_of_problems(diagnosis)
        return idata

    def diagnose(self, dispersed: bool | None = None) -> "Diagnosis":
        """Check that EM reached its maximum, that the model is identified, and that it fits.

        `dispersed` concerns chains, which a maximum likelihood fit lacks, so it has no effect.
        """
        from latentia.diagnostics.diagnosis import Diagnosis

        problems, notes = judge_fit(self)
        return Diagnosis(problems, tuple(notes))

    def summary(self) -> Summary:
        """The fit's figures, its classes or latents, and anything that is wrong with it."""
        return summarise(self)

    def plot(self) -> "Figure":
        """The profiles of a latent class model, or the graph of a model with several latents."""
        return self.plot_profiles() if len(self.structure.states) == 1 else self.plot_structure()

    def plot_structure(self) -> "Figure":
        """The graph, with each arrow as wide as the mutual information between its ends."""
        from latentia.plots.structure import plot_structure

        widths = {(parent, child): value for parent, child, value in self.edges().itertuples(index=False)}
        return plot_structure(self.structure.states, self.structure.parents, widths)

    def plot_profiles(
        self, latent: Any = None, *, items: int = 20, idata: "xr.DataTree | None" = None
    ) -> "Figure":
        """The level probabilities in each state of a latent, for the `items` items that say most of it.

        With the `idata` of `sample`, they are posterior means with intervals.
        """
        from latentia.latent.replicates import profile_draws
        from latentia.plots.checks import plot_profile_intervals
        from latentia.plots.latent import plot_profiles

        latent = self._latent(latent)
        chosen = self.data.columns.get_indexer(self.defining_items(latent).index[:items])
        profiles = self._network.profiles(latent) if idata is None else profile_draws(self, idata, latent)
        parts = np.split(profiles, self._network.level_starts[1:], axis=-2)
        shown = [(self.data.columns[j], self.data.encoding.level_names(j), parts[j]) for j in chosen]
        return (plot_profiles if idata is None else plot_profile_intervals)(shown, self.class_sizes(latent))

    def plot_predictive(self, idata: "xr.DataTree", *, random_seed: Any = None) -> "Figure":
        """A posterior predictive check, from the `idata` of `sample`: how strongly pairs of items go together."""
        from latentia.latent.replicates import pair_dependence
        from latentia.plots.checks import plot_pair_checks

        return plot_pair_checks(*pair_dependence(self, idata, np.random.default_rng(random_seed)))

    def plot_search(self) -> "Figure":
        """The score after each move of the structure search."""
        from latentia.plots.latent import plot_search

        if self.search_path is None:
            raise ValueError("This structure was given, not searched for. Use learn_structure.")
        return plot_search(self.search_path)

    @cached_property
    def _network(self) -> Network:
        return Network(self.structure, self.data.columns, self.tables, self.logit)

    @cached_property
    def _smoothed(self) -> Network:
        return self._network.smoothed(self.n_observations)

    @property
    def _design(self) -> np.ndarray | None:
        return self.covariates.design if self.covariates else None

    @cached_property
    def _entropies(self) -> dict[Any, float]:
        latents = self.structure.latents
        posteriors = self._network.infer(self.data.codes, self._design, latents).latents
        doubts = [
            entr(posterior).sum(axis=0) @ self.frequencies / self.n_observations for posterior in posteriors
        ]
        return {
            latent: float(1 - doubt / np.log(n)) if (n := self.structure.states[latent]) > 1 else 1.0
            for latent, doubt in zip(latents, doubts, strict=True)
        }

    def _latent(self, latent: Any) -> Any:
        if latent is not None and latent not in self.structure.states:
            raise ValueError(
                f"There is no latent {latent!r}. The latents are {some(self.structure.latents, 12)}."
            )
        return self.structure.root if latent is None else latent

    def _states(self, latent: Any) -> pd.Index:
        return pd.RangeIndex(self.structure.states[latent], name=latent)

    def _rows(self, table: Any, covariates: Any) -> tuple[Encoded, np.ndarray | None]:
        if table is None:
            table = self.data
        if isinstance(table, Encoded) and table.encoding is not self.data.encoding:
            latent_checks.check_same_encoding(table.encoding, self.data.encoding)
        check_same_width(table, self.data.encoding.columns, self.data.encoding.left_out)
        data = table if isinstance(table, Encoded) else self.data.encoding.apply(table)
        if self.covariates is None:
            if covariates is not None:
                raise ValueError("This model was fitted without covariates.")
            return data, None
        if covariates is None and table is self.data:
            return data, self._design
        if covariates is None:
            if not isinstance(table, pd.DataFrame) or not self.covariates.columns.isin(table.columns).all():
                raise ValueError(
                    f"The fit uses the covariates {some(self.covariates.columns)}: pass covariates=."
                )
            covariates = table[self.covariates.columns]
            check_not_coded_missing(covariates, data.encoding.missing)
        return data, self.covariates.apply(covariates, data.rows, has_answer(data))
