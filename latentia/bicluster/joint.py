"""Sample several biclusters together."""

import math
from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any, Literal

import numpy as np

from latentia.bicluster.background import joint_target, on_background, without_background
from latentia.bicluster.chain.single import mean_log_bayes_factor
from latentia.bicluster.joint_chains import Labels, Search, own_search, sample_jointly
from latentia.bicluster.layouts import Layout
from latentia.bicluster.masking import check_effort
from latentia.bicluster.parameters import single_kind
from latentia.bicluster.reporting import checked, found_biclusters, trace_tree
from latentia.bicluster.result import BiclusterResult, FoundBicluster
from latentia.bicluster.table import BiclusterTable, Part, bicluster_table
from latentia.core.checks import check_choice, check_count
from latentia.core.limits import MAX_BICLUSTERS, MAX_NORMAL_CELLS, check_bicluster_cells, check_trace
from latentia.core.progress import progress_bar
from latentia.data.encoding import Encoding, Kind, encode
from latentia.data.table import BLOCK_CELLS, Table, as_table

MOST_INFERRED = 20
LEAST_SOUGHT = 8


def fit_biclusters(
    table: Any,
    biclusters: int | None = None,
    overlap: bool = False,
    likelihood: Literal["categorical", "normal"] | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
    *,
    unassigned: bool | None = None,
    threshold: float = 0.5,
    levels: int = 3,
    kind: Kind | Mapping[Hashable, Kind] | None = None,
    missing: Any = None,
    pattern_prior: Any = None,
    chains: int = 4,
    draws: int = 250,
    starts: int = 256,
) -> BiclusterResult:
    """Fit several biclusters at once, each with its own columns.

    Unlike masking, this lets a row move from an earlier bicluster to a later one, or belong to both.

    Parameters
    ----------
    table : DataFrame, 2-D array, DataArray, sparse matrix or AnnData
    biclusters : int, optional
        Their number. One that the data speak against is left out of the result. By default the number is inferred:
        a bicluster counts if its Bayes factor, given those before it, is 20 or more. The count stops at 20.
    overlap : bool
        Whether a row may be in several biclusters. A cell in several follows the first of them.
    likelihood : {"categorical", "normal"}, optional
        By default "normal" for measurements, and "categorical" for codes, categories and tables of mostly zeros.
    unassigned : bool, optional
        Whether a row may be in no bicluster. By default it may, unless `overlap` is off and the columns stay
        correlated after the biclusters are taken out, as in most patient data. Such a table has no plain
        background, and is divided into classes instead.
    threshold, levels, kind, missing, pattern_prior, chains, draws, starts
        As for `find_biclusters`.

    Examples
    --------
    >>> import latentia as lt
    >>> planted = lt.datasets.planted_biclusters((200, 50), [(40, 14)] * 2, shared=(10, 3), random_seed=1)
    >>> joint = lt.fit_biclusters(planted.table, overlap=True, random_seed=1)
    >>> len(joint)
    2
    """
    encoding: dict[str, Any] = {"levels": levels, "kind": kind, "missing": missing}
    effort = check_effort(threshold, chains=chains, draws=draws, starts=starts)
    asked = None if biclusters is None else check_count("biclusters", biclusters, 1, MAX_BICLUSTERS)
    overlap, unassigned = (
        _flag("overlap", overlap),
        None if unassigned is None else _flag("unassigned", unassigned),
    )
    if unassigned is False and overlap:
        raise ValueError("unassigned=False divides the rows into classes: it needs overlap=False.")
    if likelihood is None and pattern_prior is not None:
        likelihood = "categorical"
    if likelihood is not None:
        check_choice("likelihood", likelihood, "categorical", "normal")
    raw = as_table(table)
    _check_size(raw, likelihood, encoding)
    if asked is not None and asked > len(raw.rows):
        raise ValueError(f"biclusters={asked} is more than the table's {len(raw.rows)} rows.")
    check_trace(float(chains) * draws * sum(raw.shape) * (asked or MOST_INFERRED))
    data = encode(raw, pooled=True, **encoding)
    likelihood = likelihood or _usual_likelihood(raw, data.encoding)
    priors = {"pattern_prior": pattern_prior}
    source = bicluster_table(raw, single_kind(likelihood, "totals"), priors, encoding, data)

    rng, whole, found = np.random.default_rng(random_seed), source.part(), []
    notes = ["Too few rows, or varying columns, for a bicluster."]
    with progress_bar("Searching", show=progressbar) as bar:
        if whole is not None:
            part, start, searches, notes = _set_up(
                source, whole, rng, bar, asked, overlap, unassigned, starts
            )
            if len(start[0]):
                bar.describe(f"Sampling {len(start[0])} biclusters")
                found = _sample(source, whole, part, start, searches, rng, overlap, threshold, effort)
    if asked is not None and len(found) < asked:
        notes.append(f"The data support {len(found)} of the {asked} biclusters asked for.")
    settings: dict[str, Any] = {
        "analysis": "fit_biclusters",
        "biclusters": asked,
        "overlap": overlap,
        "likelihood": likelihood,
    }
    settings |= {
        "unassigned": unassigned,
        "threshold": threshold,
        "pattern_prior": pattern_prior,
        **encoding,
        **effort,
    }
    return checked(BiclusterResult(source.data, tuple(found), settings, (*notes, source.describe())))


