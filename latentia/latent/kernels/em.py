"""EM on log tables, accelerated by SQUAREM, the squared extrapolation of two EM steps.

An ordered leaf is log-linear, so a step taken in logarithms keeps it ordered.
"""

import numpy as np

from latentia.core.compile import kernel
from latentia.core.vector_math import exp, log
from latentia.latent.kernels.inference import expectation
from latentia.latent.kernels.items import LOG_FLOOR
from latentia.latent.kernels.program import Exports, Program, Rows

ORDERED_CYCLES = 2
DAMPING = 1e-7  # Stops a slope that separates its states perfectly from growing for no gain.
ROUNDING = 4e-15  # Relative changes of the log likelihood below this are noise.
LONGEST_LEAP = 2.0  # In one log probability. EM is slow to bring back one that was thrown towards zero.


@kernel
def _normalise(parameters: np.ndarray, first: int, levels: int) -> None:
    largest, total = parameters[first], 0.0
    for entry in range(first, first + levels):
        largest = max(largest, parameters[entry])
    for entry in range(first, first + levels):
        total += exp(parameters[entry] - largest)
    shift = largest + log(total)
    for entry in range(first, first + levels):
        parameters[entry] -= shift


@kernel
def make_proper(tables: np.ndarray, parameters: np.ndarray) -> None:
    """Normalise every row, having moved each ordered table to the nearest one of its form (least squares)."""
    for table in tables:
        first, configurations, levels = table.start, table.configurations, table.levels
        if table.is_ordered:
            slopes, intercepts = np.zeros(configurations), np.zeros(levels)
            middle, spread = (levels - 1) / 2, levels * (levels * levels - 1) / 12
            for s in range(configurations):
                for level in range(levels):
                    slopes[s] += parameters[first + s * levels + level] * (level - middle) / spread
                for level in range(levels):
                    intercepts[level] += (
                        parameters[first + s * levels + level] - slopes[s] * level
                    ) / configurations
            for s in range(configurations):
                for level in range(levels):
                    parameters[first + s * levels + level] = intercepts[level] + slopes[s] * level
        for s in range(configurations):
            _normalise(parameters, first + s * levels, levels)


@kernel
def _maximise_ordered(
    parameters: np.ndarray, counts: np.ndarray, first: int, configurations: int, levels: int
) -> None:
    """Climb within log p(l | s) = intercept[l] + slope[s] l + constant[s]."""
    table, totals = np.zeros((configurations, levels)), np.zeros(configurations)
    for s in range(configurations):
        for level in range(levels):
            table[s, level] = exp(parameters[first + s * levels + level])
            totals[s] += counts[first + s * levels + level]
    for _ in range(ORDERED_CYCLES):
        for level in range(levels):
            seen = expected = 1e-12
            for s in range(configurations):
                seen += counts[first + s * levels + level]
                expected += totals[s] * table[s, level]
            shift = log(seen / expected)
            for s in range(configurations):
                parameters[first + s * levels + level] += shift
                table[s, level] *= seen / expected
        for s in range(configurations):
            row, mass, mean, square, gap = first + s * levels, 0.0, 0.0, 0.0, 0.0
            for level in range(levels):
                mass += table[s, level]
                mean += table[s, level] * level
            for level in range(levels):
                square += table[s, level] * (level - mean / mass) ** 2
                gap += counts[row + level] * (level - mean / mass)
            newton = gap / (totals[s] * square / mass + DAMPING)
            # A tilt t changes the variance by at most exp(|t| range), so this shortened step always climbs.
            tilt = np.sign(newton) * log(1 + abs(newton) * (levels - 1)) / (levels - 1)
            ratio, factor, mass = exp(tilt), 1.0, 0.0
            for level in range(levels):
                table[s, level] *= factor
                mass += table[s, level]
                factor *= ratio
            log_mass = log(mass)
            for level in range(levels):
                table[s, level] *= 1 / mass
                parameters[row + level] += tilt * level - log_mass


