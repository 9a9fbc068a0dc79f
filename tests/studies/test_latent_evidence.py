from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax

import latentia as lt
from latentia.latent.evidence import estimating
from latentia.latent.evidence.estimating import pool
from latentia.latent.evidence.particles import from_mode, from_prior
from latentia.studies.latent_evidence import latent_evidence
from tests import latent_reference as reference
from tests.latent_reference import CLASSES, LOOP

SEEDED = {"random_seed": 1, "progressbar": False}


def tiny_fit(structure, n):
    codes = np.random.default_rng(1).integers(3, size=(n, len(structure.items))).astype(float)
    codes[0, 1] = np.nan
    return lt.fit_structure(pd.DataFrame(codes, columns=structure.items), structure, restarts=2, **SEEDED)


def exact(fit, prior=1.0):
    return reference.log_evidence(fit.structure, fit.levels.values(), fit.data.codes, prior)


def estimate(method):
    return pool(np.array([method(rng) for rng in np.random.default_rng(1).spawn(16)]))


@pytest.mark.parametrize(("structure", "n", "prior"), [(CLASSES, 6, 1.0), (LOOP, 4, 0.3)])
def test_each_start_matches_enumeration(structure, n, prior):
    fit = tiny_fit(structure, n)
    truth, spec = exact(fit, prior), replace(fit.spec, prior=prior)
    estimates = [
        estimate(partial(from_mode, spec, fit.network, 256)),
        estimate(partial(from_prior, spec, 256)),
    ]
    for value, error in [*estimates, latent_evidence(fit, prior=prior, **SEEDED)]:
        assert abs(value - truth) < 3.5 * error < 0.3


def test_all_labellings_count_when_labels_never_switch():
    fit = lt.fit_latent_class(np.repeat(np.eye(3, dtype=int), 2, axis=0).repeat(30, axis=1), 3, **SEEDED)
    value, error = estimate(partial(from_mode, fit.spec, fit.network, 16))
    assert value == pytest.approx(exact(fit), abs=3.5 * error + 0.01)


def test_one_class_is_exact():
    fit = tiny_fit(lt.Structure({"class": 1}, CLASSES.parents), 9)
    assert latent_evidence(fit, **SEEDED) == pytest.approx((exact(fit), 0))


def test_covariates_and_ordered_leaves_match_plain_monte_carlo():
    rng, size = np.random.default_rng(1), 400_000
    table = pd.DataFrame({"a": [0, 0, 1, 2, 2, 2], "b": [0, 0, 1, 1, 0, 1]})
    age = np.array([20.0, 35, 30, 60, 45, 70])
    fit = lt.fit_latent_class(table, 2, covariates=age, ordered=["a"], **SEEDED)
    logit, slopes = rng.normal(0, 2.5, (size, 2, 2)), rng.normal(0, 5 / 2, (size, 2, 1))
    root = softmax(logit[:, 0, :, None] + logit[:, 1, :, None] * (age - age.mean()) / age.std(), axis=1)
    slopes -= slopes.mean(axis=1, keepdims=True)
    a = softmax(np.log(rng.dirichlet(np.ones(3), (size, 1))) + slopes * np.arange(3), axis=-1)
    b = rng.dirichlet(np.ones(2), (size, 2))
    truth = logsumexp(
        np.log((root * a[..., table["a"]] * b[..., table["b"]]).sum(axis=1)).sum(axis=1)
    ) - np.log(size)
    value, error = latent_evidence(fit, **SEEDED)
    assert abs(value - truth) < 3.5 * error < 0.7


def test_one_seed_gives_one_result_on_any_cores():
    fit = tiny_fit(CLASSES, 6)
    assert latent_evidence(fit, cores=1, **SEEDED) == latent_evidence(fit, cores=2, **SEEDED)


def test_runs_that_disagree_are_reported(monkeypatch):
    monkeypatch.setattr(estimating, "thread_map", lambda *_: -10.0 * np.arange(16))
    with pytest.warns(UserWarning, match="runs disagree"):
        latent_evidence(tiny_fit(CLASSES, 6), **SEEDED)


def test_too_many_particles_are_refused():
    with pytest.raises(ValueError, match="less effort"):
        latent_evidence(tiny_fit(CLASSES, 6), effort=10**9, **SEEDED)
