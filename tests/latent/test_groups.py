from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import betaln, comb, log_expit, logsumexp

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


@pytest.mark.parametrize("held", [ITEMS, ITEMS[:3]], ids=["all", "some"])
def test_an_invariant_item_is_a_table_tied_across_the_groups(table, held):
    columns = {f"{item}[{sex}]": table[item].where(table["sex"] == sex) for item in ITEMS for sex in "fm"}
    ties = [(f"{item}[f]", f"{item}[m]") for item in held]
    structure = lt.Structure({"class": 2}, dict.fromkeys(columns, "class"), tied=ties)
    tied = lt.fit_structure(pd.DataFrame(columns), structure, covariates=table["sex"], random_seed=1)
    fit = fit_groups(table, held)
    assert (fit.log_likelihood, fit.n_parameters) == (pytest.approx(tied.log_likelihood), tied.n_parameters)
    ours, theirs = (own.estimates().query("item in ('a', 'a[m]')")[["estimate", "se"]] for own in (fit, tied))
    np.testing.assert_allclose(ours, theirs, rtol=1e-3)


def log_evidence_by_class_size(patterns, counts):
    """For each number of respondents in the second class, the answers' probability, summed over who they are."""
    second = np.array(list(product(*(range(count + 1) for count in counts))))
    terms = np.log(comb(counts, second)).sum(axis=1)
    for members in (second, counts - second):
        terms += betaln(1 + members @ patterns, 1 + members @ (1 - patterns)).sum(axis=1)
    return np.array([logsumexp(terms[second.sum(axis=1) == size]) for size in range(counts.sum() + 1)])


@pytest.mark.parametrize("groups", [2, 3])
def test_the_evidence_of_groups_with_no_invariant_item_agrees_with_enumeration(groups):
    """Each group can number its classes either way, which is worth 0.69 for each."""
    patterns = np.array([[0, 0, 0, 0], [1, 1, 1, 1], [1, 0, 0, 0], [1, 1, 0, 1]])
    counts = np.array([[45, 8, 3, 2], [8, 20, 2, 3], [9, 6, 1, 1]])[:groups]
    rows, group = np.tile(patterns, (groups, 1)).repeat(counts.ravel(), axis=0), np.arange(groups)
    fit = lt.fit_latent_class(
        rows, 2, groups=group.repeat(counts.sum(axis=1)), invariant=False, random_seed=1
    )
    slopes = np.random.default_rng(0).normal(0, 2.5 * 2**0.5, (groups, 500_000))  # the prior of the log odds
    grid, total = np.linspace(-40, 40, 2001), 0
    for own, log_odds in zip(counts, fit.spec.design[counts.sum(axis=1).cumsum() - 1] @ slopes, strict=True):
        sizes = np.arange(own.sum() + 1)
        chances = np.outer(log_expit(grid), sizes) + np.outer(log_expit(-grid), sizes[::-1])
        total += np.interp(
            log_odds, grid, logsumexp(chances + log_evidence_by_class_size(patterns, own), axis=1)
        )
    value, error = lt.latent_evidence(fit, random_seed=1, progressbar=False)
    assert value == pytest.approx(logsumexp(total, b=1 / len(total)), abs=0.25) and error < 0.1


def test_the_figure_has_a_panel_for_each_group_if_items_are_free(table):
    fit = fit_groups(table, ITEMS[:4])
    women, men = fit.plot_estimates({"e": 1, "a": 1}).axes
    assert [axes.get_title("left") for axes in (women, men)] == ["sex = f", "sex = m"]
    for axes, items in ((women, ["e[f]", "a"]), (men, ["e[m]", "a"])):
        wanted = fit.profiles().xs(1, level="level").loc[items]
        np.testing.assert_allclose([line.get_ydata() for line in axes.lines], wanted.T)
    assert len(fit.plot_estimates().axes[1].get_xticklabels()) == len(ITEMS)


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
