"""How well chains mix, from plain arrays of chains x draws.

R-hat and ESS are the rank-normalised ones, and equal ArviZ's. Every analysis checks itself with
them, and importing ArviZ would take longer than many an analysis does.
"""

import numpy as np
from scipy.special import ndtri

LEAST_DRAWS = 4


def rhat_and_ess(draws: np.ndarray) -> tuple[float, float]:
    """The rank-normalised split R-hat and the bulk ESS. Both are NaN for a constant, which shows no mixing."""
    halves = split(draws)
    if halves.min() == halves.max() or not np.isfinite(halves).all():
        return np.nan, np.nan
    bulk, folded = _normal_scores(halves), _normal_scores(np.abs(halves - np.median(halves)))
    return float(np.fmax(_rhat(bulk), _rhat(folded))), _ess(bulk)


def split(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]], dtype=float)


def split_rhat(means: np.ndarray, variances: np.ndarray, length: int) -> np.ndarray:
    """From the means and sample variances of half-chains, which run along the first axis."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(means.var(axis=0, ddof=1) / variances.mean(axis=0) + (length - 1) / length)


def roughness(draws: np.ndarray) -> np.ndarray:
    """A quick guess at the autocorrelation times of chains x draws x quantities, to find the worst of many."""
    blocks = np.array([part.mean(axis=1) for part in np.array_split(draws, LEAST_DRAWS, axis=1)])
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(blocks.var(axis=(0, 1)) / draws.var(axis=(0, 1)))


def burn_in(trace: np.ndarray) -> int:
    """The draws before one chain first crosses the median of its second half."""
    side = np.sign(trace - np.median(trace[len(trace) // 2 :]))
    return int(np.argmax(side * side[0] <= 0))


def ar1_time(mean: np.ndarray, square: np.ndarray, lagged: np.ndarray) -> float:
    """(1 + r) / (1 - r), with r the lag-1 autocorrelation (Sheng and others 2003, Eq. 9), pooled over labels."""
    variance = (square - mean**2).sum()
    if variance < 0.01:
        return np.nan
    correlation = np.clip((lagged - mean**2).sum() / variance, -1, 1 - 1e-9)
    return float((1 + correlation) / (1 - correlation))


def _normal_scores(values: np.ndarray) -> np.ndarray:
    _, kinds, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = counts.cumsum() - (counts - 1) / 2
    return ndtri((ranks - 3 / 8) / (values.size + 1 / 4))[kinds].reshape(values.shape)


def _rhat(halves: np.ndarray) -> float:
    variances = halves.var(axis=1, ddof=1) * (np.ptp(halves, axis=1) > 0)  # rounding leaves a constant some
    return float(split_rhat(halves.mean(axis=1), variances, halves.shape[1])) if np.ptp(halves) else np.nan


def _ess(halves: np.ndarray) -> float:
    """Autocorrelations are summed in pairs while the pairs stay positive and fall."""
    length, means = halves.shape[1], halves.mean(axis=1, keepdims=True)
    power = (np.abs(np.fft.rfft(halves - means, 2 * length)) ** 2).mean(axis=0)
    covariance = np.fft.irfft(power)[:length] / length
    within = covariance[0] * length / (length - 1)
    correlation = 1 - (within - covariance) / (covariance[0] + means.var(ddof=1))
    correlation[0] = 1
    pairs = correlation[: 2 * max(1, (length - 1) // 2)].reshape(-1, 2).sum(axis=1)
    kept = int(np.argmax(pairs <= 0)) if (pairs <= 0).any() else len(pairs) - 1
    time = 2 * np.minimum.accumulate(pairs[:kept]).sum() - 1 + max(correlation[2 * kept], 0)
    return float(halves.size / max(time, 1 / np.log10(halves.size)))
