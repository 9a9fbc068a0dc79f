"""Sample several biclusters together."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from latentia.bicluster.arranging import Arrangement, ordered_chain
from latentia.bicluster.background import at_likeliest_purity, cells_left, joint_spec
from latentia.bicluster.chain.joint import JointChain
from latentia.bicluster.chain.single import mean_log_bayes_factor
from latentia.bicluster.found import FoundBicluster
from latentia.bicluster.kernels.draws import Assignment
from latentia.bicluster.likelihoods import choose_likelihood
from latentia.bicluster.modes import Mode
from latentia.bicluster.options import ChainOptions
from latentia.bicluster.partitions import Partition
from latentia.bicluster.reporting import checked, found_biclusters
from latentia.bicluster.result import BiclusterResult
from latentia.bicluster.spec import BiclusterSpec
from latentia.bicluster.table import BiclusterTable
from latentia.core.checks import check_count, check_flag
from latentia.core.limits import MAX_BICLUSTERS, check_trace
from latentia.core.progress import progress_bar
from latentia.core.threads import thread_map, using_cores
from latentia.data.encoding import EncodingOptions, Kind

MOST_INFERRED = 20  # each costs a search
SPARE, LEAST_SOUGHT = (
    3,
    8,
)  # more are sought than were asked for, as the first found need not be the strongest
REPORTED_WEIGHTS = 64  # importance draws behind each reported Bayes factor


class Start(NamedTuple):
    """A joint model, good labels for it, and ways to place a chain that know nothing of those, the quickest first."""

    table: BiclusterTable
    spec: BiclusterSpec
    labels: Assignment
    searches: Sequence[Callable[[JointChain], None]]
    notes: list[str]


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
    cores: int | None = None,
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
    threshold, levels, kind, missing, pattern_prior, chains, draws, starts, cores
        As for `find_biclusters`.

    Examples
    --------
    >>> import latentia as lt
    >>> planted = lt.datasets.planted_biclusters((200, 50), [(40, 14)] * 2, shared=(10, 3), random_seed=1)
    >>> joint = lt.fit_biclusters(planted.table, overlap=True, random_seed=1)
    >>> len(joint)
    2
    """
    encoding, options = (
        EncodingOptions(levels, kind, missing),
        ChainOptions(threshold, chains, draws, starts),
    )
    asked = None if biclusters is None else check_count("biclusters", biclusters, 1, MAX_BICLUSTERS)
    overlap = check_flag("overlap", overlap)
    unassigned = None if unassigned is None else check_flag("unassigned", unassigned)
    if unassigned is False and overlap:
        raise ValueError("unassigned=False divides the rows into classes: it needs overlap=False.")
    family = "categorical" if likelihood is None and pattern_prior is not None else likelihood
    stated = None if family is None else choose_likelihood(family, "totals")
    with using_cores(cores), progress_bar("Searching", show=progressbar) as bar:
        source = BiclusterTable.read(table, stated, {"pattern_prior": pattern_prior}, encoding)
        if asked is not None and asked > len(source.data.rows):
            raise ValueError(f"biclusters={asked} is more than the table's {len(source.data.rows)} rows.")
        check_trace(float(chains) * draws * sum(source.values.shape) * (asked or MOST_INFERRED))
        rng, found, notes = (
            np.random.default_rng(random_seed),
            [],
            ["Too few rows, or varying columns, for a bicluster."],
        )
        if (whole := source.spec()) is not None:
            most = MOST_INFERRED if asked is None else min(max(asked + SPARE, LEAST_SOUGHT), MAX_BICLUSTERS)
            start = _start(
                Arrangement(source, whole, rng, bar, overlap, asked or 0, most, starts), unassigned, options
            )
            bar.describe(f"Sampling {start.spec.biclusters} biclusters")
            found, notes = _sample(start, whole, rng, options) if start.spec.biclusters else [], start.notes
    if asked is not None and len(found) < asked:
        notes.append(f"The data support {len(found)} of the {asked} biclusters asked for.")
    settings = {
        "analysis": "fit_biclusters",
        "biclusters": asked,
        "overlap": overlap,
        "likelihood": source.likelihood.family,
        "unassigned": unassigned,
        "pattern_prior": pattern_prior,
        **vars(encoding),
        **asdict(options),
    }
    return checked(BiclusterResult(source.data, tuple(found), settings, (*notes, source.describe())))


def _start(arrangement: Arrangement, unassigned: bool | None, options: ChainOptions) -> Start:
    table, whole, asked = arrangement.table, arrangement.whole, arrangement.expected or None
    if unassigned is not False:
        arrangement.arrange()
        if unassigned or arrangement.overlap or _has_background(arrangement):
            labels = Assignment._make(side[:asked] for side in arrangement.labels)
            count = len(labels.rows)
            is_all = arrangement.below_limit and count == len(arrangement.biclusters)
            spec = joint_spec(whole, count, arrangement.overlap, cells_left(labels) if is_all else None)
            spec = at_likeliest_purity(table, spec, labels) if count else spec
            searches = partial(JointChain.search, starts=options.starts_per_chain), arrangement.place_afresh
            notes = [] if is_all else [f"The table holds more than these {count} biclusters."]
            return Start(table, spec, labels, searches, notes)
    partition = Partition.of(table, whole)
    labels = partition.cut(asked)
    note = "The table has no plain background, so every row is given a bicluster; unassigned=True lets rows stay out."
    spec = replace(partition.spec, biclusters=len(labels.rows))
    return Start(
        partition.table, spec, labels, [partition.place_afresh], [note] if unassigned is None else []
    )


def _has_background(arrangement: Arrangement) -> bool:
    (rows, columns), asked = arrangement.labels, arrangement.expected
    if not len(rows) or asked == 1 or (not asked and rows.any(axis=0).mean() <= 0.5):
        return True
    # Where all the classes but one differ from the last on most columns, the last is no background either.
    one_short = len(rows) + 1 == asked and columns.mean() > 0.5
    return not one_short and arrangement.leaves_noise


def _sample(
    start: Start, whole: BiclusterSpec, rng: np.random.Generator, options: ChainOptions
) -> list[FoundBicluster]:
    """Half of the chains begin near the labels. The others search for themselves, until two of the starts agree."""
    labels = ordered_chain(start.spec, start.labels, rng).labels
    team = [JointChain(start.spec, child) for child in rng.spawn(options.chains)]
    thread_map(partial(JointChain.settle, labels=labels, perturb=True), team[::2])
    mode, searchers, searches = Mode([*team], team[0]), team[1::2], 1
    for search in start.searches:
        thread_map(search, searchers)
        thread_map(JointChain.settle, searchers)
        mode.choose_leader()
        searches, arrivals = searches + len(searchers), sum(map(mode.holds, [team[0], *team[1::2]]))
        if arrivals > 1:
            break
        searchers = [chain for chain in team[1::2] if chain is not mode.leader][:1]
    mode.sample(options.draws)
    alone = start.table.purities(whole)
    evidence = [mean_log_bayes_factor(alone, rows, rng, REPORTED_WEIGHTS) for rows in mode.probability.rows]
    return found_biclusters(
        start.table, mode, evidence, options.threshold, searches=searches, arrivals=arrivals
    )
