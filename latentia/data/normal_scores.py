"""Put measurements on a normal scale by rank, so that no outlier, skew or floor passes for a bicluster."""

from functools import lru_cache

import numpy as np
from scipy.special import ndtri


def normal_scores(values: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
    """Score each value by its place among its column's `reference` values, by default the column itself.

    The score is the mean of a standard normal over the value's share of the ranks. So equal values get equal
    scores, distinct values stay distinct, and ties only ever shrink a column's spread. NaN stays NaN.
    """
    lines = np.ascontiguousarray(values.T)
    ladders = np.sort(lines if reference is None else reference.T, axis=1)
    scores = np.full(lines.shape, np.nan)
    for line, ladder, out in zip(lines, ladders, scores, strict=True):
        count = int(np.searchsorted(ladder, np.nan))
        order = np.argsort(line)[: np.count_nonzero(~np.isnan(line))]
        if count:
            low, high = (np.searchsorted(ladder[:count], line[order], side) for side in ("left", "right"))
            between = low == high  # a new value takes the mean of its two neighbours
            low, high = np.maximum(low - between, 0), np.minimum(high + between, count)
            density = _density_at_ranks(count)
            out[order] = (density[low] - density[high]) * count / (high - low)
    return scores.T


@lru_cache(maxsize=16)
def _density_at_ranks(count: int) -> np.ndarray:
    return np.exp(-0.5 * ndtri(np.arange(count + 1) / count) ** 2) / np.sqrt(2 * np.pi)
