"""What fitting a latent class, hierarchical latent class or latent structure model gives back."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentia.core.result import Result, Summary
from latentia.core.threads import using_cores
from latentia.data.annotating import annotate
from latentia.data.encoding import Encoded
from latentia.data.respondents import check_not_coded_missing
from latentia.data.table import check_same_width
from latentia.data.weights import has_answer
from latentia.latent.estimate import LatentEstimate
from latentia.latent.item_groups import item_groups
from latentia.latent.network import Network
from latentia.latent.options import SamplerOptions
from latentia.latent.pairs import bivariate_residuals
from latentia.latent.replicates import pair_dependence, simulate
from latentia.latent.summary import summarise
from latentia.latent.survey.auxiliary import read_auxiliary
from latentia.latent.survey.estimates import chosen_lines, estimates, standardised
from latentia.latent.survey.naming import check_names, state_number, with_names
from latentia.latent.survey.outcomes import outcome
from latentia.latent.survey.predictors import predictors
from latentia.latent.survey.sandwich import Sandwich
from latentia.latent.verdicts import judge_fit, model_problems

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr
    from matplotlib.figure import Figure

    from latentia.diagnostics.diagnosis import Diagnosis


PLOTTED_ITEMS = 20  # More would crowd one panel.
PLOTTED_DRAWS = 400  # More would steady the ends of the intervals, but each takes a pass of inference.


@dataclass(frozen=True, eq=False, repr=False)
class LatentFit(LatentEstimate, Result):
    """A structure with its maximum likelihood tables.

    The states of each latent are numbered from 0: from low to high if at least half of its items are ordered or
    measured, and otherwise the largest first. Wherever a method takes `latent`, it means the root unless one is named.

    Attributes
    ----------
    structure : Structure
    tables : dict of ndarray
        For each node, its probabilities: one axis for each parent, then one for its own states or levels.
        With covariates, the root's table is its mean over the rows. On that last axis a count item has its mean
        and dispersion, and a normal item its mean and sd. With a tied or full covariance, that is its sd given the
        items before it, and the rest of its row of the Cholesky factor follows; see `covariances`.
    log_likelihood : float
    data : Encoded
        The rows that were fitted.
    weights : ndarray or None
        How many respondents each row stands for.
    ordered : tuple
        The items that were fitted as ordered leaves.
    dependent : tuple of tuples
        The sets of items that depend on each other within a class. ``tables[set]`` has an axis for the parent and
        one for each item; the items' own tables are its margins.
    covariates : Covariates or None
    groups : KnownGroups or None
        With `groups=`, their `name` and `labels`, and the items that are `free` across them.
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
    units : Units or None
        The survey's strata and clusters, numbered.
    state_names : dict or None
        For some latents, the names that `named` gave their states.
    covariance : str
        Of the normal items under one latent: "diagonal", "tied" or "full".
    separation : tuple of str
        The covariates' terms whose maximum likelihood coefficients are infinite, or nearly so. If there are any,
        the estimates are the mode under a weak prior, while `log_likelihood` is still the highest that EM reached.
    """

    @property
    def labels(self) -> pd.Series:
        """Each row's most probable state of the root, or -1 if it has no answer: `predict()`."""
        return self.predict()

    @property
    def membership(self) -> pd.DataFrame:
        """Each row's probability of each state of the root: `predict_proba()`."""
        return self.predict_proba()

    def bivariate_residuals(self) -> pd.DataFrame:
        """For each pair of items, Pearson's chi-square against the model, per degree of freedom.

        Values well above 4 point to a dependence that the latents do not explain. The largest come first.
        Missing cells are filled with what the model expects of them.
        """
        return bivariate_residuals(self)

    def item_groups(self, n: int | None = None) -> pd.Series:
        """Cut the structure into `n` groups of items; by default, one for each latent that has items.

        An item goes with the parent that says most of it. The latents that depend most on each other are then
        joined, by Ward's method, until `n` groups are left. Groups are numbered in the order of the columns,
        and an item that is unrelated to all others gets -1.
        """
        return item_groups(self, n)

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

    def named(self, names: Any, latent: Any = None) -> "LatentFit":
        """The same fit with names for a latent's states, which its tables, plots, draws and saved file then use.

        `names` lists them in the states' order, or maps some states to their names. `labels` and `predict` then
        give a categorical, which is missing where a row has no answer.
        """
        latent = self._latent(latent)
        own = {latent: check_names(names, self._states(latent))}
        return replace(self, state_names={**(self.state_names or {}), **own})

    def estimates(self, level: float = 0.95, *, latent: Any = None) -> pd.DataFrame:
        """Sizes, profiles and coefficients, with standard errors and intervals that follow the survey's design.

        Returns
        -------
        DataFrame
            `quantity` is "size", "group size", "probability" (of an `item`'s `level`), "mean" or "sd" (of a normal
            or count `item`), "transition" (to the state `level` of the child latent `item`) or "coefficient" (the
            log odds against the first state, for the term `item`). The other columns are `state`, `estimate`, `se`,
            `low` and `high`. A probability's interval stays between 0 and 1, and has a width even at an estimate of
            0 or 1.
        """
        return estimates(self, self._sandwich, self._latent(latent), level)

    def predictors(
        self,
        covariates: Any,
        *,
        reference: Any = 0,
        level: float = 0.95,
        latent: Any = None,
        missing: Any = None,
    ) -> pd.DataFrame:
        """A multinomial logit of the class on covariates, which holds the classes fixed: the two-step method.

        Parameters
        ----------
        covariates : DataFrame, Series or array
            Numbers enter as they are; texts and categoricals are set against their first category. A row that
            lacks any is left out of the logit, and still informs the classes.
        reference : int or str
            The state against which the odds are taken.
        level : float
            Of the intervals. They allow for uncertain classes, estimated profiles and the survey's design.
        missing : optional
            A value, or several, that stands for a missing covariate.

        Returns
        -------
        DataFrame
            For each `term` and `state`: `odds_ratio`, `low`, `high`, `log_odds` with its `se`, and the `p_value`
            of a ratio of 1. `p_equal` tests that the term has that ratio in all states. `n` counts the respondents
            who were used, and `missing` the rest.
        """
        latent, frame = self._latent(latent), read_auxiliary(self, covariates, "covariates", missing)
        return predictors(
            self, self._sandwich, frame, latent, state_number(reference, self._states(latent)), level
        )

    def outcomes(
        self, values: Any, *, level: float = 0.95, latent: Any = None, missing: Any = None
    ) -> pd.DataFrame:
        """Each outcome's mean or shares by class, which holds the classes fixed: the BCH method.

        Parameters
        ----------
        values : DataFrame, Series or array
            Numbers get a mean, and texts, booleans and categoricals a share of each level. A row that lacks an
            outcome is left out for that one, and still informs the classes.
        level, missing
            As for `predictors`.

        Returns
        -------
        DataFrame
            For each `outcome`, `state` and `level`: `estimate`, `se`, `low` and `high`. `p_equal` tests that the
            outcome is alike in all states. `n` counts the respondents who have it, and `missing` the rest.
        """
        latent, frame = self._latent(latent), read_auxiliary(self, values, "values", missing)
        parts = [outcome(self, self._sandwich, column, latent, level) for _, column in frame.items()]
        return pd.concat(parts, ignore_index=True)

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

    @property
    def model(self) -> "pm.Model":
        """The PyMC model whose posterior `sample()` draws with its default prior: `build_model()`."""
        return self.build_model()

    def build_model(self, *, prior: float | Mapping[Any, Any] = 1.0) -> "pm.Model":
        """The PyMC model whose posterior ``sample(prior=prior)`` draws, with the states summed out."""
        from latentia.models.latent_spec import build_model

        return build_model(replace(self.spec, prior=prior))

    def sample(
        self,
        draws: int = 1000,
        chains: int = 4,
        *,
        tune: int = 500,
        prior: float | Mapping[Any, Any] = 1.0,
        sweeps: int | None = None,
        init: str = "fit",
        target_accept: float = 0.8,
        log_likelihood: bool = True,
        cores: int | None = None,
        random_seed: Any = None,
        progressbar: bool = True,
    ) -> "xr.DataTree":
        """Draw from the posterior by collapsed Gibbs, or by NUTS where the priors are not conjugate.

        NUTS takes covariates, ordered leaves, tied tables, counts, and normal items that are correlated.

        With sampling weights, strata or clusters, the draws are widened to follow the design, and have no
        log likelihood for LOO.

        Parameters
        ----------
        draws, chains, tune : int
        prior : float or mapping
            The Dirichlet pseudocount of every probability or, for some nodes, an array that broadcasts to the table,
            [parent states..., level]; the others get 1. States that it tells apart are numbered as it has them.
            ``build_model(prior=prior)`` is the model sampled.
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
            A normal or count item has ``mean_<item>`` and the parameters of its spread in the place of a table.
            Its attributes carry what `diagnose` finds wrong with the model itself.
        """
        from latentia.diagnostics.diagnosis import warn_of_problems
        from latentia.latent.posterior.relabelling import numbered_by_prior
        from latentia.latent.posterior.sampling import sample_checked
        from latentia.latent.survey.posterior import sample_survey

        options = SamplerOptions(
            draws, chains, tune, sweeps, init, target_accept, log_likelihood, progressbar
        )
        spec, rng = replace(self.spec, prior=prior), np.random.default_rng(random_seed)
        with using_cores(cores):
            if spec.responses.is_survey:
                idata, diagnosis = sample_survey(self, spec, options, rng)
            else:
                idata, diagnosis = sample_checked(spec, self.network, options, rng)
            idata.attrs["model_problems"] = json.dumps(model_problems(self))
        warn_of_problems(diagnosis)
        return with_names(idata, self, numbered_by_prior(spec, self.network)) if self.state_names else idata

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

        With the `idata` of `sample`, they are posterior means with intervals. Normal and count items show
        their means and standard deviations.
        """
        from latentia.latent.posterior.trace import drawn_networks
        from latentia.latent.survey.posterior import sampled_spec
        from latentia.plots.checks import plot_profile_intervals
        from latentia.plots.latent import plot_profiles
        from latentia.plots.measured import plot_mixed_profiles

        latent = self._latent(latent)
        chosen = self.data.columns.get_indexer(self.defining_items(latent).index[:items])
        if idata is None:
            profiles = self.network.profiles(latent)
        else:
            networks = drawn_networks(sampled_spec(self.spec), idata, PLOTTED_DRAWS)
            profiles = np.array([network.profiles(latent) for network in networks])
        names, is_unbinned = self.profile_names, self.data.encoding.is_unbinned
        parts = np.split(profiles, np.cumsum(list(map(len, names)))[:-1], axis=-2)
        shown = [(self.data.columns[j], names[j], parts[j]) for j in chosen]
        if is_unbinned[chosen].any():
            return plot_mixed_profiles(shown, is_unbinned[chosen], self.class_sizes(latent))
        return (plot_profiles if idata is None else plot_profile_intervals)(shown, self.class_sizes(latent))

    def plot_estimates(self, levels: Any = None, *, level: float = 0.95, latent: Any = None) -> "Figure":
        """The figure that journals print: one line for each class across the items, with intervals.

        `levels` maps the items to show, in order, to a level or a list of levels. By default, the 20 items that say
        most of the latent are shown, a binary item by its last level and any other by all its levels.
        The means of normal and count items are shown as standard scores.
        """
        from latentia.plots.latent import plot_estimates

        table, telling = (
            self.estimates(level, latent=latent),
            self.defining_items(latent).index[:PLOTTED_ITEMS],
        )
        return plot_estimates(
            standardised(chosen_lines(table, levels, telling), self), self.class_sizes(latent), level
        )

    def plot_predictive(self, idata: "xr.DataTree", *, random_seed: Any = None) -> "Figure":
        """A posterior predictive check, from the `idata` of `sample`: how strongly pairs of items go together."""
        from latentia.plots.checks import plot_pair_checks

        return plot_pair_checks(*pair_dependence(self, idata, np.random.default_rng(random_seed)))

    def plot_search(self) -> "Figure":
        """The score after each move of the structure search."""
        from latentia.plots.latent import plot_search

        if self.search_path is None:
            raise ValueError("This structure was given, not searched for. Use learn_structure.")
        return plot_search(self.search_path)

    @cached_property
    def _smoothed(self) -> Network:
        return self.network.smoothed(self.n_observations)

    @cached_property
    def _sandwich(self) -> Sandwich:
        return Sandwich.at_maximum(self)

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
