"""How well a latent model fits, and whether its classes can be taken at face value."""

from collections.abc import Collection, Mapping
from itertools import combinations
from math import prod
from typing import Any

import numpy as np

from latentia.data.encoding import Encoding
from latentia.latent.engine import distinct_rows
from latentia.latent.network import Network
from latentia.latent.structure import Structure
from latentia.latent.unrestricted import unrestricted_log_likelihood

SAME_PROFILE = 0.01
LARGEST_RANK_CHECK = 800


def g_squared(network: Network, codes: np.ndarray, weights: np.ndarray) -> float:
    """Twice the log likelihood ratio of one unrestricted table to the model, averaged over any covariates."""
    firsts, kinds = distinct_rows(np.where(network.levels > 1, codes, np.int8(0)))
    counts = np.bincount(kinds, weights)
    codes, counts = codes[firsts[counts > 0]], counts[counts > 0]
    unrestricted = unrestricted_log_likelihood(codes, counts, network.levels)
    return float(np.maximum(0.0, 2 * (unrestricted - counts @ network.infer(codes).log_prob)))


def duplicates(network: Network, latent: Any, empty: Collection[int]) -> list[tuple[int, int]]:
    structure, n_states = network.structure, network.structure.states[latent]
    profiles = np.hstack(
        [
            np.moveaxis(network.tables[child], structure.parents[child].index(latent), 0).reshape(
                n_states, -1
            )
            for child in structure.children[latent]
        ]
    )
    pairs = combinations([state for state in range(n_states) if state not in empty], 2)
    return [(a, b) for a, b in pairs if np.abs(profiles[a] - profiles[b]).max() < SAME_PROFILE]


def is_identified(structure: Structure, levels: Mapping[Any, int], ordered: Collection[Any]) -> bool | None:
    dimension = structure.dimension(levels, ordered)
    if dimension >= prod(levels.values()):
        return False
    if (
        len(structure.states) == 1
        and not ordered
        and _meets_kruskal(structure.states[structure.root], levels)
    ):
        return True
    if dimension <= LARGEST_RANK_CHECK:
        return structure.effective_dimension(levels, ordered) == dimension
    return None if structure.regular(levels).dimension(levels, ordered) == dimension else False


def _meets_kruskal(classes: int, levels: Mapping[Any, int]) -> bool:
    """Whether the items fall into three sets that are large enough for Kruskal's uniqueness theorem."""
    patterns = [1, 1, 1]
    for n_levels in sorted(levels.values(), reverse=True):
        patterns[patterns.index(min(patterns))] = min(classes, min(patterns) * n_levels)
    return classes == 1 or sum(patterns) >= 2 * classes + 2


def check_same_encoding(given: Encoding, fitted: Encoding) -> None:
    same_values = given.categories == fitted.categories and np.array_equal(given.edges, fitted.edges)
    if not (same_values and given.columns.equals(fitted.columns)):
        raise ValueError("These rows were encoded differently from the fitted ones. Pass their raw values.")
