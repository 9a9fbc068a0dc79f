import numpy as np
import pandas as pd
import pytest

import latentia as lt


def survey(seed=0, n=600):
    """The items leave no doubt of the class, and `exposed` is 0 throughout the smaller one."""
    rng = np.random.default_rng(seed)
    smaller = rng.random(n) < 0.35
    table = pd.DataFrame(rng.random((n, 16)) < np.where(smaller, 0.9, 0.1)[:, None], dtype=int).add_prefix(
        "y"
    )
    beside = {
        "exposed": (~smaller & (rng.random(n) < 0.5)).astype(int),
        "age": rng.normal(40, 10, n),
        "score": rng.random(n) + smaller,
    }
    return table, pd.DataFrame(beside), smaller


def classes(table, covariates, **options):
    return lt.fit_latent_class(table, 2, covariates=covariates, random_seed=1, progressbar=False, **options)


@pytest.mark.parametrize("names", [["exposed"], ["exposed", "age"], ["score", "age"]])
def test_the_estimate_is_finite_does_not_follow_tol_and_is_named(names):
    table, beside, _ = survey()
    first, *others = (classes(table, beside[names], tol=tol, restarts=2) for tol in (1e-8, 1e-3, 1e-11))
    for fit in others:
        np.testing.assert_allclose(fit.coefficients, first.coefficients, rtol=1e-3, atol=1e-3)
        assert fit.log_likelihood == fit.restart_log_likelihoods[0]
        assert fit.separation == first.separation == (names[0],)
    assert f"separation by '{names[0]}'" in repr(first) and set(lt.diagnose(first).problems) == {"separation"}


def test_with_certain_classes_it_is_haldanes_log_odds_ratio():
    table, beside, smaller = survey()
    counts = pd.crosstab(beside["exposed"], smaller).to_numpy() + 0.5
    expected = np.log(counts[1, 1] * counts[0, 0] / (counts[1, 0] * counts[0, 1]))
    assert classes(table, beside["exposed"]).coefficients.loc["exposed", 1] == pytest.approx(
        expected, abs=0.02
    )


def test_a_finite_maximum_is_left_alone():
    table, beside, smaller = survey()
    beside.loc[np.flatnonzero(smaller)[0], "exposed"] = 1
    counts = pd.crosstab(beside["exposed"], smaller).to_numpy()
    fit = classes(table, beside["exposed"])
    expected = np.log(counts[1, 1] * counts[0, 0] / (counts[1, 0] * counts[0, 1]))
    assert fit.separation == () and fit.coefficients.loc["exposed", 1] == pytest.approx(expected, abs=0.02)


def uncertain_survey(seed):
    rng = np.random.default_rng(seed)
    state = rng.integers(2, size=400)
    table = pd.DataFrame(rng.random((400, 5)) < np.where(state, 0.85, 0.15)[:, None], dtype=int)
    return table, state, rng


@pytest.mark.parametrize("seed", range(12))
def test_near_separation_among_uncertain_classes_is_named_and_shrunk(seed, monkeypatch):
    table, state, rng = uncertain_survey(seed)
    exposed = pd.Series(state * rng.integers(2, size=400), name="exposed")
    loose, tight = (classes(table, exposed, tol=tol, restarts=2) for tol in (1e-4, 1e-9))
    assert loose.separation == tight.separation == ("exposed",)
    assert "separation" in lt.diagnose(tight).problems
    np.testing.assert_allclose(loose.coefficients, tight.coefficients, atol=0.01)
    monkeypatch.setattr("latentia.latent.em.separating_terms", lambda *_: ())
    unshrunk = classes(table, exposed, restarts=2)
    assert abs(tight.coefficients.loc["exposed", 1]) < abs(unshrunk.coefficients.loc["exposed", 1]) - 0.5


@pytest.mark.parametrize("seed", range(6))
def test_strong_but_overlapping_covariates_are_no_separation(seed):
    table, state, rng = uncertain_survey(seed)
    beside = {
        "score": rng.normal(1.5 * state),
        "treated": rng.binomial(1, np.where(state, 0.8, 0.2)),
        "income": rng.lognormal(size=400),
    }
    assert classes(table, pd.DataFrame(beside), restarts=2).separation == ()
