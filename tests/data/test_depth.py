"""Which tables are taken for counts of unequal depth."""

import numpy as np
import pytest
from scipy import sparse

from latentia.data.depth import differ_in_depth

DEPTH = np.resize([1, 4], 100)[:, None]
COUNTS = {
    "few columns": lambda rng: rng.poisson(DEPTH * rng.lognormal(3, 1, 8)),
    "low, in a small table": lambda rng: rng.poisson(DEPTH * np.full(20, 0.3)),
    "low, in few columns": lambda rng: rng.poisson(DEPTH * np.full(6, 0.4)),
    "all fractions": lambda rng: rng.gamma(DEPTH * rng.lognormal(3, 1, 80)),
}
OTHERS = {
    "one depth": lambda rng: rng.poisson(rng.lognormal(3, 1, 20), (100, 20)),
    "a shift in half the columns": lambda rng: rng.poisson(30 * np.where(np.arange(20) < 10, DEPTH, 1)),
    "marks": lambda rng: rng.normal(35 + 8 * DEPTH, 5, (100, 10)).round(),
    "symptom scales": lambda rng: rng.binomial(3, 0.15 * DEPTH, (100, 60)),
    "scales and age": lambda rng: np.c_[
        rng.binomial(3, 0.15 * DEPTH, (100, 20)), rng.poisson(30 + 5 * DEPTH)
    ],
    "yes or no": lambda rng: rng.binomial(1, 0.02 * DEPTH, (100, 60)),
    "logs with a whole floor": lambda rng: np.log10(rng.lognormal(4 + DEPTH / 4, 1, (100, 200)).clip(100)),
}


@pytest.mark.parametrize("name", [*COUNTS, *OTHERS])
def test_counts_are_told_from_measurements_logs_and_codes(name):
    for seed in range(5):
        cells = (COUNTS | OTHERS)[name](np.random.default_rng(seed)).astype(float)
        for form in cells, sparse.csr_array(cells):
            assert differ_in_depth(form, are_codes=len(np.unique(cells)) <= 12) == (name in COUNTS)
