"""The effective dimension: the rank of the Jacobian of the items' distribution in the tables."""

from collections.abc import Sequence

import numpy as np

from latentia.latent.engine import Engine
from latentia.latent.items import FAMILIES
from latentia.latent.layout import Leaf
from latentia.latent.plan import Plan

ROWS_PER_SKETCH = 24
RANK_TOLERANCE = 1e-11


def effective_dimension(plan: Plan, leaves: Sequence[Leaf]) -> int:
    """The Jacobian has a row for every response pattern, so its rank is read from random sums of its rows.

    Patterns with missing cells are sums of complete ones, and leave the latents uncertain, which keeps the
    true singular values far above rounding error.
    """
    rng = np.random.default_rng(0)
    levels = np.array([leaf.levels for leaf in leaves])
    engine = Engine(plan, leaves, np.zeros((1, len(leaves)), np.int8))
    located = engine.program.tables.tolist()
    tables = [FAMILIES[family].generic_table(*shape, rng) for _, *shape, family in located]
    tables = [table / table.sum(axis=1, keepdims=True) for table in tables]
    parameters = engine.flatten(tables)

    sketches = np.empty((len(parameters) + 10, len(parameters)))
    for sketch in sketches:
        codes = rng.integers(levels, size=(ROWS_PER_SKETCH, len(leaves))).astype(np.int8)
        codes[rng.random(codes.shape) > rng.random((ROWS_PER_SKETCH, 1))] = -1
        sketch[:] = engine.on(codes, rng.standard_normal(ROWS_PER_SKETCH)).expected_counts(parameters)[1]

    scores = []
    for (start, *shape, family), table in zip(located, tables, strict=True):
        counts = sketches[:, start : start + table.size].reshape(len(sketches), *shape)
        scores.append(FAMILIES[family].free_scores(counts - counts.sum(axis=2, keepdims=True) * table))
    jacobian = np.hstack(scores)
    if not jacobian.size:
        return 0
    singular_values = np.linalg.svd(jacobian, compute_uv=False)
    return int((singular_values > RANK_TOLERANCE * max(singular_values[0], 1.0)).sum())
