"""The compiled merging of classes against a calculation from the rows at every step."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from latentia.bicluster.correlated.chain import Partition
from latentia.bicluster.correlated.grouping import _merges
from latentia.bicluster.correlated.spec import PartitionSpec
from latentia.bicluster.kernels.class_merging import PRIOR_ROWS


def separation(scores, classes, pair):
    parts = {k: scores[classes == k] for k in np.unique(classes)}
    freedom, d = len(scores) - len(parts), scores.shape[1]
    pooled = sum(np.cov(part.T) * (len(part) - 1) for part in parts.values()) / freedom
    one, other = (parts[k] for k in pair)
    direction = np.linalg.solve(pooled, gap := one.mean(axis=0) - other.mean(axis=0))
    square, chance = gap @ direction, 1 / len(one) + 1 / len(other)
    spread = sum(
        np.sqrt(((part @ direction).var() * len(part) / square + PRIOR_ROWS) / (len(part) - 1 + PRIOR_ROWS))
        for part in (one, other)
    )
    return (
        np.sqrt(max(square * (freedom - d - 1) / freedom - d * chance, 0.01))
        / spread
        * np.exp(-np.sqrt(chance))
    )


@pytest.mark.parametrize("seed", range(5))
def test_each_step_merges_the_least_separated_pair(seed):
    rng, classes = np.random.default_rng(seed), np.arange(60) % 5
    scores = rng.normal(size=(60, 3)) + rng.normal(0, 3, (5, 3))[classes]
    spec = PartitionSpec(scores, np.ones((60, 1)), pd.RangeIndex(60))
    for least, (kept, lost) in zip(*_merges(spec, Partition(classes, np.zeros(60, int))), strict=True):
        direct = {pair: separation(scores, classes, pair) for pair in combinations(np.unique(classes), 2)}
        assert least == pytest.approx(direct[kept, lost]) == min(direct.values())
        classes = np.where(classes == lost, kept, classes)
    assert not classes.any()
