"""One bicluster in a table of codes, with a background of its own for each column."""

import numpy as np

from latentia.bicluster.likelihoods.base import KernelForm, Tensor
from latentia.bicluster.likelihoods.level_cells import LevelCells, level_totals, split_terms, tabulate
from latentia.bicluster.likelihoods.levels import LevelLikelihood, log_dirichlet_multinomial, one_hot


class ColumnBackground(LevelLikelihood):
    """A column in the bicluster gains R_j = DM(in_j; beta) DM(out_j; alpha) / DM(all_j; alpha).

    References
    ----------
    Sheng, Moreau and De Moor (2003), Biclustering microarray data by Gibbs sampling, Discussion.
    """

    name = background = "column"

    def kernel_form(self, values: np.ndarray, *parameters: np.ndarray) -> KernelForm:
        pattern, background = parameters
        totals = level_totals(values, pattern.shape[1])
        by_level = tabulate(split_terms, totals.ravel(), pattern.ravel(), background.ravel())
        by_size = tabulate(split_terms, totals.sum(axis=1), pattern.sum(axis=1), background.sum(axis=1))
        null = float(log_dirichlet_multinomial(totals, background).sum())
        return KernelForm(LevelCells.of(values, by_level, by_size), null)

    def log_density(self, values: Tensor, rows: Tensor, columns: Tensor, *parameters: Tensor) -> Tensor:
        import pytensor.tensor as pt

        _, pattern, background = parameters
        cells, in_range = one_hot(values, pattern)
        inside = columns[:, None] * (rows[:, None, None] * cells).sum(axis=0)
        density = log_dirichlet_multinomial(inside, pattern, pt.gammaln)
        density += log_dirichlet_multinomial(cells.sum(axis=0) - inside, background, pt.gammaln)
        return density.sum() + in_range
