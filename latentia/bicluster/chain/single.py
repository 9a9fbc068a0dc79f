"""Drive the bicluster kernels: search for a start, record draws, and weigh the evidence.

Both the step method and the one-call analysis run on these functions.
"""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
from scipy.special import entr, logsumexp

from latentia.bicluster.kernels.cells import Cells
from latentia.bicluster.kernels.climbing import climb
from latentia.bicluster.kernels.label_prior import LabelPrior, log_evidence_by_rate, log_prior, log_sum_exp
from latentia.bicluster.kernels.shared_background import count_inside, coupling
from latentia.bicluster.kernels.sweep import State, empty_state, move_to, refresh_log_ratios, sweep
from latentia.bicluster.likelihoods.levels import SharedBackground
from latentia.core.cancellation import check_interrupt
from latentia.core.compile import lean_kernel

CLIMB_STEPS = 14
FINALISTS = 6
TIE = 1e-4  # in log density; the normal likelihood is the same for a bicluster and for the rows left out
LARGEST_ANSWER = 0.7
CELLS_PER_CALL = 30_000_000  # keeps a kernel call short enough for Ctrl-C


class Target(NamedTuple):
    """A posterior over one bicluster's labels. With rows in `query`, only modes that keep most of them count."""

    cells: Cells
    shared: SharedBackground | None
    row_prior: LabelPrior
    column_prior: LabelPrior
    query: np.ndarray = np.empty(0, dtype=np.int64)

    def answers_query(self, row_probability: np.ndarray) -> bool:
        """All that another bicluster leaves out would hold any query, so a mode of most rows is no answer."""
        inside = row_probability > 0.5
        return not self.query.size or bool(
            inside[self.query].mean() > 0.5 and inside.mean() <= LARGEST_ANSWER
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_prior.log_odds), len(self.column_prior.log_odds)

    @property
    def sum_out_period(self) -> int:
        """Every how many sweeps the rows move with the column labels summed out; 0 for never."""
        n, m = self.shape
        return 8 if m > n and self.shared is None and self.row_prior.free and self.column_prior.free else 0


class Draws(NamedTuple):
    """One chain's draws. The moments are sums of each label's conditional probability p: p, p^2, p * previous p."""

    rows: np.ndarray
    columns: np.ndarray
    log_ratio: np.ndarray
    row_moments: np.ndarray
    column_moments: np.ndarray

    @classmethod
    def empty(cls, draws: int, n: int, m: int) -> "Draws":
        labels = np.empty((draws, n), np.int8), np.empty((draws, m), np.int8)
        return cls(*labels, np.empty(draws), np.zeros((3, n)), np.zeros((3, m)))

    @property
    def row_probability(self) -> np.ndarray:
        return self.row_moments[0] / len(self.rows)

    @property
    def column_probability(self) -> np.ndarray:
        return self.column_moments[0] / len(self.rows)


