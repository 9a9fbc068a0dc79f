"""How well chains mix, from arrays of chains x draws x quantities. ArviZ computes R-hat, ESS and Monte Carlo error.

References
----------
Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), Rank-normalization, folding, and localization: an improved
R-hat for assessing convergence of MCMC, Bayesian Analysis 16.
"""

from typing import Any

import numpy as np

from latentia.core.loading import collector_paused

LEAST_DRAWS = 4  # in a chain: ArviZ splits it in two, and each half needs a variance
BATCHES = 16  # more make a batch-means variance steadier, but hide a slow chain's autocorrelation


def rhat(draws: np.ndarray) -> np.ndarray:
    """The rank-normalised split R-hat. ArviZ wants two chains, so a lone chain's halves stand in for them."""
    if len(draws) == 1 and (half := draws.shape[1] // 2) >= LEAST_DRAWS:
        draws = np.concatenate([draws[:, :half], draws[:, -half:]])
    return _from_arviz("rhat", draws) if len(draws) > 1 else np.full(draws.shape[2:], np.nan)


def ess(draws: np.ndarray) -> np.ndarray:
    """The bulk effective sample size."""
    return _from_arviz("ess", draws)


def mcse(draws: np.ndarray) -> np.ndarray:
    """The Monte Carlo standard error of the mean."""
    return _from_arviz("mcse", draws)


def _from_arviz(statistic: str, draws: np.ndarray) -> np.ndarray:
    """NaN for a quantity that is not finite, and for a constant, which ArviZ would call perfectly sampled."""
    # Loading ArviZ takes longer than a small analysis, so one that takes no draws should not pay for it.
    with collector_paused():
        from arviz_stats.base import array_stats

    values = np.full(draws.shape[2:], np.nan)
    moving = np.isfinite(draws).all(axis=(0, 1)) & (draws != draws[:1, :1]).any(axis=(0, 1))
    if moving.any():
        by_quantity = np.ascontiguousarray(np.moveaxis(draws[..., moving], -1, 0), dtype=float)
        with np.errstate(divide="ignore", invalid="ignore"):
            values[moving] = getattr(array_stats, statistic)(by_quantity)
    return values


def between_batch_share(draws: np.ndarray) -> np.ndarray:
    """The share of each quantity's variance that lies between batches: a screen for the slowest of many."""
    batches = np.array_split(draws, min(BATCHES, draws.shape[1] // 2), axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        means = np.array([batch.mean(axis=1) for batch in batches])
        share = means.var(axis=(0, 1)) / draws.var(axis=(0, 1))
    return np.where(np.isfinite(means).all(axis=(0, 1)), np.nan_to_num(share), 1.0)


def burn_in(trace: np.ndarray) -> int:
    """The draws before one chain first crosses the median of its second half."""
    side = np.sign(trace - np.median(trace[len(trace) // 2 :]))
    return int(np.argmax(side * side[0] <= 0))


def ar1_time(mean: Any, square: Any, lagged: Any) -> float:
    """(1 + r) / (1 - r), with r the lag-1 autocorrelation, pooled over labels (Sheng and others 2003, Eq. 9).

    The sweeps keep only these three moments of each conditional probability, so there is no series for ArviZ.
    """
    variance = (square - mean**2).sum()
    if variance < 0.01:  # hardly a label moves, and r would be rounding error
        return np.nan
    correlation = np.clip((lagged - mean**2).sum() / variance, -1, 1 - 1e-9)
    return float((1 + correlation) / (1 - correlation))
