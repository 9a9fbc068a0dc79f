"""Refit one table against fixed messages."""

import numpy as np

from latentia.core.compile import kernel
from latentia.core.vector_math import exp, log
from latentia.latent.kernels.em import maximisation
from latentia.latent.kernels.program import index

TABLE_TOLERANCE = 0.02  # In nats. Less ranks close candidates more truly, and takes longer.


@kernel
def fit_table(
    belief: np.ndarray,
    likelihood: np.ndarray,
    spans: np.ndarray,
    weights: np.ndarray,
    layout: np.ndarray,
    table: np.ndarray,
    iterations: int,
    target: float,
) -> float:
    """Raise sum_r weights[r] log sum_sl belief[s, r] P(l | s) likelihood[l, r] by EM, and return it.

    `table` holds log P(l | s), flat, and is improved in place. `layout` describes it as in `Program.tables`.
    Level l has a likelihood only in the rows from ``spans[l, 0]`` to ``spans[l, 1]``. EM stops early if four more
    gains like the last would not reach `target`.
    """
    configurations, n = belief.shape
    levels = len(likelihood)
    counts, ratio, before = np.zeros(len(table)), np.zeros(n), -np.inf
    for iteration in range(iterations + 1):
        for row in range(n):
            ratio[row] = 1e-290
        for entry in range(configurations * levels):
            s, level, probability = entry // levels, entry % levels, exp(table[entry])
            for row in range(index(spans[level, 0]), index(spans[level, 1])):
                ratio[row] += probability * belief[index(s), row] * likelihood[index(level), row]
        value = 0.0
        for row in range(n):
            value += weights[row] * log(ratio[row])
            ratio[row] = weights[row] / ratio[row]
        if (
            iteration == iterations
            or value - before < TABLE_TOLERANCE
            or value + 4 * (value - before) < target
        ):
            return value
        before = value
        for entry in range(configurations * levels):
            s, level, total = entry // levels, entry % levels, 0.0
            for row in range(index(spans[level, 0]), index(spans[level, 1])):
                total += ratio[row] * belief[index(s), row] * likelihood[index(level), row]
            counts[entry] = total * exp(table[entry])
        maximisation(layout, table, counts, 1.0, table)
    return before
