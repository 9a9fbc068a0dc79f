"""Ordered items: an adjacent-category logit, in which each configuration tilts one baseline distribution.

The table is log-linear, so an extrapolation of EM taken in logarithms keeps it ordered.

References
----------
Goodman, L. A. (1979). Simple models for the analysis of association in cross-classifications having ordered
categories. Journal of the American Statistical Association 74, 537-552.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import softmax

from latentia.core.compile import inline_kernel, kernel
from latentia.core.vector_math import exp, log
from latentia.latent.items.base import LONGEST_LEAP, ItemFamily
from latentia.latent.items.categorical import CATEGORICAL, normalise
from latentia.latent.priors import Dirichlet, FreeVector, Parameter, ZeroSumNormal

CYCLES = 2  # in one M step; more would climb further, but the next E step moves the summit anyway
DAMPING = 1e-7  # Stops a slope that separates its states perfectly from growing for no gain.
# Of a state's effect on the log odds of the last level against the first. A wider prior shrinks strong items
# less, but leaves NUTS long flat tails.
SLOPE_SCALE = 5.0


@kernel
def _project(table: Any, parameters: np.ndarray, _: np.ndarray) -> None:
    """Fit the intercepts and slopes to the logits by least squares."""
    first, configurations, levels = table.start, table.configurations, table.levels
    slopes, intercepts = np.zeros(configurations), np.zeros(levels)
    middle, spread = (levels - 1) / 2, levels * (levels * levels - 1) / 12
    for s in range(configurations):
        row = first + s * levels
        for level in range(levels):
            slopes[s] += parameters[row + level] * (level - middle) / spread
        for level in range(levels):
            intercepts[level] += (parameters[row + level] - slopes[s] * level) / configurations
    for s in range(configurations):
        for level in range(levels):
            parameters[first + s * levels + level] = intercepts[level] + slopes[s] * level
    normalise(table, parameters, parameters)


@kernel
def _maximise(table: Any, parameters: np.ndarray, counts: np.ndarray) -> None:
    """Climb by turns: proportional fitting of the intercepts, then a Newton step in each slope."""
    first, configurations, levels = table.start, table.configurations, table.levels
    probabilities, totals = np.zeros((configurations, levels)), np.zeros(configurations)
    for s in range(configurations):
        for level in range(levels):
            probabilities[s, level] = exp(parameters[first + s * levels + level])
            totals[s] += counts[first + s * levels + level]
    for _ in range(CYCLES):
        for level in range(levels):
            seen = expected = 1e-12
            for s in range(configurations):
                seen += counts[first + s * levels + level]
                expected += totals[s] * probabilities[s, level]
            shift = log(seen / expected)
            for s in range(configurations):
                parameters[first + s * levels + level] += shift
                probabilities[s, level] *= seen / expected
        for s in range(configurations):
            row, mass, mean, square, gap = first + s * levels, 0.0, 0.0, 0.0, 0.0
            for level in range(levels):
                mass += probabilities[s, level]
                mean += probabilities[s, level] * level
            for level in range(levels):
                square += probabilities[s, level] * (level - mean / mass) ** 2
                gap += counts[row + level] * (level - mean / mass)
            newton = gap / (totals[s] * square / mass + DAMPING)
            # A tilt t changes the variance by at most exp(|t| range), so this shortened step always climbs.
            tilt = np.sign(newton) * log(1 + abs(newton) * (levels - 1)) / (levels - 1)
            ratio, factor, mass = exp(tilt), 1.0, 0.0
            for level in range(levels):
                probabilities[s, level] *= factor
                mass += probabilities[s, level]
                factor *= ratio
            log_mass = log(mass)
            for level in range(levels):
                probabilities[s, level] *= 1 / mass
                parameters[row + level] += tilt * level - log_mass


@inline_kernel
def _shorten(table: Any, leap: np.ndarray, origin: np.ndarray) -> None:
    """Scale the whole leap down, which keeps the table's form."""
    first, end = table.start, table.start + table.configurations * table.levels
    longest = allowed = LONGEST_LEAP * table.levels
    for entry in range(first, end):
        longest = max(longest, abs(leap[entry] - origin[entry]))
    for entry in range(first, end):
        leap[entry] = origin[entry] + (leap[entry] - origin[entry]) * allowed / longest


class OrderedItems(ItemFamily):
    """p(level | s) is proportional to baseline[level] exp(slope[s] level), for each configuration s."""

    project, maximise, shorten = staticmethod(_project), staticmethod(_maximise), staticmethod(_shorten)

    def simplest(self, configurations: int, levels: int) -> ItemFamily:
        return self if levels > 2 and configurations > 1 else CATEGORICAL

    def dimension(self, configurations: int, levels: int) -> int:
        return levels - 1 + configurations - 1 if levels > 1 else 0

    def generic_table(self, configurations: int, levels: int, rng: np.random.Generator) -> np.ndarray:
        slopes = (np.arange(configurations) + rng.random(configurations) / 2) / configurations - 0.5
        return np.exp(rng.random(levels) + np.outer(rng.permutation(slopes), np.linspace(-4, 4, levels)))

    def free_scores(self, scores: np.ndarray) -> np.ndarray:
        return np.hstack([scores.sum(axis=1)[:, 1:], scores[:, 1:] @ np.arange(scores.shape[2])])

    def parameters(self, levels: int, pseudocount: float) -> tuple[Parameter, ...]:
        return (
            Parameter("baseline", "levels", Dirichlet(pseudocount)),
            Parameter("slope", "configurations", ZeroSumNormal(SLOPE_SCALE / (levels - 1))),
        )

    def tensor(self, variables: Sequence[Any], shape: tuple[int, ...]) -> Any:
        import pytensor.tensor as pt

        baseline, slope = variables
        logits = pt.log(baseline) + slope.reshape((*shape[:-1], 1)) * np.arange(shape[-1])
        return pt.special.softmax(logits, axis=-1)

    def parametrise(
        self, free: FreeVector, priors: Sequence[Any], entries: np.ndarray, start: np.ndarray
    ) -> None:
        values, levels = self.read(np.log(start)), entries.shape[1]
        free.add_dirichlet(priors[0], np.vstack([entries, free.new_distribution(levels)]), values["baseline"])
        free.add_zero_sum(priors[1], entries, np.arange(levels) - (levels - 1) / 2, values["slope"])

    def read(self, log_tables: np.ndarray) -> dict[str, np.ndarray]:
        slopes = (log_tables[..., -1] - log_tables[..., 0]) / (log_tables.shape[-1] - 1)
        baseline = softmax(log_tables.mean(axis=-2), axis=-1)
        return {"slope": slopes - slopes.mean(axis=-1, keepdims=True), "baseline": baseline}


ORDERED = OrderedItems()
