import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp

import latentia as lt
from latentia.core import threads
from tests.latent_published import PUBLISHED, PUBLISHED_WITH_COVARIATE, categorical, with_covariate
from tests.latent_simulation import draw, simulate, three_latents


@pytest.fixture(scope="module")
def table():
    return simulate(400, n_items=6, classes=2)


def fit(table, classes=2, **options):
    return lt.fit_latent_class(table, classes, **{"random_seed": 0, "restarts": 6, **options})


@pytest.mark.parametrize(
    ("name", "classes"), [(name, k) for name, values in PUBLISHED.items() for k in values]
)
def test_published_likelihoods_are_reached_on_every_seed(shared_data, name, classes):
    table = categorical(name, shared_data)
    for seed in range(10):
        found = lt.fit_latent_class(table, classes, random_seed=seed)
        assert found.log_likelihood == pytest.approx(PUBLISHED[name][classes], abs=0.01)
    assert found.n_parameters == classes - 1 + classes * (table.nunique() - 1).sum()
    assert found.bic == pytest.approx(-2 * found.log_likelihood + found.n_parameters * np.log(len(table)))


@pytest.mark.parametrize("name", PUBLISHED_WITH_COVARIATE)
def test_published_likelihoods_with_a_covariate_in_any_units(shared_data, name):
    covariate, classes, value = PUBLISHED_WITH_COVARIATE[name]
    table = with_covariate(name, covariate, shared_data)
    found = lt.fit_latent_class(table, classes, covariates=[covariate], random_seed=0)
    items, rescaled = table.drop(columns=covariate), 1e6 + 1e3 * table[covariate]
    other = lt.fit_latent_class(items, classes, covariates=rescaled, random_seed=1)
    assert [found.log_likelihood, other.log_likelihood] == pytest.approx([value] * 2, abs=0.01)
    assert found.n_parameters == 2 * (classes - 1) + classes * (items.nunique() - 1).sum()
    np.testing.assert_allclose(found.logit[1], 1e3 * other.logit[1], atol=2e-3)
    assert found.log_prob(table).sum() == pytest.approx(value, abs=1)


def test_the_coding_and_the_order_of_the_rows_do_not_matter(table):
    first = fit(table)
    for other in (table + 1, table.map("zyx".__getitem__), table.to_numpy(), table[::-1]):
        assert fit(other).bic == pytest.approx(first.bic, abs=1e-5)
        np.testing.assert_allclose(fit(other).class_sizes(), first.class_sizes(), atol=1e-4)


def test_weights_equal_repeated_rows(table):
    counts = np.arange(len(table)) % 3
    repeated = fit(table.loc[table.index.repeat(counts)].reset_index(drop=True))
    for weighted in (fit(table, weights=counts), fit(table.assign(n=counts), weights="n")):
        assert (weighted.bic, weighted.g_squared) == pytest.approx(
            (repeated.bic, repeated.g_squared), abs=1e-5
        )
        assert weighted.entropy == pytest.approx(repeated.entropy, abs=1e-4)


def test_no_row_is_dropped_for_a_missing_cell(table):
    holes = table.mask(np.random.default_rng(0).random(table.shape) < 0.3).assign(empty=np.nan, constant=1)
    holes.iloc[0] = np.nan
    found = fit(holes)
    assert found.n_observations + 1 == len(found.predict()) == len(table)
    assert found.n_parameters == fit(table).n_parameters
    assert found.log_prob().iloc[0] == pytest.approx(0, abs=1e-10)
    assert fit(holes.fillna(99), missing=99).log_likelihood == pytest.approx(found.log_likelihood)


def test_one_class_is_independence(table):
    counts = table.apply(pd.Series.value_counts).to_numpy()
    assert fit(table, 1).log_likelihood == pytest.approx((counts * np.log(counts / len(table))).sum())


def test_two_thousand_items():
    table = simulate(90, n_items=2000, classes=3)
    found = fit(table, 3)
    truth = np.random.default_rng(0).integers(3, size=90)
    assert (pd.crosstab(truth, found.predict().to_numpy()) > 0).to_numpy().sum() == 3
    assert np.isfinite(found.log_prob(table)).all()


