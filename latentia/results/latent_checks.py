"""How well a latent model fits, and whether its classes can be taken at face value."""

from collections.abc import Collection, Mapping
from itertools import combinations
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from latentia.data.encoding import Encoding
from latentia.results.latent_network import Network
from latentia.structure.engine import distinct_rows
from latentia.structure.pair_counts import pair_counts
from latentia.structure.structure import Structure

SAME_PROFILE = 0.01
LARGEST_RANK_CHECK = 800


def deviance(
    network: Network, codes: np.ndarray, design: np.ndarray | None, weights: np.ndarray
) -> tuple[float, float]:
    """G2, and the number of parameters of the saturated model."""
    beside = [] if design is None else [design]
    firsts, kinds = distinct_rows(codes, *beside)
    counts = np.bincount(kinds, weights)
    firsts, counts = firsts[counts > 0], counts[counts > 0]
    codes, beside = codes[firsts], [matrix[firsts] for matrix in beside]
    examples, strata = distinct_rows(codes >= 0, *beside)
    saturated = np.log(counts / np.bincount(strata, counts)[strata])
    g_squared = 2 * counts @ (saturated - network.infer(codes, beside[0] if beside else None).log_prob)
    with np.errstate(over="ignore"):
        cells = np.where(codes[examples] >= 0, network.levels.astype(np.int8), 1).prod(axis=1, dtype=float)
        return max(0.0, float(g_squared)), float((cells - 1).sum())


def bivariate_residuals(network: Network, codes: np.ndarray, weights: np.ndarray) -> pd.DataFrame:
    levels, starts = network.levels, network.level_starts
    chi_square = np.empty((len(levels), len(levels)))
    for strip, observed in pair_counts(codes, weights, levels):
        later, offset = slice(strip[0], None), starts[strip[0]]
        cuts = starts[later] - offset
        for item, seen in zip(strip, np.split(observed, cuts[1 : len(strip)]), strict=True):
            totals = np.add.reduceat(seen.sum(axis=0), cuts).repeat(levels[later])
            expected = network.pairs(item)[:, offset:] * totals
            terms = (seen - expected) ** 2 / (expected + 1e-12)
            chi_square[item, later] = np.add.reduceat(terms.sum(axis=0), cuts)
    first, second = np.triu_indices(len(levels), 1)
    residual = chi_square[first, second] / np.maximum((levels[first] - 1) * (levels[second] - 1), 1)
    names = network.items.to_flat_index()
    frame = pd.DataFrame({"first": names[first], "second": names[second], "residual": residual})
    return frame.sort_values("residual", ascending=False, kind="stable", ignore_index=True)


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
