"""Draw tables from the bicluster model, given the labels."""

import math

import numpy as np

from latentia.bicluster.likelihoods.levels import Background, level_totals
from latentia.core.compile import kernel
from latentia.core.random import below, new_stream, uniform


def draw_codes(
    rng: np.random.Generator,
    background: Background,
    rows: np.ndarray,
    columns: np.ndarray,
    template: np.ndarray,
    pattern_prior: np.ndarray,
    background_prior: np.ndarray,
) -> np.ndarray:
    """A table with the missing cells of `template` and, under "totals", its columns' level totals."""
    rows, columns = rows.astype(bool), columns.astype(bool)
    if background == "totals":
        codes = np.array(template.T, dtype=np.int8, order="C")
        pattern, outside = (
            np.array(prior, dtype=float, order="C") for prior in (pattern_prior, background_prior)
        )
        _rearrange(
            codes,
            level_totals(template, pattern_prior.shape[1]),
            rows,
            columns,
            pattern,
            outside,
            new_stream(rng),
        )
        return codes.T
    outside = draw_dirichlet(rng, background_prior[:1] if background == "shared" else background_prior)
    codes = draw_categories(rng, outside, template.shape)
    inside = draw_dirichlet(rng, pattern_prior[columns])
    codes[np.ix_(rows, columns)] = draw_categories(rng, inside, (rows.sum(), columns.sum()))
    return np.where(template < 0, -1, codes)


def draw_dirichlet(rng: np.random.Generator, pseudocounts: np.ndarray) -> np.ndarray:
    logs = (
        np.log(rng.standard_gamma(pseudocounts + 1))
        - rng.standard_exponential(pseudocounts.shape) / pseudocounts
    )
    weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def draw_categories(rng: np.random.Generator, shares: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return (rng.random((*shape, 1)) > shares.cumsum(axis=1)[:, :-1]).sum(axis=2, dtype=np.int8)


@kernel
def _rearrange(
    codes: np.ndarray,
    totals: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    pattern_prior: np.ndarray,
    background_prior: np.ndarray,
    stream: np.ndarray,
) -> None:
    left = np.zeros((2, totals.shape[1]), dtype=np.int64)
    for j in range(len(codes)):
        sizes = [0, 0]
        for i in range(len(rows)):
            sizes[int(rows[i] and columns[j])] += codes[j, i] >= 0
        if sizes[1]:
            _split_totals(totals[j], sizes[1], pattern_prior[j], background_prior[j], stream, left[1])
        for level in range(totals.shape[1]):
            left[0, level] = totals[j, level] - left[1, level]
        for i in range(len(rows)):
            if codes[j, i] >= 0:
                side, level = int(rows[i] and columns[j]), 0
                ticket = below(stream, sizes[side])
                while ticket >= left[side, level]:
                    ticket, level = ticket - left[side, level], level + 1
                codes[j, i] = level
                left[side, level] -= 1
                sizes[side] -= 1


@kernel
def _split_totals(
    totals: np.ndarray,
    size: int,
    pattern: np.ndarray,
    background: np.ndarray,
    stream: np.ndarray,
    out: np.ndarray,
) -> None:
    """Draw the level counts inside the bicluster: independent beta-binomials, given that they sum to `size`.

    Tilting them all alike changes nothing given the sum. So tilt until that sum is typical, and then reject.
    """
    levels, last = len(totals), 0
    for level in range(levels):
        last = level if totals[level] > totals[last] else last
    log_mass, mass = np.zeros((levels, totals[last] + 1)), np.zeros((levels, totals[last] + 1))
    for level in range(levels):
        for k in range(totals[level]):
            ratio = (
                (totals[level] - k)
                * (k + pattern[level])
                / (k + 1)
                / (totals[level] - k - 1 + background[level])
            )
            log_mass[level, k + 1] = log_mass[level, k] + math.log(ratio)
    low, high = -50.0, 50.0
    for _ in range(60):
        tilt, mean = (low + high) / 2, 0.0
        for level in range(levels):
            mean += _tilt(log_mass[level, : totals[level] + 1], tilt, mass[level])
        if abs(mean - size) < 0.3 + 0.02 * min(size, totals.sum() - size):
            break
        low, high = (tilt, high) if mean < size else (low, tilt)
    while True:
        out[last] = size
        for level in range(levels):
            if level != last:
                ticket, k = uniform(stream) * mass[level].sum(), 0
                while k < totals[level] and ticket >= mass[level, k]:
                    ticket, k = ticket - mass[level, k], k + 1
                out[level] = k
                out[last] -= k
        if 0 <= out[last] <= totals[last] and uniform(stream) < mass[last, out[last]]:
            return


@kernel
def _tilt(log_mass: np.ndarray, tilt: float, out: np.ndarray) -> float:
    """Write the tilted masses, scaled so that the largest is 1, and return their mean."""
    peak, total, moment = -np.inf, 0.0, 0.0
    for k in range(len(log_mass)):
        peak = max(peak, log_mass[k] + tilt * k)
    for k in range(len(log_mass)):
        out[k] = math.exp(log_mass[k] + tilt * k - peak)
        total, moment = total + out[k], moment + k * out[k]
    return moment / total
