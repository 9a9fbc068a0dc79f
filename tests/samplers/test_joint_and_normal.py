"""The models beyond the paper, against enumeration of densities that are written out here."""

from functools import cache
from itertools import product

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import softmax

import latentia as lt
from tests.bicluster_reference import (
    assert_marginals,
    enumerate_labels,
    log_labels,
    log_likelihood,
    log_urn,
    sample,
    tiny_codes,
)

pytestmark = pytest.mark.usefixtures("uncompiled_graphs")
SIGMA, SHIFT, MEAN, SHARES, PATTERN = 0.8, 1.3, 0.2, np.array([0.5, 0.3, 0.2]), 0.3


def tiny_values(shape):
    values = np.random.default_rng(1).normal(size=shape)
    values[:2, :2] += 1.5
    values[-1, 0] = np.nan
    return values


@cache
def log_group(cells, likelihood, shifted):
    if likelihood == "categorical":
        return log_urn(cells, [PATTERN] * 3) if shifted else np.log(SHARES[list(cells)]).sum()
    covariance = SIGMA**2 * (np.eye(len(cells)) + shifted * SHIFT**2)
    return stats.multivariate_normal.logpdf(cells, np.full(len(cells), MEAN), covariance) if cells else 0.0


def log_joint(table, rows, columns, likelihood):
    total = 0.0
    for j, column in enumerate(table.T):
        groups = {}
        for i in np.flatnonzero(column >= 0 if likelihood == "categorical" else ~np.isnan(column)):
            owner = next((k for k in range(len(rows)) if rows[k, i] and columns[k, j]), None)
            groups.setdefault(owner, []).append(column[i])
        total += sum(
            log_group(tuple(cells), likelihood, owner is not None) for owner, cells in groups.items()
        )
    return total


def log_rows(rows, exclusive, b):
    if not exclusive:
        return sum(log_labels(line, 1, b) for line in rows)
    lines = np.where(rows.any(axis=0), rows.argmax(axis=0), len(rows))
    if rows.sum(axis=0).max() > 1 or (b == 0 and lines.max() == len(rows)):
        return -np.inf
    return log_urn(lines, [1] * len(rows) + [b])


@pytest.mark.parametrize("likelihood", ["categorical", "normal"])
@pytest.mark.parametrize(
    ("count", "shape", "exclusive", "b"),
    [
        (2, (4, 2), False, 1),
        (3, (3, 1), False, 0.5),
        (2, (4, 2), True, 2),
        (2, (3, 4), True, 1),
        (2, (3, 4), True, 0),
    ],
)
def test_joint_model_matches_enumeration(likelihood, count, shape, exclusive, b):
    normal = likelihood == "normal"
    table = tiny_values(shape) if normal else tiny_codes(shape, 3, missing=True)
    options = (
        {"sigma": SIGMA, "shift": SHIFT, "mean": MEAN}
        if normal
        else {"pattern_prior": PATTERN, "background_shares": SHARES}
    )
    with pm.Model() as model:
        rows = lt.Labels("rows", 1, b, shape=(count, shape[0]), exclusive=exclusive)
        columns = lt.Labels("columns", 2, 1, shape=(count, shape[1]))
        lt.Biclusters("x", rows, columns, likelihood=likelihood, observed=table, **options)

    def density(rows, columns):
        prior = log_rows(rows, exclusive, b)
        if prior == -np.inf:
            return prior
        return (
            prior
            + sum(log_labels(line, 2, 1) for line in columns)
            + log_joint(table, rows, columns, likelihood)
        )

    def features(labels):
        """Which rows go together, as the marginals of exchangeable biclusters say little."""
        rows, columns = labels[..., : shape[0]], labels[..., shape[0] :]
        parts = labels, rows[..., :1] * rows, rows[..., :1] * columns
        return np.concatenate([part.reshape(*labels.shape[:-2], -1) for part in parts], axis=-1)

    states = np.array(list(product([0, 1], repeat=count * sum(shape)))).reshape(-1, count, sum(shape))
    chances = softmax([density(state[:, : shape[0]], state[:, shape[0] :]) for state in states])
    idata = sample(model, 10_000)
    drawn = np.concatenate([idata["posterior"][name][0] for name in ("rows", "columns")], axis=-1)
    assert_marginals({"posterior": {"features": features(drawn)}}, features=chances @ features(states))
    logp = model.compile_logp()
    for draw in range(12):
        point = {name: idata["posterior"][name].to_numpy()[0, draw] for name in ("rows", "columns")}
        assert idata["sample_stats"]["lp"][0, draw] == pytest.approx(density(*point.values()))
        assert logp(point) == pytest.approx(density(*point.values()))


