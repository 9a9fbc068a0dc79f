"""What the categorical likelihoods share: Dirichlet priors on level probabilities, and their fingerprint."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln, softmax

from latentia.bicluster.kernels.draws import Assignment
from latentia.bicluster.likelihoods.base import Fingerprint, Likelihood, Parameters, Posterior, Source, Tensor
from latentia.bicluster.likelihoods.level_cells import level_totals
from latentia.core.checks import check_count
from latentia.core.limits import MAX_BICLUSTER_CELLS, MAX_LEVELS
from latentia.data.encoding import Encoded, Encoding
from latentia.data.table import Table

# For each level. A smaller pattern prior means purer patterns; a larger background prior lets smaller deviations count.
PSEUDOCOUNTS = {"pattern_prior": 0.5, "background_prior": 4.0}


@dataclass(frozen=True, eq=False)
class LevelFingerprint(Fingerprint):
    """Level probabilities, columns x levels, inside the bicluster and in the background."""

    @property
    def pattern(self) -> pd.DataFrame:
        return self._frame(self.inside)

    @property
    def background(self) -> pd.DataFrame:
        return self._frame(self.outside)

    def score(self, table: Any) -> pd.Series:
        new = self.encoding.apply(table)
        return pd.Series(self.likeness(new.codes), index=new.rows, name="score")

    def likeness(self, cells: np.ndarray) -> np.ndarray:
        places = np.arange(cells.shape[1]), cells.clip(0)
        return ((cells >= 0) * np.log(self.inside[places] / self.outside[places])).sum(axis=1)

    def _frame(self, shares: np.ndarray) -> pd.DataFrame:
        levels = pd.Index(self.encoding.shared_level_names(), name="level")
        return pd.DataFrame(shares[:, : len(levels)], index=self.encoding.columns, columns=levels)


class LevelLikelihood(Likelihood):
    """Codes from 0, with -1 for a missing cell. A bicluster has its own level probabilities in its columns."""

    family = "categorical"
    parameters: tuple[str, ...] = ("pattern_prior", "background_prior")
    parameter_dims = ("column", "level")
    missing = np.int8(-1)
    most_cells = MAX_BICLUSTER_CELLS
    purities = (1.0, 0.3, 0.1)  # each further one costs time, and a little evidence

    def seen(self, values: np.ndarray) -> np.ndarray:
        return values >= 0

    def check_observed(self, observed: Any, levels: int) -> np.ndarray:
        levels = check_count("levels", levels, 2, MAX_LEVELS)
        values = np.nan_to_num(super().check_observed(observed, levels), nan=-1)
        if (bad := (values < -1) | (values >= levels) | (values != values.round())).any():
            row, column = np.argwhere(bad)[0]
            raise ValueError(
                f"observed holds {values[row, column]:g} in row {row}, column {column}, out of range for "
                f"levels={levels}: codes are whole numbers from 0 to {levels - 1}, or -1 for a missing cell. "
                "lt.discretize turns measurements into codes."
            )
        return values.astype(np.int8)

    def defaults(self, values: np.ndarray, levels: int) -> Parameters:
        """Pseudocounts in proportion to each column's level frequencies, averaged over the levels present."""
        totals = level_totals(values, levels)
        present = (totals > 0).sum(axis=1, keepdims=True)
        proportions = np.where(present, present, levels) * level_shares(totals)
        return {name: size * proportions for name, size in PSEUDOCOUNTS.items()}

    def update(self, labels: Assignment, values: np.ndarray, *parameters: np.ndarray) -> Posterior:
        pattern, background = parameters
        inside = level_totals(values[labels.rows[0] != 0], pattern.shape[1]) * labels.columns[0, :, None]
        outside = level_totals(values, pattern.shape[1]) - inside
        return (pattern + inside)[None], background + (outside.sum(axis=0) if self.ties_columns else outside)

    def draw(
        self, rng: np.random.Generator, labels: Assignment, template: np.ndarray, *posterior: np.ndarray
    ) -> np.ndarray:
        patterns, background = posterior
        codes = draw_categories(rng, self.draw_background(rng, background), template.shape)
        for cells, pattern in zip(self.owned_cells(labels), patterns, strict=True):
            codes[cells] = draw_categories(rng, draw_dirichlet(rng, pattern), template.shape)[cells]
        return np.where(template < 0, -1, codes)

    def draw_background(self, rng: np.random.Generator, posterior: np.ndarray) -> np.ndarray:
        return draw_dirichlet(rng, posterior[:1] if self.ties_columns else posterior)

    def read(self, table: Table, data: Encoded) -> np.ndarray:
        return data.codes

    def describe(self, encoding: Encoding) -> str:
        return encoding.describe()

    def prepare(
        self, values: np.ndarray, levels: int, given: Parameters, masked: np.ndarray
    ) -> tuple[np.ndarray, Parameters]:
        return values, self.complete(self.defaults(values, levels), given)

    def fingerprint(self, source: Source, pattern: np.ndarray, rest: Posterior) -> Fingerprint:
        exists = np.arange(pattern.shape[1]) < source.encoding.n_levels[:, None]
        weights = pattern * exists, rest[0] * exists
        shares = (side / side.sum(axis=1, keepdims=True) for side in weights)
        return LevelFingerprint(source.encoding, *shares)


def level_shares(totals: np.ndarray) -> np.ndarray:
    """Each column's level frequencies, with one cell's worth of smoothing."""
    return (totals + 1 / totals.shape[1]) / (totals.sum(axis=1, keepdims=True) + 1)


def log_dirichlet_multinomial(counts: Any, prior: Any, gammaln: Any = gammaln) -> Any:
    """log DM(counts; prior) of one sequence, along the last axis. Tensors need PyTensor's `gammaln`."""
    whole = prior.sum(axis=-1)
    by_level = (gammaln(counts + prior) - gammaln(prior)).sum(axis=-1)
    return by_level - gammaln(counts.sum(axis=-1) + whole) + gammaln(whole)


def one_hot(codes: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
    """Rows x columns x the prior's levels indicators, and a log density that rules out codes out of range."""
    import pytensor.tensor as pt

    in_range = pt.all((codes >= -1) & (codes < prior.shape[1]))
    cells = pt.eq(codes[:, :, None], pt.arange(prior.shape[1])).astype("float64")
    return cells, pt.switch(in_range, 0.0, -np.inf)


def draw_dirichlet(rng: np.random.Generator, pseudocounts: np.ndarray) -> np.ndarray:
    logs = np.log(rng.standard_gamma(pseudocounts + 1))
    logs -= rng.standard_exponential(pseudocounts.shape) / pseudocounts
    return softmax(logs, axis=1)


def draw_categories(rng: np.random.Generator, shares: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return (rng.random((*shape, 1)) > shares.cumsum(axis=1)[:, :-1]).sum(axis=2, dtype=np.int8)
