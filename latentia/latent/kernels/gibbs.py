"""Collapsed Gibbs sampling of latent states, one row at a time.

With the tables summed out, a row's latents given all other rows follow the same structure, with each table
replaced by (count + pseudocount) / (their total). So variable elimination draws them jointly and exactly, and
its last message is the row's predictive probability.

`counts` holds those numerators and totals. A latent's part is [parent state, state], then [parent state]. An
item's part is [level, then the total; configuration of its parents, padded to whole lanes].
"""

import math
from typing import Any, NamedTuple

import numpy as np

from latentia.core.compile import lean_kernel
from latentia.core.random import uniform
from latentia.latent.kernels.lanes import LANES, divide, lanes, load, multiply, spread, store, subtract

ITEMS_PER_PRODUCT = 16  # Products of this many counts neither overflow nor underflow.
RESCALE_BELOW = 1e-30
index = np.uint64  # An unsigned index spares the test for a negative one.


def _inlined(function: Any) -> Any:
    """A lean kernel that becomes part of its caller: passing a `Sweep` costs more than a row's work."""
    compiled: Any = lean_kernel(function)
    compiled.targetoptions["forceinline"] = True
    return compiled


class Sweep(NamedTuple):
    """A plan as arrays. A two-dimensional field has one row per thing, with the columns given beside it."""

    latents: np.ndarray  # start in `counts`, parent or -1, parent states, states, register of its table
    groups: np.ndarray  # register, configurations, the same padded, first item, end, first digit, end
    items: np.ndarray  # start in `counts`, levels; grouped, as the columns of the codes are
    steps: np.ndarray  # latent, register of [separator, latent], message register, its size, first input,
    #                    end, first digit of the separator, end
    digits: np.ndarray  # latent, its states: the digits of a configuration, the most significant first
    inputs: np.ndarray  # start in `maps` of the register that each entry of a step's product reads
    maps: np.ndarray


@_inlined
def _configuration(digits: np.ndarray, first: int, end: int, states: np.ndarray, row: int) -> int:
    number = 0
    for digit in range(index(first), index(end)):
        number = number * digits[digit, 1] + states[index(row), index(digits[digit, 0])]
    return number


@_inlined
def _tally(
    sweep: Sweep, codes: np.ndarray, states: np.ndarray, row: int, counts: np.ndarray, amount: float
) -> None:
    """Add `amount` to every count that a row falls in."""
    latents, groups, items = sweep.latents, sweep.groups, sweep.items
    for latent in range(len(latents)):
        start, size = latents[latent, 0], latents[latent, 3]
        parent = states[index(row), index(latents[latent, 1])] if latent else 0
        counts[index(start + parent * size + states[index(row), latent])] += amount
        counts[index(start + latents[latent, 2] * size + parent)] += amount
    for group in range(len(groups)):
        own = _configuration(sweep.digits, groups[group, 5], groups[group, 6], states, row)
        width = groups[group, 2]
        for item in range(index(groups[group, 3]), index(groups[group, 4])):
            code = codes[index(row), item]
            seen = amount * (code >= 0)
            counts[index(items[item, 0] + max(code, 0) * width + own)] += seen
            counts[index(items[item, 0] + items[item, 1] * width + own)] += seen


@lean_kernel
def recount(sweep: Sweep, codes: np.ndarray, states: np.ndarray, counts: np.ndarray, amount: float) -> None:
    """Add every row to the counts, or with an `amount` of -1 take them out."""
    for row in range(len(states)):
        _tally(sweep, codes, states, row, counts, amount)


@_inlined
def _predict(
    sweep: Sweep, codes: np.ndarray, states: np.ndarray, row: int, counts: np.ndarray, is_counted: bool,
    values: np.ndarray,
) -> float:  # fmt: skip
    """Write the row's factors, given the other rows, and return the log of the scale taken out of them."""
    latents, groups, items = sweep.latents, sweep.groups, sweep.items
    for latent in range(len(latents)):
        start, size = latents[latent, 0], latents[latent, 3]
        own_parent = states[index(row), index(latents[latent, 1])] if latent else 0
        own = own_parent * size + states[index(row), latent] if is_counted else -1
        for parent in range(latents[latent, 2]):
            total = counts[index(start + latents[latent, 2] * size + parent)]
            share = 1.0 / (total - (is_counted & (parent == own_parent)))
            for entry in range(parent * size, (parent + 1) * size):
                values[index(latents[latent, 4] + entry)] = (
                    counts[index(start + entry)] - (entry == own)
                ) * share

    log_scale = 0.0
    for group in range(len(groups)):
        register, size, width = groups[group, 0], groups[group, 1], groups[group, 2]
        first, end = groups[group, 3], groups[group, 4]
        own = (
            _configuration(sweep.digits, groups[group, 5], groups[group, 6], states, row)
            if is_counted
            else -1
        )
        is_long, logs = end - first > ITEMS_PER_PRODUCT, register + width
        for part in range(first, end, ITEMS_PER_PRODUCT):
            for at in range(0, width, LANES):
                itself = lanes(
                    1.0 * (own == at), 1.0 * (own == at + 1), 1.0 * (own == at + 2), 1.0 * (own == at + 3)
                )
                above, below = spread(1.0), spread(1.0)
                for item in range(index(part), index(min(part + ITEMS_PER_PRODUCT, end))):
                    code = codes[index(row), item]
                    if code >= 0:
                        start = items[item, 0] + at
                        above = multiply(above, subtract(load(counts, start + code * width), itself))
                        below = multiply(
                            below, subtract(load(counts, start + items[item, 1] * width), itself)
                        )
                store(values, register + at, divide(above, below))
            if is_long:
                for entry in range(size):
                    before = values[logs + entry] if part > first else 0.0
                    values[logs + entry] = before + math.log(values[register + entry])
        if is_long:
            largest = values[logs]
            for entry in range(size):
                largest = max(largest, values[logs + entry])
            for entry in range(size):
                values[register + entry] = math.exp(max(values[logs + entry] - largest, -300.0))
            log_scale += largest
    return log_scale


