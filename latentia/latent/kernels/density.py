"""The log posterior of a latent structure's tables and coefficients, as a function of one free vector."""

import math
from typing import NamedTuple

import numpy as np

from latentia.core.compile import kernel
from latentia.latent.kernels.inference import expectation
from latentia.latent.kernels.program import Exports, Program, Rows


class Density(NamedTuple):
    """A point maps to ``free = centre + scales @ point``, and that to logits by a sparse matrix.

    `scales` is square, or one line that holds a diagonal. The sparse matrix is stored by column, in `pointers`,
    `entries` and `effects`. The logits between two `bounds` are one distribution. The first `size` belong to the
    tables, the next to further distributions such as baselines, and those past the last bound are coefficients.
    A measured item's row is no distribution: it is `offsets` plus the map. See `FreeVector`
    for the `variance_terms`.
    """

    program: Program
    rows: Rows
    exports: Exports
    centre: np.ndarray
    scales: np.ndarray
    pointers: np.ndarray
    entries: np.ndarray
    effects: np.ndarray
    bounds: np.ndarray
    size: int
    pseudocounts: np.ndarray
    precision: np.ndarray
    constant: float
    offsets: np.ndarray  # added to the logits
    is_measured: np.ndarray  # of each row between two bounds
    variance_terms: np.ndarray


@kernel
def log_posterior(density: Density, point: np.ndarray, gradient: np.ndarray, parameters: np.ndarray) -> float:
    """The log of likelihood x prior. Writes its `gradient`, and the `parameters` as the engine takes them."""
    centre, scales, precision, value = density.centre, density.scales, density.precision, density.constant
    pointers, entries, effects = density.pointers, density.entries, density.effects
    bounds, size, pseudocounts = density.bounds, density.size, density.pseudocounts
    n, baselines, dense = len(point), len(pseudocounts) - size, len(scales) > 1
    free, logs, counts = np.zeros(n), density.offsets.copy(), np.zeros(len(parameters))
    for i in range(n):
        total = 0.0 if dense else scales[0, i] * point[i]
        for j in range(n if dense else 0):
            total += scales[i, j] * point[j]
        free[i], gradient[i] = centre[i] + total, 0.0
        for place in range(pointers[i], pointers[i + 1]):
            logs[entries[place]] += effects[place] * free[i]
    for row in range(len(bounds) - 1):
        if density.is_measured[row]:
            continue
        peak, mass = -np.inf, 0.0
        for entry in range(bounds[row], bounds[row + 1]):
            peak = max(peak, logs[entry])
        for entry in range(bounds[row], bounds[row + 1]):
            mass += math.exp(logs[entry] - peak)
        for entry in range(bounds[row], bounds[row + 1]):
            logs[entry] -= peak + math.log(mass)
            value += pseudocounts[entry] * logs[entry]
    for entry in range(len(parameters)):
        parameters[entry] = logs[entry if entry < size else entry + baselines]
    value += expectation(density.program, density.rows, parameters, counts, density.exports)

    by_logit = np.zeros(len(logs))
    for entry in range(len(parameters)):
        by_logit[entry if entry < size else entry + baselines] = counts[entry]
    for term in density.variance_terms:
        x, m, power, scale, weight = int(term[0]), int(term[1]), term[2], term[3], term[4]
        inverse, gap = math.exp(-2 * logs[x]), logs[m] - term[5]
        penalty = (scale + weight * gap * gap / 2) * inverse
        value -= power * logs[x] + penalty
        by_logit[x] += 2 * penalty - power
        by_logit[m] -= weight * gap * inverse
    for row in range(len(bounds) - 1):
        if density.is_measured[row]:
            continue
        mass = 0.0
        for entry in range(bounds[row], bounds[row + 1]):
            by_logit[entry] += pseudocounts[entry]
            mass += by_logit[entry]
        for entry in range(bounds[row], bounds[row + 1]):
            by_logit[entry] -= mass * math.exp(logs[entry])
    for i in range(n):
        value -= precision[i] * free[i] * free[i] / 2
        slope = -precision[i] * free[i]
        for place in range(pointers[i], pointers[i + 1]):
            slope += effects[place] * by_logit[entries[place]]
        for j in range(n if dense else 0):
            gradient[j] += scales[i, j] * slope
        if not dense:
            gradient[i] = scales[0, i] * slope
    return value
