"""Several biclusters in a table of codes whose background is known."""

from typing import Any

import numpy as np
from scipy.special import xlogy

from latentia.bicluster.kernels.draws import Assignment
from latentia.bicluster.likelihoods.base import PRIOR_CELLS, KernelForm, Parameters, Posterior, Tensor
from latentia.bicluster.likelihoods.level_cells import known_background_cells, level_totals
from latentia.bicluster.likelihoods.levels import (
    LevelLikelihood,
    level_shares,
    log_dirichlet_multinomial,
    one_hot,
)


class JointLevels(LevelLikelihood):
    """Each cell follows the first bicluster that covers it, or else its column's `background_shares`."""

    name, background = "joint_levels", "known"
    parameters = ("pattern_prior", "background_shares")
    background_parameters = ("background_shares",)
    joint = True

    def defaults(self, values: np.ndarray, levels: int) -> Parameters:
        shares = level_shares(level_totals(values, levels))
        return super().defaults(values, levels) | {"background_shares": shares}

    def check_parameter(self, name: str, value: Any, columns: int, levels: int) -> np.ndarray:
        values = super().check_parameter(name, value, columns, levels)
        if name == "background_shares" and not np.allclose(values.sum(axis=1), 1):
            raise ValueError("background_shares must sum to 1 over the levels of each column.")
        return values

    def fit_background(self, values: np.ndarray, weights: np.ndarray, whole: Parameters) -> Parameters:
        levels = whole["pattern_prior"].shape[1]
        counts = np.stack([(weights * (values == level)).sum(axis=0) for level in range(levels)], axis=1)
        counts = counts + PRIOR_CELLS * level_shares(level_totals(values, levels))
        shares = counts / counts.sum(axis=1, keepdims=True)
        return {"pattern_prior": whole["pattern_prior"], "background_shares": shares}

    def kernel_form(self, values: np.ndarray, *parameters: np.ndarray) -> KernelForm:
        pattern, shares = parameters
        null = float(xlogy(level_totals(values, shares.shape[1]), shares).sum())
        return KernelForm(known_background_cells(values, pattern, shares), null)

    def log_density(self, values: Tensor, rows: Tensor, columns: Tensor, *parameters: Tensor) -> Tensor:
        import pytensor.tensor as pt

        _, pattern, shares = parameters
        cells, in_range = one_hot(values, pattern)
        inside = (self.owned_cells(Assignment(rows, columns))[..., None] * cells).sum(axis=1)
        outside = ((cells.sum(axis=0) - inside.sum(axis=0)) * pt.log(shares)).sum()
        return log_dirichlet_multinomial(inside, pattern, pt.gammaln).sum() + outside + in_range

    def update(self, labels: Assignment, values: np.ndarray, *parameters: np.ndarray) -> Posterior:
        pattern, shares = parameters
        owned = (np.where(cells, values, -1) for cells in self.owned_cells(labels))
        return pattern + np.array([level_totals(codes, shares.shape[1]) for codes in owned]), shares

    def draw_background(self, rng: np.random.Generator, posterior: np.ndarray) -> np.ndarray:
        return posterior
