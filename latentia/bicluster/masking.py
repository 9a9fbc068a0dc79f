"""Find biclusters one after another, masking the rows of each (Sheng, Moreau and De Moor 2003)."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from latentia.bicluster.found import FoundBicluster
from latentia.bicluster.kernels.draws import Assignment
from latentia.bicluster.kernels.label_prior import label_prior
from latentia.bicluster.likelihoods import choose_likelihood
from latentia.bicluster.modes import best_mode
from latentia.bicluster.options import LEAST_BAYES_FACTOR, ChainOptions
from latentia.bicluster.reporting import checked, found_biclusters
from latentia.bicluster.result import BiclusterResult
from latentia.bicluster.spec import BiclusterSpec
from latentia.bicluster.table import RATE_PRIOR, BiclusterTable
from latentia.core.checks import check_count
from latentia.core.limits import check_trace
from latentia.core.progress import Bar, progress_bar
from latentia.core.threads import using_cores
from latentia.core.wording import Argument, Message, input_error, some
from latentia.data.encoding import EncodingOptions, Kind

QUERY_CHANCE = 0.9  # high enough to hold a small bicluster, and low enough for a wrong row to drop out


def find_biclusters(
    table: Any,
    levels: int = 3,
    background: Literal["totals", "column", "shared"] = "totals",
    max_biclusters: int | None = None,
    query: Iterable[Hashable] | None = None,
    threshold: float = 0.5,
    random_seed: Any = None,
    progressbar: bool = True,
    *,
    likelihood: Literal["categorical", "normal"] = "categorical",
    kind: Kind | Mapping[Hashable, Kind] | None = None,
    missing: Any = None,
    pattern_prior: Any = None,
    background_prior: Any = None,
    chains: int = 4,
    draws: int = 500,
    starts: int = 256,
    cores: int | None = None,
) -> BiclusterResult:
    """Find groups of rows that behave alike on some of the columns.

    Each round searches from many starts, samples the best bicluster with several chains, and masks its rows. The
    rounds stop when the Bayes factor against no bicluster falls below 20. Finding none is an ordinary result.

    Parameters
    ----------
    table : DataFrame, 2-D array, DataArray, sparse matrix or AnnData
        Rows are what gets grouped, and join one bicluster at most; columns may join several. Pass the transpose
        for the other orientation.
    levels : int
        Quantile bins for each column of measurements.
    background : {"totals", "column", "shared"}
        See `Bicluster`. Only "totals" is calibrated whatever the columns' distributions. "shared" gives the
        paper's model and masking.
    max_biclusters : int, optional
    query : list of row labels, optional
        Find only the bicluster around these rows, each of which has a prior probability of 0.9. One that does not
        fit drops out; unless more than half stay in, in a bicluster of at most 70% of the rows, nothing is found.
    threshold : float
        Members are the rows and columns whose probability is above this.
    likelihood : {"categorical", "normal"}
        "normal" does no binning: it looks for shifts in the columns' normal scores.
    kind : {"codes", "measurements"} or dict by column, optional
        Overrides the guess, which is codes where the whole matrix holds at most 12 distinct whole numbers.
    missing : value or list, optional
        What marks a missing cell, besides NaN.
    pattern_prior, background_prior : float or array, optional
        Pseudocounts; see `Bicluster`.
    chains, draws : int
        For each bicluster. If the ESS of its size falls short of 400, the chains run on, within a bound, and are
        thinned back to `draws`. A warning gives the verdict of `diagnose` if it finds a problem.
    starts : int
        Climbs in each round's search. More can find a weaker bicluster in a large table.
    cores : int, optional
        By default, all. One seed gives one result on any number.

    References
    ----------
    Sheng, Moreau and De Moor (2003), Biclustering microarray data by Gibbs sampling, Bioinformatics 19.

    Examples
    --------
    >>> import latentia as lt
    >>> planted = lt.datasets.planted_biclusters((200, 40), [(40, 12)], random_seed=1)
    >>> found = lt.find_biclusters(planted.table, random_seed=1)
    >>> len(found)
    1
    """
    encoding, options = (
        EncodingOptions(levels, kind, missing),
        ChainOptions(threshold, chains, draws, starts),
    )
    priors = {"pattern_prior": pattern_prior, "background_prior": background_prior}
    most = None if max_biclusters is None else check_count("max_biclusters", max_biclusters)
    with using_cores(cores), progress_bar("Searching", show=progressbar) as bar:
        source = BiclusterTable.read(table, choose_likelihood(likelihood, background), priors, encoding)
        wanted = None if query is None else _query_positions(query, source.data.rows)
        check_trace(float(chains) * draws * sum(source.values.shape))
        found, reason = _mask_in_turn(source, wanted, most, options, np.random.default_rng(random_seed), bar)
    settings = {
        "analysis": "find_biclusters",
        "background": background,
        "likelihood": likelihood,
        "max_biclusters": most,
        "query": None if wanted is None else source.data.rows[wanted].tolist(),
        **vars(encoding),
        **priors,
        **asdict(options),
    }
    return checked(BiclusterResult(source.data, tuple(found), settings, (reason, source.describe())))


def first_round(result: BiclusterResult) -> tuple[BiclusterSpec, list[Assignment]] | None:
    """The model of one bicluster in the whole table, and each bicluster found as labels for it.

    None for a query or a joint fit, whose traces hold their one model, and for measurements, which are not kept.
    """
    settings, data = result.settings, result.data
    if settings["analysis"] != "find_biclusters" or settings["query"] is not None:
        return None
    if (likelihood := choose_likelihood(settings["likelihood"], settings["background"])).measured:
        return None
    priors = {name: settings[name] for name in likelihood.parameters}
    if (spec := BiclusterTable.of(data, likelihood, data.codes, priors).spec()) is None:
        return None
    rows, columns = (
        result.rows_[:, None, spec.rows.positions],
        result.columns_[:, None, spec.columns.positions],
    )
    return spec.at_purity(result[0].spec.purity if len(result) else 1), list(map(Assignment, rows, columns))


def _mask_in_turn(
    table: BiclusterTable,
    query: np.ndarray | None,
    most: int | None,
    options: ChainOptions,
    rng: np.random.Generator,
    bar: Bar,
) -> tuple[list[FoundBicluster], str]:
    """The biclusters, and why there are no more."""
    found: list[FoundBicluster] = []
    masked = np.zeros(len(table.values), dtype=bool)
    while len(found) != most:
        bar.describe(f"Searching for bicluster {len(found)} among {(~masked).sum():,} rows")
        sought = "further bicluster" if found else "bicluster"
        if (spec := table.spec(masked)) is None:
            return found, "Too few rows, or varying columns, are left for a bicluster."
        if (
            mode := best_mode(table.purities(spec if query is None else _around(query, spec)), rng, options)
        ) is None:
            return found, f"No {sought} has a Bayes factor of {LEAST_BAYES_FACTOR} or more."
        mode.sample(options.draws)
        members = spec.rows.positions[mode.probability.rows[0] > options.threshold]
        masked[members] = True
        if len(members) == 1 and query is not None:
            return found, "No other row resembles the query."
        if len(members) == 1:  # an odd row is no group, but would hide the groups behind it
            continue
        if not (
            new := found_biclusters(
                table, mode, [mode.log_bayes_factor], options.threshold, rivals=mode.rivals
            )
        ):
            threshold = Argument("threshold", options.threshold)
            return found, Message(f"A {sought} is likely, but has no row or no column above ", threshold, ".")
        found += new
        if query is not None:
            return found, "This is the bicluster around the query."
    return found, Message("The search stopped at ", Argument("max_biclusters", most), ".")


def _around(query: np.ndarray, spec: BiclusterSpec) -> BiclusterSpec:
    """A query reaches biclusters so small that chance columns would blur them, so its columns are held dearer."""
    if (empty := np.setdiff1d(query, spec.rows.positions)).size:
        raise input_error(
            Argument("query"), f" names rows with no informative cell: {some(spec.rows.names[empty])}."
        )
    is_named, width = np.isin(spec.rows.positions, query), spec.observed.shape[1]
    row_prior = label_prior(np.where(is_named, QUERY_CHANCE, np.nan), *RATE_PRIOR)
    column_prior = label_prior(np.full(width, np.nan), RATE_PRIOR[0], width)
    return replace(spec, query=np.flatnonzero(is_named)).with_priors(row_prior, column_prior)


def _query_positions(query: Any, rows: pd.Index) -> np.ndarray:
    labels = pd.Index(list(query) if pd.api.types.is_list_like(query) else [query]).unique()
    if labels.empty:
        raise input_error(
            Argument("query"), " is empty. Give the labels of the rows to search around, or leave it out."
        )
    positions = rows.get_indexer(labels)
    if (positions < 0).any():
        raise input_error(
            Argument("query"), f" names rows that the table lacks: {some(labels[positions < 0])}."
        )
    return positions
