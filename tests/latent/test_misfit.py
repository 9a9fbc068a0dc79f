"""G2, bivariate residuals, and what `diagnose` makes of them."""

import warnings
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import latentia as lt
from latentia.latent.engine import distinct_rows
from latentia.latent.unrestricted import unrestricted_dimension, unrestricted_log_likelihood

MISFITS = {"misfit", "local dependence", "copied items", "unlinked batches"}


def classes(table, count=2, **options):
    return lt.fit_latent_class(table, count, random_seed=1, progressbar=False, **options)


def two_classes(n=2000, items=5, seed=0):
    rng = np.random.default_rng(seed)
    shares = np.where(rng.random((n, 1)) < 0.4, 0.8, 0.25)
    return pd.DataFrame(rng.random((n, items)) < shares, dtype=float).add_prefix("y")


def misfits(fit):
    return MISFITS & set(lt.diagnose(fit).problems)


@pytest.mark.parametrize("seed", range(6))
def test_the_unrestricted_table_is_that_of_plain_em(seed):
    rng, levels = np.random.default_rng(seed), np.array([2, 3, 1, 2, 4])
    codes = rng.integers(levels, size=([8, 40, 400][seed % 3], 5)).astype(np.int8)
    codes[rng.random(codes.shape) < [0.1, 0.4][seed % 2]] = -1
    firsts, kinds = distinct_rows(codes)
    codes, counts = codes[firsts], np.bincount(kinds).astype(float)
    cells = np.array(list(product(*map(range, levels))))
    covers = ((codes[:, None] == cells) | (codes[:, None] < 0)).all(axis=2)
    table = np.full(len(cells), 1 / len(cells))
    for _ in range(5000):
        table *= counts / (covers @ table) @ covers / counts.sum()
    expected = counts @ np.log(covers @ table)
    assert unrestricted_log_likelihood(codes, counts, levels) == pytest.approx(expected, abs=1e-3)
    for observed in (codes >= 0, codes[(codes[:, levels > 1] < 0).any(axis=1)] >= 0):
        margins = [(cells[:, own, None] == cells[:, own].T).all(axis=1) for own in observed]
        if margins:
            assert unrestricted_dimension(observed, levels) == np.linalg.matrix_rank(np.vstack(margins)) - 1


def test_cells_missing_at_random_are_no_misfit():
    table = two_classes()
    table.loc[(table["y0"] == 0) & (table.index % 2 == 0), "y1"] = np.nan
    fit = classes(table)
    assert fit.degrees_of_freedom == 31 - 11 and fit.g_squared < 37.6  # the 99th percentile
    assert fit.bivariate_residuals()["residual"].max() < 4 and lt.diagnose(fit).ok


def test_g_squared_with_a_covariate_is_polcas():
    fit = classes(lt.datasets.cheating().dropna(), covariates="GPA")
    assert (fit.g_squared, fit.degrees_of_freedom) == (pytest.approx(8.4, abs=0.05), 15 - 9)


def test_g_squared_of_a_wide_table_with_gaps():
    table, rng = two_classes(300, 250), np.random.default_rng(1)
    few, many = (classes(table.mask(rng.random(table.shape) < share), restarts=2) for share in (0.005, 0.3))
    assert few.g_squared == pytest.approx(2 * (300 * np.log(1 / 300) - few.log_likelihood))
    assert np.isnan(many.g_squared) and "G2 was not computed" in repr(many)
    assert not misfits(few) and "among the 200 items" in repr(lt.diagnose(few))