@pytest.mark.parametrize("shape", [(6, 3), (4, 5)])
def test_normal_bicluster_matches_enumeration(shape):
    values = tiny_values(shape)

    @cache
    def log_column(j, rows):
        """The density of the column's deviations from its own mean, on the plane where they sum to 0."""
        seen = ~np.isnan(values[:, j])
        inside, centring = np.array(rows)[seen], np.eye(seen.sum()) - 1 / seen.sum()
        covariance = (
            SIGMA**2 * centring @ (np.eye(seen.sum()) + SHIFT**2 * np.outer(inside, inside)) @ centring
        )
        return stats.multivariate_normal.logpdf(
            centring @ values[seen, j], cov=covariance, allow_singular=True
        )

    def density(rows, columns):
        return (
            sum(log_column(j, tuple(rows * on)) for j, on in enumerate(columns))
            + log_labels(rows)
            + log_labels(columns)
        )

    with pm.Model() as model:
        rows, columns = lt.Labels("rows", shape=shape[0]), lt.Labels("columns", shape=shape[1])
        lt.Bicluster("x", rows, columns, likelihood="normal", sigma=SIGMA, shift=SHIFT, observed=values)
    idata = sample(model, 8000)
    _, rows, columns = enumerate_labels(shape, density)
    assert_marginals(idata, rows=rows, columns=columns)
    point = {name: idata["posterior"][name].to_numpy()[0, -1] for name in ("rows", "columns")}
    assert model.compile_logp()(point) == pytest.approx(density(*point.values()))
    assert idata["sample_stats"]["lp"][0, -1] == pytest.approx(density(*point.values()))


def test_labels_with_probabilities_of_their_own_match_enumeration():
    codes, own = tiny_codes((4, 5), 2), np.array([0.9, np.nan, 0.7, np.nan, np.nan])

    def log_prior(labels):
        chances = own[: len(labels)]
        sharing = np.isnan(chances)
        return (
            log_labels(labels[sharing], 2, 5)
            + stats.bernoulli.logpmf(labels[~sharing], chances[~sharing]).sum()
        )

    def density(rows, columns):
        return log_likelihood(codes, rows, columns, "totals", 0.3, 2) + log_prior(rows) + log_prior(columns)

    with pm.Model() as model:
        rows, columns = (
            lt.Labels("rows", 2, 5, probability=own[:4], shape=4),
            lt.Labels("columns", 2, 5, probability=own, shape=5),
        )
        lt.Bicluster("x", rows, columns, pattern_prior=0.3, background_prior=2, observed=codes)
    _, rows, columns = enumerate_labels((4, 5), density)
    assert_marginals(sample(model, 8000), rows=rows, columns=columns)
    point = {"rows": np.int8([0, 1, 1, 0]), "columns": np.int8([1, 1, 0, 0, 1])}
    assert model.compile_logp()(point) == pytest.approx(density(*point.values()))


@pytest.mark.parametrize("b", [0, 2])
def test_exclusive_prior_draws_follow_their_density(b):
    drawn = pm.draw(lt.Labels.dist(1, b, shape=(2, 3), exclusive=True), 3000, random_seed=1)
    states, counts = np.unique(drawn, axis=0, return_counts=True)
    assert (
        stats.chisquare(counts, 3000 * np.exp([log_rows(state, True, b) for state in states])).pvalue > 1e-3
    )