def test_ordered_leaves_reach_the_maximum_of_their_likelihood():
    rng = np.random.default_rng(0)
    measurements = rng.normal(size=(300, 4)) + 1.5 * rng.integers(2, size=(300, 1))
    found = fit(measurements, ordered=True, levels=5)

    def loss(x):
        leaves = log_softmax(
            x[:20].reshape(4, 1, 5) + np.outer(x[20:24], [0, 1])[..., None] * np.arange(5), axis=2
        )
        rows = sum(leaves[item][:, found.data.codes[:, item]] for item in range(4))
        return -logsumexp(rows + log_softmax([0, x[24]])[:, None], axis=0).sum()

    best = minimize(loss, np.r_[np.zeros(20), np.ones(4), 0])
    assert found.log_likelihood == pytest.approx(-best.fun, abs=1e-4)
    assert found.n_parameters == 1 + 4 * (4 + 1)
    log_odds = np.diff(np.diff(np.log(found.tables[0]), axis=0))
    np.testing.assert_allclose(log_odds, log_odds.mean())


def test_a_structure_with_loops_fits_better_than_its_core():
    truth = three_latents(shared=True)
    table = draw(truth, 3000, np.random.default_rng(0))
    found = lt.fit_structure(table[table.columns[::-1]], truth, restarts=6, random_seed=0)
    assert found.bic < lt.fit_structure(table, next(truth.core()), restarts=6, random_seed=0).bic
    assert found.tables["y4"].shape == (2, 2, 3)
    assert found.log_prob(table).sum() == pytest.approx(found.log_likelihood, abs=1)


def test_one_seed_gives_one_fit_on_any_number_of_cores(table, monkeypatch):
    fits = []
    for cores in (1, 3):
        monkeypatch.setattr(threads, "available_cores", lambda cores=cores: cores)
        fits.append(fit(table, 4))
    np.testing.assert_array_equal(fits[0].restart_log_likelihoods, fits[1].restart_log_likelihoods)
    pd.testing.assert_frame_equal(fits[0].profiles(), fits[1].profiles(), check_exact=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": 401}, "more classes than rows"),
        ({"classes": 2.5}, "classes must be a whole number"),
        ({"restarts": 0}, "restarts"),
        ({"tol": -1}, "tol"),
        ({"weights": -np.ones(400)}, "negative"),
        ({"weights": "n"}, "lacks: 'n'"),
        ({"covariates": np.ones(400)}, "is constant"),
        ({"ordered": True}, "name the columns"),
        ({"ordered": ["nope"]}, "lacks: 'nope'"),
    ],
)
def test_bad_arguments_are_named(table, options, message):
    with pytest.raises(ValueError, match=message):
        fit(table, **options)


def test_strings_have_no_order(table):
    with pytest.raises(ValueError, match="order of the levels of 'y0' is unknown"):
        fit(table.map(["low", "mid", "high"].__getitem__), ordered=["y0"])


def test_the_columns_must_match_the_structure(table):
    structure = lt.Structure({"X": 2}, dict.fromkeys(table.columns[:5], "X"))
    with pytest.raises(ValueError, match="no parent to these columns: 'y5'"):
        lt.fit_structure(table, structure)
    with pytest.raises(ValueError, match="lacks items of the structure: 'y0'"):
        lt.fit_structure(table.iloc[:, 1:5], structure)


@pytest.mark.parametrize(("n", "z"), [("n", "z"), (6, 7)])
def test_weights_and_covariates_are_not_also_items(table, n, z):
    beside = pd.DataFrame({n: np.arange(400) % 3, z: np.arange(400) % 5})
    apart, whole = fit(table, weights=beside[n], covariates=beside[[z]]), table.join(beside)
    for weights, covariates in [(n, [z]), (n, z), (whole[n], whole[[z]]), (whole[n], whole[z])]:
        together = fit(whole, weights=weights, covariates=covariates)
        assert together.data.columns.tolist() == table.columns.tolist()
        assert together.bic == pytest.approx(apart.bic)


def test_the_code_for_a_missing_cell_is_no_value_of_a_covariate(table):
    ages = pd.Series(20 + np.arange(400) % 90, name="age")
    for refused in (
        lambda: fit(table.join(ages), covariates="age", missing=99),
        lambda: fit(table, covariates=ages, missing=99).predict(table.join(ages)),
    ):
        with pytest.raises(ValueError, match="'age' holds 99, which marks a missing cell"):
            refused()


def test_a_wider_array_is_refused(table):
    with pytest.raises(ValueError, match="has 6 columns, but the fit had 5"):
        fit(table.to_numpy()[:, 1:]).predict(table.to_numpy())


def test_items_with_one_level_are_named(table):
    ticks = table.assign(box=np.where(table["y0"] == 0, "x", None))
    assert "say nothing: 'box'" in " ".join(fit(ticks).summary().notes)


def test_the_model_of_too_many_respondents_is_refused():
    with pytest.raises(ValueError, match="over the limit"):
        _ = fit([[0, 0], [0, 1], [1, 0], [1, 1]], 1, weights=[1, 1e11] * 2).model
