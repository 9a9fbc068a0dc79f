import numpy as np
import pandas as pd
import pytest
from scipy.stats import f as f_distribution

import latentia as lt
from latentia.core.aligning import best_match
from tests.survey_simulation import ITEMS, draw_survey, fit_survey

SEEDED = {"random_seed": 1, "progressbar": False}


@pytest.fixture(scope="module")
def survey():
    return draw_survey(np.random.default_rng(0), 0.8, strata=5, clusters=4, candidates=250)


@pytest.fixture(scope="module")
def fit(survey):
    return fit_survey(survey, 3, 1)


@pytest.mark.filterwarnings("ignore")
def test_estimates_agree_with_stepmix(survey):
    StepMix = pytest.importorskip("stepmix").StepMix
    table = survey.dropna()
    fit = fit_survey(table, 3, 1, design={})
    settings = {
        "n_components": 3,
        "measurement": "binary",
        "abs_tol": 1e-12,
        "max_iter": 5000,
        "random_state": 1,
        "progress_bar": 0,
    }

    def theirs(column, **options):
        parameters = StepMix(**settings, **options).fit(table[ITEMS], table[[column]]).get_parameters()
        ours = fit.profiles().xs(1, level="level").to_numpy().T
        order = best_match(-((ours[:, None] - parameters["measurement"]["pis"]) ** 2).sum(axis=2))
        return {name: values[order] for name, values in parameters["structural"].items()}

    newton = {"method": "newton-raphson", "intercept": True, "max_iter": 1, "lr": 1}
    logit = theirs("x", n_steps=2, structural="covariate", structural_params=newton)["beta"]
    np.testing.assert_allclose(
        fit.predictors(table["x"])["log_odds"], (logit[1:] - logit[0]).T.ravel(), atol=1e-3
    )
    table = table.assign(score=table["score"].mask(table["x"] > 0.5))
    bch = {"n_steps": 3, "structural": "gaussian_unit_nan", "correction": "BCH", "assignment": "soft"}
    means = theirs("score", **bch)["means"]
    np.testing.assert_allclose(fit.outcomes(table["score"])["estimate"], means.ravel(), atol=1e-3)


def test_errors_agree_with_a_jackknife_of_both_steps(survey, fit):
    def values(own):
        lines = own.predictors(survey["x"]), own.outcomes(survey[["score", "ill"]])
        return np.r_[lines[0]["log_odds"], lines[1]["estimate"]], np.r_[lines[0]["se"], lines[1]["se"]]

    (whole, se), variance = values(fit), 0
    for (stratum, _), cluster in survey.groupby(["stratum", "cluster"]):
        factor = np.where(survey["stratum"] == stratum, 4 / 3, 1) * ~survey.index.isin(cluster.index)
        variance += (
            3
            / 4
            * (values(fit_survey(survey.assign(weight=survey["weight"] * factor), 3, 1))[0] - whole) ** 2
        )
    np.testing.assert_allclose(se, np.sqrt(variance), rtol=0.1)


def test_rows_without_a_value_are_counted_and_still_inform_the_classes(survey, fit):
    odds, means = fit.predictors(survey["x"]), fit.outcomes(survey["score"].dropna())
    assert set(odds["missing"]) == {survey["x"].isna().sum()} and set(odds["n"]) == {survey["x"].count()}
    assert set(means["missing"]) == {survey["score"].isna().sum()}
    pd.testing.assert_frame_equal(means, fit.outcomes(survey["score"].fillna(-99), missing=-99))
    complete = survey.dropna(subset="x")
    assert not np.allclose(
        fit_survey(complete, 3, 1).predictors(complete["x"])["odds_ratio"], odds["odds_ratio"], rtol=1e-3
    )


def test_the_reference_changes_no_test(survey, fit):
    first, last = (
        fit.predictors(survey["x"], reference=state).set_index(["term", "state"]) for state in (0, 2)
    )
    assert last.loc[("x", 0), "odds_ratio"] == pytest.approx(1 / first.loc[("x", 2), "odds_ratio"])
    np.testing.assert_allclose(first["p_equal"], last["p_equal"])


