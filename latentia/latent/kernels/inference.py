"""Exact inference by variable elimination, on blocks of rows.

The way up multiplies evidence and sums out one latent at a time. The way down hands each step the posterior
of its message, from which follow the posteriors of its inputs and the expected counts of its tables.
Items add up in logarithms; products are rescaled by powers of two, and the scales are kept for each row.
"""

import numpy as np

from latentia.core.compile import kernel
from latentia.core.vector_math import binary_scale, exp, log
from latentia.latent.kernels.items import LOG_FLOOR, join_tables, look_up, split_counts, tally
from latentia.latent.kernels.lanes import (
    LANES,
    add,
    divide,
    lane,
    larger,
    load,
    multiply,
    spread,
    store,
    subtract,
)
from latentia.latent.kernels.program import Exports, Program, Rows, index

TINY = 1e-290
PRODUCTS_BETWEEN_RESCALINGS = 4

# `values` and `masses` are registers x rows. Loops over lanes may run past the last row of a block, where
# values are at most one and masses are zero. `scratch` and `log_scale` have one entry per row.


@kernel
def _largest(values: np.ndarray, first: int, size: int, n: int, scratch: np.ndarray) -> None:
    width = values.shape[1]
    for row in range(0, n, LANES):
        store(scratch, row, load(values, first * width + row))
    for register in range(first + 1, first + size):
        for row in range(0, n, LANES):
            store(scratch, row, larger(load(values, register * width + row), load(scratch, row)))


@kernel
def _exponentiate(
    values: np.ndarray, first: int, size: int, n: int, scratch: np.ndarray, log_scale: np.ndarray
) -> None:
    _largest(values, first, size, n, scratch)
    for register in range(first, first + size):
        at = register * values.shape[1]
        for row in range(0, n, LANES):
            store(values, at + row, subtract(load(values, at + row), load(scratch, row)))
        for row in range(n):
            values[index(register), row] = exp(values[index(register), row])
    for row in range(0, n, LANES):
        store(log_scale, row, add(load(log_scale, row), load(scratch, row)))


@kernel
def _rescale(
    values: np.ndarray, first: int, size: int, n: int, scratch: np.ndarray, log_scale: np.ndarray
) -> None:
    _largest(values, first, size, n, scratch)
    for row in range(n):
        scratch[row], shift = binary_scale(scratch[row])
        log_scale[row] += shift
    for register in range(first, first + size):
        at = register * values.shape[1]
        for row in range(0, n, LANES):
            store(values, at + row, multiply(load(values, at + row), load(scratch, row)))


@kernel
def _fill(values: np.ndarray, first: int, size: int, n: int, value: float) -> None:
    for register in range(first, first + size):
        for row in range(0, n, LANES):
            store(values, register * values.shape[1] + row, spread(value))


@kernel
def _root_prior(
    program: Program, parameters: np.ndarray, design: np.ndarray, values: np.ndarray, start: int, n: int
) -> None:
    """The multinomial logit of the root on the covariates."""
    first, states = program.root_prior, program.root_states
    _fill(values, first, states, n, 0.0)
    for state in range(states):
        for term in range(len(design)):
            coefficient = parameters[program.first_coefficient + term * states + state]
            for row in range(n):
                values[index(first + state), row] += coefficient * design[term, index(start + row)]
    scratch = np.zeros(values.shape[1])
    _exponentiate(values, first, states, n, scratch, scratch)
    for row in range(n):
        total = 0.0
        for register in range(first, first + states):
            total += values[index(register), row]
        for register in range(first, first + states):
            values[index(register), row] /= total


