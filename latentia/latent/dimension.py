"""The effective dimension: the rank of the Jacobian of the items' distribution in the tables."""

from collections.abc import Collection, Sequence

import numpy as np

from latentia.latent.engine import Engine
from latentia.latent.items import FAMILIES
from latentia.latent.kernels.program import TableRecord
from latentia.latent.layout import Leaf
from latentia.latent.plan import Plan

ROWS_PER_SKETCH = 24  # Patterns in one random sum. More reach rare directions more surely, at more cost.
RANK_TOLERANCE = 1e-11  # Less would count rounding error, and more would miss weakly identified directions.


def effective_dimension(plan: Plan, leaves: Sequence[Leaf]) -> int:
    """The Jacobian has a row for every response pattern, so its rank is read from random sums of its rows.

    Patterns with missing cells are sums of complete ones, and leave the latents uncertain, which keeps the
    true singular values far above rounding error.

    References
    ----------
    Geiger, Heckerman and Meek (1996), Asymptotic model selection for directed networks with hidden variables, UAI 12.
    """
    return rank(jacobian(plan, leaves))


def rank(matrix: np.ndarray) -> int:
    singular_values = np.linalg.svd(matrix, compute_uv=False) if matrix.size else np.zeros(1)
    return int((singular_values > RANK_TOLERANCE * max(singular_values[0], 1.0)).sum())


def jacobian(plan: Plan, leaves: Sequence[Leaf], groups: int = 1, free: Collection[int] = ()) -> np.ndarray:
    """Random sums of its rows x the free parameters. The `free` nodes have other tables in each of the `groups`."""
    rng = np.random.default_rng(0)
    levels = np.array([leaf.levels for leaf in leaves])
    engine = Engine(plan, leaves, np.zeros((1, len(leaves)), np.int8))
    located = [TableRecord(*fields) for fields in engine.program.tables.tolist()]
    size, copies = engine.program.first_coefficient, plan.copies
    tables: dict[tuple[int, int], np.ndarray] = {}
    scores: dict[tuple[int, int], np.ndarray] = {}
    for group in range(groups):
        keys = [(copies.get(node, node), group * (node in free)) for node in range(len(located))]
        for key, at in zip(keys, located, strict=True):
            table = FAMILIES[at.family].generic_table(at.configurations, at.levels, rng)
            tables.setdefault(key, table / table.sum(axis=1, keepdims=True))
        parameters, sketches = engine.flatten([tables[key] for key in keys]), np.empty((size + 10, size))
        for sketch in sketches:
            codes = rng.integers(levels, size=(ROWS_PER_SKETCH, len(leaves))).astype(np.int8)
            codes[rng.random(codes.shape) > rng.random((ROWS_PER_SKETCH, 1))] = -1
            sketch[:] = engine.on(codes, rng.standard_normal(ROWS_PER_SKETCH)).expected_counts(parameters)[1]
        for key, at in zip(keys, located, strict=True):
            counts = sketches[:, at.start : at.start + tables[key].size].reshape(
                len(sketches), *tables[key].shape
            )
            own = FAMILIES[at.family].free_scores(counts - counts.sum(axis=2, keepdims=True) * tables[key])
            scores.setdefault(key, np.zeros((groups, *own.shape)))[group] += own
    return np.vstack(list(np.concatenate(list(scores.values()), axis=2)))
