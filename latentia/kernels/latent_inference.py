"""Exact inference by variable elimination, on blocks of rows.

The way up multiplies evidence and sums out one latent at a time. The way down hands each step the posterior
of its message, from which follow the posteriors of its inputs and the expected counts of its tables.
Items add up in logarithms; products are rescaled by powers of two, and the scales are kept for each row.
"""

import numpy as np

from latentia.kernels.compile import kernel
from latentia.kernels.latent_items import LOG_FLOOR, index, join_tables, look_up, split_counts, tally
from latentia.kernels.latent_program import Exports, Program, Rows
from latentia.kernels.vector_math import binary_scale, exp, log

# The first registers are not part of any factor.
LOG_SCALE, SCRATCH, RESERVED_REGISTERS = 0, 1, 2
TINY = 1e-290
PRODUCTS_BETWEEN_RESCALINGS = 4


@kernel
def _largest(values: np.ndarray, first: int, size: int, n: int) -> None:
    for row in range(n):
        values[SCRATCH, row] = values[index(first), row]
    for register in range(first + 1, first + size):
        for row in range(n):
            value, largest = values[index(register), row], values[SCRATCH, row]
            values[SCRATCH, row] = value if value > largest else largest


@kernel
def _exponentiate(values: np.ndarray, first: int, size: int, n: int) -> None:
    _largest(values, first, size, n)
    for register in range(first, first + size):
        for row in range(n):
            values[index(register), row] = exp(values[index(register), row] - values[SCRATCH, row])
    for row in range(n):
        values[LOG_SCALE, row] += values[SCRATCH, row]


@kernel
def _rescale(values: np.ndarray, first: int, size: int, n: int) -> None:
    _largest(values, first, size, n)
    for row in range(n):
        values[SCRATCH, row], log_scale = binary_scale(values[SCRATCH, row])
        values[LOG_SCALE, row] += log_scale
    for register in range(first, first + size):
        for row in range(n):
            values[index(register), row] *= values[SCRATCH, row]


@kernel
def _root_prior(
    sizes: np.ndarray, parameters: np.ndarray, design: np.ndarray, values: np.ndarray, start: int, n: int
) -> None:
    """The multinomial logit of the root on the covariates. It comes first in a block."""
    first, states = sizes[3], sizes[4]
    for state in range(states):
        _clear(values, first + state, first + state + 1, n)
        for term in range(len(design)):
            coefficient = parameters[sizes[5] + term * states + state]
            for row in range(n):
                values[index(first + state), row] += coefficient * design[term, index(start + row)]
    _exponentiate(values, first, states, n)
    for row in range(n):
        total = 0.0
        for register in range(first, first + states):
            total += values[index(register), row]
        for register in range(first, first + states):
            values[index(register), row] /= total
        values[LOG_SCALE, row] = 0.0


@kernel
def _clear(values: np.ndarray, first: int, end: int, n: int) -> None:
    for register in range(first, end):
        for row in range(n):
            values[index(register), row] = 0.0


