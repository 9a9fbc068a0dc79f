"""The effective dimension: the rank of the Jacobian of the items' distribution in the tables."""

from collections.abc import Sequence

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
    rng = np.random.default_rng(0)
    levels = np.array([leaf.levels for leaf in leaves])
    engine = Engine(plan, leaves, np.zeros((1, len(leaves)), np.int8))
    located = [TableRecord(*fields) for fields in engine.program.tables.tolist()]
    tables = [FAMILIES[at.family].generic_table(at.configurations, at.levels, rng) for at in located]
    tables = [table / table.sum(axis=1, keepdims=True) for table in tables]
    tables = [tables[plan.copies.get(node, node)] for node in range(len(tables))]
    parameters = engine.flatten(tables)

    sketches = np.empty((len(parameters) + 10, len(parameters)))
    for sketch in sketches:
        codes = rng.integers(levels, size=(ROWS_PER_SKETCH, len(leaves))).astype(np.int8)
        codes[rng.random(codes.shape) > rng.random((ROWS_PER_SKETCH, 1))] = -1
        sketch[:] = engine.on(codes, rng.standard_normal(ROWS_PER_SKETCH)).expected_counts(parameters)[1]

    scores = []
    for at, table in zip(located, tables, strict=True):
        counts = sketches[:, at.start : at.start + table.size].reshape(len(sketches), *table.shape)
        scores.append(FAMILIES[at.family].free_scores(counts - counts.sum(axis=2, keepdims=True) * table))
    for node, first in plan.copies.items():
        scores[first], scores[node] = scores[first] + scores[node], scores[node][:, :0]
    jacobian = np.hstack(scores)
    if not jacobian.size:
        return 0
    singular_values = np.linalg.svd(jacobian, compute_uv=False)
    return int((singular_values > RANK_TOLERANCE * max(singular_values[0], 1.0)).sum())