def test_residuals_with_gaps_match_enumeration():
    table = two_classes(200, 4).mask(np.random.default_rng(1).random((200, 4)) < 0.3).dropna(how="all")
    parents = {"B": ["A"], "y0": ["A"], "y1": ["A"], "y2": ["A", "B"], "y3": ["B"]}
    x = np.arange(len(table)) % 3
    fit = lt.fit_structure(table, lt.Structure({"A": 2, "B": 2}, parents), covariates=x, random_seed=1)
    prior = np.exp(fit.covariates.design @ fit.logit)
    tables = [fit.tables[node] for node in ("B", "y0", "y1", "y2", "y3")]
    joint = np.einsum("ra,ab,ai,aj,abk,bl->rijkl", prior / prior.sum(axis=1, keepdims=True), *tables)
    agrees = [(codes[:, None] == [0, 1]) | (codes[:, None] < 0) for codes in fit.data.codes.T]
    filled = np.einsum("rijkl,ri,rj,rk,rl->rijkl", joint, *agrees)
    filled /= filled.sum(axis=(1, 2, 3, 4), keepdims=True)
    for first, second, residual in fit.bivariate_residuals().itertuples(index=False):
        others = (0, *(1 + j for j, item in enumerate(table) if item not in (first, second)))
        seen, expected = filled.sum(axis=others), joint.sum(axis=others)
        assert residual == pytest.approx(((seen - expected) ** 2 / expected).sum(), abs=1e-6)


def test_too_few_classes_misfit(shared_data):
    table = pd.read_csv(shared_data / "categorical" / "hannover.csv.gz", index_col=0)
    assert misfits(classes(table, 2)) == {"misfit", "local dependence"}
    assert not misfits(classes(table, 4))


def test_a_dependent_pair_is_named_among_many():
    table = two_classes(items=20)
    table.loc[:400, "y7"] = table["y6"]
    assert "'y6' and 'y7'" in lt.diagnose(classes(table)).problems["local dependence"]


@pytest.mark.parametrize("copy", [lambda y: y, lambda y: 1 - y, lambda y: y.mask(y.index % 5 == 0)])
def test_a_column_entered_twice_is_named(copy):
    table = two_classes(300, 4)
    diagnosis = lt.diagnose(classes(table.assign(again=copy(table["y2"]))))
    assert "'y2' and 'again'" in diagnosis.problems["copied items"]


def test_batches_that_share_no_item_are_named():
    table = two_classes(items=8)
    table.iloc[:1000, 4:] = table.iloc[1000:, :4] = np.nan
    fit = classes(table.assign(wave=1))
    assert misfits(fit) == {"unlinked batches"} and "2 batches that share no item" in repr(fit)
    apart = {"A": ["R"], "B": ["R"], **{f"y{j}": ["AB"[j // 4]] for j in range(8)}}
    assert not misfits(lt.fit_structure(table, lt.Structure({"R": 1, "A": 2, "B": 2}, apart), random_seed=1))
    assert not misfits(classes(table.assign(y0=two_classes(items=8)["y0"])))


def test_a_true_model_seldom_raises_an_alarm():
    tables = [two_classes([100, 1000][seed % 2], [4, 6, 12][seed % 3], seed) for seed in range(60)]
    assert sum(bool(misfits(classes(table, restarts=4))) for table in tables) <= 3


@pytest.mark.parametrize("problem", [None, "unlinked batches", "copied items", "local dependence"])
def test_the_draws_carry_the_problems_of_the_model_but_not_those_of_em(problem, tmp_path):
    table = two_classes(600, 6)
    if problem == "unlinked batches":
        table.iloc[:300, :3] = table.iloc[300:, 3:] = np.nan
    elif problem:
        table.loc[: 600 if problem == "copied items" else 300, "y1"] = table["y0"]
    fit = replace(classes(table), converged=False)
    with warnings.catch_warnings(action="ignore"):  # The chains of an unsound model may mix badly.
        fit.sample(200, random_seed=1, progressbar=False).to_netcdf(tmp_path / "draws.nc")
    found = lt.diagnose(xr.load_datatree(tmp_path / "draws.nc")).problems
    assert MISFITS & set(found) == misfits(fit) and "not converged" not in found
    assert problem in found if problem else not misfits(fit)
