"""The model of correlated columns and its sampler, against enumeration and against the model's own generator."""

from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pymc.sampling.mcmc import assign_step_methods
from scipy.linalg import null_space
from scipy.special import gammaln, logsumexp, softmax

import latentia as lt
from latentia.bicluster.correlated.chain import Partition, PartitionChain, by_first_appearance
from latentia.bicluster.correlated.spec import VARIANCE_WEIGHTS, VARIANCES, PartitionSpec
from latentia.bicluster.kernels import partition_sweep

pytestmark = pytest.mark.usefixtures("uncompiled_graphs")


def partitions(n):
    return [z for z in product(*(range(row + 1) for row in range(n))) if (by_first_appearance(z) == z).all()]


def log_likelihood(scores, design, classes, scales):
    """The matrix angular central Gaussian density (Chikuse 1990) of the scores, at right angles to the design."""
    classes, others = np.asarray(classes), null_space(design.T)
    between_rows = (
        others.T @ (np.diag(VARIANCES[list(scales)]) + 3.0 * (classes[:, None] == classes)) @ others
    )
    basis = np.linalg.qr(others.T @ scores)[0]
    volumes = (
        np.linalg.slogdet(between_rows)[1],
        np.linalg.slogdet(basis.T @ np.linalg.solve(between_rows, basis))[1],
    )
    return -(basis.shape[1] * volumes[0] + len(basis) * volumes[1]) / 2


def log_prior(classes, least=1):
    """Summed over the number of classes, with each labelling's Dirichlet-multinomial probability."""
    sizes, n = np.bincount(classes), len(classes)
    numbers = np.arange(least, n + 1)
    weights = 1 / (numbers * (numbers + 1))
    terms = [
        np.log(weight) + gammaln(k + 1) - gammaln(k - len(sizes) + 1) + gammaln(k) - gammaln(k + n)
        for k, weight in zip(numbers, weights / weights.sum(), strict=True)
        if k >= len(sizes)
    ]
    return logsumexp(terms) + gammaln(1 + sizes).sum()


def log_scale_prior(scales):
    counts, whole = np.bincount(scales, minlength=len(VARIANCES)), VARIANCE_WEIGHTS.sum()
    counted = (gammaln(VARIANCE_WEIGHTS + counts) - gammaln(VARIANCE_WEIGHTS)).sum()
    return counted + gammaln(whole) - gammaln(whole + len(scales))


def tiny(n, covariates=0):
    rng = np.random.default_rng(n)
    scores = rng.normal(size=(n, 2)) + 3 * (np.arange(n) % 2)[:, None]
    return scores, np.column_stack([np.ones(n), rng.normal(size=(n, covariates))])


def distance(draws, states, log_densities):
    """Total variation between the draws and the exact posterior."""
    counts = Counter(draws)
    return np.abs([counts[state] / len(draws) for state in states] - softmax(log_densities)).sum() / 2


def test_the_prior_of_a_partition_sums_to_one():
    for least in (1, 3):
        assert logsumexp([log_prior(z, least) for z in partitions(5)]) == pytest.approx(0)


def test_the_declared_density_and_the_chain_match_the_reference():
    (scores, design), rng = tiny(9, 1), np.random.default_rng(0)
    with pm.Model() as model:
        classes, scales = lt.Classes("classes", 2, shape=9), lt.RowScales("scales", shape=9)
        lt.CorrelatedRows("x", classes, scales, covariates=design[:, 1:], observed=scores)
    logp, chain = (
        model.compile_logp(),
        PartitionChain(PartitionSpec(scores, design, pd.RangeIndex(9), 2), rng),
    )
    for _ in range(5):
        z, s = by_first_appearance(rng.integers(3, size=9)), rng.integers(6, size=9)
        expected = log_likelihood(scores, design, z, s) + log_prior(z, 2) + log_scale_prior(s)
        chain.place(Partition(z, s))
        assert chain.log_density == pytest.approx(expected)
        assert logp({"classes": z.astype("int16"), "scales": s.astype("int8")}) == pytest.approx(expected)
    assert logp({"classes": np.int16([1, 0] * 4 + [0]), "scales": np.zeros(9, "int8")}) == -np.inf


