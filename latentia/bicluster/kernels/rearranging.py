"""Rearrange each column of a table, given the labels: a draw from the model that keeps the columns' totals."""

import math

import numpy as np

from latentia.core.compile import kernel
from latentia.core.random import below, uniform


@kernel
def rearrange(
    codes: np.ndarray,
    totals: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    pattern_prior: np.ndarray,
    background_prior: np.ndarray,
    stream: np.ndarray,
) -> None:
    """`codes` is columns x rows, and is rearranged in place. Missing cells stay where they are."""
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
