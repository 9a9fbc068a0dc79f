"""The joint updates in which one bicluster can cover or uncover cells of the later ones."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from latentia.bicluster.kernels.cells import Cells, cell_gain, column_log_ratio, prepare_column, tally_cell
from latentia.bicluster.kernels.joint_state import JointState
from latentia.bicluster.kernels.label_prior import (
    LabelPrior,
    chance_of_one,
    count_sharing,
    odds_against,
    prior_log_odds,
    sigmoid,
)
from latentia.core.compile import inline_kernel, lean_kernel
from latentia.core.random import uniform


@lean_kernel
def draw_overlapping_rows(cells: Cells, prior: LabelPrior, state: JointState) -> None:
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
                        gain -= cell_gain(cells, state.gains[trailing_zeros(rivals)], i, j, 1 - member)
            heights[k] -= member * prior.shares_rate[i]
            state.row_probability[k, i] = sigmoid(gain + prior_log_odds(prior, i, heights[k]))
            label = np.int64(uniform(state.stream) < state.row_probability[k, i])
            heights[k] += label * prior.shares_rate[i]
            if label != member:
                _flip_row(cells, state, i, k)


@lean_kernel
def _flip_row(cells: Cells, state: JointState, row: int, k: int) -> None:
    """Flip one row's label in bicluster k, and redo only the sums and gains that this changes."""
    sign, bits = np.int64(1 - 2 * state.rows[k, row]), state.row_bits[row]
    sums, gains = state.sums[k], state.gains[k]
    for j in range(len(state.column_bits)):
        covering = state.column_bits[j]
        if not bits & covering & ((1 << k) - 1):
            tally_cell(cells, sums, row, j, sign)
            if covering >> k & 1:
                prepare_column(cells, sums, j, gains)
                owner = _uncover(cells, state, row, j, k, -sign)
                if owner >= 0:
                    prepare_column(cells, state.sums[owner], j, state.gains[owner])
    state.rows[k, row] ^= 1
    state.row_bits[row] ^= 1 << k


@inline_kernel
def _uncover(cells: Cells, state: JointState, row: int, column: int, k: int, sign: int) -> np.int64:
    """Give a cell to the biclusters after k, or take it from them. Returns the one that covers it, or -1."""
    bits = state.row_bits[row] >> (k + 1) << (k + 1)
    while bits:
        later = np.int64(trailing_zeros(bits))
        tally_cell(cells, state.sums[later], row, column, sign)
        if state.column_bits[column] >> later & 1:
            return later
        bits &= bits - 1
    return np.int64(-1)


@lean_kernel
def draw_joint_columns(cells: Cells, prior: LabelPrior, state: JointState, k: int) -> None:
    n_shared, later = 0, np.int64(0)
    for i in range(len(state.row_bits)):
        if state.rows[k, i] and state.row_bits[i] >> (k + 1):
            state.shared_rows[n_shared] = i
            n_shared, later = n_shared + 1, later | state.row_bits[i] >> (k + 1) << (k + 1)
    shared_rows, others = state.shared_rows[:n_shared], count_sharing(prior, state.columns[k])
    probability, log_ratios = state.column_probability[k], state.log_ratios[k]
    for j in range(len(probability)):
        probability[j] = odds_against(log_ratios[j] + prior.log_odds[j])
    for j in range(len(probability)):
        member = np.int64(state.columns[k, j])
        others -= member * prior.shares_rate[j]
        flipped = later & state.column_bits[j] != 0
        if flipped:
            before = _log_ratio_of(cells, state, later, j)
            _flip_column(cells, state, shared_rows, k, j)
            gain = (1 - 2 * member) * (_log_ratio_of(cells, state, later, j) - before)
            probability[j] = odds_against(log_ratios[j] + prior.log_odds[j] + gain)
        probability[j] = chance_of_one(prior, j, others, probability[j])
        label = np.int64(uniform(state.stream) < probability[j])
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
        if not state.row_bits[i] & covering & ((1 << k) - 1):
            _uncover(cells, state, i, column, k, sign)
    state.columns[k, column] ^= 1
    state.column_bits[column] ^= 1 << k
