import pickle
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score

import latentia as lt
from tests.latent_simulation import draw, simulate, three_latents


@pytest.fixture(scope="module")
def table():
    return lt.datasets.carcinoma()


@pytest.fixture(scope="module")
def fit(table):
    return lt.fit_latent_class(table, 3, random_seed=0)


@pytest.fixture(scope="module")
def loops():
    truth = three_latents(shared=True)
    return lt.fit_structure(draw(truth, 2000, np.random.default_rng(0)), truth, restarts=4, random_seed=0)


def test_figures_follow_their_definitions(fit, table):
    firsts = table.drop_duplicates().index
    counts = table.groupby(list(table), sort=False).size().to_numpy()
    codes = fit.data.codes[table.index.get_indexer(firsts)]
    joint = fit.tables["class"] * np.prod([fit.tables[y].T[codes[:, j]] for j, y in enumerate(table)], axis=0)
    assert fit.g_squared == pytest.approx(2 * counts @ np.log(counts / (118 * joint.sum(axis=1))))
    assert fit.degrees_of_freedom == 2**7 - 1 - 23
    assert fit.entropy == pytest.approx(1 - counts @ entropy(joint, axis=1) / (118 * np.log(3)))
    assert fit.aic == pytest.approx(2 * 293.705 + 2 * 23, abs=0.01)
    assert fit.class_sizes().is_monotonic_decreasing


def test_no_pattern_is_impossible_and_together_they_sum_to_one(fit, table):
    assert min(probabilities.min() for probabilities in fit.tables.values()) < 1e-9
    patterns = pd.DataFrame(product(*(table[item].unique() for item in table)), columns=table.columns)
    log_prob = fit.log_prob(patterns)
    assert log_prob.min() > -25
    assert np.exp(log_prob).sum() == pytest.approx(1)


def test_new_rows_are_matched_by_column_name(fit, table):
    rows = table.iloc[[5, 100]]
    pd.testing.assert_frame_equal(
        fit.predict_proba(rows[rows.columns[::-1]]), fit.predict_proba().loc[rows.index]
    )
    with pytest.raises(ValueError, match="lacks columns"):
        fit.predict(rows.iloc[:, 1:])
    with pytest.raises(ValueError, match="never saw"):
        fit.log_prob(rows.assign(**{table.columns[0]: 7}))
    with pytest.raises(ValueError, match="no latent 'X9'"):
        fit.predict(rows, latent="X9")
    with pytest.raises(ValueError, match="without covariates"):
        fit.predict(rows, covariates=[1, 2])


def test_sizes_profiles_and_information_agree_with_simulation(loops):
    rows = loops.simulate(200_000, latents=True, random_seed=0)
    for latent in loops.structure.latents:
        np.testing.assert_allclose(
            loops.class_sizes(latent), np.bincount(rows[latent]) / len(rows), atol=0.005
        )
        for item in ("y1", "y4", "y9"):
            shares = np.bincount(rows[item] * 2 + rows[latent]).reshape(3, 2) / np.bincount(rows[latent])
            np.testing.assert_allclose(loops.profiles(latent).loc[item], shares, atol=0.01)
            information = mutual_info_score(rows[item], rows[latent])
            assert loops.defining_items(latent)[item] == pytest.approx(information, abs=0.005)
    for parent, child, information in loops.edges().itertuples(index=False):
        assert information == pytest.approx(mutual_info_score(rows[parent], rows[child]), abs=0.005)


def test_bivariate_residuals_find_a_local_dependence():
    table = simulate(2000, n_items=8, classes=2)
    table.loc[:400, "y7"] = table["y6"]
    fit = lt.fit_latent_class(table, 2, restarts=4, random_seed=0)
    first, second, residual = fit.bivariate_residuals().iloc[0]
    seen = pd.crosstab(table["y6"], table["y7"]).to_numpy()
    expected = seen.sum() * (fit.tables["y6"].T * fit.tables["class"]) @ fit.tables["y7"]
    assert (first, second) == ("y6", "y7")
    assert residual == pytest.approx(((seen - expected) ** 2 / expected).sum() / 4)


