"""Collapsed Gibbs sweeps for several biclusters at once, against a known background.

A cell that lies in several biclusters belongs to the first of them. So `sums[k]` counts the cells of bicluster k's
rows that no earlier bicluster covers, whether or not their column is in k.
"""

import math
from typing import NamedTuple

import numpy as np

from .bicluster_sweep import count_ones, draw_column_log_odds, list_ones, redraw_columns
from .cells import (
    Cells,
    cell_gain,
    column_log_ratio,
    column_log_ratios,
    empty_sums,
    prepare_gains,
    prepare_summed_out,
    row_gain,
    summed_out_row_gain,
    tally_cell,
)
from .compile import inline_kernel, lean_kernel
from .label_prior import LabelPrior, count_sharing, log_prior, prior_log_odds, sigmoid
from .random import new_stream, uniform


class JointState(NamedTuple):
    """As `State`, with a leading axis over the biclusters. The fields after `stream` are room to work in."""

    rows: np.ndarray
    columns: np.ndarray
    row_bits: np.ndarray
    column_bits: np.ndarray
    sums: np.ndarray
    log_ratios: np.ndarray
    row_probability: np.ndarray
    column_probability: np.ndarray
    stream: np.ndarray
    selected: np.ndarray
    widths: np.ndarray
    heights: np.ndarray
    column_log_odds: np.ndarray
    gains: np.ndarray
    weights: np.ndarray
    shared_rows: np.ndarray


def empty_joint_state(cells: Cells, biclusters: int, rng: np.random.Generator) -> JointState:
    sums = np.stack([empty_sums(cells)] * biclusters)
    n, (_, m, n_sums) = len(cells[0]), sums.shape
    return JointState(
        rows=np.zeros((biclusters, n), dtype=np.int8),
        columns=np.zeros((biclusters, m), dtype=np.int8),
        row_bits=np.zeros(n, dtype=np.int64),
        column_bits=np.zeros(m, dtype=np.int64),
        sums=sums,
        log_ratios=np.zeros((biclusters, m)),
        row_probability=np.zeros((biclusters, n)),
        column_probability=np.zeros((biclusters, m)),
        stream=new_stream(rng),
        selected=np.zeros((biclusters, m), dtype=np.uint32),
        widths=np.zeros(biclusters, dtype=np.int64),
        heights=np.zeros(biclusters, dtype=np.int64),
        column_log_odds=np.zeros((biclusters, m)),
        gains=np.zeros((biclusters, 2, m, n_sums)),
        weights=np.zeros(biclusters + 1),
        shared_rows=np.zeros(n, dtype=np.int64),
    )


@lean_kernel
def recount(cells: Cells, state: JointState) -> None:
    """Bring the bits and the sums into line with the labels."""
    state.row_bits[:], state.column_bits[:], state.sums[:] = 0, 0, 0
    for k in range(len(state.rows)):
        for j in range(len(state.column_bits)):
            state.column_bits[j] |= np.int64(state.columns[k, j]) << k
        for i in range(len(state.row_bits)):
            state.row_bits[i] |= np.int64(state.rows[k, i]) << k
    for i in range(len(state.row_bits)):
        _tally_row(cells, state, i, np.int64(1))


@lean_kernel
def joint_sweep(
    cells: Cells,
    row_prior: LabelPrior,
    column_prior: LabelPrior,
    exclusive: bool,
    state: JointState,
    sum_out_columns: bool,
) -> float:
    """Draw every row's memberships, then every column label. Returns the log density over the background's.

    With `exclusive`, a row is in one bicluster or none, with Dirichlet weights `row_prior.a` and
    `row_prior.b`. Only then may the columns be summed out.
    """
    for k in range(len(state.rows)):
        state.widths[k] = list_ones(state.columns[k], state.selected[k])
        state.heights[k] = count_ones(state.rows[k]) if exclusive else count_sharing(row_prior, state.rows[k])
        if sum_out_columns:
            draw_column_log_odds(column_prior, state.columns[k], state.stream, state.column_log_odds[k])
        _prepare(cells, state, k, sum_out_columns)
    if row_prior.free and exclusive:
        _draw_exclusive_rows(cells, row_prior.a, row_prior.b, state, sum_out_columns)
    elif row_prior.free:
        _draw_overlapping_rows(cells, row_prior, state)
    for k in range(len(state.rows)):
        column_log_ratios(cells, state.sums[k], state.log_ratios[k])
        if sum_out_columns:
            labels = state.columns[k]
            redraw_columns(
                state.log_ratios[k],
                state.column_log_odds[k],
                state.stream,
                labels,
                state.column_probability[k],
            )
            for j in range(len(labels)):
                state.column_bits[j] = state.column_bits[j] & ~(1 << k) | np.int64(labels[j]) << k
        elif column_prior.free:
            _draw_columns(cells, column_prior, state, k)
    return joint_log_ratio(cells, row_prior, column_prior, exclusive, state)


