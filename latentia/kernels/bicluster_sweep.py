"""Collapsed Gibbs sweeps for one bicluster (Sheng, Moreau and De Moor 2003), on running counts."""

import math
from typing import NamedTuple

import numpy as np

from .cells import Cells, column_log_ratios, empty_sums, prepare_gains, row_gain, tally
from .compile import lean_kernel
from .label_prior import LabelPrior, log_prior, sigmoid
from .level_cells import add_counts, count_inside, coupling, coupling_gain
from .level_tables import SharedBackground
from .random import log_gamma_draw, new_stream, uniform


class State(NamedTuple):
    """One chain's labels, the sums over its rows, and each label's latest conditional probability.

    The fields after `stream` are room to work in.
    """

    rows: np.ndarray
    columns: np.ndarray
    sums: np.ndarray
    log_ratios: np.ndarray
    row_probability: np.ndarray
    column_probability: np.ndarray
    stream: np.ndarray
    selected: np.ndarray
    gains: np.ndarray
    inside: np.ndarray
    part: np.ndarray


def empty_state(cells: Cells, rng: np.random.Generator) -> State:
    sums = empty_sums(cells)
    n, (m, n_sums) = len(cells[0]), sums.shape
    return State(
        rows=np.zeros(n, dtype=np.int8),
        columns=np.zeros(m, dtype=np.int8),
        sums=sums,
        log_ratios=np.zeros(m),
        row_probability=np.zeros(n),
        column_probability=np.zeros(m),
        stream=new_stream(rng),
        selected=np.zeros(m, dtype=np.uint32),
        gains=np.zeros((2, m, n_sums)),
        inside=np.zeros(n_sums, dtype=np.int64),
        part=np.zeros(n_sums, dtype=np.int64),
    )


@lean_kernel
def sweep(
    cells: Cells,
    shared: SharedBackground | None,
    row_prior: LabelPrior,
    column_prior: LabelPrior,
    state: State,
    sum_out_columns: bool,
) -> tuple[float, int, int]:
    """Draw every row label, then every column label. Returns the log density over the null's, and the size.

    With `sum_out_columns`, the rows move given only the columns' rate. That frees rows which hundreds of
    columns, chosen to suit them, would hold in place. It needs a background per column.
    """
    if row_prior.free:
        rate_log_odds = _draw_rate_log_odds(column_prior, state) if sum_out_columns else np.nan
        _draw_rows(cells, shared, row_prior, column_prior, state, rate_log_odds)
    column_log_ratios(cells, state.sums, state.log_ratios)
    if column_prior.free:
        if sum_out_columns and row_prior.free:
            for j in range(len(state.columns)):
                chance = sigmoid(state.log_ratios[j] + column_prior.log_odds[j] + rate_log_odds)
                state.column_probability[j] = chance
                state.columns[j] = uniform(state.stream) < chance
        else:
            _draw_columns(shared, column_prior, state)
    log_density = log_prior(row_prior, state.rows) + log_prior(column_prior, state.columns)
    for j in range(len(state.columns)):
        log_density += state.columns[j] * state.log_ratios[j]
    if shared is not None:
        count_inside(state.sums, state.columns, state.inside)
        log_density += coupling(shared, state.inside)
    return log_density, count_ones(state.rows), count_ones(state.columns)


@lean_kernel
def move_to(cells: Cells, state: State, rows: np.ndarray) -> None:
    for i in range(len(rows)):
        if rows[i] != state.rows[i]:
            tally(cells, state.sums, i, np.int64(rows[i] - state.rows[i]))
            state.rows[i] = rows[i]


@lean_kernel
def refresh_log_ratios(cells: Cells, state: State) -> None:
    column_log_ratios(cells, state.sums, state.log_ratios)


@lean_kernel
def count_ones(labels: np.ndarray) -> int:
    ones = 0
    for label in labels:
        ones += label
    return ones


@lean_kernel
def select_columns(state: State, everything: bool) -> int:
    """List the bicluster's columns at the head of `state.selected`, and say how many they are."""
    found = 0
    for j in range(len(state.columns)):
        state.selected[found] = j
        found += everything or state.columns[j] == 1
    return found


@lean_kernel
def _draw_rate_log_odds(prior: LabelPrior, state: State) -> float:
    if prior.a == 0.0:
        return 0.0
    width = count_ones(state.columns)
    ones = log_gamma_draw(state.stream, prior.a + width)
    return ones - log_gamma_draw(state.stream, prior.b + len(state.columns) - width)


@lean_kernel
def _draw_rows(
    cells: Cells,
    shared: SharedBackground | None,
    prior: LabelPrior,
    column_prior: LabelPrior,
    state: State,
    rate_log_odds: float,
) -> None:
    rows, sums, stream, probability = state.rows, state.sums, state.stream, state.row_probability
    sum_out_columns = not math.isnan(rate_log_odds)
    selected = state.selected[: select_columns(state, sum_out_columns)]
    gains, inside, part = state.gains, state.inside, state.part
    column_log_odds = state.log_ratios[: len(selected) if sum_out_columns else 0]
    if shared is not None:
        count_inside(sums, state.columns, inside)
    height, stale = count_ones(rows), True
    for i in range(len(rows)):
        if stale:
            if sum_out_columns:
                column_log_ratios(cells, sums, column_log_odds)
                for j in range(len(column_log_odds)):
                    column_log_odds[j] += column_prior.log_odds[j] + rate_log_odds
            prepare_gains(cells, sums, selected, column_log_odds, gains)
        member = np.int64(rows[i])
        others = height - member
        log_odds = prior.log_odds[i] + prior.size_terms[others + 1] - prior.size_terms[others]
        log_odds += row_gain(cells, gains, selected, i, member)
        if shared is not None:
            part[:] = 0
            for j in selected:
                part[cells.codes[i, j]] += 1
            log_odds += coupling_gain(shared, inside, part, member)
        probability[i] = sigmoid(log_odds)
        label = np.int64(uniform(stream) < probability[i])
        if shared is not None:
            add_counts(inside, part, label)
        stale = label != member
        if stale:
            tally(cells, sums, i, label - member)
            rows[i], height = label, others + label


@lean_kernel
def _draw_columns(shared: SharedBackground | None, prior: LabelPrior, state: State) -> None:
    columns, stream, probability = state.columns, state.stream, state.column_probability
    inside = state.inside
    if shared is not None:
        count_inside(state.sums, columns, inside)
    width = count_ones(columns)
    for j in range(len(columns)):
        member = np.int64(columns[j])
        width -= member
        log_odds = (
            prior.log_odds[j] + prior.size_terms[width + 1] - prior.size_terms[width] + state.log_ratios[j]
        )
        if shared is not None:
            log_odds += coupling_gain(shared, inside, state.sums[j], member)
        probability[j] = sigmoid(log_odds)
        columns[j] = 0
        if uniform(stream) < probability[j]:
            columns[j], width = 1, width + 1
            if shared is not None:
                add_counts(inside, state.sums[j], np.int64(1))
