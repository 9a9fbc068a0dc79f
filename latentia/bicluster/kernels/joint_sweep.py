"""Collapsed Gibbs sweeps for several biclusters at once, against a known background.

A cell that lies in several biclusters belongs to the first of them. So `sums[k]` counts the cells of bicluster k's
rows that no earlier bicluster covers, whether or not their column is in k.
"""

import math

import numpy as np

from latentia.bicluster.kernels.cells import (
    Cells,
    column_log_ratio,
    column_log_ratios,
    prepare_gains,
    prepare_summed_out,
    row_gain,
    summed_out_row_gain,
    tally_cell,
)
from latentia.bicluster.kernels.joint_overlap import draw_joint_columns, draw_overlapping_rows
from latentia.bicluster.kernels.joint_state import JointState
from latentia.bicluster.kernels.label_prior import LabelPrior, count_ones, count_sharing, log_joint_prior
from latentia.bicluster.kernels.sweep import draw_column_log_odds, list_ones, redraw_columns
from latentia.core.compile import lean_kernel
from latentia.core.random import uniform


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
    cells: Cells, row_prior: LabelPrior, column_prior: LabelPrior, state: JointState, sum_out_columns: bool
) -> tuple[float, int, int]:
    """Draw every row's memberships, then every column label. Returns `joint_log_ratio`, and the labels that are 1.

    The columns may be summed out only if the rows are exclusive.
    """
    exclusive = row_prior.exclusive
    for k in range(len(state.rows)):
        state.widths[k] = list_ones(state.columns[k], state.selected[k])
        state.heights[k] = count_ones(state.rows[k]) if exclusive else count_sharing(row_prior, state.rows[k])
        if sum_out_columns:
            draw_column_log_odds(column_prior, state.columns[k], state.stream, state.column_log_odds[k])
        _prepare(cells, state, k, sum_out_columns)
    if row_prior.free and exclusive:
        _draw_exclusive_rows(cells, row_prior.a, row_prior.b, state, sum_out_columns)
    elif row_prior.free:
        draw_overlapping_rows(cells, row_prior, state)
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
            draw_joint_columns(cells, column_prior, state, k)
    sizes = count_ones(state.rows.flat), count_ones(state.columns.flat)
    return (joint_log_ratio(cells, row_prior, column_prior, state), *sizes)


@lean_kernel
def joint_log_ratio(
    cells: Cells, row_prior: LabelPrior, column_prior: LabelPrior, state: JointState
) -> float:
    """The log density of the labels and the table, over that of the table as background alone."""
    total = log_joint_prior(row_prior, state.rows) + log_joint_prior(column_prior, state.columns)
    for k in range(len(state.rows)):
        for j in range(state.columns.shape[1]):
            if state.columns[k, j]:
                total += column_log_ratio(cells, state.sums[k], j)
    return total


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
        ticket, bits = uniform(state.stream) * mass, np.int64(0)
        for k in range(biclusters):
            state.row_probability[k, i] = weights[k] / mass
            if bits == 0 and ticket < weights[k]:
                bits = np.int64(1) << k
                heights[k] += 1
            ticket -= weights[k]
        if bits != state.row_bits[i]:
            _move_row(cells, state, i, bits, sum_out_columns)