@lean_kernel
def joint_log_ratio(
    cells: Cells, row_prior: LabelPrior, column_prior: LabelPrior, exclusive: bool, state: JointState
) -> float:
    biclusters, n = state.rows.shape
    total, leftover = 0.0, n
    for k in range(biclusters):
        total += log_prior(column_prior, state.columns[k]) if column_prior.free else 0.0
        for j in range(state.columns.shape[1]):
            if state.columns[k, j]:
                total += column_log_ratio(cells, state.sums[k], j)
        if row_prior.free and exclusive:
            height = count_ones(state.rows[k])
            total += math.lgamma(row_prior.a + height) - math.lgamma(row_prior.a)
            leftover -= height
        elif row_prior.free:
            total += log_prior(row_prior, state.rows[k])
    if row_prior.free and exclusive:
        whole = biclusters * row_prior.a + row_prior.b
        total += math.lgamma(whole) - math.lgamma(whole + n)
        if leftover:
            total += math.lgamma(row_prior.b + leftover) - math.lgamma(row_prior.b)
    return total


@inline_kernel
def _first(bits: int) -> int:
    k = 0
    while not bits >> k & 1:
        k += 1
    return k


@lean_kernel
def _tally_row(cells: Cells, state: JointState, row: int, sign: int) -> None:
    bits, column_bits = state.row_bits[row], state.column_bits
    for k in range(len(state.rows)):
        if bits >> k & 1:
            earlier, sums = bits & ((1 << k) - 1), state.sums[k]
            for j in range(len(column_bits)):
                if not earlier & column_bits[j]:
                    tally_cell(cells, sums, row, j, sign)


@lean_kernel
def _prepare(cells: Cells, state: JointState, k: int, sum_out_columns: bool) -> None:
    if sum_out_columns:
        prepare_summed_out(
            cells, state.sums[k], state.column_log_odds[k], state.gains[k], state.column_probability[k]
        )
    else:
        prepare_gains(cells, state.sums[k], state.selected[k, : state.widths[k]], state.gains[k])


@lean_kernel
def _move_row(cells: Cells, state: JointState, row: int, bits: int, sum_out_columns: bool) -> None:
    touched = bits | state.row_bits[row]
    _tally_row(cells, state, row, np.int64(-1))
    state.row_bits[row] = bits
    _tally_row(cells, state, row, np.int64(1))
    for k in range(len(state.rows)):
        if touched >> k & 1:
            state.rows[k, row] = bits >> k & 1
            _prepare(cells, state, k, sum_out_columns)


@lean_kernel
def _draw_exclusive_rows(
    cells: Cells, weight: float, leftover_weight: float, state: JointState, sum_out_columns: bool
) -> None:
    (biclusters, n), weights, heights = state.rows.shape, state.weights, state.heights
    for i in range(n):
        leftover = n - 1
        for k in range(biclusters):
            member = np.int64(state.rows[k, i])
            heights[k] -= member
            leftover -= heights[k]
            if sum_out_columns:
                gain = summed_out_row_gain(
                    cells, state.gains[k], state.column_probability[k], i, member, state.log_ratios[k]
                )
            else:
                gain = row_gain(cells, state.gains[k], state.selected[k, : state.widths[k]], i, member)
            weights[k] = gain + math.log(weight + heights[k])
        weights[biclusters] = math.log(leftover_weight + leftover) if leftover_weight > 0.0 else -np.inf
        peak, mass = -np.inf, 0.0
        for value in weights:
            peak = max(peak, value)
        for k in range(biclusters + 1):
            weights[k] = math.exp(weights[k] - peak) if weights[k] > peak - 60.0 else 0.0
            mass += weights[k]
        ticket, bits = uniform(state.stream) * mass, 0
        for k in range(biclusters):
            state.row_probability[k, i] = weights[k] / mass
            if bits == 0 and ticket < weights[k]:
                bits = 1 << k
                heights[k] += 1
            ticket -= weights[k]
        if bits != state.row_bits[i]:
            _move_row(cells, state, i, bits, sum_out_columns)


