"""One bicluster in a table of measurements, given each column's total.

A bicluster moves the mean of each of its columns by a normal shift, which is summed out. In units of the noise,
with s the sum of the bicluster's v cells and t the variance of the shift,

    log ratio = t s^2 / (2 (1 + t u)) - log(1 + t u) / 2

where u = v (n - v) / n if the column's total is given, and v if the background's mean is known instead.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentia.bicluster.kernels.draws import Assignment
from latentia.bicluster.likelihoods.base import (
    Fingerprint,
    KernelForm,
    Likelihood,
    Parameters,
    Posterior,
    Source,
    Tensor,
)
from latentia.core.compile import lean_kernel
from latentia.core.limits import MAX_NORMAL_CELLS
from latentia.core.wording import some
from latentia.data.encoding import Encoded, Encoding
from latentia.data.normal_scores import normal_scores
from latentia.data.table import Table

SHIFT = 1.5  # the prior standard deviation of a shift, in units of the noise; less would let faint columns in
SIZE, TOTAL = 0, 1


class NormalCells(NamedTuple):
    """Standardised values, NaN where missing; for each column, the variance of its shift and its 1/n or 0.

    The sums of a column are its number of cells and their total. A third place matches the three terms of a gain.
    """

    values: np.ndarray
    by_column: np.ndarray
    shift_variance: np.ndarray
    inverse_count: np.ndarray

    @property
    def missing(self) -> float:
        return np.nan

    def empty_sums(self) -> np.ndarray:
        return np.zeros((self.values.shape[1], 3))

    def tally_cell(self, sums: np.ndarray, row: int, column: int, sign: int) -> None:
        value = self.values[row, column]
        if not math.isnan(value):
            sums[column, SIZE] += sign
            sums[column, TOTAL] += sign * value

    def column_log_ratio(self, sums: np.ndarray, column: int) -> float:
        weight, price = _terms(self.shift_variance[column], self.inverse_count[column], sums[column, SIZE])
        return weight * sums[column, TOTAL] ** 2 - price

    def prepare_column(self, sums: np.ndarray, column: int, gains: np.ndarray) -> None:
        """A gain is quadratic in the cell's value; `gains` takes the coefficients, by power."""
        size, total = sums[column, SIZE], sums[column, TOTAL]
        weight, price = _terms(self.shift_variance[column], self.inverse_count[column], size)
        for member in range(2):
            sign = 1.0 - 2.0 * member
            new_weight, new_price = _terms(
                self.shift_variance[column], self.inverse_count[column], size + sign
            )
            gains[member, column, 0] = sign * ((new_weight - weight) * total * total - new_price + price)
            gains[member, column, 1] = 2.0 * new_weight * total
            gains[member, column, 2] = sign * new_weight

    def cell_gain(self, gains: np.ndarray, row: int, column: int, member: int) -> float:
        value = self.values[row, column]
        gain = gains[member, column, 0] + value * (
            gains[member, column, 1] + value * gains[member, column, 2]
        )
        return 0.0 if math.isnan(value) else gain

    def add_outsider_gains(self, gains: np.ndarray, column: int, out: np.ndarray) -> None:
        constant, linear = np.float32(gains[0, column, 0]), np.float32(gains[0, column, 1])
        square = np.float32(gains[0, column, 2])
        for row in range(len(out)):
            value = self.by_column[column, row]
            out[row] += np.float32(0.0) if math.isnan(value) else constant + value * (linear + value * square)


@lean_kernel
def _terms(shift_variance: float, inverse_count: float, size: float) -> tuple[float, float]:
    """The log ratio is weight * s^2 - price."""
    spread = 1.0 + shift_variance * max(0.0, size * (1.0 - size * inverse_count))
    return 0.5 * shift_variance / spread, 0.5 * math.log(spread)


