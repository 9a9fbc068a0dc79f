"""Who counts, and for how much: frequency weights, sampling weights and rows with no answer."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import latentia as lt

SEEDED = {"random_seed": 1, "progressbar": False}
HABITS = ["Smoke100", "Alcohol12PlusYr", "Marijuana", "HardDrugs", "SleepTrouble", "Depressed", "PhysActive"]


def classes(table, count=2, **options):
    return lt.fit_latent_class(table, count, **SEEDED, **options)


def tabulated(table):
    return table.value_counts(dropna=False).rename("n").reset_index()


@pytest.fixture(scope="module")
def survey():
    table = lt.datasets.values()
    return table.assign(wt=np.random.default_rng(0).lognormal(8, 0.5, len(table)))


@pytest.mark.parametrize("argument", ["weights", "sampling_weights"])
def test_population_weights_do_not_add_classes(shared_data, argument):
    table = pd.read_csv(shared_data / "awkward" / "population_weights.csv")
    sweep = lt.compare_classes(table, 4, **{argument: "wt"}, **SEEDED)
    assert sweep.best == {"bic": 2} and sweep.fits[2].n_observations == 300
    assert "sampling weights" in repr(sweep) and "sampling weights" in repr(sweep.fits[2])


def test_sampling_weights_give_the_weighted_estimate_on_the_scale_of_the_sample(survey):
    items, copies = survey.drop(columns="wt"), 1 + np.arange(len(survey)) % 3
    counted, weighted = classes(items, weights=copies), classes(items, sampling_weights=1000 * copies)
    assert weighted.n_observations == len(weighted.simulate()) == len(items)
    assert weighted.log_likelihood == pytest.approx(counted.log_likelihood / copies.mean())
    np.testing.assert_allclose(weighted.profiles(), counted.profiles(), atol=1e-3)
    given = lt.fit_structure(items, weighted.structure, sampling_weights=copies / 7, **SEEDED)
    learned = lt.learn_structure(items, sampling_weights=copies, **SEEDED)
    assert [given.bic, learned.bic] == pytest.approx([weighted.bic] * 2)


def test_whole_population_weights_are_refused_with_both_names(shared_data, survey):
    nhanes = pd.read_csv(shared_data / "surveys" / "nhanes.csv.gz", keep_default_na=False, na_values=[""])
    simulated = pd.read_csv(shared_data / "awkward" / "population_weights.csv")
    for table, weights in [
        (nhanes[HABITS], nhanes["WTMEC2YR"]),
        (nhanes[HABITS[:2]].dropna(), nhanes["WTMEC2YR"]),
        (simulated.drop(columns="wt"), simulated["wt"]),
        (simulated.drop(columns="wt").head(40), simulated["wt"]),
        (survey.drop(columns="wt"), survey["wt"] / 100),
    ]:
        with pytest.raises(ValueError, match=r"^weights count.*sampling_weights"):
            classes(table, weights=weights.round())


def test_real_frequency_tables_are_counts(shared_data):
    marijuana = pd.read_csv(shared_data / "surveys" / "marijuana.csv.gz").rename(columns={"count": "n"})
    tables = [marijuana] + [
        tabulated(pd.read_csv(shared_data / "categorical" / f"{name}.csv.gz", index_col=0))
        for name in ("hannover", "coleman", "gss82", "carcinoma", "election")
    ]
    for table in tables:
        fewer = (
            table.iloc[:, 1:].groupby(list(table.columns[1:].drop("n")), dropna=False, as_index=False).sum()
        )
        for part in (table, fewer):
            answered = part.drop(columns="n").notna().any(axis=1)
            assert classes(part, 1, weights="n").n_observations == part["n"] @ answered
    students = tabulated(lt.datasets.cheating().dropna())
    assert classes(students, weights="n", covariates="GPA").n_observations == 315


def test_a_census_with_impossible_patterns_is_counts():
    table = pd.DataFrame([row for row in product(range(2), repeat=5) if row[:2] != (0, 1)])
    assert classes(table, 1, weights=np.arange(1, 25) * 1000).n_observations == 300_000


@pytest.mark.parametrize("total", [1, 216.5])
def test_fractions_of_patterns_are_refused(total):
    table = tabulated(lt.datasets.values())
    with pytest.raises(ValueError, match=r"fractions that add up to.*sampling_weights"):
        classes(table.assign(n=table["n"] * total / 216), weights="n")


def test_what_cannot_allow_for_sampling_weights_refuses_them(survey, tmp_path):
    one = classes(survey, 1, sampling_weights="wt")
    classes(survey, sampling_weights="wt").save(tmp_path / "fit.nc")
    two = lt.load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(two.sampling_weights, survey["wt"])
    for refused in (
        two.build_model,
        lambda: lt.compare([one, two], ["evidence"]),
        lambda: lt.compare([one, two], ["loo"]),
        lambda: lt.bootstrap_test(one, two),
    ):
        with pytest.raises(ValueError, match=r"cannot allow for sampling.weights"):
            refused()
    with pytest.raises(ValueError, match="not both"):
        classes(survey, weights="wt", sampling_weights="wt")
    study = lt.sensitivity(survey, lt.fit_latent_class, {"classes": [2]}, classes=2, sampling_weights="wt")
    assert study.labels["baseline"].nunique() == 2 and study.table["row_agreement"].tolist() == [1]


@pytest.fixture(scope="module")
def students():
    table = lt.datasets.cheating().dropna().reset_index(drop=True)
    return table.assign(n=1 + np.arange(len(table)) % 3)


def padded(table):
    return table.reindex(range(-500, len(table) + 400))


@pytest.mark.parametrize("argument", ["weights", "sampling_weights"])
def test_rows_with_no_answer_change_no_figure(students, argument):
    clean, fit = (
        classes(table, covariates="GPA", **{argument: "n"}) for table in (students, padded(students))
    )
    for figure in ("n_observations", "bic", "entropy", "g_squared", "degrees_of_freedom"):
        assert getattr(fit, figure) == pytest.approx(getattr(clean, figure))
    np.testing.assert_allclose(fit.class_sizes(), clean.class_sizes())
    pd.testing.assert_frame_equal(
        fit.simulate(random_seed=1), clean.simulate(random_seed=1), check_dtype=False
    )
    for table in (None, padded(students).drop(columns="n")):
        np.testing.assert_allclose(fit.predict_proba(table), padded(clean.predict_proba()))
        assert fit.predict(table).tolist() == padded(clean.predict()).fillna(-1).tolist()
    assert "900 rows with no answer" in repr(fit) and "missing cell" not in repr(fit)


def test_a_constant_column_is_no_answer(students):
    assert classes(padded(students.iloc[:, :4]).assign(wave=1)).n_observations == len(students)


def test_rows_with_no_answer_change_no_search_or_study(students):
    def figures(table):
        one, two = classes(table, 1), classes(table)
        folds = lt.cross_validate(table, lt.fit_latent_class, classes=2, **SEEDED)
        changes = lt.sensitivity(table, lt.fit_latent_class, {"classes": [1, 3]}, classes=2, **SEEDED)
        return [
            lt.learn_structure(table, **SEEDED).search_path["score"].iloc[-1],
            *lt.bootstrap_test(one, two, 3, **SEEDED).null,
            *folds.rows["log_prob"],
            *changes.table["row_agreement"],
        ]

    assert figures(padded(students.iloc[:, :4])) == pytest.approx(figures(students.iloc[:, :4]))
