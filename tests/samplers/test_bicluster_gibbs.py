import numpy as np
import pymc as pm
import pytest
from pymc.sampling.mcmc import assign_step_methods
from scipy import stats
from scipy.special import expit, logsumexp

import latentia as lt
from tests.bicluster_reference import (
    BACKGROUNDS,
    assert_marginals,
    declare,
    enumerate_labels,
    log_labels,
    log_likelihood,
    sample,
    tiny_codes,
)

pytestmark = pytest.mark.usefixtures("uncompiled_graphs")
PRIORS = {"pattern_prior": [0.2, 0.4, 0.3], "background_prior": 2.0}
CODES = tiny_codes((5, 3), 1)


def likelihood(rows, columns, codes=CODES, background="totals"):
    return log_likelihood(codes, rows, columns, background, *PRIORS.values())


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("shape", [(5, 3), (4, 5)])
@pytest.mark.parametrize("background", BACKGROUNDS)
def test_marginals_and_lp_match_enumeration(background, shape, missing):
    codes = tiny_codes(shape, 2, missing)

    def density(rows, columns):
        return likelihood(rows, columns, codes, background) + log_labels(rows) + log_labels(columns)

    _, rows, columns = enumerate_labels(shape, density)
    idata = sample(declare(codes, background=background, **PRIORS), 8000)
    assert_marginals(idata, rows=rows, columns=columns)
    for draw in range(16):
        labels = idata["posterior"].isel(chain=0, draw=draw)
        expected = density(labels["rows"].values, labels["columns"].values)
        assert idata["sample_stats"]["lp"][0, draw] == pytest.approx(expected)


def test_a_regression_on_the_rows_goes_to_nuts_beside_it():
    covariate, slopes = np.linspace(-1, 2, 5), np.linspace(-4, 6, 201)
    with pm.Model() as model:
        slope = pm.Normal("slope", 1, 1)
        rows = pm.Bernoulli("rows", logit_p=slope * covariate)
        columns = pm.Bernoulli("columns", 0.6, shape=3)
        lt.Bicluster("x", rows=rows, columns=columns, levels=3, observed=CODES, **PRIORS)
    assigned = assign_step_methods(model)[1]
    assert {step: len(variables) for step, variables in assigned.items()} == {
        pm.NUTS: 1,
        lt.BiclusterGibbs: 2,
    }

    def density(rows, columns):
        by_slope = stats.bernoulli.logpmf(rows, expit(np.outer(slopes, covariate))).sum(axis=1)
        prior = (
            logsumexp(by_slope + stats.norm.logpdf(slopes, 1)) + stats.bernoulli.logpmf(columns, 0.6).sum()
        )
        return likelihood(rows, columns) + prior

    _, rows, columns = enumerate_labels((5, 3), density)
    assert_marginals(sample(model, 1600, tune=200), rows=rows, columns=columns)


@pytest.mark.parametrize(("fixed", "free"), [("rows", "columns"), ("columns", "rows")])
def test_labels_fixed_by_do(fixed, free):
    held = {"rows": np.int8([1, 1, 0, 0, 1]), "columns": np.int8([1, 1, 0])}[fixed]

    def density(rows, columns):
        agrees = ({"rows": rows, "columns": columns}[fixed] == held).all()
        return likelihood(rows, columns) + log_labels(rows) + log_labels(columns) if agrees else -np.inf

    exact = dict(zip(["rows", "columns"], enumerate_labels((5, 3), density)[1:], strict=True))
    assert_marginals(sample(pm.do(declare(CODES, **PRIORS), {fixed: held}), 4000), **{free: exact[free]})


@pytest.mark.parametrize("through", ["observation", "potential"])
def test_labels_with_another_dependent_are_delegated(through):
    outcome = np.array([1.0, -0.5, 1.5, 0.0, -1.0])
    with declare(CODES, **PRIORS) as model:
        if through == "observation":
            pm.Normal("outcome", model["rows"], 1, observed=outcome)
        else:
            pm.Potential("outcome", -((outcome - model["rows"]) ** 2).sum() / 2)
        assert [variable.name for variable in lt.BiclusterGibbs().delegate.vars] == ["rows"]

    def density(rows, columns):
        return (
            likelihood(rows, columns)
            + log_labels(rows)
            + log_labels(columns)
            - ((outcome - rows) ** 2).sum() / 2
        )

    _, rows, columns = enumerate_labels((5, 3), density)
    assert_marginals(sample(model, 1200), rows=rows, columns=columns)


def test_two_biclusters_in_one_model_keep_their_own_labels():
    other = tiny_codes((4, 2), 3)
    with declare(CODES, **PRIORS) as model:
        lt.Bicluster(
            "y", lt.Labels("g", 2, 1, shape=4), lt.Labels("c", 1, 3, shape=2), observed=other, **PRIORS
        )
    _, g, c = enumerate_labels(
        (4, 2), lambda g, c: likelihood(g, c, other) + log_labels(g, 2, 1) + log_labels(c, 1, 3)
    )
    assert_marginals(sample(model, 4000), g=g, c=c)


def test_unrelated_models_keep_their_steppers():
    with pm.Model() as model:
        pm.Bernoulli("coin", 0.3, shape=2), pm.Normal("mean"), pm.Poisson("count", 3)
    assert set(assign_step_methods(model)[1]) == {pm.BinaryGibbsMetropolis, pm.NUTS, pm.Metropolis}


def test_plain_sampling_finds_a_bicluster_that_random_starts_miss():
    planted = lt.datasets.planted_biclusters((72, 1887), [(24, 80)], random_seed=1)
    rows = sample(declare(planted.table), 50, chains=2)["posterior"]["rows"].mean("draw")
    assert ((rows > 0.5) == planted.rows_).all()


def test_one_seed_gives_the_same_draws_in_one_process_or_several():
    model = declare(lt.datasets.planted_biclusters(random_seed=1).table)
    serial = sample(model, 30, chains=2)["posterior"]
    assert not serial["rows"][0].equals(serial["rows"][1].assign_coords(chain=0))
    for context in ("fork", "spawn"):
        assert sample(model, 30, chains=2, cores=2, mp_ctx=context)["posterior"].equals(serial)


def test_a_start_that_is_not_binary_is_refused():
    with pytest.raises(ValueError, match="only 0 and 1; got 7"):
        sample(declare(CODES), 5, initvals={"rows": np.int8([7, 0, 0, 0, 0])})


def test_the_search_ignores_a_row_prior_that_is_still_at_its_arbitrary_start():
    planted = lt.datasets.planted_biclusters((200, 40), [(50, 8)], random_seed=1)
    with pm.Model() as model:
        rows = pm.Bernoulli("rows", logit_p=pm.Normal("intercept", 0, 2), shape=200)
        lt.Bicluster("x", rows=rows, columns=lt.Labels("columns", shape=40), observed=planted.table)
    idata = sample(model, 10, tune=60, chains=3, initvals={"intercept": 3.0})
    assert idata["posterior"]["rows"].sum("rows_dim_0").max() < 80
