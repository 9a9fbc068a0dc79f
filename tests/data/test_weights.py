from itertools import product

import numpy as np
import pandas as pd
import pytest

import latentia as lt

RNG = np.random.default_rng(0)
CELLS = pd.DataFrame(product(range(2), repeat=4))
SKEWED = RNG.lognormal(4, 1.7, 300).round().clip(1)
SOME_ONES = np.where(np.arange(300) < 30, 1, RNG.integers(500, 3000, 300))


def size(table, weights=None):
    return lt.fit_latent_class(table, 1, weights=weights, random_seed=1).n_observations


@pytest.mark.parametrize("weights", [SKEWED, SOME_ONES])
@pytest.mark.parametrize("n_items", [5, 40])
def test_some_small_weights_do_not_make_counts(weights, n_items):
    table = pd.DataFrame(np.random.default_rng(0).integers(2, size=(300, n_items)))
    with pytest.raises(ValueError, match=r"^weights count.*sampling_weights"):
        size(table, weights)
    assert size(table.loc[table.index.repeat(weights // 50)].reset_index(drop=True)) == (weights // 50).sum()


@pytest.mark.parametrize("table", [CELLS.iloc[[0, 8, 12, 14, 15, 4, 10, 13]], CELLS.iloc[:7, 1:]])
def test_a_few_distinct_patterns_are_a_frequency_table(table):
    counts = np.array([120, 80, 60, 45, 30, 9, 12, 7])[: len(table)]
    assert size(table, counts) == counts.sum()


def test_rows_that_only_binning_makes_equal_are_distinct():
    table = pd.DataFrame(RNG.integers(2, size=(5000, 3))).assign(age=RNG.integers(18, 35, 5000))
    assert size(table.value_counts().reset_index(), "count") == 5000


def test_a_table_without_one_of_its_columns_is_counts_once_added_up():
    table = CELLS.iloc[1:, 1:].assign(n=np.arange(15) + 20)
    with pytest.raises(ValueError, match="add up those of equal rows"):
        size(table, "n")
    assert size(table.groupby([1, 2, 3], as_index=False).sum(), "n") == table["n"].sum()
