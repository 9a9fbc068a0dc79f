"""Categorical items, and the latents too: a free distribution over the levels in each configuration.

References
----------
Goodman, L. A. (1974). Exploratory latent structure analysis using both identifiable and unidentifiable models.
Biometrika 61, 215-231.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from latentia.core.compile import inline_kernel
from latentia.core.vector_math import exp, log
from latentia.latent.items.base import LONGEST_LEAP, ItemFamily
from latentia.latent.kernels.items import LOG_FLOOR
from latentia.latent.priors import Dirichlet, FreeVector, Parameter


@inline_kernel
def normalise(table: Any, parameters: np.ndarray, _: np.ndarray) -> None:
    """Shift each row of logits into log probabilities."""
    for configuration in range(table.configurations):
        first = table.start + configuration * table.levels
        largest, total, end = parameters[first], 0.0, first + table.levels
        for entry in range(first, end):
            largest = max(largest, parameters[entry])
        for entry in range(first, end):
            total += exp(parameters[entry] - largest)
        shift = largest + log(total)
        for entry in range(first, end):
            parameters[entry] -= shift


@inline_kernel
def _maximise(table: Any, parameters: np.ndarray, counts: np.ndarray) -> None:
    """Each row's shares of its counts. A configuration that no respondent reaches keeps its probabilities."""
    for configuration in range(table.configurations):
        first = table.start + configuration * table.levels
        total, end = 0.0, first + table.levels
        for entry in range(first, end):
            total += counts[entry]
        if total > 1e-200:
            for entry in range(first, end):
                parameters[entry] = max(log(counts[entry] / total), LOG_FLOOR)


@inline_kernel
def _shorten(table: Any, leap: np.ndarray, origin: np.ndarray) -> None:
    """Bound each entry by itself."""
    for entry in range(table.start, table.start + table.configurations * table.levels):
        leap[entry] = origin[entry] + max(-LONGEST_LEAP, min(leap[entry] - origin[entry], LONGEST_LEAP))


class CategoricalItems(ItemFamily):
    """p(level | configuration) is any table, and each of its rows has a Dirichlet prior."""

    is_conjugate = True
    project, maximise, shorten = staticmethod(normalise), staticmethod(_maximise), staticmethod(_shorten)

    def dimension(self, configurations: int, levels: int) -> int:
        return configurations * (levels - 1)

    def generic_table(self, configurations: int, levels: int, rng: np.random.Generator) -> np.ndarray:
        table = 0.1 + rng.random((configurations, levels)) ** 2
        if configurations > 1:
            table[np.arange(configurations), rng.permutation(configurations) % levels] += levels / 2
        return table

    def free_scores(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, :, 1:].reshape(len(scores), -1)

    def parameters(self, levels: int, pseudocount: float) -> tuple[Parameter, ...]:
        return (Parameter("p", "table", Dirichlet(pseudocount)),)

    def tensor(self, variables: Sequence[Any], shape: tuple[int, ...]) -> Any:
        return variables[0]

    def parametrise(
        self, free: FreeVector, priors: Sequence[Any], entries: np.ndarray, start: np.ndarray
    ) -> None:
        given = np.reshape(
            priors[0].concentration, (-1, start.shape[1]) if np.ndim(priors[0].concentration) else ()
        )
        for row, alpha, probabilities in zip(
            entries, np.broadcast_to(given, start.shape), start, strict=True
        ):
            free.add_dirichlet(Dirichlet(alpha), row[None], probabilities)


CATEGORICAL = CategoricalItems()