@_inlined
def _eliminate(sweep: Sweep, values: np.ndarray) -> float:
    """Sum the latents out in turn, and return the log of the scale taken out of the last message."""
    steps, inputs, maps = sweep.steps, sweep.inputs, sweep.maps
    log_scale = 0.0
    for step in range(len(steps)):
        product, size = steps[step, 1], sweep.latents[index(steps[step, 0]), 3]
        entries = size * steps[step, 3]
        for factor in range(steps[step, 4], steps[step, 5]):
            largest, reads = 0.0, inputs[index(factor)]
            for entry in range(entries):
                value = values[index(maps[index(reads + entry)])]
                if factor > steps[step, 4]:
                    value *= values[index(product + entry)]
                values[index(product + entry)] = value
                largest = max(largest, value)
            if largest < RESCALE_BELOW:
                for entry in range(entries):
                    values[index(product + entry)] /= largest
                log_scale += math.log(largest)
        for given in range(steps[step, 3]):
            total = 0.0
            for entry in range(product + given * size, product + (given + 1) * size):
                total += values[index(entry)]
                values[index(entry)] = total
            values[index(steps[step, 2] + given)] = total
    return log_scale


@lean_kernel
def visit(
    sweep: Sweep, codes: np.ndarray, states: np.ndarray, first: int, end: int, is_counted: bool,
    counts: np.ndarray, values: np.ndarray, drawn: np.ndarray, stream: np.ndarray,
) -> float:  # fmt: skip
    """Draw the states of some rows in turn, and keep `counts` up to date.

    Rows that are not counted yet join the counts, and the sum of their log predictive probabilities is
    returned. `values` and `drawn`, which is like one row of `states`, are scratch.
    """
    steps = sweep.steps
    log_predictive = 0.0
    for row in range(first, end):
        log_scale = _predict(sweep, codes, states, row, counts, is_counted, values) + _eliminate(
            sweep, values
        )
        moved = not is_counted
        for step in range(len(steps) - 1, -1, -1):
            latent = index(steps[step, 0])
            size = sweep.latents[latent, 3]
            start = steps[step, 1] + size * _configuration(
                sweep.digits, steps[step, 6], steps[step, 7], drawn, np.int64(0)
            )
            mark, state = uniform(stream) * values[index(start + size - 1)], 0
            for entry in range(start, start + size - 1):
                state += values[index(entry)] <= mark
            drawn[0, latent] = state
            moved |= state != states[index(row), latent]
        if moved:
            if is_counted:
                _tally(sweep, codes, states, row, counts, -1.0)
            else:
                log_predictive += log_scale + math.log(values[steps[len(steps) - 1, 2]])
            for column in range(states.shape[1]):
                states[index(row), column] = drawn[0, column]
            _tally(sweep, codes, states, row, counts, 1.0)
    return log_predictive


@lean_kernel
def run_chain(
    sweep: Sweep, codes: np.ndarray, states: np.ndarray, firsts: np.ndarray, counts: np.ndarray,
    values: np.ndarray, drawn: np.ndarray, stream: np.ndarray, entries: np.ndarray, record: np.ndarray,
) -> None:  # fmt: skip
    """Fill each row of `record` with those `entries` of the counts, after a sweep from each of `firsts`."""
    is_counted: Any = np.bool_(True)  # A literal would have `visit` compiled once more.
    for draw in range(len(record)):
        for first in firsts:
            visit(sweep, codes, states, first, len(states), is_counted, counts, values, drawn, stream)
        for entry in range(len(entries)):
            record[draw, entry] = counts[entries[entry]]


@lean_kernel
def visit_particles(
    sweep: Sweep, codes: np.ndarray, states: np.ndarray, first: int, end: int, is_counted: bool,
    counts: np.ndarray, values: np.ndarray, drawn: np.ndarray, stream: np.ndarray, log_weights: np.ndarray,
) -> None:  # fmt: skip
    """`visit` for each particle: `states`, `counts` and `log_weights` have one more axis in front."""
    for particle in range(len(states)):
        log_weights[particle] += visit(
            sweep, codes, states[particle], first, end, is_counted, counts[particle], values, drawn, stream
        )
