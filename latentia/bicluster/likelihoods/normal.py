"""What the bicluster kernels ask of measurements. `cells.py` says what each operation means.

A bicluster moves the mean of each of its columns by a normal shift, which is summed out. In units of the noise,
with s the sum of the bicluster's v cells and t the variance of the shift,

    log ratio = t s^2 / (2 (1 + t u)) - log(1 + t u) / 2

where u = v if the background's mean is known, and v (n - v) / n if the column's total is given instead.
"""

import math
from typing import NamedTuple

import numpy as np

from latentia.core.compile import lean_kernel


class NormalCells(NamedTuple):
    """Standardised values, NaN where missing; for each column, the variance of its shift and its 1/n or 0."""

    values: np.ndarray
    values_by_column: np.ndarray
    shift_variance: np.ndarray
    inverse_count: np.ndarray


def normal_cells(
    values: np.ndarray, sigma: np.ndarray, shift: np.ndarray, mean: np.ndarray | None = None
) -> tuple[NormalCells, float]:
    """The cells, and the log density with no bicluster. Without `mean`, each column's total is given."""
    counts = (~np.isnan(values)).sum(axis=0)
    inverse_count = (mean is None) / np.maximum(counts, 1)
    centre = np.nansum(values, axis=0) * inverse_count if mean is None else mean
    standard = np.ascontiguousarray((values - centre) / sigma, dtype=float)
    dimensions = np.maximum(counts - (mean is None), 0)
    null = -0.5 * np.nansum(standard**2) - (dimensions * np.log(sigma * math.sqrt(2 * math.pi))).sum()
    variance = np.broadcast_to(shift, counts.shape).astype(float) ** 2
    return NormalCells(standard, standard.T.astype(np.float32, order="C"), variance, inverse_count), float(
        null
    )


def tally_cell(cells: NormalCells, sums: np.ndarray, row: int, column: int, sign: int) -> None:
    value = cells.values[row, column]
    if not math.isnan(value):
        sums[column, 0] += sign
        sums[column, 1] += sign * value


def column_log_ratio(cells: NormalCells, sums: np.ndarray, column: int) -> float:
    weight, price = _terms(cells.shift_variance[column], cells.inverse_count[column], sums[column, 0])
    return weight * sums[column, 1] ** 2 - price


def prepare_column(cells: NormalCells, sums: np.ndarray, column: int, gains: np.ndarray) -> None:
    """A gain is quadratic in the cell's value; `gains` takes the coefficients."""
    size, total = sums[column, 0], sums[column, 1]
    weight, price = _terms(cells.shift_variance[column], cells.inverse_count[column], size)
    for member in range(2):
        sign = 1.0 - 2.0 * member
        new_weight, new_price = _terms(cells.shift_variance[column], cells.inverse_count[column], size + sign)
        gains[member, column, 0] = sign * ((new_weight - weight) * total * total - new_price + price)
        gains[member, column, 1] = 2.0 * new_weight * total
        gains[member, column, 2] = sign * new_weight


def cell_gain(cells: NormalCells, gains: np.ndarray, row: int, column: int, member: int) -> float:
    value = cells.values[row, column]
    gain = gains[member, column, 0] + value * (gains[member, column, 1] + value * gains[member, column, 2])
    return 0.0 if math.isnan(value) else gain


def add_outsider_gains(cells: NormalCells, gains: np.ndarray, column: int, out: np.ndarray) -> None:
    constant, linear = np.float32(gains[0, column, 0]), np.float32(gains[0, column, 1])
    square = np.float32(gains[0, column, 2])
    for row in range(len(out)):
        value = cells.values_by_column[column, row]
        out[row] += np.float32(0.0) if math.isnan(value) else constant + value * (linear + value * square)


@lean_kernel
def _terms(shift_variance: float, inverse_count: float, size: float) -> tuple[float, float]:
    spread = 1.0 + shift_variance * max(0.0, size * (1.0 - size * inverse_count))
    return 0.5 * shift_variance / spread, 0.5 * math.log(spread)