@dataclass(frozen=True, eq=False)
class NormalFingerprint(Fingerprint):
    """Mean normal scores inside the bicluster and in the background, with the noise around them.

    `reference` holds the measurements that the scores rank against, and `members` marks the bicluster's rows.
    """

    sigma: np.ndarray
    reference: np.ndarray
    members: np.ndarray

    @property
    def pattern(self) -> pd.DataFrame:
        return self._frame(self.members, self.inside)

    @property
    def background(self) -> pd.DataFrame:
        return self._frame(~self.members, self.outside)

    def score(self, table: Any) -> pd.Series:
        values, rows = self.encoding.measurements(table)
        scores = normal_scores(values, self.reference)
        ratios = ((scores - self.outside) ** 2 - (scores - self.inside) ** 2) / (2 * self.sigma**2)
        return pd.Series(np.nansum(ratios, axis=1), index=rows, name="score")

    def _frame(self, rows: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
        cells = pd.DataFrame(self.reference[rows], columns=self.encoding.columns)
        return pd.DataFrame({"mean": cells.mean(), "sd": cells.std(), "score": scores})


class Normal(Likelihood):
    """Measurements, NaN where missing. The one-call analyses put each column on a normal scale by rank."""

    name, family, background = "normal", "normal", "totals"
    parameters: tuple[str, ...] = ("sigma", "shift")
    parameter_dims = ("column",)
    missing = np.float64("nan")
    most_cells = MAX_NORMAL_CELLS
    measured = keeps_totals = True

    def seen(self, values: np.ndarray) -> np.ndarray:
        return ~np.isnan(values)

    def defaults(self, values: np.ndarray, levels: int) -> Parameters:
        return self.moments(values, self.seen(values)) | {"shift": np.full(values.shape[1], SHIFT)}

    def moments(self, values: np.ndarray, weights: np.ndarray) -> Parameters:
        """Each column's weighted mean and standard deviation, which is 1 for a constant column."""
        filled, shares = np.nan_to_num(values), weights / np.maximum(weights.sum(axis=0), 1)
        mean, varies = (shares * filled).sum(axis=0), np.fmax.reduce(values) > np.fmin.reduce(values)
        sigma = np.sqrt((shares * (filled - mean) ** 2).sum(axis=0))
        return {"mean": mean, "sigma": np.where(varies, sigma, 1.0)}

    def kernel_form(self, values: np.ndarray, *parameters: np.ndarray) -> KernelForm:
        sigma, shift, *mean = parameters
        counts = self.seen(values).sum(axis=0)
        inverse_count = self.keeps_totals / np.maximum(counts, 1)
        centre = mean[0] if mean else np.nansum(values, axis=0) * inverse_count
        standard = np.ascontiguousarray((values - centre) / sigma, dtype=float)
        dimensions = np.maximum(counts - self.keeps_totals, 0)
        null = -0.5 * np.nansum(standard**2) - dimensions @ np.log(sigma * math.sqrt(2 * math.pi))
        cells = NormalCells(standard, standard.T.astype(np.float32, order="C"), shift**2, inverse_count)
        return KernelForm(cells, float(null))

    def log_density(self, values: Tensor, rows: Tensor, columns: Tensor, *parameters: Tensor) -> Tensor:
        import pytensor.tensor as pt

        _, sigma, shift, *mean = parameters
        seen, filled = (~pt.isnan(values)).astype("float64"), pt.switch(pt.isnan(values), 0.0, values)
        counts = pt.maximum(seen.sum(axis=0), int(self.keeps_totals))
        standard = seen * (filled - (mean[0] if mean else filled.sum(axis=0) / counts)) / sigma
        owned = self.owned_cells(Assignment(pt.atleast_2d(rows), pt.atleast_2d(columns)))
        sizes, sums = (owned * seen).sum(axis=1), (owned * standard).sum(axis=1)
        spread = 1 + shift**2 * (sizes * (1 - sizes / counts) if self.keeps_totals else sizes)
        ratios = (shift * sums) ** 2 / spread - pt.log(spread)
        noise = (counts - int(self.keeps_totals)) * pt.log(2 * np.pi * sigma**2)
        return (ratios.sum() - (standard**2).sum() - noise.sum()) / 2

    def update(self, labels: Assignment, values: np.ndarray, *parameters: np.ndarray) -> Posterior:
        """The mean and standard deviation of each shift, the noise, and the mean of the background."""
        sigma, shift, *mean = parameters
        seen, counts = self.seen(values), np.maximum(self.seen(values).sum(axis=0), 1)
        centre = mean[0] if mean else np.nansum(values, axis=0) / counts
        owned = self.owned_cells(labels) & seen
        sizes = owned.sum(axis=1)
        variance = 1 / (1 / shift**2 + sizes * (1 - self.keeps_totals * sizes / counts))
        shifts = variance * np.einsum("knm,nm->km", owned, np.nan_to_num(values - centre))
        background = centre - self.keeps_totals * (shifts * sizes).sum(axis=0) / counts
        return np.stack([shifts, np.sqrt(variance) * sigma], axis=-1), sigma, background

    def draw(
        self, rng: np.random.Generator, labels: Assignment, template: np.ndarray, *posterior: np.ndarray
    ) -> np.ndarray:
        patterns, sigma, mean = posterior
        shifts = np.einsum("knm,km->nm", self.owned_cells(labels), rng.normal(*np.moveaxis(patterns, -1, 0)))
        seen, values = self.seen(template), rng.normal(mean + shifts, sigma)
        if self.keeps_totals:
            values -= np.nansum(values - template, axis=0) / np.maximum(seen.sum(axis=0), 1)
        return np.where(seen, values, np.nan)

    def read(self, table: Table, data: Encoded) -> np.ndarray:
        return data.encoding.measurements(table)[0]

    def describe(self, encoding: Encoding) -> str:
        ids = f" Left out as ids or free text: {some(encoding.left_out)}." if encoding.left_out else ""
        return f"Columns: {len(encoding.columns):,} of measurements, put on a normal scale by rank.{ids}"

    def prepare(
        self, values: np.ndarray, levels: int, given: Parameters, masked: np.ndarray
    ) -> tuple[np.ndarray, Parameters]:
        ones = np.ones(values.shape[1])
        return normal_scores(values), {"sigma": ones, "shift": SHIFT * ones}

    def fingerprint(self, source: Source, pattern: np.ndarray, rest: Posterior) -> Fingerprint:
        (shift, _), (sigma, outside) = pattern.T, rest
        encoding, values, members = source
        return NormalFingerprint(encoding, outside + shift, outside, sigma, values, members)
