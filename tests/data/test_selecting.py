import tracemalloc

import anndata
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import latentia as lt

seeds = st.integers(0, 10_000)
# Hua et al. 2003, table 1, read across its rows: columns of the 7,129-probe file, from 1.
TABLE_1 = [
    *(2642, 4050, 4847, 3938, 1525, 6581, 451, 312, 4280, 2528, 2767, 4194, 3837, 1005, 1975, 3122),
    *(5734, 4662, 7078, 1582, 128, 2425, 2434, 2893, 2365, 2766, 6857, 1647, 1139, 3556, 5773, 4054),
    *(1708, 3474, 252, 190, 5327, 2313, 6297, 3554),
]


def counts(seed, gaps=0.1):
    """Small counts, so that many columns tie."""
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((12, 60)) < gaps, np.nan, rng.poisson(0.6, (12, 60)))
    table = pd.DataFrame(values, index=[f"s{i}" for i in range(12)], columns=[f"g{j}" for j in range(60)])
    return table, pd.Series(list("abc") * 4, index=table.index)


def test_select_genes_returns_table_1_of_the_paper(shared_data):
    table = pd.read_csv(shared_data / "expression" / "golub.csv.gz", index_col=0)
    labels = pd.read_csv(shared_data / "expression" / "golub_labels.csv", index_col=0)["subtype"]
    assert list(table.columns.get_indexer(lt.select_genes(table, labels)) + 1) == TABLE_1


@pytest.mark.parametrize("limit", [0.2, None])
def test_select_genes_equals_a_plain_computation_with_missing_cells(limit, monkeypatch):
    monkeypatch.setattr("latentia.data.table.BLOCK_CELLS", 400)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(45, 50))).mask(rng.random((45, 50)) < 0.15)
    labels = np.repeat([0, 1, 2], [10, 15, 20])
    groups = table.groupby(labels)
    between = (groups.count() * (groups.mean() - table.mean()) ** 2).sum()
    score = between / ((1 - groups.count() / table.count()) * groups.var()).sum()
    correlation, expected = table.corr(), []
    for gene in score.sort_values(ascending=False).index:
        if limit is None or (correlation.loc[gene, expected] <= limit).all():
            expected.append(gene)
    assert list(lt.select_genes(table, labels, n=50, max_correlation=limit)) == expected


def test_top_variable_ranks_by_the_variance_of_present_cells():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(1e6, size=(20, 30))).mask(rng.random((20, 30)) < 0.2)
    table[3], table[4] = np.nan, 0.1
    assert list(lt.top_variable(table, 99)) == list(table.var().sort_values(ascending=False).index)
    assert lt.top_variable(table.fillna(-1), 5, missing=-1).equals(lt.top_variable(table, 5))


@given(seeds)
def test_row_order_is_irrelevant(seed):
    table, labels = counts(seed)
    shuffled = table.sample(frac=1, random_state=seed)
    assert lt.top_variable(shuffled, 20).equals(lt.top_variable(table, 20))
    assert lt.select_genes(shuffled, labels).equals(lt.select_genes(table, labels))


@given(seeds, st.sampled_from([0, 0.02]))
def test_every_kind_of_table_gives_the_same_columns(seed, gaps):
    table, labels = counts(seed, gaps)
    for choose in (lambda t: lt.top_variable(t, 10), lambda t: lt.select_genes(t, labels)):
        expected = choose(table)
        for other in (table.to_numpy(), sparse.csr_array(table.to_numpy())):
            assert table.columns[choose(other)].equals(expected)
        for other in (xr.DataArray(table), anndata.AnnData(table)):
            assert list(choose(other)) == list(expected)


def test_a_sparse_matrix_is_not_made_dense(monkeypatch):
    monkeypatch.setattr("latentia.data.table.BLOCK_CELLS", 20_000)
    matrix = sparse.random_array((1000, 3000), density=0.01, rng=0, format="csr")
    tracemalloc.start()
    lt.top_variable(matrix, 50)
    lt.select_genes(matrix, np.arange(1000) % 2, n=5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * 3000 * 8 / 4


def test_ids_constants_and_unlabelled_rows_play_no_part():
    table, labels = counts(0)
    padded = table.assign(id=np.arange(12) * 100, name=table.index)
    assert lt.top_variable(padded, 5).equals(lt.top_variable(table, 5))
    assert "flat" not in lt.select_genes(table.assign(flat=0.1), labels, n=99, max_correlation=None)
    assert lt.select_genes(table, labels.mask(labels == "c")).equals(
        lt.select_genes(table[labels != "c"], labels)
    )


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["a", "b"] * 30, {}, "60 labels for 12 rows"),
        (["a"] * 12, {}, "two classes"),
        (pd.Series(["a", "b"] * 6, index=list("abcdefghijkl")), {}, "lack the rows 's0'"),
        (["a", "b"] * 6, {"n": 0}, "n must be"),
        (["a", "b"] * 6, {"max_correlation": 20}, "max_correlation"),
    ],
)
def test_bad_arguments_are_named(labels, options, message):
    with pytest.raises(ValueError, match=message):
        lt.select_genes(counts(0)[0], labels, **options)