@lean_kernel
def _draw_overlapping_rows(cells: Cells, prior: LabelPrior, state: JointState) -> None:
    (biclusters, n), heights = state.rows.shape, state.heights
    for i in range(n):
        for k in range(biclusters):
            member, others = np.int64(state.rows[k, i]), state.row_bits[i] & ~(1 << k)
            gains, gain = state.gains[k], 0.0
            for j in state.selected[k, : state.widths[k]]:
                rivals = others & state.column_bits[j]
                if not rivals & ((1 << k) - 1):
                    gain += cell_gain(cells, gains, i, j, member)
                    if rivals:
                        gain -= cell_gain(cells, state.gains[_first(rivals)], i, j, 1 - member)
            heights[k] -= member * prior.shares_rate[i]
            state.row_probability[k, i] = sigmoid(gain + prior_log_odds(prior, i, heights[k]))
            label = np.int64(uniform(state.stream) < state.row_probability[k, i])
            heights[k] += label * prior.shares_rate[i]
            if label != member:
                _move_row(cells, state, i, others | label << k, np.bool_(False))


@lean_kernel
def _draw_columns(cells: Cells, prior: LabelPrior, state: JointState, k: int) -> None:
    n_shared, later = 0, 0
    for i in range(len(state.row_bits)):
        if state.rows[k, i] and state.row_bits[i] >> (k + 1):
            state.shared_rows[n_shared] = i
            n_shared, later = n_shared + 1, later | state.row_bits[i] >> (k + 1) << (k + 1)
    shared_rows, others = state.shared_rows[:n_shared], count_sharing(prior, state.columns[k])
    for j in range(state.columns.shape[1]):
        member = np.int64(state.columns[k, j])
        others -= member * prior.shares_rate[j]
        log_odds = prior_log_odds(prior, j, others) + state.log_ratios[k, j]
        flipped = later & state.column_bits[j] != 0
        if flipped:
            before = _log_ratio_of(cells, state, later, j)
            _flip_column(cells, state, shared_rows, k, j)
            log_odds += (1 - 2 * member) * (_log_ratio_of(cells, state, later, j) - before)
        state.column_probability[k, j] = sigmoid(log_odds)
        label = np.int64(uniform(state.stream) < state.column_probability[k, j])
        others += label * prior.shares_rate[j]
        if label != state.columns[k, j]:
            _flip_column(cells, state, shared_rows, k, j)


@inline_kernel
def _log_ratio_of(cells: Cells, state: JointState, bits: int, column: int) -> float:
    total = 0.0
    for k in range(len(state.rows)):
        if (bits & state.column_bits[column]) >> k & 1:
            total += column_log_ratio(cells, state.sums[k], column)
    return total


@lean_kernel
def _flip_column(cells: Cells, state: JointState, shared_rows: np.ndarray, k: int, column: int) -> None:
    """Flip one label of bicluster k, which covers or uncovers cells of the later biclusters."""
    sign, covering = np.int64(2 * state.columns[k, column] - 1), state.column_bits[column]
    for i in shared_rows:
        bits = state.row_bits[i]
        if not bits & covering & ((1 << k) - 1):
            for later in range(k + 1, len(state.rows)):
                if bits >> later & 1:
                    tally_cell(cells, state.sums[later], i, column, sign)
                    if covering >> later & 1:
                        break
    state.columns[k, column] ^= 1
    state.column_bits[column] ^= 1 << k
