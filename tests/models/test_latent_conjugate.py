"""Normal and count items in `LatentItems`: the density against integration, and the sampler against enumeration."""

from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, stats
from scipy.special import comb, softmax

import latentia as lt

STRUCTURE = lt.Structure({"class": 2}, {item: ["class"] for item in "xnc"})
KIND = {"x": "measurements", "n": "counts"}
TINY = pd.DataFrame(
    {"x": [-1.0, -0.4, np.nan, 1.5, 0.9], "n": [0, 2, 7, np.nan, 4], "c": [0, np.nan, 1, 1, 0]}
)
SCALES = {"x": (0.5, 4.0), "n": (3.0, 3.0)}


@pytest.fixture(scope="module")
def tiny():
    with pm.Model() as model:
        states = lt.LatentStates("states", STRUCTURE, n=len(TINY), prior={"class": [1.0, 2.0]})
        lt.LatentItems("y", states, STRUCTURE, observed=TINY, kind=KIND, prior=SCALES, dispersion=0.3)
    return model, model.compile_logp(sum=False, mode="FAST_COMPILE")


def integrated(rows):
    """The probability of one class's rows, by quadrature over the variance and over the count's probability."""
    x, n, c = (rows[item].dropna().to_numpy() for item in "xnc")

    def normal(log_variance):
        variance = np.exp(log_variance)
        density = stats.multivariate_normal.pdf(x, np.full(len(x), 0.5), variance * (np.eye(len(x)) + 100))
        return density * stats.invgamma.pdf(variance, 1, scale=0.8**2) * variance

    def counts(p):
        return stats.nbinom.pmf(n, 1 / 0.3, p).prod() * stats.beta.pdf(p, 1 + 0.5 / 3 / 0.3, 0.5)

    codes = stats.betabinom.pmf(c.sum(), len(c), 1, 1) / comb(len(c), c.sum())
    return integrate.quad(normal, -8, 25)[0] * integrate.quad(counts, 0, 1)[0] * codes


def test_the_density_equals_integration(tiny):
    states = np.array([0, 0, 1, 1, 0], np.int16)
    expected = sum(np.log(integrated(TINY[states == state])) for state in range(2))
    assert tiny[1]({"states": states[:, None]})[1] == pytest.approx(expected, abs=1e-5)


def test_the_sampler_matches_enumeration(tiny):
    model, logp = tiny
    every = np.array(list(product(range(2), repeat=len(TINY))), np.int16)
    densities = np.array([sum(logp({"states": states[:, None]})) for states in every])
    step, point, visits = (
        lt.LatentGibbs(model=model, rng=0, sweeps=3),
        model.initial_point(),
        np.zeros(len(every)),
    )
    for _ in range(4000):
        point, [statistics] = step.step(point)
        visits[number := point["states"][:, 0] @ 2 ** np.arange(len(TINY))[::-1]] += 1
        assert abs(statistics["lp"] - densities[number]) < 1e-8
    np.testing.assert_allclose(visits / visits.sum(), softmax(densities), atol=0.025)


def test_classes_are_recovered_and_replicates_resemble_the_data():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=400)
    table = pd.DataFrame(
        {
            "x": rng.normal(30 * truth - 100, 10),
            "n": rng.negative_binomial(2, 2 / (2 + np.where(truth, 30, 3))),
            "c": rng.binomial(1, 0.2 + 0.6 * truth),
        }
    ).mask(rng.random((400, 3)) < 0.1)
    with pm.Model():
        states = lt.LatentStates("states", STRUCTURE, n=400)
        lt.LatentItems("y", states, STRUCTURE, observed=table, kind=KIND, dispersion=0.5)
        idata = pm.sample(
            100, tune=100, chains=1, random_seed=0, progressbar=False, compute_convergence_checks=False
        )
        replicates = lt.sample_posterior_predictive(idata, draws=20, random_seed=0)["posterior_predictive"]
    agreement = ((idata.posterior["states"].mean(("chain", "draw")).to_numpy()[:, 0] > 0.5) == truth).mean()
    assert max(agreement, 1 - agreement) > 0.93
    for column, item in enumerate("xn"):
        drawn, seen = replicates[f"y_{column}"].to_numpy(), table[item].dropna()
        assert drawn.shape[-1] == len(seen)
        assert (drawn.mean(), drawn.std()) == pytest.approx((seen.mean(), seen.std()), rel=0.15)


def test_a_dispersion_that_is_not_given_is_a_variable_of_the_model(tiny):
    states = np.array([[0], [0], [1], [1], [0]], np.int16)
    with pm.Model() as model:
        y = lt.LatentItems("y", states, STRUCTURE, observed=TINY, kind=KIND, prior=SCALES)
    density = model.compile_logp(y, mode="FAST_COMPILE")({"y_dispersion_log__": np.log([0.3])})
    assert density == pytest.approx(tiny[1]({"states": states})[1])
    assert model.coords["y_count_item"] == ("n",)


def test_prior_draws_have_the_stated_scale():
    structure = lt.Structure({"class": 1}, {item: ["class"] for item in "xn"})
    y = lt.LatentItems.dist([[0]], structure, kind=KIND, prior=SCALES, dispersion=0.01, size=1500)
    x, n = pm.draw(y, random_seed=0, mode="FAST_COMPILE")[:, 0].T
    assert stats.kstest(x, stats.t(2, 0.5, 0.8 * np.sqrt(101)).cdf).pvalue > 0.001
    assert n.mean() == pytest.approx(3, abs=0.5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kind": None}, "give kind="),
        ({"kind": "counts"}, "whole numbers from 0"),
        ({"prior": {"x": 1.0}}, r"overall \(mean, sd\)"),
        ({"prior": {"n": (0, 1)}}, "positive"),
        ({"dispersion": -1}, "one positive number"),
        ({"dispersion": {"x": 1}}, "does not call counts"),
        ({"observed": TINY.assign(x=np.nan)}, "no observed value"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pm.Model(), pytest.raises(ValueError, match=message):
        lt.LatentItems("y", [[0]] * 5, STRUCTURE, **{"observed": TINY, "kind": KIND} | arguments)
