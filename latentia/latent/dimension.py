"""The effective dimension: the rank of the Jacobian of the items' distribution in the tables."""

from collections.abc import Sequence

import numpy as np

from latentia.latent.engine import Engine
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
    ordered = engine.program.tables["is_ordered"].astype(bool)
    tables = [_generic_table(shape, flag, rng) for shape, flag in zip(engine.shapes, ordered, strict=True)]
    parameters = engine.flatten(tables)

    sketches = np.empty((len(parameters) + 10, len(parameters)))
    for sketch in sketches:
        codes = rng.integers(levels, size=(ROWS_PER_SKETCH, len(leaves))).astype(np.int8)
        codes[rng.random(codes.shape) > rng.random((ROWS_PER_SKETCH, 1))] = -1
        sketch[:] = engine.on(codes, rng.standard_normal(ROWS_PER_SKETCH)).expected_counts(parameters)[1]

    scores = []
    for start, table, is_ordered in zip(engine.program.tables["start"], tables, ordered, strict=True):
        rows = table.reshape(-1, table.shape[-1])
        counts = sketches[:, start : start + table.size].reshape(len(sketches), *rows.shape)
        score = counts - counts.sum(axis=2, keepdims=True) * rows
        if is_ordered:
            scores += [score.sum(axis=1)[:, 1:], score[:, 1:] @ np.arange(rows.shape[1])]
        else:
            scores.append(score[:, :, 1:].reshape(len(sketches), -1))
    jacobian = np.hstack(scores)
    if not jacobian.size:
        return 0
    singular_values = np.linalg.svd(jacobian, compute_uv=False)
    return int((singular_values > RANK_TOLERANCE * max(singular_values[0], 1.0)).sum())


def _generic_table(shape: tuple[int, ...], ordered: bool, rng: np.random.Generator) -> np.ndarray:
    """Random rows that differ clearly, so that evidence carries along a chain of latents."""
    configurations, levels = int(np.prod(shape[:-1])), shape[-1]
    if ordered:
        slopes = (np.arange(configurations) + rng.random(configurations) / 2) / configurations - 0.5
        table = np.exp(rng.random(levels) + np.outer(rng.permutation(slopes), np.linspace(-4, 4, levels)))
    else:
        table = 0.1 + rng.random((configurations, levels)) ** 2
        if configurations > 1:
            table[np.arange(configurations), rng.permutation(configurations) % levels] += levels / 2
    return (table / table.sum(axis=1, keepdims=True)).reshape(shape)
