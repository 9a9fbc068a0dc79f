"""Drive the joint kernels. Both the step method and the one-call analysis run on these functions."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from latentia.bicluster.chain.single import Draws, Target, note_draw, search
from latentia.bicluster.kernels.cells import Cells, column_log_ratios, hide
from latentia.bicluster.kernels.joint_state import JointState
from latentia.bicluster.kernels.joint_sweep import joint_log_ratio, joint_sweep, recount
from latentia.bicluster.kernels.label_prior import (
    LabelPrior,
    label_prior,
    log_evidence_by_rate,
    log_prior,
    log_sum_exp,
)
from latentia.bicluster.kernels.sweep import empty_state
from latentia.core.cancellation import check_interrupt

SUM_OUT_PERIOD = 8


class JointTarget(NamedTuple):
    """A posterior over several biclusters' labels. `joint_sweep` explains the fields."""

    cells: Cells
    row_prior: LabelPrior
    column_prior: LabelPrior
    exclusive: bool


def place_all(target: JointTarget, state: JointState, rows: np.ndarray, columns: np.ndarray) -> None:
    state.rows[:], state.columns[:] = rows, columns
    state.row_probability[:], state.column_probability[:] = rows, columns
    recount(target.cells, state)


def joint_rows_log_ratio(target: JointTarget, state: JointState) -> float:
    """The log density over the background's with each bicluster's column labels summed out, given the others'."""
    prior, total = target.column_prior, joint_log_ratio(*target, state)
    for columns, sums, log_ratios in zip(state.columns, state.sums, state.log_ratios, strict=True):
        column_log_ratios(target.cells, sums, log_ratios)
        total += log_sum_exp(log_evidence_by_rate(prior, log_ratios))
        total -= log_prior(prior, columns) + (columns * log_ratios).sum()
    return total


def advance(target: JointTarget, state: JointState, index: int) -> float:
    """One draw. Returns the log density over the background's."""
    free, wide = target.row_prior.free and target.column_prior.free, state.columns.size > state.rows.size
    return joint_sweep(*target, state, free and wide and target.exclusive and index % SUM_OUT_PERIOD == 0)


def search_all(target: JointTarget, state: JointState, rng: np.random.Generator, starts: int) -> None:
    """Place the biclusters one after another, each by a search among the cells that the others left."""
    rows, columns = np.zeros_like(state.rows), state.columns.copy()
    hidden = np.zeros((rows.shape[1], columns.shape[1]), dtype=bool)
    for k in range(len(rows)):
        row_prior, column_prior = target.row_prior, target.column_prior
        if target.exclusive:
            row_prior = label_prior(np.where(rows.any(axis=0), 0.0, np.nan))
        if not column_prior.free:
            column_prior = label_prior(columns[k], free=False)
        single = Target(hide(target.cells, hidden), None, row_prior, column_prior)
        found = empty_state(single.cells, rng)
        found.columns[:] = columns[k]
        search(single, found, rng, starts)
        rows[k], columns[k] = found.rows, found.columns
        hidden |= np.outer(found.rows, found.columns | target.exclusive) == 1
    if not target.column_prior.free:
        return place_all(target, state, rows, columns)
    # Chains that found the same biclusters in different orders should number them alike.
    order = np.argsort(rows @ np.arange(rows.shape[1]) / np.maximum(rows.sum(axis=1), 1))
    place_all(target, state, rows[order], columns[order])
    improve_order(target, state)


def improve_order(target: JointTarget, state: JointState) -> None:
    """Put first the biclusters that explain shared cells best."""
    for first, second in combinations(range(len(state.rows)), 2):
        if (state.rows[first] & state.rows[second]).any() and (
            state.columns[first] & state.columns[second]
        ).any():
            _try_swap(target, state, first, second)


def draw_all(target: JointTarget, state: JointState, draws: int) -> Draws:
    """Draws whose labels run over bicluster and row, or bicluster and column, flattened."""
    n, m = state.rows.size, state.columns.size
    trace, previous = Draws.empty(draws, n, m), np.empty(n + m)
    for index in range(draws):
        check_interrupt()
        trace.log_ratio[index] = advance(target, state, index)
        note_draw(
            state.rows.ravel(),
            state.row_probability.ravel(),
            trace.rows,
            trace.row_moments,
            previous[:n],
            index,
        )
        note_draw(
            state.columns.ravel(),
            state.column_probability.ravel(),
            trace.columns,
            trace.column_moments,
            previous[n:],
            index,
        )
    return trace


def _try_swap(target: JointTarget, state: JointState, first: int, second: int) -> None:
    before, rows, columns = joint_log_ratio(*target, state), state.rows.copy(), state.columns.copy()
    order = np.arange(len(rows))
    order[[first, second]] = second, first
    place_all(target, state, rows[order], columns[order])
    if joint_log_ratio(*target, state) <= before:
        place_all(target, state, rows, columns)
