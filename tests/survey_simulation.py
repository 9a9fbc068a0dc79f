"""Surveys with known truth: stratified, clustered, and selected by class, answers and outcome.

Clusters share part of every random draw, through a normal copula, so the population follows the model exactly.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtr, softmax

import latentia as lt
from latentia.core.aligning import best_match

ITEMS = [f"y{number}" for number in range(8)]
DESIGN = {"sampling_weights": "weight", "strata": "stratum", "clusters": "cluster"}
PATTERNS = np.array([[0, 0, 0, 0, 0, 0, 0, 0], [1, 1, 1, 1, 0, 0, 0, 0], [1, 1, 1, 1, 1, 1, 1, 1]])
LOGIT = np.array([[0, -0.4, -0.9], [0, 0.5, -0.5]])  # intercept and x
MEANS, SHARES = np.array([0.0, 1.0, 0.5]), np.array([0.1, 0.3, 0.5])
CLEAR, BLURRED = 0.88, 0.725  # the chance of a class's typical answer, for entropies of about 0.85 and 0.6


def class_chances(x):
    return softmax(np.column_stack([np.ones(len(x)), x]) @ LOGIT, axis=1)


def profiles(clarity):
    """Classes x items. One answer is nearly impossible, so that its estimate is often 0."""
    chances = np.where(PATTERNS, clarity, 1 - clarity)
    chances[0, -1] = 0.005
    return chances


def draw_survey(rng, clarity, strata=20, clusters=3, candidates=100):
    """About 40 of each cluster's 100 candidates respond. One in ten lacks x, and one in ten the outcomes."""
    cluster = np.arange(strata * clusters).repeat(candidates)

    def normal(correlation):
        shared = rng.standard_normal(strata * clusters)[cluster]
        return correlation**0.5 * shared + (1 - correlation) ** 0.5 * rng.standard_normal(len(cluster))

    x = normal(0.1)
    state = (ndtr(normal(0.1))[:, None] > class_chances(x).cumsum(axis=1)[:, :-1]).sum(axis=1)
    table = pd.DataFrame(
        {item: ndtr(normal(0.03)) < p[state] for item, p in zip(ITEMS, profiles(clarity).T, strict=True)}
    ).astype(int)
    score = MEANS[state] - np.log(ndtr(normal(0.05))) - 1  # skewed
    ill = ndtr(normal(0.05)) < SHARES[state]
    chance = (
        0.16
        * np.array([1, 1.5, 2.2])[state]
        * (1 + 0.5 * table["y0"])
        * (1 + 0.35 * (score > 0.5))
        * (1 + 0.35 * (x > 0))
    )
    has_x, has_outcomes = rng.random((2, len(cluster))) > 0.1
    table = table.assign(
        x=np.where(has_x, x, np.nan),
        score=np.where(has_outcomes, score, np.nan),
        ill=pd.Series(np.where(ill, "yes", "no")).where(has_outcomes),
        weight=1 / chance,
        stratum=cluster // clusters,
        cluster=cluster % clusters,
    )
    return table[rng.random(len(table)) < chance]


def fit_survey(table, classes, rng, design=DESIGN, restarts=5):
    columns = [*ITEMS, *design.values()]
    return lt.fit_latent_class(
        table[columns], classes, restarts=restarts, cores=1, random_seed=rng, progressbar=False, **design
    )


def coverage(seed, clarity, design=DESIGN):
    """For one survey: its entropy, and for each kind of quantity the share of its 95% intervals that hold the truth."""
    rng = np.random.default_rng(seed)
    table = draw_survey(rng, clarity)
    fit, truth = fit_survey(table, 3, rng, design), profiles(clarity)
    fitted = fit.profiles().xs(1, level="level").to_numpy().T
    true_class = best_match(-((fitted[:, None] - truth) ** 2).sum(axis=2))
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    sizes = weights @ class_chances(nodes) / weights.sum()

    def covers(lines, values):
        true = values[true_class[lines["state"].to_numpy(int)]]
        return ((lines["low"] <= true) & (true <= lines["high"])).to_numpy()

    estimates, outcomes = fit.estimates(), fit.outcomes(table[["score", "ill"]])
    odds = fit.predictors(table["x"], reference=int(true_class.argmin())).query("term == 'x'")
    yes = estimates[estimates["level"] == 1]
    answers = np.array(
        [covers(yes[yes["item"] == item], own) for item, own in zip(ITEMS, truth.T, strict=True)]
    )
    return {
        "entropy": fit.entropy,
        "sizes": covers(estimates.query("quantity == 'size'"), sizes).mean(),
        "probabilities": answers.mean(),
        "probability of 0.005": float(answers[-1, true_class.argmin()]),
        "odds ratios": covers(odds, np.exp(LOGIT[1])).mean(),
        "outcome means": covers(outcomes.query("outcome == 'score'"), MEANS).mean(),
        "outcome shares": covers(outcomes.query("level == 'yes'"), SHARES).mean(),
    }


def draw_simple_sample(rng, clarity, size):
    """The answers of a simple random sample from the same population."""
    chances = class_chances(rng.standard_normal(size))
    state = (rng.random((size, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    return pd.DataFrame(rng.random((size, len(ITEMS))) < profiles(clarity)[state], columns=ITEMS).astype(int)


def selection(seed, clarity, is_simple=False):
    """Whether each criterion picks three classes out of two to four. The plain BIC has no design effect.

    A simple sample has the surveys' effective size.
    """
    rng = np.random.default_rng(seed)
    table, design = (
        (draw_simple_sample(rng, clarity, 1700), {}) if is_simple else (draw_survey(rng, clarity), DESIGN)
    )
    fits = [fit_survey(table, classes, rng, design) for classes in (2, 3, 4)]
    scores = {name: [getattr(fit, name) for fit in fits] for name in ("bic", "abic", "aic")}
    scores["plain bic"] = [fit.n_parameters * np.log(len(table)) - 2 * fit.log_likelihood for fit in fits]
    return {name: np.argmin(values) == 1 for name, values in scores.items()}
