"""Climb from one row towards a bicluster. Random labels, the paper's start, find nothing at real sizes."""

import numpy as np

from latentia.bicluster.kernels.cells import (
    Cells,
    add_outsider_gains,
    column_log_ratios,
    prepare_gains,
    row_gain,
)
from latentia.bicluster.kernels.label_prior import LabelPrior
from latentia.bicluster.kernels.sweep import State, list_ones, move_to
from latentia.core.compile import kernel, lean_kernel


@kernel
def climb(
    cells: Cells,
    row_prior: LabelPrior,
    column_prior: LabelPrior,
    state: State,
    heights: np.ndarray,
    widths: np.ndarray,
) -> None:
    """From the state's rows, take the best `widths[t]` columns and then the best `heights[t]` rows, in turn."""
    rows = np.empty_like(state.rows)
    row_scores, column_scores = np.empty(len(rows), np.float32), np.empty(len(state.columns), np.float32)
    gains = state.gains
    for step in range(len(heights)):
        column_log_ratios(cells, state.sums, state.log_ratios)
        for j in range(len(column_scores)):
            column_scores[j] = state.log_ratios[j] + column_prior.log_odds[j]
        if column_prior.free:
            _mark_best(column_scores, widths[step], state.columns)
        selected = state.selected[: list_ones(state.columns, state.selected)]
        prepare_gains(cells, state.sums, selected, gains)
        for i in range(len(rows)):
            row_scores[i] = row_prior.log_odds[i]
        for j in selected:
            add_outsider_gains(cells, gains, j, row_scores)
        if step:
            # A member is judged by the other members, or the first pick would confirm itself for ever.
            for i in range(len(rows)):
                if state.rows[i]:
                    row_scores[i] = row_prior.log_odds[i] + row_gain(
                        cells, gains, selected, i, np.int64(state.rows[i])
                    )
        _mark_best(row_scores, heights[step], rows)
        move_to(cells, state, rows)


@lean_kernel
def _mark_best(scores: np.ndarray, count: int, labels: np.ndarray) -> None:
    """Label the `count` highest scores, finding the cut by bisection, which vectorises where sorting does not."""
    if count >= len(scores):
        labels[:] = 1
        return
    low, high = np.float32(-1e4), np.float32(1e4)
    for _ in range(32):
        cut, above = np.float32(0.5) * (low + high), 0
        for i in range(len(scores)):
            above += scores[i] > cut
        if above >= count:
            low = cut
        if above <= count:
            high = cut
        if above == count:
            break
    for i in range(len(scores)):
        labels[i] = scores[i] > high
        count -= labels[i]
    for i in range(len(scores)):
        if count > 0 and low <= scores[i] <= high:
            labels[i], count = 1, count - 1
