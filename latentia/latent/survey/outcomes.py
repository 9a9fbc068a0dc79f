"""An outcome's mean or shares in classes that are held fixed, by the BCH method.

If the outcome says nothing of the answers once the class is known, its mean given the answers is the sum of the
classes' means times their posterior probabilities. So the means are the coefficients of a regression on those
probabilities, whatever the outcome's distribution. That equals BCH with proportional assignment.

References
----------
Bakk, Z., Tekle, F. B. and Vermunt, J. K. (2013). Estimating the association between latent class membership and
external variables using bias-adjusted three-step approaches. Sociological Methodology 43, 272-311.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from latentia.core.wording import some
from latentia.data.respondents import categories_of
from latentia.latent.estimate import LatentEstimate
from latentia.latent.network import Network
from latentia.latent.survey.auxiliary import counts, posteriors
from latentia.latent.survey.design import JEFFREYS
from latentia.latent.survey.sandwich import Sandwich

LEAST_RESPONDENTS = 0.5  # who tell a class from the others; the same mark as for an empty class


def outcome(
    fit: LatentEstimate, sandwich: Sandwich, column: pd.Series, latent: Any, level: float
) -> pd.DataFrame:
    """One column's part of `LatentFit.outcomes`."""
    states, design = fit.class_sizes(latent).index, sandwich.design
    known = column.notna().to_numpy() & (fit.frequencies > 0)
    values, categories = _as_numbers(column[known].infer_objects())
    weights, patterns = fit.frequencies[known], sandwich.likelihood.pattern_of_row[known]

    def chances_at(network: Network) -> np.ndarray:
        if (
            fit.groups and fit.groups.free and fit.covariates
        ):  # the answers show the group, so its sizes apply
            return network.infer(fit.data.cells[known], fit.covariates.design[known], [latent]).latents[0].T
        return posteriors(fit, network, latent)[patterns]

    def regression(chances: np.ndarray) -> np.ndarray:
        weighted = chances.T * weights
        return np.linalg.solve(weighted @ chances, weighted @ values).ravel()

    def means_at(parameters: np.ndarray) -> np.ndarray:
        return regression(chances_at(sandwich.likelihood.network(parameters)))

    chances = chances_at(fit.network)
    moments = (chances.T * weights) @ chances
    if np.linalg.eigvalsh(moments)[0] < LEAST_RESPONDENTS * weights.mean():
        raise ValueError(
            f"The {known.sum():,} rows that have {column.name!r} cannot tell the classes apart: some class is "
            "absent from them, or is too like another."
        )
    means, leverage = regression(chances), np.linalg.solve(moments, chances.T).T
    residuals = values - chances @ means.reshape(len(states), -1)
    influence = np.zeros((len(known), len(means)))
    influence[known] = (leverage[:, :, None] * residuals[:, None]).reshape(len(values), -1)
    covariance = sandwich.carried(sandwich.derivatives(means_at), influence)
    se = np.sqrt(covariance.diagonal())

    contrasts = np.kron(helmert(len(states)), np.eye(values.shape[1])[categories is not None :])
    p_equal = design.p_value(contrasts @ means, contrasts @ covariance @ contrasts.T)
    if categories is None:
        low, high = design.interval(means, se, level)
    else:
        sizes = (design.respondents[known] @ chances).repeat(len(categories))
        shares = means.reshape(len(states), -1).clip(0)
        means = (shares / shares.sum(axis=1, keepdims=True)).ravel()
        low, high = design.share_interval(means, _effective_sizes(means, se, sizes), level)
    table = pd.DataFrame({"state": states.repeat(values.shape[1]).array})
    table.insert(0, "outcome", [column.name] * len(table))
    table["level"] = pd.Series(list(categories or [None]) * len(states), dtype=object)
    return table.assign(
        estimate=means,
        se=se,
        low=low,
        high=high,
        p_equal=p_equal if np.ptp(values) else np.nan,
        **counts(design.respondents, known),
    )


def _as_numbers(column: pd.Series) -> tuple[np.ndarray, tuple[Any, ...] | None]:
    """A column of numbers as it is, and any other as an indicator for each of its categories."""
    if column.empty:
        raise ValueError(f"No respondent has a value for the outcome {column.name!r}.")
    if (categories := categories_of(column.name, column, "outcome")) is not None:
        return np.eye(len(categories))[pd.Index(categories).get_indexer(column)], categories
    if (infinite := np.isinf(values := column.to_numpy(float))).any():
        raise ValueError(f"The outcome {column.name!r} is infinite in rows {some(column.index[infinite])}.")
    return values[:, None], None


def _effective_sizes(shares: np.ndarray, se: np.ndarray, respondents: np.ndarray) -> np.ndarray:
    """p (1 - p) / variance, but no more than the class holds. A share of 0 is taken where the prior would put it."""
    margin = np.maximum(se * np.sqrt(JEFFREYS), JEFFREYS / respondents).clip(max=0.5)
    spread = (inside := shares.clip(margin, 1 - margin)) * (1 - inside)
    return spread / np.maximum(se**2, spread / respondents)
