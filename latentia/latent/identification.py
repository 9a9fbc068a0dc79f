"""Whether a latent model's classes can be told apart.

References
----------
Allman, E. S., Matias, C. and Rhodes, J. A. (2009). Identifiability of parameters in latent structure models with
many observed variables. Annals of Statistics 37, 3099-3132.
"""

from collections.abc import Collection, Mapping
from itertools import combinations
from math import prod
from typing import Any

import numpy as np

from latentia.latent.dimension import jacobian, rank
from latentia.latent.items import families_of
from latentia.latent.layout import Leaf
from latentia.latent.network import Network
from latentia.latent.structure import Structure

SAME_PROFILE = 0.01  # A wider margin would catch twins that EM has not quite merged, but also real classes.
LARGEST_RANK_CHECK = 800  # parameters; the check costs the cube of them


def duplicates(network: Network, latent: Any, empty: Collection[int]) -> list[tuple[int, int]]:
    structure, n_states = network.structure, network.structure.states[latent]
    axes = {child: structure.parents[child].index(latent) for child in structure.children[latent]}
    tables = [np.moveaxis(network.binned.tables[child], axis, 0) for child, axis in axes.items()]
    profiles = np.hstack([table.reshape(n_states, -1) for table in tables])
    pairs = combinations([state for state in range(n_states) if state not in empty], 2)
    return [(a, b) for a, b in pairs if np.abs(profiles[a] - profiles[b]).max() < SAME_PROFILE]


def is_identified(structure: Structure, levels: Mapping[Any, int], ordered: Collection[Any]) -> bool | None:
    dimension = structure.dimension(levels, ordered)
    if dimension >= prod(levels.values()):
        return False
    is_latent_class = len(structure.states) == 1 and not ordered and not structure.tied
    if is_latent_class and _meets_kruskal(structure.states[structure.root], levels):
        return True
    if dimension <= LARGEST_RANK_CHECK:
        return structure.effective_dimension(levels, ordered) == dimension
    return None if structure.regular(levels).dimension(levels, ordered) == dimension else False


def is_identified_by_groups(
    structure: Structure,
    levels: Mapping[Any, int],
    ordered: Collection[Any],
    groups: int,
    free: Collection[Any],
) -> bool | None:
    """Groups with class sizes of their own can identify what one cannot, as two tests in two populations do.

    References
    ----------
    Hui, S. L. and Walter, S. D. (1980). Estimating the error rates of diagnostic tests. Biometrics 36, 167-171.
    """
    if groups * structure.dimension(levels, ordered) > LARGEST_RANK_CHECK:
        return None
    families = families_of(structure.items, ordered)
    leaves = [Leaf(column, levels[item], families[column]) for column, item in enumerate(structure.items)]
    own = [0, *(node for node, item in enumerate(structure.items, len(structure.states)) if item in free)]
    matrix = jacobian(structure.plan(), leaves, groups, own)
    return rank(matrix) == matrix.shape[1]


def _meets_kruskal(classes: int, levels: Mapping[Any, int]) -> bool:
    """Whether the items fall into three sets that are large enough for Kruskal's uniqueness theorem."""
    patterns = [1, 1, 1]
    for n_levels in sorted(levels.values(), reverse=True):
        patterns[patterns.index(min(patterns))] = min(classes, min(patterns) * n_levels)
    return classes == 1 or sum(patterns) >= 2 * classes + 2