def test_certain_classes_give_the_plain_means_and_their_test():
    rng, group = np.random.default_rng(0), np.repeat([0, 1], [300, 200])
    fit, values = (
        lt.fit_latent_class(np.tile(group[:, None], 8), 2, **SEEDED),
        pd.Series(rng.normal(0.2 * group)),
    )
    lines, plain = fit.outcomes(values), values.groupby(group)
    np.testing.assert_allclose(lines["estimate"], plain.mean())
    np.testing.assert_allclose(lines["se"], plain.sem(), rtol=0.005)
    welch = plain.mean().diff()[1] ** 2 / (plain.sem() ** 2).sum()
    assert lines["p_equal"][0] == pytest.approx(f_distribution.sf(welch, 1, 499), rel=0.03)
    never = fit.outcomes(pd.Series((group == 1) & (values > 0))).query("state == 0 and level == True")
    assert never["estimate"].item() < 1e-9 and never["high"].item() == pytest.approx(3.69 / 300, rel=0.02)
    with pytest.warns(UserWarning, match="separation by 'z"):
        odds = fit.predictors(pd.Series((group == 1) & (values > 0), name="z")).iloc[1]
    assert 1 < odds["low"] < odds["odds_ratio"] < odds["high"] < np.inf and odds["se"] > 1


@pytest.fixture(scope="module")
def blurred():
    """Answers with an entropy of about 0.5, the true states, and groups in which those have unlike shares."""
    rng, group = np.random.default_rng(0), np.arange(20_000) % 2
    state = rng.random(len(group)) < 0.1 + 0.5 * group
    return rng.random((len(group), 5)) < np.where(state, 0.7, 0.2)[:, None], state, group


def assert_near(lines, truth, column="estimate", most_se=0.03):
    assert (np.abs(lines[column] - truth) < 3 * lines["se"]).all() and lines["se"].max() < most_se


@pytest.mark.parametrize("group_effect", [0, 2])
def test_free_items_give_an_outcome_its_means_in_groups_of_unlike_sizes(blurred, group_effect):
    answers, state, group = blurred
    fit = lt.fit_latent_class(answers, 2, groups=group, invariant=[0, 1, 2, 3], **SEEDED)
    values = pd.Series(1.0 * state + group_effect * group)
    assert_near(fit.outcomes(values), values.groupby(state).mean().to_numpy())
    assert_near(fit.outcomes(values.where(group == 1)), np.array([0, 1]) + group_effect, most_se=0.05)


def test_one_class_may_lack_an_outcome_more_often(blurred):
    answers, state, _ = blurred
    stays = np.random.default_rng(1).random(len(state)) < np.where(state, 0.3, 0.9)
    lines = lt.fit_latent_class(answers, 2, **SEEDED).outcomes(np.where(stays, state, np.nan))
    assert_near(lines, [0, 1], most_se=0.05)


def test_an_item_may_decide_who_is_asked(blurred):
    answers, state, group = blurred
    fit, asked = lt.fit_latent_class(answers, 2, **SEEDED), answers[:, 0]
    assert_near(fit.outcomes(np.where(asked, state, np.nan)), [0, 1], most_se=0.05)
    odds = fit.predictors(np.where(asked, group, np.nan))
    assert_near(odds.iloc[1:], np.log(0.6 / 0.4 * 0.9 / 0.1), "log_odds", most_se=0.2)


def test_rows_that_were_numbered_anew_are_not_matched_to_the_whole_table(survey):
    whole = survey.reset_index(drop=True)
    fit = fit_survey(whole.dropna().reset_index(drop=True), 2, 1)
    for method in (fit.predictors, fit.outcomes):
        with pytest.raises(ValueError, match="may have been reset"):
            method(whole["x"])


def test_noise_is_found_about_one_time_in_twenty(survey, fit):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(survey), 60)), survey.index)
    assert (fit.outcomes(noise).groupby("outcome")["p_equal"].first() < 0.05).sum() <= 7


def test_bad_input_is_named(survey, fit):
    for call, message in (
        (lambda: fit.predictors(["x"]), "the values themselves"),
        (lambda: fit.outcomes("score"), "the values themselves"),
        (lambda: fit.outcomes(survey["score"].dropna().reset_index(drop=True)), "row labels"),
        (lambda: fit.outcomes(survey["score"] * np.nan), "No respondent"),
        (lambda: fit.outcomes(survey["score"].fillna(np.inf)), "infinite"),
        (lambda: fit.outcomes(survey["score"].iloc[1:3]), "cannot tell the classes apart"),
        (
            lambda: fit.predictors(survey[["x"]].assign(twice=2 * survey["x"])),
            "'twice' is constant, or follows",
        ),
        (lambda: fit.predictors(survey[["x"]].assign(sex="f")), "'sex' is 'f' for every respondent"),
        (lambda: fit.predictors(survey[["x", "y1"]]), "'y1', which defined the classes"),
        (lambda: fit.outcomes(survey["y1"]), "'y1', which defined the classes"),
        (lambda: fit.predictors(survey["x"], reference=3), "no state 3"),
        (
            lambda: lt.fit_latent_class(survey[ITEMS], 2, missing=-9).outcomes(survey["x"].fillna(-9)),
            "pass missing=",
        ),
    ):
        with pytest.raises(ValueError, match=message):
            call()
