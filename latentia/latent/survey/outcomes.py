"""An outcome's mean or shares in classes that are held fixed, by the BCH method.

Each row gets a weight for each class, whose expectation is zero in every other class. If the outcome, and whether
it is missing, say nothing of the answers once the class is known, the weighted means are the classes' means, whatever
the outcome's distribution. The weights are the posterior probabilities times the inverse of their second moments,
which is BCH with proportional assignment. Groups whose items differ each get weights of their own.

References
----------
Bakk, Z., Tekle, F. B. and Vermunt, J. K. (2013). Estimating the association between latent class membership and
external variables using bias-adjusted three-step approaches. Sociological Methodology 43, 272-311.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import helmert
from scipy.special import softmax

from latentia.core.wording import some
from latentia.data.respondents import categories_of
from latentia.latent.estimate import LatentEstimate
from latentia.latent.network import Network
from latentia.latent.survey.auxiliary import counts, posteriors_of
from latentia.latent.survey.design import JEFFREYS
from latentia.latent.survey.sandwich import Sandwich

LEAST_RESPONDENTS = 0.5  # who tell a class from the others; the same mark as for an empty class


def outcome(
    fit: LatentEstimate, sandwich: Sandwich, column: pd.Series, latent: Any, level: float
) -> pd.DataFrame:
    """One column's part of `LatentFit.outcomes`."""
    states, design = fit.class_sizes(latent).index, sandwich.design
    known = column.notna().to_numpy() & (fit.frequencies > 0)
    numbers, categories = _as_numbers(column[known].infer_objects())
    values = np.zeros((len(known), numbers.shape[1]))
    values[known] = numbers
    weights, posteriors = fit.frequencies, posteriors_of(fit, latent, known)
    groups = [rows for rows in _measured_alike(fit) if known[rows].any()]
    patterns = [sandwich.likelihood.pattern_of_row[rows] for rows in groups]
    summands = [weights[rows, None] * np.column_stack([known, values])[rows] for rows in groups]

    def chances_at(network: Network) -> list[np.ndarray]:
        """For each group, rows x states."""
        by_pattern = posteriors(network)
        return [
            _in_group(fit, network, by_pattern.take(own, axis=0), rows)
            for rows, own in zip(groups, patterns, strict=True)
        ]

    def totals_of(chances: list[np.ndarray]) -> np.ndarray:
        """For each state, the weight of its rows that have a value, and then their weighted values."""
        parts = []
        for rows, own, summand in zip(groups, chances, summands, strict=True):
            moments = _moments(own, weights[rows])
            parts.append(moments.sum(axis=1)[:, None] * np.linalg.solve(moments, own.T @ summand))
        return np.sum(parts, axis=0)

    def means_at(parameters: np.ndarray) -> np.ndarray:
        totals = totals_of(chances_at(sandwich.likelihood.network(parameters)))
        return (totals[:, 1:] / totals[:, :1]).ravel()

    chances, least = chances_at(fit.network), LEAST_RESPONDENTS * weights[known].mean()
    moments = [_moments(own, weights[rows]) for rows, own in zip(groups, chances, strict=True)]
    among_known = sum(_moments(own, summand[:, 0]) for own, summand in zip(chances, summands, strict=True))
    if (
        np.linalg.eigvalsh(np.array([*moments, among_known])).min() < least
        or (masses := (totals := totals_of(chances))[:, 0]).min() < least
    ):
        raise ValueError(
            f"The {known.sum():,} rows that have {column.name!r} cannot tell the classes apart: some class is "
            "absent from them, or is too like another."
        )
    means, influence = totals[:, 1:] / masses[:, None], np.zeros((len(known), len(states), values.shape[1]))
    for rows, own, square in zip(groups, chances, moments, strict=True):
        leverage = own @ np.linalg.inv(square)
        for state, (mean, size) in enumerate(zip(means, square.sum(axis=1), strict=True)):
            gaps = known[rows, None] * (values[rows] - mean)
            slopes = (leverage.T * weights[rows]) @ gaps
            influence[rows, state] = (
                size * leverage[:, [state]] * (gaps - own @ slopes) + own[:, [state]] * slopes[state]
            ) / masses[state]
    means = means.ravel()
    covariance = sandwich.carried(sandwich.derivatives(means_at), influence.reshape(len(known), -1))
    se = np.sqrt(covariance.diagonal())

    contrasts = np.kron(helmert(len(states)), np.eye(values.shape[1])[categories is not None :])
    p_equal = design.p_value(contrasts @ means, contrasts @ covariance @ contrasts.T)
    if categories is None:
        low, high = design.interval(means, se, level)
    else:
        sizes = (masses * design.respondents[known].sum() / masses.sum()).repeat(len(categories))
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
        p_equal=p_equal if np.ptp(numbers) else np.nan,
        **counts(design.respondents, known),
    )


def _measured_alike(fit: LatentEstimate) -> list[np.ndarray]:
    """The respondents' rows, in sets within which a class gives its answers with the same probabilities."""
    counted = fit.frequencies > 0
    if not (fit.groups and fit.groups.free and fit.covariates):
        return [np.flatnonzero(counted)]
    group = fit.groups.of(fit.covariates.design)
    return [np.flatnonzero(counted & (group == own)) for own in range(len(fit.groups.labels))]


def _in_group(fit: LatentEstimate, network: Network, chances: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Posteriors under the overall class sizes, moved to the sizes of the group that these `rows` are."""
    if not (fit.groups and fit.groups.free and fit.covariates):
        return chances
    sizes = fit.frequencies[rows] @ softmax(fit.covariates.design[rows] @ network.logit, axis=1)
    joint = chances * sizes / network.tables[fit.structure.root]
    return joint / joint.sum(axis=1, keepdims=True)


def _moments(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (values.T * weights) @ values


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
