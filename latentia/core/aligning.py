"""Pair two sets of groups that are numbered differently."""

import numpy as np
from scipy.optimize import linear_sum_assignment

TIE_BREAK = 1e-7  # far below any real difference in agreement


def best_match(agreement: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
    """For each row of a matrix, the column that it gets in the matching of greatest total.

    There must be no more rows than columns. With `rng`, ties fall at random.
    """
    noise = 0.0 if rng is None else TIE_BREAK * rng.random(agreement.shape)
    return linear_sum_assignment(agreement + noise, maximize=True)[1]
