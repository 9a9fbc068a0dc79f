"""The two-way table of every pair of items, and the dependence in such tables."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import xlogy

from latentia.core.cancellation import check_interrupt

CELLS_AT_ONCE = 4_000_000  # More make larger matrix products, which are faster but take more memory.


def pair_counts(
    codes: np.ndarray, weights: np.ndarray, levels: np.ndarray, check: Callable[[], None] = check_interrupt
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A strip of items at a time, since the counts of all pairs may not fit in memory.

    Yields the strip's items, and the counts of their levels x the levels of all items from the strip's first
    on. `check` is called between short stretches of work.
    """
    starts = np.cumsum(levels) - levels
    owner = np.repeat(np.arange(len(levels)), levels)
    level = (np.arange(len(owner)) - starts[owner]).astype(np.int8)
    height = max(256, CELLS_AT_ONCE // len(owner))
    n_strips = min(len(levels), 1 + len(owner) ** 2 // CELLS_AT_ONCE)
    for strip in np.array_split(np.arange(len(levels)), n_strips):
        first, width = starts[strip[0]], levels[strip].sum()
        counts = np.zeros((width, len(owner) - first))
        for start in range(0, len(codes), height):
            check()
            rows = slice(start, start + height)
            indicators = (codes[rows][:, owner[first:]] == level[first:]) * np.sqrt(weights[rows, None])
            counts += indicators[:, :width].T @ indicators
        yield strip, counts


def block_dependence(counts: np.ndarray, heights: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The log likelihood ratio against independence, which is G² / 2, of each block of a matrix of two-way tables."""
    tops, lefts = np.cumsum(heights) - heights, np.cumsum(widths) - widths
    rows, columns = np.add.reduceat(counts, lefts, axis=1), np.add.reduceat(counts, tops)
    totals = np.add.reduceat(rows, tops)
    cells = np.add.reduceat(xlogy(counts, counts), lefts, axis=1) - xlogy(rows, rows)
    margins = np.add.reduceat(xlogy(columns, columns), lefts, axis=1)
    return np.add.reduceat(cells, tops) - margins + xlogy(totals, totals)