@kernel
def _collect(
    program: Program,
    constants: np.ndarray,
    soft: np.ndarray,
    values: np.ndarray,
    start: int,
    n: int,
    scratch: np.ndarray,
    log_scale: np.ndarray,
) -> None:
    factors, maps, cliques, width = program.factors, program.maps, program.cliques, values.shape[1]
    for step in program.steps:
        evidence, size, first, end = step.evidence, step.evidence_size, step.first_factor, step.end_factor
        has_soft = step.soft_row >= 0
        if has_soft:
            for entry in range(size):
                source = (step.soft_row + entry * step.states // size) * soft.shape[1] + start
                for row in range(0, n, LANES):
                    store(values, (evidence + entry) * width + row, load(soft, source + row))
        elif first == end:
            _fill(values, evidence, size, n, 1.0)
        for position in range(first, end):
            factor = factors[position]
            for entry in range(size):
                target = (evidence + entry) * width
                source = (factor.register + maps[factor.map + entry]) * width
                if position == first and not has_soft:
                    for row in range(0, n, LANES):
                        store(values, target + row, load(values, source + row))
                else:
                    for row in range(0, n, LANES):
                        product = multiply(load(values, target + row), load(values, source + row))
                        store(values, target + row, product)
            if position == end - 1 or (position - first + 1) % PRODUCTS_BETWEEN_RESCALINGS == 0:
                _rescale(values, evidence, size, n, scratch, log_scale)
        _fill(values, step.message, step.message_size, n, 0.0)
        for entry in range(step.first_entry, step.end_entry):
            source, target = cliques[entry].evidence * width, cliques[entry].message * width
            constant = spread(constants[entry])
            for row in range(0, n, LANES):
                term = multiply(constant, load(values, source + row))
                store(values, target + row, add(load(values, target + row), term))


@kernel
def _distribute(
    program: Program,
    constants: np.ndarray,
    values: np.ndarray,
    masses: np.ndarray,
    gradient: np.ndarray,
    n: int,
) -> None:
    factors, maps, cliques, width = program.factors, program.maps, program.cliques, values.shape[1]
    for number in range(len(program.steps) - 1, -1, -1):
        step = program.steps[number]
        evidence, size = step.evidence, step.evidence_size
        for at in range(step.message * width, (step.message + step.message_size) * width, width):
            for row in range(at, at + n, LANES):
                store(masses, row, divide(load(masses, row), add(load(values, row), spread(TINY))))
        _fill(masses, evidence, size, n, 0.0)
        for entry in range(step.first_entry, step.end_entry):
            target, source = cliques[entry].evidence * width, cliques[entry].message * width
            constant, total = spread(constants[entry]), spread(0.0)
            for row in range(0, n, LANES):
                share = multiply(load(masses, source + row), load(values, target + row))
                total = add(total, share)
                store(masses, target + row, add(load(masses, target + row), multiply(constant, share)))
            gradient[entry] += lane(total, 0) + lane(total, 1) + lane(total, 2) + lane(total, 3)
        for position in range(step.first_factor, step.end_factor):
            factor = factors[position]
            is_whole = factor.n_entries == size
            if not is_whole:
                _fill(masses, factor.register, factor.n_entries, n, 0.0)
            for entry in range(size):
                source = (evidence + entry) * width
                target = (factor.register + maps[factor.map + entry]) * width
                if is_whole:
                    for row in range(0, n, LANES):
                        store(masses, target + row, load(masses, source + row))
                else:
                    for row in range(0, n, LANES):
                        store(
                            masses, target + row, add(load(masses, target + row), load(masses, source + row))
                        )


@kernel
def expectation(
    program: Program, rows: Rows, parameters: np.ndarray, counts: np.ndarray, exports: Exports
) -> float:
    """Return the log likelihood, and write its gradient to `counts`.

    `parameters` holds log tables, whose gradient is their expected counts, and then any coefficients.
    """
    groups, packs, members, cliques = program.groups, program.packs, program.members, program.cliques
    packed, weights, soft, design = rows.packed, rows.weights, rows.soft, rows.design
    width = (
        program.block_rows + 8
    )  # Rows of a power of two in length would compete for the same lines of the cache.
    values, masses = np.zeros((program.n_registers, width)), np.zeros((program.n_registers, width))
    scratch, log_scale = np.zeros(width), np.zeros(width)
    joint, joint_counts = np.zeros(program.joint_size), np.zeros(program.joint_size)
    constants, gradient = np.zeros(len(cliques)), np.zeros(len(cliques))
    join_tables(groups, packs, members, parameters, joint)
    for term in program.terms:
        constants[term.entry] += max(parameters[term.parameter], LOG_FLOOR)
    for entry in range(len(constants)):
        constants[entry] = exp(constants[entry])
    for entry in range(len(counts)):
        counts[entry] = 0.0

    last = index(program.steps[-1].message)
    log_likelihood = 0.0
    for start in range(0, len(weights), program.block_rows):
        n = min(program.block_rows, len(weights) - start)
        block = packed[start : start + n]
        for row in range(width):
            log_scale[row] = 0.0
        if n < program.block_rows and start:
            values = np.zeros((program.n_registers, width))
        if len(design):
            _root_prior(program, parameters, design, values, start, n)
        look_up(groups, packs, block, joint, values)
        for group in groups:
            if group.end_pack - group.first_pack > 1:
                _exponentiate(values, group.register, group.configurations, n, scratch, log_scale)
        _collect(program, constants, soft, values, start, n, scratch, log_scale)
        for row in range(n):
            log_scale[row] += log(values[last, row])
        total = 0.0
        for row in range(n):
            total += weights[index(start + row)] * log_scale[row]
        log_likelihood += total

        for row in range(n):
            masses[last, row] = weights[index(start + row)]
        for row in range(n, n + LANES):
            masses[last, row] = 0.0
        _distribute(program, constants, values, masses, gradient, n)
        tally(groups, packs, block, masses, joint_counts)
        for covariate in range(len(design)):
            for state in range(program.root_states):
                register, total = index(program.root_prior + state), 0.0
                for row in range(n):
                    residual = masses[register, row] - weights[index(start + row)] * values[register, row]
                    total += design[covariate, index(start + row)] * residual
                counts[program.first_coefficient + covariate * program.root_states + state] += total
        if len(exports.log_prob):
            _export(exports, log_scale, values, masses, start, n)

    split_counts(groups, packs, members, joint_counts, counts)
    for term in program.terms:
        counts[term.parameter] += gradient[term.entry] * constants[term.entry]
    return log_likelihood


@kernel
def _export(
    exports: Exports, log_scale: np.ndarray, values: np.ndarray, masses: np.ndarray, start: int, n: int
) -> None:
    targets, posterior, evidence = exports.targets, exports.posterior, exports.evidence
    for row in range(n):
        exports.log_prob[index(start + row)] = log_scale[row]
    for register in range(len(targets)):
        if targets[register] >= 0:
            target = index(targets[register])
            for row in range(n):
                posterior[target, index(start + row)] += masses[register, row]
            if len(evidence):
                for row in range(n):
                    evidence[target, index(start + row)] += values[register, row]