@kernel
def maximisation(
    tables: np.ndarray, before: np.ndarray, counts: np.ndarray, total_weight: float, after: np.ndarray
) -> None:
    """One M step. A parent configuration that no row reaches keeps its probabilities."""
    end = 0
    for entry in range(len(before)):
        after[entry] = before[entry]
    for table in tables:
        first, configurations, levels = table.start, table.configurations, table.levels
        end = first + configurations * levels
        if table.is_ordered:
            _maximise_ordered(after, counts, first, configurations, levels)
            continue
        for row in range(first, end, levels):
            total = 0.0
            for entry in range(row, row + levels):
                total += counts[entry]
            if total > 1e-200:
                for entry in range(row, row + levels):
                    after[entry] = max(log(counts[entry] / total), LOG_FLOOR)
    # The design is orthonormal, so half the total weight bounds the logit's curvature.
    for entry in range(end, len(before)):
        after[entry] += 2 * counts[entry] / total_weight


@kernel
def _shorten(tables: np.ndarray, origin: np.ndarray, leap: np.ndarray) -> None:
    """Bound a leap: entry by entry, or for an ordered table as a whole, which keeps its form."""
    for table in tables:
        first, end = table.start, table.start + table.configurations * table.levels
        longest = LONGEST_LEAP * table.levels
        for entry in range(first, end if table.is_ordered else first):
            longest = max(longest, abs(leap[entry] - origin[entry]))
        for entry in range(first, end):
            change = leap[entry] - origin[entry]
            if table.is_ordered:
                leap[entry] = origin[entry] + change * LONGEST_LEAP * table.levels / longest
            else:
                leap[entry] = origin[entry] + max(-LONGEST_LEAP, min(change, LONGEST_LEAP))


@kernel
def climb(
    program: Program,
    rows: Rows,
    no_exports: Exports,
    parameters: np.ndarray,
    counts: np.ndarray,
    longest_step: float,
    tolerance: float,
    passes: int,
) -> tuple[float, float, int, bool]:
    """Improve `parameters` in place, until a cycle gains less than `tolerance` or `passes` are used up.

    Returns their log likelihood, the step bound to go on with, the passes used, and whether it converged.
    `counts` receives their expected counts.
    """
    tables, size, first_coefficient = program.tables, len(parameters), program.first_coefficient
    once, twice, leap, leap_counts = np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size)
    total_weight = 0.0
    for row in range(len(rows.weights)):
        total_weight += rows.weights[row]
    value = expectation(program, rows, parameters, counts, no_exports)
    used = 1
    while used < passes:
        maximisation(tables, parameters, counts, total_weight, once)
        reached = expectation(program, rows, once, counts, no_exports)
        maximisation(tables, once, counts, total_weight, twice)
        speed = bend = 1e-300
        for entry in range(size):
            information = counts[entry] if entry < first_coefficient else total_weight / 4
            speed += information * (once[entry] - parameters[entry]) ** 2
            bend += information * (twice[entry] - 2 * once[entry] + parameters[entry]) ** 2
        step = max(1.0, min(np.sqrt(speed / bend), longest_step))
        for entry in range(size):
            change = once[entry] - parameters[entry]
            leap[entry] = (
                parameters[entry] + 2 * step * change + step * step * (twice[entry] - once[entry] - change)
            )
        _shorten(tables, twice, leap)
        make_proper(tables, leap)
        leaped = expectation(program, rows, leap, leap_counts, no_exports)
        used += 2
        if leaped < reached and step > 1:
            # One EM step often repairs what a long leap has disturbed.
            maximisation(tables, leap, leap_counts, total_weight, leap)
            leaped = expectation(program, rows, leap, leap_counts, no_exports)
            used += 1
        accepted = leaped >= reached
        for entry in range(size):
            parameters[entry] = leap[entry] if accepted else once[entry]
            counts[entry] = leap_counts[entry] if accepted else counts[entry]
        if not accepted:
            longest_step = max(1.0, step / 4)
        elif step == longest_step:
            longest_step *= 4
        gain = (leaped if accepted else reached) - value
        value += gain
        if abs(gain) < max(tolerance, ROUNDING * abs(value)):
            return value, longest_step, used, True
    return value, longest_step, used, False
