"""One bicluster in a table of codes, with one background for all columns."""

from typing import Any

import numpy as np

from latentia.bicluster.kernels.shared_background import SharedBackground
from latentia.bicluster.likelihoods.base import KernelForm, Parameters, Tensor
from latentia.bicluster.likelihoods.level_cells import known_background_cells, level_totals
from latentia.bicluster.likelihoods.levels import (
    PSEUDOCOUNTS,
    LevelLikelihood,
    log_dirichlet_multinomial,
    one_hot,
)


class SharedBackgroundLevels(LevelLikelihood):
    """p(D | g, c) = DM(all cells outside the bicluster; alpha) times DM(in_j; beta) for each of its columns.

    References
    ----------
    Sheng, Moreau and De Moor (2003), Biclustering microarray data by Gibbs sampling, Bioinformatics 19.
    """

    name = background = "shared"
    ties_columns = True

    def defaults(self, values: np.ndarray, levels: int) -> Parameters:
        return {name: np.full((values.shape[1], levels), size) for name, size in PSEUDOCOUNTS.items()}

    def check_parameter(self, name: str, value: Any, columns: int, levels: int) -> np.ndarray:
        values = super().check_parameter(name, value, columns, levels)
        if name == "background_prior" and (values != values[0]).any():
            raise ValueError(
                "background_prior cannot differ by column when all columns share one background."
            )
        return values

    def prepare(
        self, values: np.ndarray, levels: int, given: Parameters, masked: np.ndarray
    ) -> tuple[np.ndarray, Parameters]:
        """As in the paper, the cells of the masked rows stay in the background."""
        _, parameters = super().prepare(values, levels, given, masked)
        kept = level_totals(masked, levels).sum(axis=0)
        return values, parameters | {"background_prior": parameters["background_prior"] + kept}

    def kernel_form(self, values: np.ndarray, *parameters: np.ndarray) -> KernelForm:
        pattern, background = parameters
        totals = level_totals(values, pattern.shape[1]).sum(axis=0)
        counts = totals + background[0]
        cells = known_background_cells(values, pattern, np.broadcast_to(counts / counts.sum(), pattern.shape))
        null = float(log_dirichlet_multinomial(totals, background[0]))
        return KernelForm(cells, null, SharedBackground(counts, np.log(counts / counts.sum())))

    def log_density(self, values: Tensor, rows: Tensor, columns: Tensor, *parameters: Tensor) -> Tensor:
        import pytensor.tensor as pt

        _, pattern, background = parameters
        cells, in_range = one_hot(values, pattern)
        inside = columns[:, None] * (rows[:, None, None] * cells).sum(axis=0)
        outside = cells.sum(axis=(0, 1)) - inside.sum(axis=0)
        density = log_dirichlet_multinomial(inside, pattern, pt.gammaln).sum()
        return density + log_dirichlet_multinomial(outside, background[0], pt.gammaln) + in_range