def draw(target: Target, state: State, draws: int, sum_out_period: int | None = None) -> Draws:
    n, m = target.shape
    trace = Draws.empty(draws, n, m)
    period = target.sum_out_period if sum_out_period is None else min(sum_out_period, target.sum_out_period)
    previous, per_call = np.empty(n + m), max(1, CELLS_PER_CALL // (n * m))
    for first in range(0, draws, per_call):
        check_interrupt()
        _record(*target[:4], state, trace, previous, first, min(first + per_call, draws), period)
    return trace


def place(target: Target, state: State, rows: np.ndarray, columns: np.ndarray) -> None:
    move_to(target.cells, state, np.array(rows, dtype=np.int8))
    state.columns[:] = columns


def search(target: Target, state: State, rng: np.random.Generator, starts: int) -> None:
    search_among([target], state, rng, starts)


def search_among(targets: Sequence[Target], state: State, rng: np.random.Generator, starts: int) -> Target:
    """Leave `state` at the best of many climbs towards random sizes, each from one row or from the query.

    The targets differ only in their pattern's purity. The climbs take them in turn, and the best is returned.
    """
    target = targets[0]
    n, _ = target.shape
    heights, widths = _schedules(target, rng, starts)
    eligible, entries = np.flatnonzero(target.row_prior.log_odds > -np.inf), []
    if not eligible.size:
        return target
    firsts = np.resize(rng.permutation(eligible), starts)
    for row, height, width, target in zip(firsts, heights, widths, cycle(targets), strict=False):
        seed = np.zeros(n, dtype=np.int8)
        seed[target.query[rng.random(len(target.query)) < 0.85] if target.query.size else row] = 1
        move_to(target.cells, state, seed)
        climb(target.cells, target.row_prior, target.column_prior, state, height, width)
        entries.append(_settle(target, state, sweeps=3, sum_out_period=0))
    finalists = []
    for _, rows, columns in sorted(entries, key=lambda entry: -entry[0])[:FINALISTS]:
        place(target, state, rows, columns)
        finalists.append(_settle(likeliest(targets, state), state, sweeps=12, sum_out_period=4))
    _, rows, columns = max(finalists, key=lambda entry: entry[0])
    place(target, state, rows, columns)
    target = likeliest(targets, state)
    # The rows left out draw the same line through the table, and no sweep leads from one side to the other.
    place(target, state, (rows == 0) & (target.row_prior.log_odds > -np.inf), columns)
    other_side = rows_log_ratio(target, state) if target.answers_query(state.rows) else -np.inf
    mirrored = state.rows.copy()
    place(target, state, rows, columns)
    lead = other_side - rows_log_ratio(target, state)
    if lead > TIE or (lead > -TIE and mirrored.sum() < rows.sum()):
        place(target, state, mirrored, columns)
    return target


def likeliest(targets: Sequence[Target], state: State) -> Target:
    """The target under which the state's rows are most probable."""
    return max(targets, key=lambda target: rows_log_ratio(target, state)) if targets[1:] else targets[0]


def rows_log_ratio(target: Target, state: State) -> float:
    """The log density of the state's rows over the null's, with the column labels summed out.

    A shared background is taken as known here.
    """
    refresh_log_ratios(target.cells, state)
    by_rate = log_evidence_by_rate(target.column_prior, state.log_ratios)
    return log_prior(target.row_prior, state.rows) + log_sum_exp(by_rate)


def log_bayes_factor(
    target: Target, row_probability: np.ndarray, rng: np.random.Generator, draws: int
) -> float:
    """The log of an importance-sampling estimate of the Bayes factor against no bicluster.

    Rows are proposed independently from `row_probability`. The estimate's mean is at most the Bayes factor,
    so its log is a lower bound on average.
    """
    state = empty_state(target.cells, rng)
    with np.errstate(divide="ignore"):
        log_chances = np.log(np.stack([1 - row_probability, row_probability]).clip(0))
    weights = np.empty(draws)
    for index in range(draws):
        check_interrupt()
        rows = rng.random(len(row_probability)) < row_probability
        move_to(target.cells, state, rows.view(np.int8))
        weights[index] = rows_log_ratio(target, state) - np.where(rows, log_chances[1], log_chances[0]).sum()
        if target.shared is not None:
            weights[index] += _coupling_of_drawn_columns(target.shared, target.column_prior, state, rng)
    return float(logsumexp(weights) - math.log(draws))


def mean_log_bayes_factor(
    targets: Sequence[Target], row_probability: np.ndarray, rng: np.random.Generator, draws: int
) -> float:
    """As `log_bayes_factor`, for a bicluster whose purity is equally likely to be that of each target."""
    factors = [log_bayes_factor(target, row_probability, rng, draws // len(targets)) for target in targets]
    return float(logsumexp(factors)) - math.log(len(targets))


def _coupling_of_drawn_columns(
    shared: SharedBackground, prior: LabelPrior, state: State, rng: np.random.Generator
) -> float:
    """Draw the columns from the sum that `rows_log_ratio` took; their coupling is what that sum left out."""
    count_inside(state.sums, draw_columns(prior, state.log_ratios, rng), state.inside)
    return coupling(shared, state.inside)


def draw_columns(prior: LabelPrior, log_ratios: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """All the column labels at once, given their log ratios."""
    by_rate = log_evidence_by_rate(prior, log_ratios)
    rate = prior.rates[np.argmax(by_rate + rng.gumbel(size=len(by_rate)))]
    log_odds = log_ratios + prior.log_odds + prior.shares_rate * math.log(rate / (1 - rate))
    return (rng.logistic(size=len(log_odds)) < log_odds).view(np.int8)


def try_jump(target: Target, state: State, flips: np.ndarray, rng: np.random.Generator) -> None:
    """A Metropolis step that flips several rows together, with the columns summed out. No shared background."""
    rows, before = state.rows.copy(), rows_log_ratio(target, state)
    move_to(target.cells, state, rows ^ flips)
    if rows_log_ratio(target, state) - before > -rng.standard_exponential():
        state.columns[:] = draw_columns(target.column_prior, state.log_ratios, rng)
    else:
        move_to(target.cells, state, rows)


def _schedules(target: Target, rng: np.random.Generator, starts: int) -> tuple[np.ndarray, np.ndarray]:
    """Sizes for each step of each climb. The long side starts broad and narrows; a short side of rows grows."""
    n, m = target.shape
    least_height = max(2, len(target.query) or math.sqrt(n) / 3)
    most_height = min(n / 2, int((target.row_prior.log_odds > -np.inf).sum()))
    height = least_height * max(1, most_height / least_height) ** rng.random(starts)
    width = m / math.sqrt(m) ** rng.random(starts) / (2 if m > n else 1)
    first_height = np.maximum(2, height / 4) if m > n else np.sqrt(height * np.maximum(height, n / 4))
    first_width = np.full(starts, m)
    if target.query.size:  # several rows already tell the columns apart, and sweeps can grow a small start
        height, width = np.sqrt(least_height * height), np.maximum(2, width / 2)
        first_height, first_width = np.full(starts, least_height), width
    heights, widths = (
        np.geomspace(first_height, height, CLIMB_STEPS),
        np.geomspace(first_width, width, CLIMB_STEPS),
    )
    return np.ceil(heights.T).astype(np.int64, order="C"), np.ceil(widths.T).astype(np.int64, order="C")


def _settle(
    target: Target, state: State, sweeps: int, sum_out_period: int
) -> tuple[float, np.ndarray, np.ndarray]:
    """Sweep, then rate the place reached. Without the rows' entropy, the rating would favour the empty bicluster."""
    draw(target, state, sweeps, sum_out_period)
    entropy = entr(state.row_probability).sum() + entr(1 - state.row_probability).sum()
    rating = rows_log_ratio(target, state) + entropy if target.answers_query(state.rows) else -np.inf
    return rating, state.rows.copy(), state.columns.copy()


@lean_kernel
def _record(
    cells: Cells,
    shared: SharedBackground | None,
    row_prior: LabelPrior,
    column_prior: LabelPrior,
    state: State,
    trace: Draws,
    previous: np.ndarray,
    first: int,
    last: int,
    sum_out_period: int,
) -> None:
    n = len(state.rows)
    for index in range(first, last):
        sum_out_columns = sum_out_period > 0 and index % sum_out_period == 0
        trace.log_ratio[index] = sweep(cells, shared, row_prior, column_prior, state, sum_out_columns)[0]
        note_draw(state.rows, state.row_probability, trace.rows, trace.row_moments, previous[:n], index)
        note_draw(
            state.columns, state.column_probability, trace.columns, trace.column_moments, previous[n:], index
        )


@lean_kernel
def note_draw(
    labels: np.ndarray,
    probability: np.ndarray,
    trace: np.ndarray,
    moments: np.ndarray,
    previous: np.ndarray,
    index: int,
) -> None:
    for i in range(len(labels)):
        trace[index, i] = labels[i]
    for i in range(len(labels)):
        chance = probability[i]
        moments[0, i] += chance
        moments[1, i] += chance * chance
        moments[2, i] += chance * (previous[i] if index else chance)
        previous[i] = chance
