"""Maximum likelihood for a given structure."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from latentia.core.checks import check_count
from latentia.core.threads import using_cores
from latentia.core.wording import some
from latentia.data.encoding import EncodingOptions
from latentia.data.groups import KnownGroups, as_first_covariate, free_items
from latentia.data.table import in_layer
from latentia.latent.covariance import candidates, only_diagonal
from latentia.latent.degeneracy import is_degenerate
from latentia.latent.dependent import check_dependent, joined, stated, stated_tables
from latentia.latent.engine import Engine, Run
from latentia.latent.invariance import fit_free_items
from latentia.latent.numbering import numbered
from latentia.latent.options import EMOptions
from latentia.latent.responses import Responses
from latentia.latent.restarts import run_restarts
from latentia.latent.result import LatentFit
from latentia.latent.separation import separating_terms, with_prior
from latentia.latent.spec import LatentSpec
from latentia.latent.structure import Structure, check_structure
from latentia.latent.ties import with_tied_items


def fit_latent_class(
    table: Any,
    classes: int = 3,
    *,
    weights: Any = None,
    sampling_weights: Any = None,
    strata: Any = None,
    clusters: Any = None,
    covariates: Any = None,
    groups: Any = None,
    invariant: bool | Collection[Any] = True,
    ordered: bool | Collection[Any] = False,
    dependent: Sequence[Sequence[Any]] | None = None,
    restarts: int = 20,
    tol: float = 1e-8,
    covariance: str | None = None,
    levels: int | None = None,
    kind: Any = None,
    missing: Any = None,
    layer: str | None = None,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> LatentFit:
    """Fit a latent class model: one latent, named "class", given which the items are independent.

    Parameters
    ----------
    table : DataFrame, array, DataArray, sparse matrix or AnnData
        Rows are respondents and columns are items. Rows with missing cells are kept; a row with no answer
        at all is no respondent.
    layer : str, optional
        The layer of an AnnData to take in place of its X.
    classes : int
        The number of classes.
    weights : array, Series or column label, optional
        How many respondents each row stands for, or the name of the column that says so. Fractions
        are taken as `sampling_weights`; whole numbers that cannot be a frequency table's counts are refused.
    sampling_weights : array, Series or column label, optional
        A survey's weights, on any scale, where each row is one respondent. They are scaled to add up to the
        number of respondents.
    strata, clusters : array, Series or column label, optional
        Each row's stratum, and its primary sampling unit within that stratum. They leave the estimates as they
        are. With `sampling_weights`, they set the standard errors and the information criteria.
    covariates : array, DataFrame or list of column labels, optional
        Predictors of the class, in a multinomial logit, or the names of the columns that hold them.
    groups : array, Series or column label, optional
        Each row's known group, such as its sex or country. Each group has class sizes of its own.
    invariant : bool or list
        With `groups`, the items on which a class answers alike in all groups: all, none, or these. Each other
        item gets a table for each group, named ``item[group]``.
    ordered : bool or list
        The items to fit as ordered leaves, which need one parameter per class beyond their overall
        frequencies. True takes the ordered categoricals and the binned measurements.
    dependent : list of tuples, optional
        Pairs or small sets of items that depend on each other within a class. Each set gets one free table over
        its joint levels, even if its items are `ordered`. Sets that share an item become one.
    restarts : int
        How many times EM is run from a random start.
    tol : float
        A run ends when a cycle of EM raises the total log likelihood by less than this.
    covariance : {"diagonal", "tied", "full"}, optional
        Of the normal items within a class: uncorrelated, one matrix for all classes, or one for each. By default,
        the one with the best BIC.
    levels : int, optional
        Cut each column of measurements into this many quantile bins. By default it is a normal item.
    kind : {"codes", "measurements", "counts"} or dict, optional
        What the numeric columns hold, in place of the guess. Counts are never guessed; they are negative binomial.
    missing : optional
        A value, such as -1 or 99, that stands for a missing cell.
    cores : int, optional
        How many cores the runs share. By default, all.
    random_seed : int or Generator, optional
        One seed gives one result on any number of cores.
    progressbar : bool

    Returns
    -------
    LatentFit

    References
    ----------
    Goodman, L. A. (1974). Exploratory latent structure analysis using both identifiable and unidentifiable
    models. Biometrika 61, 215-231.

    Dayton, C. M. and Macready, G. B. (1988). Concomitant-variable latent-class models. Journal of the American
    Statistical Association 83, 173-178.

    Examples
    --------
    >>> import latentia as lt
    >>> fit = lt.fit_latent_class(lt.datasets.carcinoma(), classes=3, random_seed=1)
    >>> round(fit.log_likelihood, 2), fit.n_parameters
    (-293.7, 23)
    """
    table = in_layer(table, layer)
    classes = check_count("classes", classes, 1)
    if groups is not None:
        table, covariates = as_first_covariate(table, groups, covariates, missing)
    elif invariant is not True:
        raise ValueError("invariant says which items are alike across groups, so it needs groups=.")
    beside = {"weights": weights, "sampling_weights": sampling_weights, "covariates": covariates}
    beside |= {"strata": strata, "clusters": clusters}
    responses = Responses.read(table, EncodingOptions(levels, kind, missing), ordered=ordered, **beside)
    name = "class"
    while name in responses.data.columns:
        name += "_"
    structure = Structure({name: classes}, dict.fromkeys(responses.data.columns.tolist(), (name,)))
    spec, options = _spec(responses, structure, dependent), EMOptions(restarts, tol, progressbar)
    if groups is None:
        return _fit(spec, options, covariance, cores, random_seed)
    return _fit_groups(spec, invariant, options, covariance, cores, np.random.default_rng(random_seed))


def fit_structure(
    table: Any,
    structure: Structure,
    *,
    weights: Any = None,
    sampling_weights: Any = None,
    strata: Any = None,
    clusters: Any = None,
    covariates: Any = None,
    ordered: bool | Collection[Any] = False,
    dependent: Sequence[Sequence[Any]] | None = None,
    restarts: int = 20,
    tol: float = 1e-8,
    covariance: str | None = None,
    levels: int | None = None,
    kind: Any = None,
    missing: Any = None,
    layer: str | None = None,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> LatentFit:
    """Fit the tables of a given structure, by EM with exact inference.

    Parameters
    ----------
    table : DataFrame, array, DataArray, sparse matrix or AnnData
        One column for each item of the structure.
    layer : str, optional
        The layer of an AnnData to take in place of its X.
    structure : Structure
    weights, sampling_weights, covariates, ordered, restarts, tol, covariance, levels, kind, missing, cores, random_seed
        As in `fit_latent_class`. Covariates act on the root.
    strata, clusters, dependent
        Likewise.
    progressbar : bool

    Returns
    -------
    LatentFit

    References
    ----------
    Zhang, N. L. (2004). Hierarchical latent class models for cluster analysis. Journal of Machine Learning
    Research 5, 697-723.
    """
    table = in_layer(table, layer)
    check_structure(structure)
    beside = {"weights": weights, "sampling_weights": sampling_weights, "covariates": covariates}
    beside |= {"strata": strata, "clusters": clusters}
    responses = Responses.read(table, EncodingOptions(levels, kind, missing), ordered=ordered, **beside)
    spec = _spec(with_tied_items(responses, structure), structure, dependent)
    return _fit(spec, EMOptions(restarts, tol, progressbar), covariance, cores, random_seed)


def _spec(responses: Responses, structure: Structure, dependent: Any) -> LatentSpec:
    sets = check_dependent(dependent, responses.data, structure)
    return LatentSpec(responses, joined(structure, sets, responses.data))


def _fit(
    spec: LatentSpec, options: EMOptions, covariance: str | None, cores: int | None, random_seed: Any
) -> LatentFit:
    responses, structure = spec.responses, spec.structure
    for latent, states in stated(structure).states.items():
        if states > responses.size:
            raise ValueError(
                f"There are more classes than rows: {latent!r} has {states:,} states for {responses.size:,.0f} rows."
            )
    rng, fits = np.random.default_rng(random_seed), []
    with using_cores(cores):
        for own in candidates(spec, covariance):
            engine = responses.engine(own.plan, own.leaves)
            runs = run_restarts(engine, options, rng)
            fits.append((is_degenerate(engine, runs[0]), as_fit(own, engine, runs)))
    return fits[0][1] if len(fits) == 1 else min(fits, key=lambda pair: (pair[0], pair[1].bic))[1]


def _fit_groups(
    spec: LatentSpec, invariant: Any, options: EMOptions, covariance: str | None, cores: int | None, rng: Any
) -> LatentFit:
    """The invariant model and then, from it, the one with free items. The groups are the spec's first covariate."""
    encoding, covariates = spec.responses.data.encoding, spec.responses.covariates
    assert covariates is not None
    groups = KnownGroups(covariates.columns[0], covariates.categories[0] or (), encoding)
    free = replace(groups, free=free_items(invariant, encoding.columns))
    if joined_items := [item for joint in spec.structure.joints for item in joint if item in free.free]:
        raise ValueError(
            f"Dependent items must be invariant across groups. List {some(joined_items)} in invariant=."
        )
    if free.free and spec.normal_blocks:
        covariance = only_diagonal(covariance, "are fitted with invariant=")
    fit = replace(_fit(spec, options, covariance, cores, rng), groups=groups)
    with using_cores(cores):
        return replace(as_fit(*fit_free_items(fit, free, options, rng)), groups=free) if free.free else fit


