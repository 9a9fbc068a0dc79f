"""The bicluster likelihoods, as plain arrays see them. PyMC's distributions and the one-call analyses share them.

Each has `kernel_form`, which gives the cells, the shared background if any, and the log density with no bicluster;
`update`, which gives the posterior of what is summed out; and `draw`, which makes a table from that posterior.
Updating on a table of missing cells leaves the prior.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import xlogy

from latentia.bicluster.kernels.rearranging import draw_categories, draw_codes, draw_dirichlet
from latentia.bicluster.likelihoods.levels import (
    Background,
    known_background_cells,
    level_cells,
    level_totals,
    null_log_density,
)
from latentia.bicluster.likelihoods.normal import normal_cells

Array = np.ndarray


def owned_cells(rows: Array, columns: Array) -> Array:
    """Biclusters x rows x columns: the cells of each that no earlier one covers."""
    covered = np.zeros((rows.shape[1], columns.shape[1]), dtype=bool)
    owned = np.empty((len(rows), *covered.shape), dtype=bool)
    for cells, in_rows, in_columns in zip(owned, rows != 0, columns != 0, strict=True):
        cells[:] = np.outer(in_rows, in_columns) & ~covered
        covered |= cells
    return owned


@dataclass(frozen=True)
class Levels:
    """One bicluster in a table of codes."""

    background: Background
    parameters: ClassVar = ("pattern_prior", "background_prior")
    signature: ClassVar = "(n),(m),(n,m),(m,l),(m,l)->(n,m)"
    missing: ClassVar = np.int8(-1)

    def kernel_form(
        self, codes: Array, pattern_prior: Array, background_prior: Array
    ) -> tuple[Any, Any, float]:
        null = null_log_density(
            level_totals(codes, pattern_prior.shape[1]), self.background, background_prior
        )
        return *level_cells(codes, self.background, pattern_prior, background_prior), null

    def update(self, rows: Array, columns: Array, codes: Array, *priors: Array) -> tuple[Array, Array]:
        levels = priors[0].shape[1]
        inside = level_totals(codes[rows != 0], levels) * columns[:, None]
        outside = level_totals(codes, levels) - inside
        return priors[0] + inside, priors[1] + (
            outside.sum(axis=0) if self.background == "shared" else outside
        )

    def draw(
        self, rng: np.random.Generator, rows: Array, columns: Array, template: Array, *posterior: Array
    ) -> Array:
        return draw_codes(rng, self.background, rows, columns, template, *posterior)


@dataclass(frozen=True)
class JointLevels:
    """Several biclusters in a table of codes whose background is known."""

    parameters: ClassVar = ("pattern_prior", "background_shares")
    signature: ClassVar = "(k,n),(k,m),(n,m),(m,l),(m,l)->(n,m)"
    missing: ClassVar = np.int8(-1)

    def kernel_form(self, codes: Array, pattern_prior: Array, shares: Array) -> tuple[Any, None, float]:
        null = float(xlogy(level_totals(codes, shares.shape[1]), shares).sum())
        return known_background_cells(codes, pattern_prior, shares), None, null

    def update(
        self, rows: Array, columns: Array, codes: Array, pattern_prior: Array, shares: Array
    ) -> tuple[Array, Array]:
        inside = [
            level_totals(np.where(cells, codes, -1), shares.shape[1]) for cells in owned_cells(rows, columns)
        ]
        return pattern_prior + np.array(inside), shares

    def draw(
        self,
        rng: np.random.Generator,
        rows: Array,
        columns: Array,
        template: Array,
        patterns: Array,
        shares: Array,
    ) -> Array:
        codes = draw_categories(rng, shares, template.shape)
        for cells, pattern in zip(owned_cells(rows, columns), patterns, strict=True):
            codes[cells] = draw_categories(rng, draw_dirichlet(rng, pattern), template.shape)[cells]
        return np.where(template < 0, -1, codes)


@dataclass(frozen=True)
class Normal:
    """One bicluster in a table of measurements, given each column's total."""

    parameters: ClassVar = ("sigma", "shift")
    signature: ClassVar = "(n),(m),(n,m),(m),(m)->(n,m)"
    missing: ClassVar = np.float64("nan")

    def kernel_form(self, values: Array, *parameters: Array) -> tuple[Any, None, float]:
        cells, null = normal_cells(values, *parameters)
        return cells, None, null

    def update(
        self, rows: Array, columns: Array, values: Array, sigma: Array, shift: Array
    ) -> tuple[Array, Array, Array]:
        """The mean and standard deviation of each column's shift, and the noise."""
        cells, _ = normal_cells(values, sigma, shift)
        inside = cells.values[rows != 0]
        size = (~np.isnan(inside)).sum(axis=0)
        variance = 1 / (1 / shift**2 + size * (1 - size * cells.inverse_count))
        return sigma * variance * np.nansum(inside, axis=0), sigma * np.sqrt(variance), sigma

    def draw(
        self, rng: np.random.Generator, rows: Array, columns: Array, template: Array, *posterior: Array
    ) -> Array:
        shift_mean, shift_sd, sigma = posterior
        values = rng.normal(np.outer(rows, columns * rng.normal(shift_mean, shift_sd)), sigma)
        seen = ~np.isnan(template)
        excess = np.nansum(values - template, axis=0) / np.maximum(seen.sum(axis=0), 1)
        return np.where(seen, values - excess, np.nan)


@dataclass(frozen=True)
class JointNormal(Normal):
    """Several biclusters in a table of measurements whose background is known."""

    parameters: ClassVar = ("sigma", "shift", "mean")  # type: ignore[assignment]
    signature: ClassVar = "(k,n),(k,m),(n,m),(m),(m),(m)->(n,m)"

    def update(self, rows: Array, columns: Array, values: Array, *parameters: Array) -> Any:
        sigma, shift, mean = parameters
        owned, centred = owned_cells(rows, columns) & ~np.isnan(values), np.nan_to_num(values - mean)
        variance = 1 / (1 / shift**2 + owned.sum(axis=1))
        return variance * np.einsum("knm,nm->km", owned, centred), sigma * np.sqrt(variance), sigma, mean

    def draw(
        self, rng: np.random.Generator, rows: Array, columns: Array, template: Array, *posterior: Array
    ) -> Array:
        shift_mean, shift_sd, sigma, mean = posterior
        shifts = np.einsum("knm,km->nm", owned_cells(rows, columns), rng.normal(shift_mean, shift_sd))
        return np.where(np.isnan(template), np.nan, rng.normal(mean + shifts, sigma))


LIKELIHOODS: dict[str, Any] = {
    "totals": Levels("totals"),
    "column": Levels("column"),
    "shared": Levels("shared"),
    "normal": Normal(),
    "joint_levels": JointLevels(),
    "joint_normal": JointNormal(),
}