@pytest.mark.parametrize(("likelihood", "exclusive"), [("categorical", False), ("normal", True)])
def test_plain_sampling_finds_joint_biclusters_and_replicates_them(likelihood, exclusive):
    planted = lt.datasets.planted_biclusters(
        (150, 50), [(30, 15)] * 2, likelihood=likelihood, favoured=0.95, random_seed=1
    )
    with pm.Model() as model:
        rows, columns = (
            lt.Labels("rows", shape=(2, 150), exclusive=exclusive),
            lt.Labels("columns", shape=(2, 50)),
        )
        lt.Biclusters("x", rows, columns, likelihood=likelihood, observed=planted.table)
    idata = sample(model, 100)
    rows, columns = (
        idata["posterior"][name].to_numpy()[0].mean(axis=0) > 0.6 for name in ("rows", "columns")
    )
    order = lt.match_biclusters((rows, columns), planted).jaccard.idxmax()
    assert (rows[order] == planted.rows_).all()
    assert columns[order][planted.columns_].all()
    assert columns[order][~planted.columns_].mean() < 0.05  # against whole columns, each takes the other's
    replicates = lt.sample_posterior_predictive(idata, model, draws=20, random_seed=1)[
        "posterior_predictive"
    ]["x"]
    inside = planted.rows_.T @ planted.columns_
    assert (
        np.corrcoef(replicates.mean(["chain", "draw"]).to_numpy()[inside], planted.table.to_numpy()[inside])[
            0, 1
        ]
        > 0.8
    )


@pytest.mark.parametrize("rows_are_known", [False, True])
@pytest.mark.parametrize("likelihood", ["categorical", "normal"])
def test_the_default_background_is_that_of_the_cells_left(likelihood, rows_are_known):
    planted = lt.datasets.planted_biclusters(
        (300, 30), [(90, 12)] * 2, likelihood=likelihood, favoured=0.95, random_seed=1
    )
    with pm.Model():
        rows = planted.rows_ if rows_are_known else lt.Labels("rows", shape=(2, 300))
        columns = lt.Labels("columns", shape=(2, 30))
        x = lt.Biclusters("x", rows, columns, likelihood=likelihood, observed=planted.table)
    parameters = [value.eval() for value in x.owner.op.dist_params(x.owner)[3:]]
    left = planted.table.where(~(planted.rows_.T @ planted.columns_))
    if likelihood == "normal":
        assert parameters[0] == pytest.approx(left.std().to_numpy(), abs=0.1)
        assert parameters[2] == pytest.approx(left.mean().to_numpy(), abs=0.1)
    else:
        shares = np.column_stack([(left == level).sum() / left.count() for level in range(3)])
        assert parameters[1] == pytest.approx(shares, abs=0.05)


def test_the_density_with_the_default_background_sums_to_one():
    with pm.Model():
        columns = lt.Labels("columns", shape=(1, 1))
        x = lt.Biclusters("x", [[1, 1, 0]], columns, levels=2, observed=[[1], [1], [0]])
    value = x.type()
    logp = pm.logp(x, value, warn_rvs=False)
    tables = np.int8(list(product([0, 1], repeat=3)))[..., None]
    assert np.exp([logp.eval({value: table, columns: [[1]]}) for table in tables]).sum() == pytest.approx(1)


def test_of_two_sides_that_fit_alike_the_smaller_is_the_bicluster():
    for seed in range(4):
        table = lt.datasets.planted_biclusters(
            (100, 30), [(20, 12)], likelihood="normal", random_seed=seed
        ).table
        with pm.Model() as model:
            lt.Bicluster(
                "x", lt.Labels("g", shape=100), lt.Labels("c", shape=30), likelihood="normal", observed=table
            )
        assert sample(model, 10, tune=5)["sample_stats"]["height"].max() < 30
    with pytest.raises(ValueError, match="now observes another"):
        sample(pm.observe(model, {"x": table.to_numpy() + 1}), 10)