@kernel
def _collect(
    steps: np.ndarray,
    inputs: np.ndarray,
    maps: np.ndarray,
    cliques: np.ndarray,
    constants: np.ndarray,
    soft: np.ndarray,
    values: np.ndarray,
    start: int,
    n: int,
) -> None:
    for step in range(len(steps)):
        evidence, size, first, end = steps[step, 0], steps[step, 1], steps[step, 6], steps[step, 7]
        has_soft = steps[step, 8] >= 0
        for entry in range(size):
            target = index(evidence + entry)
            if has_soft:
                source = index(steps[step, 8] + entry * steps[step, 9] // size)
                for row in range(n):
                    values[target, row] = soft[source, index(start + row)]
            elif first == end:
                for row in range(n):
                    values[target, row] = 1.0
        for factor in range(first, end):
            for entry in range(size):
                target = index(evidence + entry)
                source = index(inputs[factor, 0] + maps[inputs[factor, 2] + entry])
                if factor == first and not has_soft:
                    for row in range(n):
                        values[target, row] = values[source, row]
                else:
                    for row in range(n):
                        values[target, row] *= values[source, row]
            if factor == end - 1 or (factor - first + 1) % PRODUCTS_BETWEEN_RESCALINGS == 0:
                _rescale(values, evidence, size, n)
        _clear(values, steps[step, 2], steps[step, 2] + steps[step, 3], n)
        for entry in range(steps[step, 4], steps[step, 5]):
            source, target, constant = index(cliques[entry, 0]), index(cliques[entry, 1]), constants[entry]
            for row in range(n):
                values[target, row] += constant * values[source, row]


@kernel
def _distribute(
    steps: np.ndarray,
    inputs: np.ndarray,
    maps: np.ndarray,
    cliques: np.ndarray,
    constants: np.ndarray,
    values: np.ndarray,
    masses: np.ndarray,
    gradient: np.ndarray,
    n: int,
    exporting: bool,
) -> None:
    for step in range(len(steps) - 1, -1, -1):
        evidence, size, message = steps[step, 0], steps[step, 1], steps[step, 2]
        for register in range(message, message + steps[step, 3]):
            for row in range(n):
                masses[index(register), row] /= values[index(register), row] + TINY
        for entry in range(steps[step, 4], steps[step, 5]):
            target, source = index(cliques[entry, 0]), index(cliques[entry, 1])
            total = 0.0
            for row in range(n):
                total += values[target, row] * masses[source, row]
            gradient[entry] += total
        if steps[step, 6] == steps[step, 7] and not exporting:
            continue
        _clear(masses, evidence, evidence + size, n)
        for entry in range(steps[step, 4], steps[step, 5]):
            target, source, constant = index(cliques[entry, 0]), index(cliques[entry, 1]), constants[entry]
            for row in range(n):
                masses[target, row] += constant * masses[source, row]
        for register in range(evidence, evidence + size):
            for row in range(n):
                masses[index(register), row] *= values[index(register), row]
        for factor in range(steps[step, 6], steps[step, 7]):
            _clear(masses, inputs[factor, 0], inputs[factor, 0] + inputs[factor, 1], n)
            for entry in range(size):
                source = index(evidence + entry)
                target = index(inputs[factor, 0] + maps[inputs[factor, 2] + entry])
                for row in range(n):
                    masses[target, row] += masses[source, row]


@kernel
def expectation(
    program: Program, rows: Rows, parameters: np.ndarray, counts: np.ndarray, exports: Exports
) -> float:
    """Return the log likelihood, and write its gradient to `counts`.

    `parameters` holds log tables, whose gradient is their expected counts, and then any coefficients.
    """
    steps, inputs, maps, cliques, terms, groups, packs, members, _, sizes = program
    packed, weights, soft, design = rows
    values, masses = np.zeros((sizes[0], sizes[2])), np.zeros((sizes[0], sizes[2]))
    joint, joint_counts = np.zeros(sizes[1]), np.zeros(sizes[1])
    constants, gradient = np.zeros(len(cliques)), np.zeros(len(cliques))
    join_tables(groups, packs, members, parameters, joint)
    for term in range(len(terms)):
        constants[terms[term, 0]] += max(parameters[terms[term, 1]], LOG_FLOOR)
    for entry in range(len(constants)):
        constants[entry] = exp(constants[entry])
    for entry in range(len(counts)):
        counts[entry] = 0.0

    last = index(steps[len(steps) - 1, 2])
    log_likelihood = 0.0
    for start in range(0, len(weights), sizes[2]):
        n = min(sizes[2], len(weights) - start)
        block = packed[start : start + n]
        for row in range(n):
            values[LOG_SCALE, row] = 0.0
        if len(design):
            _root_prior(sizes, parameters, design, values, start, n)
        look_up(groups, packs, block, joint, values)
        for group in range(len(groups)):
            if groups[group, 3] - groups[group, 2] > 1:
                _exponentiate(values, groups[group, 0], groups[group, 1], n)
        _collect(steps, inputs, maps, cliques, constants, soft, values, start, n)
        for row in range(n):
            values[LOG_SCALE, row] += log(values[last, row])
        total = 0.0
        for row in range(n):
            masses[last, row] = weights[index(start + row)]
            total += weights[index(start + row)] * values[LOG_SCALE, row]
        log_likelihood += total

        _distribute(
            steps, inputs, maps, cliques, constants, values, masses, gradient, n, len(exports.targets) > 0
        )
        tally(groups, packs, block, masses, joint_counts)
        for term in range(len(design)):
            for state in range(sizes[4]):
                register, total = index(sizes[3] + state), 0.0
                for row in range(n):
                    residual = masses[register, row] - weights[index(start + row)] * values[register, row]
                    total += design[term, index(start + row)] * residual
                counts[sizes[5] + term * sizes[4] + state] += total
        if len(exports.log_prob):
            _export(exports, values, masses, start, n)

    split_counts(groups, packs, members, joint_counts, counts)
    for term in range(len(terms)):
        counts[terms[term, 1]] += gradient[terms[term, 0]] * constants[terms[term, 0]]
    return log_likelihood


@kernel
def _export(exports: Exports, values: np.ndarray, masses: np.ndarray, start: int, n: int) -> None:
    log_prob, targets, posterior, evidence = exports
    for row in range(n):
        log_prob[index(start + row)] = values[LOG_SCALE, row]
    for register in range(len(targets)):
        if targets[register] >= 0:
            target = index(targets[register])
            for row in range(n):
                posterior[target, index(start + row)] += masses[register, row]
            if len(evidence):
                for row in range(n):
                    evidence[target, index(start + row)] += values[register, row]
