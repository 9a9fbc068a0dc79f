"""Sample several biclusters together."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from latentia.bicluster.arranging import Arrangement, ordered_chain
from latentia.bicluster.background import at_likeliest_purity, cells_left, joint_spec
from latentia.bicluster.chain.joint import JointChain
from latentia.bicluster.chain.single import mean_log_bayes_factor
from latentia.bicluster.correlated.choice import choose_background
from latentia.bicluster.correlated.groups import Groups
from latentia.bicluster.correlated.sampling import GroupRequest
from latentia.bicluster.found import FoundBicluster
from latentia.bicluster.kernels.draws import Assignment
from latentia.bicluster.likelihoods import choose_likelihood
from latentia.bicluster.masking import mask_in_turn
from latentia.bicluster.modes import Mode
from latentia.bicluster.options import ChainOptions
from latentia.bicluster.reporting import Findings, found_biclusters
from latentia.bicluster.result import BiclusterResult
from latentia.bicluster.spec import BiclusterSpec
from latentia.bicluster.table import BiclusterTable
from latentia.core.checks import check_choice, check_count, check_flag
from latentia.core.limits import MAX_BICLUSTERS, check_trace
from latentia.core.progress import Bar, progress_bar
from latentia.core.threads import thread_map, using_cores
from latentia.data.encoding import EncodingOptions, Kind
from latentia.data.respondents import encode_covariates, take_out
from latentia.data.table import in_layer

MOST_INFERRED = 20  # each costs a search
SPARE, LEAST_SOUGHT = 3, 8  # more are sought than asked for, as the first found need not be the strongest
USUAL_DRAWS = 250  # each is a sweep over all the biclusters
REPORTED_WEIGHTS = 64  # importance draws behind each reported Bayes factor


@dataclass(frozen=True)
class Overlap:
    """Whether a row may be in several biclusters, and whether in none."""

    overlap: bool
    unassigned: bool | None

    def __post_init__(self) -> None:
        if self.unassigned is False and self.overlap:
            raise ValueError("unassigned=False divides the rows into classes: it needs overlap=False.")


class Start(NamedTuple):
    """A joint model, good labels for it, and ways to place a chain that know nothing of those, the quickest first."""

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
    background: Literal["independent", "correlated"] | None = None,
    covariates: Any = None,
    query: Iterable[Hashable] | None = None,
    unassigned: bool | None = None,
    threshold: float = 0.5,
    levels: int = 3,
    kind: Kind | Mapping[Hashable, Kind] | None = None,
    missing: Any = None,
    layer: str | None = None,
    pattern_prior: Any = None,
    chains: int = 4,
    draws: int | None = None,
    starts: int = 256,
    cores: int | None = None,
) -> BiclusterResult:
    """Find the groups of rows in a table, each with its own columns, or say that there are none.

    A test decides whether the columns are correlated, as genes are. If so, the rows are divided into groups that a
    valley parts, under one unknown covariance, so that a gradient makes no group. If not, biclusters are sampled
    together against a background of independent columns, and a row may be in none.

    Parameters
    ----------
    table : DataFrame, 2-D array, DataArray, sparse matrix or AnnData
        Rows are what gets grouped. Raw counts are put at one depth, as by `normalize_counts`.
    layer : str, optional
        The layer of an AnnData to take in place of its X.
    biclusters : int, optional
        Their number. One that the data speak against is left out of the result. By default the number is inferred:
        with a posterior where the columns are correlated, and otherwise up to 20, each by a Bayes factor of 20.
    overlap : bool
        Whether a row may be in several biclusters. A cell in several follows the first of them.
    likelihood : {"categorical", "normal"}, optional
        By default "normal" for measurements, and "categorical" for codes, categories and tables of mostly zeros.
    background : {"independent", "correlated"}, optional
        In place of the test. `overlap`, ``unassigned=True``, ``likelihood="categorical"`` and `pattern_prior` belong
        to independent columns; with them, the test can still find that the table is one cloud.
    covariates : array, DataFrame or list of column labels, optional
        What may shift any column without making a group, such as batch or age. They need correlated columns.
    query : list of row labels, optional
        Find only the group around these rows, as for `find_biclusters`.
    unassigned : bool, optional
        Whether a row may be in no bicluster. By default it may where the columns are independent, unless all the
        biclusters asked for but one are found, each on most of the columns.
    draws : int, optional
        For each chain. By default 250 for independent columns, and for correlated ones 100, or fewer in a large table.
    threshold, levels, kind, missing, pattern_prior, chains, starts, cores
        As for `find_biclusters`.

    Examples
    --------
    >>> import latentia as lt
    >>> planted = lt.datasets.planted_biclusters((200, 50), [(40, 14)] * 2, shared=(10, 3), random_seed=1)
    >>> joint = lt.fit_biclusters(planted.table, overlap=True, random_seed=1)
    >>> len(joint)
    2
    """
    table = in_layer(table, layer)
    encoding = EncodingOptions(levels, kind, missing)
    options = ChainOptions(threshold, chains, USUAL_DRAWS if draws is None else draws, starts)
    layout = Overlap(
        check_flag("overlap", overlap), None if unassigned is None else check_flag("unassigned", unassigned)
    )
    asked = None if biclusters is None else check_count("biclusters", biclusters)
    family = "categorical" if likelihood is None and pattern_prior is not None else likelihood
    stated = None if family is None else choose_likelihood(family, "totals")
    needs_independent = overlap or bool(unassigned) or family == "categorical"
    _check_background(background, needs_independent, covariates is not None)
    table, _, _, predictors = take_out(table, None, None, covariates, missing)
    with using_cores(cores), progress_bar("Searching", show=progressbar) as bar:
        source = BiclusterTable.read(table, stated, {"pattern_prior": pattern_prior}, encoding)
        rows, wanted = source.data.rows, source.query_positions(query)
        if asked is not None and asked > len(rows):
            raise ValueError(f"biclusters={asked} is more than the table's {len(rows)} rows.")
        sampler, reasons = None, list[str]()
        if background != "independent":
            request = GroupRequest(chains, draws, asked, wanted, encode_covariates(predictors, rows))
            insist = background == "correlated" or (unassigned is False and not needs_independent)
            sampler, *reasons = choose_background(source, request, random_seed, insist=insist)
        groups = None if sampler is None else Groups(sampler, sampler.sample())
        is_correlated = groups is not None and not (needs_independent and len(groups))
        if groups is not None and is_correlated:
            findings = groups.findings(threshold).noting(*reasons)
        else:
            if groups is not None:
                reasons = [
                    "The arguments need independent columns. These are correlated: a bicluster may be a gradient."
                ]
            rng = np.random.default_rng(random_seed)
            if wanted is None:
                findings = _fit_jointly(source, asked, layout, options, rng, bar)
            else:
                findings = mask_in_turn(source, wanted, None, options, rng, bar)
            findings = findings.noting(*reasons, source.describe())
    if asked is not None and wanted is None and len(findings.biclusters) < asked:
        findings = findings.noting(
            f"The data support {len(findings.biclusters)} of the {asked} biclusters asked for."
        )
    settings = {
        "analysis": "fit_biclusters",
        "background": "correlated" if is_correlated else "independent",
        "biclusters": asked,
        "likelihood": "normal" if is_correlated else source.likelihood.family,
        "query": None if wanted is None else rows[wanted].tolist(),
        "pattern_prior": pattern_prior,
        **vars(layout),
        **vars(encoding),
        **asdict(options),
        "draws": draws if is_correlated else options.draws,
    }
    return findings.result(source, settings)


def _check_background(background: Any, needs_independent: bool, has_covariates: bool) -> None:
    if background is not None:
        check_choice("background", background, "independent", "correlated")
    if needs_independent and (background == "correlated" or has_covariates):
        raise ValueError(
            "overlap, unassigned=True, likelihood='categorical' and pattern_prior describe independent columns, so "
            "they go with neither background='correlated' nor covariates."
        )
    if background == "independent" and has_covariates:
        raise ValueError("Only background='correlated' takes covariates.")


def _fit_jointly(
    table: BiclusterTable,
    asked: int | None,
    layout: Overlap,
    options: ChainOptions,
    rng: np.random.Generator,
    bar: Bar,
) -> Findings:
    """Biclusters on a background of independent columns."""
    check_count("biclusters", asked or 1, 1, MAX_BICLUSTERS)
    check_trace(
        float(options.chains) * options.draws * sum(table.data.codes.shape) * (asked or MOST_INFERRED)
    )
    if (whole := table.spec()) is None:
        return Findings().noting("Too few rows, or varying columns, for a bicluster.")
    most = MOST_INFERRED if asked is None else min(max(asked + SPARE, LEAST_SOUGHT), MAX_BICLUSTERS)
    arrangement = Arrangement(table, whole, rng, bar, layout.overlap, asked or 0, most, options.starts)
    arrangement.arrange()
    if not arrangement.biclusters:
        return Findings().noting("No bicluster has enough evidence.")
    start = _start(arrangement, layout.unassigned, options)
    bar.describe(f"Sampling {start.spec.biclusters} biclusters")
    return Findings(_sample(table, start, whole, rng, options), start.notes)


def _start(arrangement: Arrangement, unassigned: bool | None, options: ChainOptions) -> Start:
    whole, asked, overlap = arrangement.whole, arrangement.expected or None, arrangement.overlap
    rows, columns = (side[:asked] for side in arrangement.labels)
    is_all = arrangement.below_limit and len(rows) == len(arrangement.biclusters)
    notes = [] if is_all else [f"The table holds more than these {len(rows)} biclusters."]
    # Where all the classes but one differ from the last on most columns, the last is no background either.
    one_short = unassigned is None and not overlap and len(rows) + 1 == asked and bool(columns.mean() > 0.5)
    if unassigned is False or one_short:
        if len(rows) != asked:
            rows, columns = np.vstack([rows, ~rows.any(axis=0)]), np.vstack([columns, columns.any(axis=0)])
        spec = joint_spec(whole, len(rows), overlap=False)
        spec = spec.with_priors(spec.rows.prior._replace(b=0.0), spec.columns.prior)
        notes += [
            "No rows make a plain background, so all have a bicluster; unassigned=True lets rows stay out."
        ] * one_short
    else:
        spec = joint_spec(
            whole, len(rows), overlap, cells_left(Assignment(rows, columns)) if is_all else None
        )
    labels = Assignment(rows, columns)
    searches = partial(JointChain.search, starts=options.starts_per_chain), arrangement.place_afresh
    return Start(at_likeliest_purity(arrangement.table, spec, labels), labels, searches, notes)


def _sample(
    table: BiclusterTable, start: Start, whole: BiclusterSpec, rng: np.random.Generator, options: ChainOptions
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
    alone = table.purities(whole)
    evidence = [mean_log_bayes_factor(alone, rows, rng, REPORTED_WEIGHTS) for rows in mode.probability.rows]
    return found_biclusters(table, mode, evidence, options.threshold, searches=searches, arrivals=arrivals)
