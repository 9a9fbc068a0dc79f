import numpy as np
import pandas as pd
import pytest

import latentia as lt

ITEMS = list("abcde")


def survey(seed, n=1200, shift=0.0, items=ITEMS):
    """The larger class of one group is the smaller of the other. `shift` changes what "e" means in the second."""
    rng = np.random.default_rng(seed)
    second = rng.random(n) < 0.4
    state = rng.random(n) < np.where(second, 0.7, 0.2)
    chance = np.where(state, 0.85, 0.1)[:, None] + shift * np.outer(second & ~state, np.array(items) == "e")
    table = pd.DataFrame(1.0 * (rng.random(chance.shape) < chance), columns=items)
    return table.mask(rng.random(table.shape) < 0.03).assign(sex=np.where(second, "m", "f"))


def fit_groups(table, invariant=True, **options):
    return lt.fit_latent_class(table, 2, groups="sex", invariant=invariant, random_seed=1, **options)


@pytest.fixture(scope="module")
def table():
    return survey(1, shift=0.5)


@pytest.fixture(scope="module")
def free(table):
    return fit_groups(table, False)


def test_free_groups_are_separate_fits_with_matched_classes(table, free):
    alone = [lt.fit_latent_class(rows[ITEMS], 2, random_seed=1) for _, rows in table.groupby("sex")]
    for figure in ("log_likelihood", "n_parameters", "g_squared", "degrees_of_freedom"):
        assert getattr(free, figure) == pytest.approx(sum(getattr(own, figure) for own in alone), abs=1e-3)
    assert free.group_sizes()[1].to_dict() == pytest.approx({"f": 0.2, "m": 0.7}, abs=0.05)
    assert free.profiles().loc[("e[m]", 1), 0] == pytest.approx(0.6, abs=0.1)
    assert free.diagnose().ok


@pytest.mark.parametrize(("shift", "wanted"), [(0.0, "all"), (0.5, "some")])
@pytest.mark.parametrize("weighted", [False, True])
def test_bic_finds_the_invariant_items(shift, wanted, weighted):
    table = survey(2, shift=shift)
    weights = np.random.default_rng(0).uniform(1, 3, len(table)) if weighted else None
    choices = {"all": True, "some": ITEMS[:4], "none": False}
    fits = {name: fit_groups(table, own, sampling_weights=weights) for name, own in choices.items()}
    comparison = lt.compare(fits, ["bic"])
    assert comparison.best == {"bic": wanted}
    assert comparison["n_parameters"].tolist() == [12, 14, 22]
    assert comparison["log_likelihood"].is_monotonic_increasing


def test_new_rows_are_read_by_their_group(table, free, tmp_path):
    free.save(tmp_path / "fit.nc")
    again = lt.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(again.predict_proba(table.iloc[:50, ::-1]), free.membership[:50])
    drawn = again.simulate(20_000, random_seed=1)
    assert drawn.columns.tolist() == table.columns.tolist()
    assert drawn.groupby("sex").mean().to_numpy() == pytest.approx(table.groupby("sex").mean(), abs=0.02)


def test_two_tests_in_two_populations_are_identified():
    tests = survey(3, items=["a", "b"])
    assert lt.fit_latent_class(tests[["a", "b"]], 2, random_seed=1).identified is False
    assert fit_groups(tests).identified is True
    assert fit_groups(tests, ["a"]).identified is False


def test_groups_may_be_an_array_beside_covariates_and_measurements(table):
    rng = np.random.default_rng(1)
    mixed = table[ITEMS].assign(size=rng.normal(3 * table["a"].fillna(0) + 5 * (table["sex"] == "m")))
    options = {"groups": (table["sex"] == "m").to_numpy(int), "covariates": rng.normal(size=len(table))}
    fit = lt.fit_latent_class(mixed, 2, invariant=ITEMS, random_seed=1, **options)
    means = fit.profiles().xs("mean", level="level")
    assert (means.loc["size[1]"] - means.loc["size[0]"]).tolist() == pytest.approx([5, 5], abs=0.5)
    assert "2 groups" in str(fit.summary())


def test_the_studies_take_groups(table, free):
    same = fit_groups(table)
    assert lt.bootstrap_test(same, free, 9, restarts=3, random_seed=1).p_value == 0.1
    options = {"classes": 2, "groups": "sex", "random_seed": 1, "restarts": 3}
    held_out = [
        lt.cross_validate(table, lt.fit_latent_class, invariant=own, **options).rows["log_prob"].sum()
        for own in (True, False)
    ]
    assert same.log_likelihood > held_out[0] < held_out[1] < free.log_likelihood


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"groups": "age"}, "the table lacks"),
        ({"groups": np.zeros(1200)}, "from 2 to"),
        ({"groups": "sex", "invariant": ["z"]}, "the table lacks"),
        ({"invariant": False}, "needs groups"),
    ],
)
def test_bad_groups_are_refused(table, options, cause):
    with pytest.raises(ValueError, match=cause):
        lt.fit_latent_class(table, 2, **options)


def test_dependent_items_stay_invariant_beside_a_free_one(table):
    plain, fit = (fit_groups(table, ITEMS[:4], dependent=own) for own in (None, [("a", "b")]))
    assert (fit.n_parameters, fit.degrees_of_freedom) == (
        plain.n_parameters + 2,
        plain.degrees_of_freedom - 2,
    )
    assert plain.g_squared - fit.g_squared == pytest.approx(2 * (fit.log_likelihood - plain.log_likelihood))
    assert fit.identified
    assert fit.diagnose().ok
    with pytest.raises(ValueError, match="must be invariant"):
        fit_groups(table, False, dependent=[("a", "b")])