def test_the_likelihood_ratio_averages_one_in_a_cloud_of_any_covariance():
    rng, classes, n = np.random.default_rng(1), np.arange(6) % 2, 6
    mixing, ratios = np.array([[5.0, 4.9], [0.0, 0.1]]), []
    for _ in range(3000):
        spec = PartitionSpec(rng.normal(size=(n, 2)) @ mixing + 7, np.ones((n, 1)), pd.RangeIndex(n), 1, 0.5)
        (chain := PartitionChain(spec, rng)).place(Partition(classes, np.zeros(n, int)))
        ratios.append(np.exp(chain.log_likelihood))
    assert abs(np.mean(ratios) - 1) < 4 * np.std(ratios) / len(ratios) ** 0.5


@pytest.mark.parametrize("moves", ["sweeps and proposals", "proposals alone"])
@pytest.mark.parametrize(("covariates", "least"), [(0, 1), (1, 2)])
def test_the_classes_match_enumeration(moves, covariates, least):
    (scores, design), states = tiny(6, covariates), partitions(6)
    spec = PartitionSpec(scores, design, pd.RangeIndex(6), least, variances=1)
    chain, draws = PartitionChain(spec, np.random.default_rng(2)), []
    for _ in range(40_000):
        if moves == "proposals alone":
            for _ in range(4):
                partition_sweep.split_or_merge(spec.form, chain.state)
        else:
            partition_sweep.advance(spec.form, chain.state, 2)
        draws.append(chain.state.classes.copy())
    exact = [log_likelihood(scores, design, z, [0] * 6) + log_prior(z, least) for z in states]
    # As many independent draws would be about 0.02 away.
    assert distance([tuple(by_first_appearance(z)) for z in draws], states, exact) < 0.04


def test_pm_sample_assigns_the_step_and_matches_enumeration_of_classes_and_scales():
    scores, design, states = np.array([[0.0], [0.2], [1.0], [9.0]]), np.ones((4, 1)), partitions(4)
    with pm.Model() as model:
        lt.CorrelatedRows(
            "x", lt.Classes("classes", shape=4), lt.RowScales("scales", shape=4), observed=scores
        )
        assert list(assign_step_methods(model)[1]) == [lt.PartitionGibbs]
        idata = pm.sample(
            4000, tune=20, chains=2, cores=1, random_seed=3, quiet=True, compute_convergence_checks=False
        )
    scales = np.array(list(product(range(6), repeat=4)))
    by_scales = np.array([log_scale_prior(s) for s in scales])
    exact = (
        np.array([[log_likelihood(scores, design, z, s) + log_prior(z) for s in scales] for z in states])
        + by_scales
    )
    drawn = {name: idata["posterior"][name].to_numpy().reshape(-1, 4) for name in ("classes", "scales")}
    assert distance(list(map(tuple, drawn["classes"])), states, logsumexp(exact, axis=1)) < 0.03
    for row in range(4):
        marginal = [logsumexp(exact[:, scales[:, row] == step]) for step in range(6)]
        assert distance(drawn["scales"][:, row].tolist(), range(6), marginal) < 0.03


def test_prior_draws_follow_the_prior():
    states = partitions(4)
    draws = list(map(tuple, pm.draw(lt.Classes.dist(shape=4), 4000, random_seed=1)))
    assert distance(draws, states, [log_prior(z) for z in states]) < 0.04


@pytest.mark.parametrize(
    ("observed", "cause"),
    [
        (np.eye(6), "far fewer columns"),
        (np.full((6, 1), np.nan), "finite"),
        (np.ones((5, 1)), "a row for each"),
    ],
)
def test_a_table_that_the_model_cannot_describe_is_refused(observed, cause):
    with pm.Model(), pytest.raises(ValueError, match=cause):
        lt.CorrelatedRows("x", lt.Classes("classes", shape=6), observed=observed)
