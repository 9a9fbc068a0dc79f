"""Maximum likelihood for a given structure."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from scipy.special import softmax

from latentia.core.checks import check_count, check_positive
from latentia.latent.engine import Engine, Run
from latentia.latent.network import Network
from latentia.latent.restarts import run_restarts
from latentia.latent.result import LatentFit
from latentia.latent.sample import Sample, prepare
from latentia.latent.separation import separating_terms, with_prior
from latentia.latent.structure import Structure, check_structure


def fit_latent_class(
    table: Any,
    classes: int = 3,
    *,
    weights: Any = None,
    sampling_weights: Any = None,
    covariates: Any = None,
    ordered: bool | Collection[Any] = False,
    restarts: int = 20,
    tol: float = 1e-8,
    levels: int = 3,
    kind: Any = None,
    missing: Any = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> LatentFit:
    """Fit a latent class model: one latent, named "class", given which the items are independent.

    Parameters
    ----------
    table : DataFrame, array, DataArray, sparse matrix or AnnData
        Rows are respondents and columns are items. Rows with missing cells are kept; a row with no answer
        at all is no respondent.
    classes : int
        The number of classes.
    weights : array, Series or column label, optional
        How many respondents each row stands for, or the name of the column that says so. Fractions
        are taken as `sampling_weights`; whole numbers that cannot be a frequency table's counts are refused.
    sampling_weights : array, Series or column label, optional
        A survey's weights, on any scale, where each row is one respondent. They are scaled to add up to the
        number of respondents.
    covariates : array, DataFrame or list of column labels, optional
        Predictors of the class, in a multinomial logit, or the names of the columns that hold them.
    ordered : bool or list
        The items to fit as ordered leaves, which need one parameter per class beyond their overall
        frequencies. True takes the ordered categoricals and the binned measurements.
    restarts : int
        How many times EM is run from a random start. The runs share all cores.
    tol : float
        A run ends when a cycle of EM raises the total log likelihood by less than this.
    levels : int
        The number of quantile bins for a column of measurements.
    kind : {"codes", "measurements"} or dict, optional
        What the numeric columns hold, in place of the guess.
    missing : optional
        A value, such as -1 or 99, that stands for a missing cell.
    random_seed : int or Generator, optional
        One seed gives one result on any number of cores.
    progressbar : bool

    Returns
    -------
    LatentFit

    Examples
    --------
    >>> import latentia as lt
    >>> fit = lt.fit_latent_class(lt.datasets.carcinoma(), classes=3, random_seed=1)
    >>> round(fit.log_likelihood, 2), fit.n_parameters
    (-293.7, 23)
    """
    classes = check_count("classes", classes, 1)
    sample = prepare(
        table, weights, covariates, ordered, sampling_weights, levels=levels, kind=kind, missing=missing
    )
    name = "class"
    while name in sample.data.columns:
        name += "_"
    structure = Structure({name: classes}, dict.fromkeys(sample.data.columns.tolist(), (name,)))
    return _fit(sample, structure, restarts, tol, random_seed, progressbar)


def fit_structure(
    table: Any,
    structure: Structure,
    *,
    weights: Any = None,
    sampling_weights: Any = None,
    covariates: Any = None,
    ordered: bool | Collection[Any] = False,
    restarts: int = 20,
    tol: float = 1e-8,
    levels: int = 3,
    kind: Any = None,
    missing: Any = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> LatentFit:
    """Fit the tables of a given structure, by EM with exact inference.

    Parameters
    ----------
    table : DataFrame, array, DataArray, sparse matrix or AnnData
        One column for each item of the structure.
    structure : Structure
    weights, sampling_weights, covariates, ordered, restarts, tol, levels, kind, missing, random_seed, progressbar
        As in `fit_latent_class`. Covariates act on the root.

    Returns
    -------
    LatentFit
    """
    check_structure(structure)
    sample = prepare(
        table, weights, covariates, ordered, sampling_weights, levels=levels, kind=kind, missing=missing
    )
    return _fit(sample, structure, restarts, tol, random_seed, progressbar)


def _fit(
    sample: Sample, structure: Structure, restarts: int, tol: float, random_seed: Any, progressbar: bool
) -> LatentFit:
    restarts = check_count("restarts", restarts, 1)
    check_positive("tol", tol)
    for latent, states in structure.states.items():
        if states > sample.size:
            raise ValueError(
                f"There are more classes than rows: {latent!r} has {states:,} states for {sample.size:,.0f} rows."
            )
    engine = sample.engine(structure.plan(sample.data.columns.tolist()))
    runs = run_restarts(engine, restarts, tol, np.random.default_rng(random_seed), progressbar)
    return as_fit(sample, structure, engine, runs)


def as_fit(sample: Sample, structure: Structure, engine: Engine, runs: Sequence[Run]) -> LatentFit:
    """The result for the best of `runs`."""
    runs = sorted(runs, key=lambda run: -run.log_likelihood)
    best, columns = runs[0], sample.data.columns
    if separation := separating_terms(sample, engine, best):
        best = with_prior(sample, engine, best)
    tables = dict(zip((*structure.latents, *columns.tolist()), engine.tables(best.parameters), strict=True))
    logit = None
    if sample.design is not None:
        coefficients = engine.coefficients(best.parameters)
        tables[structure.root] = (
            sample.frequencies @ softmax(sample.design @ coefficients, axis=1) / sample.size
        )
        logit = sample.whitening @ coefficients
    network = Network(structure, columns, tables, logit).sorted_by_size()
    return LatentFit(
        structure=structure,
        tables=network.tables,
        log_likelihood=float(best.log_likelihood),
        data=sample.data,
        weights=sample.weights,
        sampling_weights=sample.sampling_weights,
        ordered=sample.ordered,
        covariates=sample.covariates,
        logit=network.logit,
        restart_log_likelihoods=np.array([run.log_likelihood for run in runs]),
        converged=bool(best.converged),
        separation=separation,
    )