def test_simulated_rows_are_in_the_tables_own_values():
    rng = np.random.default_rng(0)
    scale = pd.Categorical(rng.choice(["low", "high"], 300), ["low", "high"], ordered=True)
    table = pd.DataFrame({"size": rng.normal(size=300), "word": rng.choice(["a", "b"], 300), "scale": scale})
    fit = lt.fit_latent_class(table, 1, levels=4)
    rows = fit.simulate(4000, random_seed=0)
    assert (rows.dtypes == table.dtypes).all()
    np.testing.assert_allclose(np.bincount(fit.data.encoding.apply(rows).codes[:, 0]) / 4000, 0.25, atol=0.03)


def test_covariates_drive_prediction_and_simulation():
    table = lt.datasets.cheating().dropna()
    fit = lt.fit_latent_class(table, 2, covariates="GPA", random_seed=0)
    twins = table[fit.data.columns].iloc[[0, 0]].reset_index(drop=True)
    posterior, (intercept, slope) = fit.predict_proba(twins, covariates=[1, 5])[1], fit.coefficients[1]
    assert np.diff(np.log(posterior / (1 - posterior))) == pytest.approx([4 * slope])
    rows = fit.simulate(covariates=np.ones(20_000), latents=True, random_seed=0)
    assert rows["class"].mean() == pytest.approx(1 / (1 + np.exp(-intercept - slope)), abs=0.015)
    with pytest.raises(ValueError, match="pass covariates="):
        fit.predict(twins)


def test_faults_of_a_model_are_reported(fit):
    assert fit.identified
    assert not fit.empty_classes()
    assert not fit.duplicate_classes()
    assert "not identified" in repr(lt.fit_latent_class(lt.datasets.values(), 3, restarts=2, random_seed=0))
    assert "are empty: 2" in repr(replace(fit, tables={**fit.tables, "class": np.array([0.6, 0.4, 0])}))
    two_patterns = lt.fit_latent_class(np.repeat([[0] * 6, [1] * 6], 30, axis=0), 3, random_seed=0)
    assert two_patterns.duplicate_classes() or two_patterns.empty_classes()
    twins = replace(
        fit, tables={node: t if node == "class" else t[[0, 1, 1]] for node, t in fit.tables.items()}
    )
    assert "duplicates: 1 and 2" in repr(twins)


def test_it_survives_pickling(loops):
    assert repr(pickle.loads(pickle.dumps(loops))) == repr(loops)


def test_the_model_that_was_sampled_can_be_had(uncompiled_graphs):
    from pymc.model.transform.conditioning import remove_value_transforms

    fit = lt.fit_latent_class(lt.datasets.values(), 2, random_seed=1, progressbar=False)
    idata = fit.sample(prior=5, random_seed=1, progressbar=False)
    model = remove_value_transforms(fit.build_model(prior=5))
    point = {rv.name: idata["posterior"][rv.name].to_numpy()[0, -1] for rv in model.free_RVs}
    assert model.compile_logp()(point) == pytest.approx(float(idata["sample_stats"]["lp"][0, -1]))
    assert remove_value_transforms(fit.model).compile_logp()(point) != pytest.approx(
        model.compile_logp()(point)
    )


def test_labels_and_membership_are_the_roots_predictions(loops):
    assert loops.labels.equals(loops.predict()) and loops.membership.equals(loops.predict_proba())


def test_cores_change_nothing_and_are_checked(table):
    one, two = (lt.fit_latent_class(table, 2, restarts=3, cores=n, random_seed=0) for n in (1, 2))
    assert one.membership.equals(two.membership)
    with pytest.raises(ValueError, match="cores"):
        lt.fit_latent_class(table, 2, cores=0)
