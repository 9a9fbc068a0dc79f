"""Predictors of classes that are held fixed, by the two-step method.

References
----------
Bakk, Z. and Kuha, J. (2018). Two-step estimation of models between latent classes and external variables.
Psychometrika 83, 871-892.
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from latentia.core.wording import some
from latentia.data.respondents import encode_covariates
from latentia.latent.estimate import LatentEstimate
from latentia.latent.network import Network
from latentia.latent.responses import whitening_of
from latentia.latent.separation import FAINT_PRIORS, PRIOR_RESPONDENTS, MixtureLogit, separating
from latentia.latent.survey.auxiliary import counts, posteriors_of
from latentia.latent.survey.sandwich import Sandwich


def predictors(
    fit: LatentEstimate, sandwich: Sandwich, frame: pd.DataFrame, latent: Any, reference: int, level: float
) -> pd.DataFrame:
    """See `LatentFit.predictors`."""
    states, design = fit.class_sizes(latent).index, sandwich.design
    known = frame.notna().all(axis=1).to_numpy() & (fit.frequencies > 0)
    if len(states) < 2:
        raise ValueError(f"{latent!r} has one state, so there is nothing to predict.")
    if not known.any():
        raise ValueError(f"No respondent has a value for all of {some(frame.columns)}.")
    covariates = encode_covariates(frame, fit.data.rows, known)
    assert covariates is not None
    for name, categories in zip(covariates.columns, covariates.categories, strict=True):
        if categories is not None and len(categories) < 2:
            raise ValueError(
                f"The covariate {name!r} is {categories[0]!r} for every respondent. Leave it out."
            )
    terms, weights = covariates.terms, fit.frequencies[known]
    whitening = whitening_of(covariates.design[known], weights, terms)
    white, patterns = covariates.design[known] @ whitening, sandwich.likelihood.pattern_of_row[known]
    posteriors = posteriors_of(fit, latent, known)

    def evidence(network: Network) -> np.ndarray:
        return (posteriors(network) / network.marginals[latent])[patterns]

    logit, start = MixtureLogit(white, weights, evidence(fit.network)), np.zeros((len(terms), len(states)))
    start[0] = np.log(fit.network.marginals[latent])
    faint = logit.maximise(np.linalg.solve(whitening, start), FAINT_PRIORS[0])
    if (separates := separating(logit, faint, covariates.design[known], whitening)).any():
        warnings.warn(
            f"There is separation by {some(np.array(terms)[separates].tolist())}: some class hardly occurs at some "
            "values. The odds ratios come from a weak prior, and those of these terms mean little. Merge "
            "categories, or drop the term.",
            stacklevel=3,
        )
    prior_respondents = PRIOR_RESPONDENTS if separates.any() else FAINT_PRIORS[1]
    coefficients = logit.maximise(faint, prior_respondents)
    prior = softmax(white @ coefficients, axis=1)

    def posterior(network: Network) -> np.ndarray:
        joint = prior * evidence(network)
        return joint / joint.sum(axis=1, keepdims=True)

    def total_score(parameters: np.ndarray) -> np.ndarray:
        """Less a constant."""
        return (
            (white.T * weights) @ posterior(sandwich.likelihood.network(parameters)) @ logit.contrasts.T
        ).ravel()

    fitted = posterior(fit.network)
    extra = prior_respondents * logit.leverage
    information = logit.information(prior, weights + len(states) * extra) - logit.information(fitted, weights)
    others = np.delete(np.arange(len(states)), reference)
    to_log_odds = np.kron(whitening, (logit.contrasts[:, others] - logit.contrasts[:, [reference]]).T)
    response = np.linalg.solve(information, to_log_odds.T)

    def influence_of(chances: np.ndarray) -> np.ndarray:
        scores = white[:, :, None] * ((chances - prior) @ logit.contrasts.T)[:, None]
        return scores.reshape(len(white), -1) @ response

    influence = np.zeros((len(known), len(response)))
    influence[known] = influence_of(fitted)
    covariance = sandwich.carried(response.T @ sandwich.derivatives(total_score), influence)
    for own in map(influence_of, np.eye(len(states))):  # the prior's respondents, whose states are known
        covariance += (own.T * extra) @ own

    log_odds = to_log_odds @ (coefficients @ logit.contrasts.T).ravel()
    se, places = np.sqrt(covariance.diagonal()), np.arange(len(log_odds))

    def tests(groups: np.ndarray) -> list[float]:
        return [design.p_value(log_odds[at], covariance[np.ix_(at, at)]) for at in groups]

    with np.errstate(over="ignore"):
        odds_ratio, low, high = np.exp([log_odds, *design.interval(log_odds, se, level)])
    table = pd.MultiIndex.from_product([terms, states[others]], names=["term", "state"]).to_frame(index=False)
    return table.assign(
        odds_ratio=odds_ratio,
        low=low,
        high=high,
        log_odds=log_odds,
        se=se,
        p_value=tests(places[:, None]),
        p_equal=np.repeat(tests(places.reshape(len(terms), -1)), len(others)),
        **counts(design.respondents, known),
    )
