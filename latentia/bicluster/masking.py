"""Find biclusters one after another, masking the rows of each (Sheng, Moreau and De Moor 2003)."""

import numbers
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from latentia.bicluster.likelihoods.levels import Background
from latentia.bicluster.modes import LEAST_BAYES_FACTOR, best_mode
from latentia.bicluster.parameters import single_kind
from latentia.bicluster.reporting import checked, found_biclusters, trace_tree
from latentia.bicluster.result import BiclusterResult, FoundBicluster
from latentia.bicluster.table import bicluster_table
from latentia.core.checks import check_count
from latentia.core.limits import check_trace
from latentia.core.progress import progress_bar
from latentia.core.wording import some
from latentia.data.encoding import Kind


def find_biclusters(
    table: Any,
    levels: int = 3,
    background: Background = "totals",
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

    Examples
    --------
    >>> import latentia as lt
    >>> planted = lt.datasets.planted_biclusters((200, 40), [(40, 12)], random_seed=1)
    >>> found = lt.find_biclusters(planted.table, random_seed=1)
    >>> len(found)
    1
    """
    encoding = {"levels": levels, "kind": kind, "missing": missing}
    priors = {"pattern_prior": pattern_prior, "background_prior": background_prior}
    effort = check_effort(threshold, chains=chains, draws=draws, starts=starts)
    most = None if max_biclusters is None else check_count("max_biclusters", max_biclusters)
    source = bicluster_table(table, single_kind(likelihood, background), priors, encoding)
    wanted = None if query is None else _query_positions(query, source.data.rows)
    check_trace(float(chains) * draws * sum(source.values.shape))

    rng, masked = np.random.default_rng(random_seed), np.zeros(len(source.data.rows), dtype=bool)
    found: list[FoundBicluster] = []
    stop = f"No {'further ' * (wanted is None)}bicluster has a Bayes factor of {LEAST_BAYES_FACTOR} or more."
    with progress_bar("Searching", show=progressbar) as bar:
        while len(found) != (most if wanted is None else 1):
            bar.describe(f"Searching for bicluster {len(found)} among {(~masked).sum():,} rows")
            if (part := source.part(masked)) is None:
                stop = "Too few rows, or varying columns, are left for a bicluster."
                break
            if wanted is not None:
                if (empty := np.setdiff1d(wanted, part.rows)).size:
                    raise ValueError(
                        f"query names rows with no informative cell: {some(source.data.rows[empty])}."
                    )
                part = part.with_query(wanted)
            targets = part.targets()
            if (mode := best_mode(targets, rng, **effort)) is None:
                break
            purity = part.purities[[target is mode.chains[0].target for target in targets].index(True)]
            part = part.at_purity(purity)
            null_log_density = part.target()[1]
            sweeps = mode.sample_on()
            members = part.rows[mode.row_probability > threshold]
            if len(members) == 1 and wanted is not None:
                stop = "No other row resembles the query."
                break
            if len(members) == 1:  # an odd row is no group, but would hide the groups behind it
                masked[members] = True
                continue
            traces = [chain.draws for chain in mode.chains]
            idata = trace_tree(
                source, part, traces, null_log_density, rivals=mode.rivals, sweeps=sweeps, purity=purity
            )
            chances = mode.row_probability[None], mode.column_probability[None]
            if not (
                new := found_biclusters(source, part, *chances, [mode.log_bayes_factor], threshold, idata)
            ):
                stop = (
                    f"A further bicluster is likely, but has no row or no column above threshold={threshold}."
                )
                break
            found += new
            masked[members] = True
        else:
            stop = (
                f"The search stopped at max_biclusters={most}."
                if wanted is None
                else "This is the bicluster around the query."
            )
    settings: dict[str, Any] = {
        "analysis": "find_biclusters",
        "background": background,
        "likelihood": likelihood,
    }
    settings |= {
        "max_biclusters": most,
        "query": None if wanted is None else source.data.rows[wanted].tolist(),
    }
    settings |= {"threshold": threshold, **encoding, **priors, **effort}
    stop = stop if found else stop.replace("further ", "")
    return checked(BiclusterResult(source.data, tuple(found), settings, (stop, source.describe())))


def check_effort(threshold: Any, **counts: Any) -> dict[str, Any]:
    if not (isinstance(threshold, numbers.Real) and 0 < float(threshold) < 1):
        raise ValueError(f"threshold must be a probability between 0 and 1; got {threshold!r}.")
    return {name: check_count(name, count, 10 if name == "draws" else 1) for name, count in counts.items()}


def _query_positions(query: Any, rows: pd.Index) -> np.ndarray:
    labels = pd.Index(list(query) if pd.api.types.is_list_like(query) else [query]).unique()
    if labels.empty:
        raise ValueError("query is empty. Give the labels of the rows to search around, or leave it out.")
    positions = rows.get_indexer(labels)
    if (positions < 0).any():
        raise ValueError(f"query names rows that the table lacks: {some(labels[positions < 0])}.")
    return positions
