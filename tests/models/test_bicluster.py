from collections import Counter
from itertools import permutations, product

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import latentia as lt
from tests.bicluster_reference import BACKGROUNDS, declare, log_labels, log_likelihood, sample, tiny_codes

pytestmark = pytest.mark.usefixtures("uncompiled_graphs")


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("background", BACKGROUNDS)
@pytest.mark.parametrize("prior_shape", [(), (3,), (4, 3)])
def test_log_density_equals_the_definition(background, missing, prior_shape):
    rng = np.random.default_rng(0)
    codes = tiny_codes((6, 4), 1, missing)
    pattern = rng.uniform(0.2, 2, prior_shape)
    prior = rng.uniform(0.5, 5, prior_shape[-1:] if background == "shared" else prior_shape)
    logp = declare(codes, background=background, pattern_prior=pattern, background_prior=prior).compile_logp()
    for _ in range(10):
        rows, columns = rng.integers(2, size=6, dtype="int8"), rng.integers(2, size=4, dtype="int8")
        expected = log_likelihood(codes, rows, columns, background, pattern, prior)
        expected += log_labels(rows) + log_labels(columns)
        assert logp({"rows": rows, "columns": columns}) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("background", BACKGROUNDS)
def test_prior_draws_follow_the_density(background):
    template, rows = np.array([[0], [0], [1], [2], [-1]]), [1, 1, 0, 0, 1]
    with pm.Model():
        x = lt.Bicluster(
            "x",
            rows,
            [1],
            3,
            background=background,
            pattern_prior=0.3,
            background_prior=[2, 1, 3],
            observed=template,
        )
    drawn = Counter(tuple(table[:, 0]) for table in pm.draw(x, 16_000, random_seed=1))
    cells = set(permutations([0, 0, 1, 2])) if background == "totals" else product(range(3), repeat=4)
    tables = [(*column, -1) for column in cells]
    chances = np.exp(
        [log_likelihood(np.array(table)[:, None], rows, [1], background, 0.3, [2, 1, 3]) for table in tables]
    )
    assert chances.sum() == pytest.approx(1)
    assert stats.chisquare([drawn[table] for table in tables], 16_000 * chances).pvalue > 1e-3


def test_labels_are_beta_binomial():
    labels = lt.Labels.dist(2, 3, shape=5)
    ones = np.bincount(pm.draw(labels, 3000, random_seed=1).sum(axis=1))
    assert stats.chisquare(ones, 3000 * stats.betabinom(5, 2, 3).pmf(range(6))).pvalue > 1e-3
    assert pm.logp(labels, [1, 0, 0, 1, 0]).eval() == pytest.approx(
        stats.betabinom(5, 2, 3).logpmf(2) - np.log(10)
    )
    assert pm.logp(labels, [2, 0, 0, 1, 0]).eval() == -np.inf


def test_dims_and_a_frame_with_nan_reach_the_trace():
    frame = pd.DataFrame([[0, 1], [np.nan, 2], [1, 1]], index=list("abc"), columns=["g", "h"])
    with pm.Model(coords={"patient": frame.index, "gene": frame.columns}) as model:
        rows, columns = lt.Labels("rows", dims="patient"), lt.Labels("columns", dims="gene")
        lt.Bicluster("x", rows=rows, columns=columns, levels=3, observed=frame, dims=("patient", "gene"))
        prior = pm.sample_prior_predictive(5, random_seed=1)
    assert [rv.name for rv in model.free_RVs] == ["rows", "columns"]
    assert (prior["prior_predictive"]["x"].sel(patient="b", gene="g") == -1).all()
    assert sample(model, 5)["posterior"]["rows"].patient.values.tolist() == list("abc")


def test_new_data_changes_the_totals_too():
    first, second = tiny_codes((5, 3), 1), tiny_codes((5, 3), 2, missing=True)
    with pm.Model() as model:
        rows, columns = lt.Labels("rows", shape=5), lt.Labels("columns", shape=3)
        lt.Bicluster("x", rows=rows, columns=columns, levels=3, observed=pm.Data("codes", first))
        pm.set_data({"codes": second})
    point = {"rows": np.int8([1, 1, 0, 0, 1]), "columns": np.int8([1, 1, 0])}
    assert model.compile_logp()(point) == pytest.approx(declare(second).compile_logp()(point))
    assert sample(model, 20)["posterior"].equals(sample(declare(second), 20)["posterior"])


@pytest.mark.parametrize("background", BACKGROUNDS)
def test_replicates_resemble_the_data_inside_the_bicluster(background):
    planted = lt.datasets.planted_biclusters((60, 12), [(20, 6)], favoured=0.95, random_seed=1)
    codes = planted.table.to_numpy()
    model = declare(codes, background=background)
    replicates = lt.sample_posterior_predictive(sample(model, 100), model, draws=20, random_seed=1)
    tables = replicates["posterior_predictive"]["x"].to_numpy()[0]
    inside = np.outer(planted.rows_[0], planted.columns_[0])
    assert tables.shape == (20, 60, 12)
    assert (tables == codes)[:, inside].mean() > 0.75
    assert (tables == codes)[:, ~inside].mean() < 0.5


@pytest.mark.parametrize(
    ("codes", "options", "message"),
    [
        (np.zeros((0, 3)), {}, "empty"),
        (np.zeros((1, 3)), {}, "one row"),
        (np.array([[0, np.inf], [1, 1]]), {}, "infinite value in row 0, column 1"),
        (np.array([[0, 1], [3, 1]]), {}, "holds 3 in row 1, column 0"),
        (np.array([[0, 0.5], [-2, 1]]), {}, "holds 0.5"),
        (np.eye(2), {"pattern_prior": 0}, "pattern_prior must be positive"),
        (np.eye(2), {"background_prior": [1, 1]}, r"background_prior .* got shape \(2,\)"),
        (np.eye(2), {"background": "shared", "background_prior": [[1, 1, 1], [2, 2, 2]]}, "differ by column"),
        (np.eye(2), {"background": "rows"}, "got 'rows'"),
    ],
)
def test_bad_input_names_its_cause(codes, options, message):
    with pytest.raises(ValueError, match=message):
        declare(codes, **options)


def test_labels_that_do_not_fit_are_refused():
    with pm.Model():
        with pytest.raises(ValueError, match="b must be one positive"):
            lt.Labels("bad", b=-1, shape=3)
        with pytest.raises(ValueError, match="rows must have one label for each of the table's 2"):
            lt.Bicluster("x", lt.Labels("rows", shape=3), [1, 0], observed=np.eye(2))
        with pytest.raises(ValueError, match="needs observed"):
            lt.Bicluster("x", [1, 0], [1, 0])
