from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import betaln, gammaln, logsumexp, softmax

import latentia as lt
from latentia.latent.options import SamplerOptions
from latentia.latent.posterior.nuts import sample_nuts

# Two tests for Strongyloides in 162 refugees, and the priors of Joseph, Gyorkos and Coupal (1995).
TESTS = pd.DataFrame({"stool": [1, 1, 0, 0], "serology": [1, 0, 1, 0], "count": [38, 2, 87, 35]})
PRIOR = {"stool": [[71.25, 3.75], [13.31, 4.44]], "serology": [[4.1, 1.76], [5.49, 21.96]]}


@pytest.fixture(scope="module")
def fit():
    return lt.fit_latent_class(TESTS, 2, weights="count", random_seed=1)


def enumerated(prior):
    """The log evidence and the mean share of state 1, summed over how many of each pattern are in that state."""
    counts = TESTS["count"].to_numpy()
    second = np.indices(counts + 1).reshape(4, -1).T
    terms = (gammaln(counts + 1) - gammaln(second + 1) - gammaln(counts - second + 1)).sum(axis=1)
    terms += betaln(1 + second.sum(axis=1), 1 + (counts - second).sum(axis=1))
    for test, rows in prior.items():
        positive = TESTS[test].to_numpy()
        for (no, yes), members in zip(rows, (counts - second, second), strict=True):
            terms += betaln(no + members @ (1 - positive), yes + members @ positive) - betaln(no, yes)
    return logsumexp(terms), softmax(terms) @ (1 + second.sum(axis=1)) / (2 + counts.sum())


@pytest.mark.parametrize(("order", "init"), [(1, "fit"), (-1, "fit"), (1, "search")])
def test_the_prior_numbers_the_states(fit, order, init):
    prior = {test: rows[::order] for test, rows in PRIOR.items()}
    posterior = fit.sample(prior=prior, init=init, random_seed=1)["posterior"]
    assert float(posterior["class_size"][..., 1].mean()) == pytest.approx(enumerated(prior)[1], abs=0.015)


def test_the_evidence_counts_only_the_labellings_that_the_prior_allows(fit):
    value, error = lt.latent_evidence(fit, prior=PRIOR, random_seed=1)
    assert error < 0.2
    assert value == pytest.approx(enumerated(PRIOR)[0], abs=3 * error)


def test_nuts_takes_the_same_priors(fit):
    spec = replace(fit.spec, prior=PRIOR)
    parameters, _ = sample_nuts(
        spec, fit.network, SamplerOptions(progressbar=False), np.random.default_rng(1)
    )
    assert np.exp(parameters[..., 1]).mean() == pytest.approx(enumerated(PRIOR)[1], abs=0.015)


def test_only_states_that_the_prior_treats_alike_are_relabelled():
    three = lt.fit_latent_class(lt.datasets.carcinoma(), 3, random_seed=1)
    symmetry = replace(three.spec, prior={"A": [[1, 1], [9, 1], [1, 1]]}).symmetry
    assert symmetry.log_size == pytest.approx(np.log(2))
    assert symmetry.match([np.array([[0, 9, 1], [9, 0, 0], [1, 0, 0]])])[0].tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    ("prior", "cause"),
    [({"blood": 1}, "the nodes are"), ({"stool": [1, 2, 3]}, "shape"), ({"stool": [0, 1]}, "pseudocounts")],
)
def test_a_prior_that_does_not_fit_is_refused(fit, prior, cause):
    with pytest.raises(ValueError, match=cause):
        fit.sample(prior=prior)