def _flag(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def _check_size(table: Table, likelihood: str | None, encoding: dict[str, Any]) -> None:
    """Refuse a table before it is encoded. Where the limit hangs on the likelihood, a few rows tell which it is."""
    n_rows, n_columns = table.shape
    check_bicluster_cells(n_rows, n_columns, likelihood or "categorical")
    if likelihood is None and n_rows * n_columns > MAX_NORMAL_CELLS:
        sample = table.take(slice(None, None, n_rows * n_columns // BLOCK_CELLS))
        guess = _usual_likelihood(sample, encode(sample, pooled=True, **encoding).encoding)
        check_bicluster_cells(n_rows, n_columns, guess)


def _usual_likelihood(table: Table, encoding: Encoding) -> Literal["categorical", "normal"]:
    if not encoding.measured.all():
        return "categorical"
    source = table.select(encoding.columns)
    zeros = sum(int((block == 0).sum()) for _, block in source.blocks(np.flatnonzero(source.numeric)))
    return "normal" if zeros <= math.prod(source.shape) / 2 else "categorical"


def _set_up(
    source: BiclusterTable,
    whole: Part,
    rng: np.random.Generator,
    bar: Any,
    asked: int | None,
    overlap: bool,
    unassigned: bool | None,
    starts: int,
) -> tuple[Part, Labels, list[Search], list[str]]:
    """The joint model, the labels to start from, the ways to other starts, and what to tell the user."""
    if unassigned is not False:
        most = MOST_INFERRED if asked is None else min(max(asked + 3, LEAST_SOUGHT), MAX_BICLUSTERS)
        layout = Layout(source, whole, rng, bar, overlap, asked or 0, most, starts)
        layout.grow()
        layout.refine()
        rows, columns = layout.labels()
        may_divide = (
            unassigned is None and not overlap and (asked > 1 if asked else rows.any(axis=0).mean() > 0.5)
        )
        # Where all the classes but one differ from the last on most columns, the last is no background either.
        one_short = len(rows) + 1 == asked and columns.sum() > columns.size / 2
        if not (may_divide and len(rows) and (one_short or not layout.leaves_noise)):
            rest_is_noise = layout.exhausted and len(rows) <= (asked or len(rows))
            start = rows[:asked], columns[:asked]
            notes = [] if rest_is_noise else [f"The table holds more than these {len(start[0])} biclusters."]
            part = on_background(source, whole, *start, rest_is_noise)
            count, target = len(start[0]), joint_target(part, overlap)[0]
            searches: list[Search] = [
                partial(own_search, target, count, -(-starts // 4)),
                partial(layout.afresh, count),
            ]
            return part, start, searches, notes
    part, start, search = without_background(source, whole, asked)
    note = "The table has no plain background, so every row is given a bicluster; unassigned=True lets rows stay out."
    return part, start, [search], [note] if unassigned is None else []


def _sample(
    source: BiclusterTable,
    whole: Part,
    part: Part,
    start: Labels,
    searches: list[Search],
    rng: np.random.Generator,
    overlap: bool,
    threshold: float,
    effort: dict[str, int],
) -> list[FoundBicluster]:
    target, null_log_density = joint_target(part, overlap)
    chains, record = sample_jointly(
        target, start, searches, rng, chains=effort["chains"], draws=effort["draws"]
    )
    rows = np.mean([chain.row_probability for chain in chains], axis=0).reshape(len(start[0]), -1)
    columns = np.mean([chain.column_probability for chain in chains], axis=0).reshape(len(rows), -1)
    singles = whole.targets()
    evidence = [mean_log_bayes_factor(singles, chances.clip(0, 1), rng, 64) for chances in rows]
    idata = trace_tree(source, part, chains, null_log_density, exclusive=int(not overlap), **record)
    return found_biclusters(source, part, rows, columns, evidence, threshold, idata)
