from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

from latentia.latent.engine import Engine, describe_leaves, distinct_rows
from latentia.latent.items import FAMILIES
from latentia.latent.plan import make_plan


def random_model(rng, most_parents=3):
    n_latents, n_items = rng.integers(1, 6), rng.integers(1, 10)
    latent_parents = [(), *[(int(rng.integers(latent)),) for latent in range(1, n_latents)]]
    item_parents = [
        tuple(rng.permutation(n_latents)[: rng.integers(1, most_parents + 1)].tolist())
        for _ in range(n_items)
    ]
    plan = make_plan(rng.integers(1, 4, n_latents).tolist(), latent_parents, item_parents)
    levels = rng.integers(1, 5, n_items)
    codes = rng.integers(levels, size=(rng.choice([3, 40, 600]), n_items)).astype(np.int8)
    codes[(rng.random(codes.shape) < 0.2) & (rng.random(n_items) < 0.6)] = -1
    return plan, describe_leaves(codes, levels), codes


def random_tables(engine, rng):
    return [rng.dirichlet(np.ones(shape[-1]), shape[:-1]) for shape in engine.shapes]


def enumerate_joint(plan, tables, codes, root_prior=None, soft=None):
    """Rows x one axis per latent."""
    joint = np.ones((len(codes), *plan.states))
    for states in product(*map(range, plan.states)):
        column = joint[(slice(None), *states)]
        column *= tables[0][states[0]] if root_prior is None else root_prior[:, states[0]]
        for latent in range(1, len(states)):
            column *= tables[latent][states[plan.latent_parents[latent][0]], states[latent]]
        for item, parents in enumerate(plan.item_parents):
            row = tables[len(states) + item][tuple(states[parent] for parent in parents)]
            column *= np.append(row, 1)[codes[:, item]]
        for latent, likelihood in (soft or {}).items():
            column *= likelihood[states[latent]]
    return joint


def marginal(posterior, latents):
    return np.einsum(posterior, range(posterior.ndim), [0, *[latent + 1 for latent in latents]])


@settings(max_examples=120)
@given(st.integers(0, 10**6), st.booleans(), st.booleans())
def test_inference_equals_enumeration(seed, with_covariates, with_soft):
    rng = np.random.default_rng(seed)
    plan, leaves, codes = random_model(rng)
    latents, weights = range(len(plan.states)), rng.random(len(codes))
    design = rng.normal(size=(len(codes), 2)) if with_covariates else None
    coefficients = rng.normal(size=(2, plan.states[0])) if with_covariates else None
    soft = {z: rng.random((plan.states[z], len(codes))) for z in latents[::-2]} if with_soft else None
    engine = Engine(plan, leaves, codes, weights, soft=soft, design=design)
    tables = random_tables(engine, rng)
    parameters = engine.flatten(tables, coefficients)

    prior = softmax(design @ coefficients, axis=1) if with_covariates else None
    joint = enumerate_joint(plan, tables, codes, prior, soft)
    likelihood = marginal(joint, [])
    posterior = (joint.T / likelihood).T
    beliefs = engine.infer(parameters, latents, groups=True)
    np.testing.assert_allclose(beliefs.log_prob, np.log(likelihood), atol=1e-10)
    for latent in latents:
        np.testing.assert_allclose(beliefs.latents[latent].T, marginal(posterior, [latent]), atol=1e-10)
    for group, found in zip(plan.groups, beliefs.groups, strict=True):
        np.testing.assert_allclose(
            found.T, marginal(posterior, group.parents).reshape(len(codes), -1), atol=1e-10
        )

    value, gradient = engine.expected_counts(parameters)
    counts = engine.split(gradient)
    assert value == pytest.approx(weights @ np.log(likelihood), abs=1e-8)
    for latent in latents[with_covariates:]:
        family = marginal(posterior, [*plan.latent_parents[latent], latent])
        np.testing.assert_allclose(counts[latent], family.T.dot(weights).T, atol=1e-8)
    for item, parents in enumerate(plan.item_parents):
        seen = (codes[:, [item]] == np.arange(leaves[item].levels)) * weights[:, None]
        expected = np.tensordot(marginal(posterior, parents), seen, (0, 0))
        np.testing.assert_allclose(counts[len(latents) + item], expected, atol=1e-8)
    if with_covariates:
        expected = design.T * weights @ (marginal(posterior, [0]) - prior)
        np.testing.assert_allclose(engine.coefficients(gradient), expected, atol=1e-8)


@given(st.integers(0, 10**6))
def test_em_never_lowers_the_likelihood(seed):
    rng = np.random.default_rng(seed)
    plan, leaves, codes = random_model(rng)
    kinds = [family for family in FAMILIES if not family.is_measured]
    engine = Engine(plan, [leaf._replace(family=kinds[rng.integers(len(kinds))]) for leaf in leaves], codes)
    run = engine.start(engine.flatten(random_tables(engine, rng)))
    values = [engine.advance(run, 1e-12, run.passes + 4).log_likelihood for _ in range(8)]
    assert np.diff(values).min() > -1e-8
    assert engine.expected_counts(run.parameters)[0] == pytest.approx(values[-1], abs=1e-8)
    for table in engine.tables(run.parameters):
        np.testing.assert_allclose(table.sum(axis=-1), 1)


def test_evidence_that_reverses_after_a_thousand_items_is_not_lost():
    codes = np.repeat([[0, 1]], [1000, 1001], axis=1).astype(np.int8)
    engine = Engine(make_plan([2], [()], [(0,)] * 2001), describe_leaves(codes, [2] * 2001), codes)
    beliefs = engine.infer(
        engine.flatten([np.full(2, 0.5), *[np.array([[0.9, 0.1], [0.1, 0.9]])] * 2001]), [0]
    )
    np.testing.assert_allclose(beliefs.latents[0][:, 0], [0.1, 0.9])
    assert beliefs.log_prob[0] == pytest.approx(1000 * np.log(0.09) + np.log(0.5))


def test_a_star_of_many_latents_does_not_underflow():
    n, rng = 1500, np.random.default_rng(0)
    codes = rng.integers(4, size=(2, n)).astype(np.int8)
    plan = make_plan([2] * (n + 1), [(), *[(0,)] * n], [(latent + 1,) for latent in range(n)])
    engine = Engine(plan, describe_leaves(codes, [4] * n), codes)
    tables = random_tables(engine, rng)
    logs = sum(np.log(tables[1 + j] @ tables[1 + n + j])[:, codes[:, j]] for j in range(n))
    expected = logsumexp(logs, b=tables[0][:, None], axis=0)
    np.testing.assert_allclose(engine.infer(engine.flatten(tables)).log_prob, expected)


@given(st.integers(0, 10**6))
def test_distinct_rows_agree_with_numpy(seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(-1, 2, (200, rng.integers(1, 12))).astype(np.int8)
    beside = rng.integers(2, size=(200, 1)) / 3
    firsts, kinds = distinct_rows(codes, beside)
    joined = np.hstack([codes, beside])
    assert len(firsts) == len(np.unique(joined, axis=0))
    np.testing.assert_array_equal(joined[firsts][kinds], joined)