def as_fit(spec: LatentSpec, engine: Engine, runs: Sequence[Run]) -> LatentFit:
    """The result for the first of `runs`, which are ranked."""
    responses, structure = spec.responses, spec.structure
    best = runs[0]
    if separation := separating_terms(responses, engine, best):
        best = with_prior(responses, engine, best)
    tables = dict(zip(spec.nodes, engine.tables(best.parameters), strict=True))
    logit = None
    if responses.design is not None:
        coefficients = engine.coefficients(best.parameters)
        shares = softmax(responses.design @ coefficients, axis=1)
        tables[structure.root] = responses.frequencies @ shares / responses.size
        logit = responses.whitening @ coefficients
    data = responses.data
    ordinal = {*data.columns[data.encoding.ordered | data.encoding.is_unbinned], *responses.ordered}
    network = numbered(spec.network(tables, logit), ordinal)
    return LatentFit(
        structure=stated(structure),
        tables=stated_tables(structure, network.tables),
        dependent=tuple(map(tuple, structure.joints)),
        log_likelihood=float(best.log_likelihood),
        data=responses.data,
        weights=responses.weights,
        sampling_weights=responses.sampling_weights,
        units=responses.units,
        ordered=responses.ordered,
        covariates=responses.covariates,
        logit=network.logit,
        restart_log_likelihoods=np.array([run.log_likelihood for run in runs]),
        converged=bool(best.converged),
        separation=separation,
        covariance=spec.covariance,
    )
