from functools import partial

import numpy as np
import pandas as pd
import pytest

import latentia as lt

SEEDED = {"random_seed": 1, "progressbar": False}
PLANTED = lt.datasets.planted_biclusters(
    (60, 24), [(20, 12)] * 2, likelihood="normal", shift=3, random_seed=1
)
CLASSES = pd.Series(np.array(["none", "a", "b"])[PLANTED.rows_.T @ [1, 2]], PLANTED.table.index)


def test_a_fold_equals_a_fit_by_hand_to_its_training_rows():
    table = PLANTED.table
    study = lt.cross_validate(table, lt.fit_latent_class, CLASSES, folds=3, select=4, classes=1, **SEEDED)
    held = study.rows["fold"] == 1
    train = table[~held]
    fit = lt.fit_latent_class(train[lt.select_genes(train, CLASSES, n=4)], 1, **SEEDED)
    assert study.rows["log_prob"][held].to_numpy() == pytest.approx(fit.log_prob(table[held]).to_numpy())
    assert np.ptp(pd.crosstab(study.rows["fold"], CLASSES).to_numpy()) <= 1


def test_genes_selected_from_noise_predict_nothing():
    noise, labels = np.random.default_rng(1).normal(size=(60, 3000)), np.arange(60) % 2
    options = {"classes": 2, "levels": 2, "restarts": 4, **SEEDED}
    select = partial(lt.select_genes, n=60, max_correlation=None)
    assert lt.cross_validate(noise, lt.fit_latent_class, labels, select=select, **options).accuracy < 0.7
    leaked = noise[:, select(noise, labels)]
    assert lt.cross_validate(leaked, lt.fit_latent_class, labels, **options).accuracy > 0.9


@pytest.mark.parametrize(
    ("analysis", "options"),
    [
        (lt.fit_latent_class, {"classes": 3, "restarts": 4}),
        (lt.learn_structure, {"effort": 1, "max_parents": 1, "levels": 2}),
        (lt.find_biclusters, {"starts": 32}),
        (lt.fit_biclusters, {"biclusters": 3, "unassigned": False}),
    ],
)
def test_every_analysis_predicts_planted_classes(analysis, options):
    labels = CLASSES.mask(np.arange(60) == 7)[::-1]
    study = lt.cross_validate(PLANTED.table, analysis, labels, folds=3, **options, **SEEDED)
    # One latent of a tree may know of only one of the two biclusters.
    assert study.accuracy > (0.55 if analysis is lt.learn_structure else 0.85)
    assert "of 59 labels" in str(study)


def test_kinds_are_decided_once_and_a_rare_level_does_not_stop_a_fold():
    table = pd.DataFrame({"count": np.arange(26) % 13, "word": ["x", "y"] * 12 + ["x", "rare"]})
    table.loc[25, "count"], table["age"] = 0, np.arange(26.0) % 5
    kinds = []

    def analysis(train, **options):
        kinds.append((fit := lt.fit_latent_class(train, 1, **options)).data.encoding.measured.tolist())
        return fit

    study = lt.cross_validate(table, analysis, folds=26, covariates="age", **SEEDED)
    assert kinds == [[True, False]] * 26
    assert np.isfinite(study.log_prob) and "count as missing: 1." in str(study)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="Repeat each row"):
        lt.cross_validate(PLANTED.table, lt.fit_latent_class, weights=np.ones(60))
    with pytest.raises(ValueError, match="folds must be a whole number, from 2 to 60"):
        lt.cross_validate(PLANTED.table, lt.fit_latent_class, folds=61)
    with pytest.raises(TypeError, match="must be a function"):
        lt.cross_validate(PLANTED.table, CLASSES)
    with pytest.raises(ValueError, match="59 labels for 60 rows"):
        lt.cross_validate(PLANTED.table, lt.fit_latent_class, CLASSES.to_numpy()[1:])


def test_the_folds_of_a_subpopulation_hold_its_own_clusters():
    rng, cluster = np.random.default_rng(0), np.arange(600) // 20
    answers, inside = rng.random((600, 4)) < 0.5, cluster < 3
    design = {"sampling_weights": 1.0 * inside, "clusters": np.where(cluster < 29, cluster, np.nan)}
    study = lt.cross_validate(answers, lt.fit_latent_class, folds=3, classes=1, random_seed=1, **design)
    assert study.folds["rows"].tolist() == [20, 20, 20] and study.folds["log_prob"].notna().all()
    assert "Rows with a weight of 0 are left out: 540." in study.notes
    with pytest.raises(ValueError, match="there are only 3"):
        lt.cross_validate(answers, lt.fit_latent_class, folds=4, classes=1, **design)
