import numpy as np
import pandas as pd
import pytest

import latentia as lt

SEEDED = {"random_seed": 1, "progressbar": False}
QUICK = {"resamples": 6, "restarts": 3, **SEEDED}


def answers(n, traits=1, noise=0.05):
    """Four binary items for each of some independent traits."""
    rng = np.random.default_rng(0)
    states = rng.integers(2, size=(n, traits)).repeat(4, axis=1)
    return pd.DataFrame(states ^ (rng.random(states.shape) < noise)).add_prefix("q")


def test_real_classes_are_stable_and_those_of_noise_are_not():
    real, none = (
        lt.stability(answers(400, noise=noise), lt.fit_latent_class, classes=2, **QUICK)
        for noise in (0.05, 0.5)
    )
    assert real.groups["jaccard"].min() > 0.9 and "Every group is stable" in str(real)
    assert none.groups["jaccard"].min() < 0.75 and "not stable" in str(none)
    assert real.items is None and real.groups["size"].sum() == 400


def test_the_figures_follow_from_the_labels():
    study = lt.stability(answers(60, noise=0.2), lt.fit_latent_class, classes=3, **QUICK)
    drawn = [own[own != -2] for _, own in study.labels.items()]
    assert {len(own) for own in drawn} == {30}
    for group, jaccard in study.groups["jaccard"].items():
        members, best = set(study.rows.index[study.rows["group"] == group]), []
        for own in drawn:
            if ours := members & set(own.index):
                best.append(
                    max(len(ours & set(g)) / len(ours | set(g)) for g in own.groupby(own).groups.values())
                )
        assert jaccard == pytest.approx(np.mean(best))
    for other in range(1, 60):
        same = pd.Series([own[0] == own[other] for own in drawn if {0, other} <= set(own.index)], dtype=float)
        assert study.together().loc[0, other] == pytest.approx(same.mean(), nan_ok=True)


def test_a_structures_items_stay_together_and_the_study_saves(tmp_path):
    study = lt.stability(answers(600, traits=2), lt.learn_structure, resamples=3, effort=1, **SEEDED)
    assert study.items.to_numpy().tolist() == np.kron(np.eye(2), np.ones((4, 4))).tolist()
    assert study.groups["jaccard"].min() > 0.9
    study.save(tmp_path / "study.nc")
    loaded = lt.load(tmp_path / "study.nc")
    assert str(loaded) == str(study) and len(loaded.plot().axes) == 3


def test_a_planted_bicluster_is_stable_and_noise_has_none():
    table = lt.datasets.planted_biclusters((100, 30), [(40, 16)], random_seed=1).table
    options = {"resamples": 3, "starts": 16, **SEEDED}
    assert lt.stability(table, lt.find_biclusters, **options).groups["jaccard"].item() > 0.75
    noise = lt.stability(np.random.default_rng(0).integers(3, size=(60, 12)), lt.find_biclusters, **options)
    assert noise.groups.empty and "has no group" in str(noise) and noise.plot().axes


def test_counts_and_covariates_follow_their_rows():
    table = answers(400).assign(age=np.arange(400) % 2)
    counted = table.value_counts().reset_index()
    study = lt.stability(
        counted, lt.fit_latent_class, classes=2, weights="count", covariates=["age"], **QUICK
    )
    assert study.groups["size"].sum() == 400 and study.groups["jaccard"].min() > 0.9
    weights = np.linspace(0.5, 2, 400)
    study = lt.stability(answers(400), lt.fit_latent_class, classes=2, sampling_weights=weights, **QUICK)
    assert study.groups["jaccard"].min() > 0.9


@pytest.mark.parametrize("options", [{"fraction": 1}, {"resamples": 1}, {"item_groups": 0}])
def test_bad_arguments_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        lt.stability(answers(20), lt.fit_latent_class, **options)


def test_a_query_keeps_its_rows():
    planted = lt.datasets.planted_biclusters((100, 30), [(40, 16)], random_seed=1)
    query = planted.table.index[planted.rows_[0]][:3].tolist()
    study = lt.stability(planted.table, lt.find_biclusters, query=query, resamples=2, **SEEDED)
    assert (study.labels.loc[query] != -2).all(axis=None)


def test_measurements_and_counts_keep_their_kinds():
    rng, state = np.random.default_rng(0), np.arange(200) % 2
    table = pd.DataFrame({"size": rng.normal(6 * state), "visits": rng.poisson(2 + 6 * state)})
    options = {"kind": {"visits": "counts"}, "restarts": 3, **SEEDED}
    assert (
        lt.stability(table, lt.fit_latent_class, classes=2, resamples=3, **options).groups["jaccard"].min()
        > 0.9
    )
    sweep = lt.compare_classes(table, 3, ["bic"], **options)
    assert sweep["probability"].idxmax() == 2 and sweep["covariance"][2] == sweep.fits[2].covariance


@pytest.mark.parametrize("clusters_per_stratum", [2, 6])
def test_a_survey_is_resampled_by_whole_clusters_within_strata(clusters_per_stratum):
    table = answers(360).assign(stratum=np.arange(360) % 5, psu=np.arange(360) // 5 % clusters_per_stratum)
    study = lt.stability(table, lt.fit_latent_class, classes=2, strata="stratum", clusters="psu", **QUICK)
    drawn = (study.labels != -2).groupby([table["stratum"], table["psu"]]).mean()
    assert drawn.isin([0, 1]).all(axis=None)
    assert (drawn.groupby("stratum").sum() == clusters_per_stratum / 2).all(axis=None)
    assert study.groups["jaccard"].min() > 0.9


def test_each_stratum_gives_its_share_of_the_respondents():
    strata = np.repeat(range(3), [10, 40, 150])
    study = lt.stability(answers(200), lt.fit_latent_class, classes=2, strata=strata, **QUICK)
    assert ((study.labels != -2).groupby(strata).mean() == 0.5).all(axis=None)
