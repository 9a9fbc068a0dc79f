"""Place new rows among the groups of a table with correlated columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular
from scipy.special import logsumexp, softmax

from latentia.bicluster.correlated.chain import Partition, class_sums
from latentia.bicluster.correlated.components import Components, Projection
from latentia.bicluster.correlated.grouping import adjusted_scores
from latentia.bicluster.correlated.spec import VARIANCE_WEIGHTS, VARIANCES, PartitionSpec

# The cloud of all rows stands for "none of these", with the prior weight of this many rows. More would disown members.
STRANGERS = 1.0


@dataclass(frozen=True, eq=False)
class Classifier:
    """Each group is a scale mixture of normals around its mean, and all share the Cholesky factor `within`.

    `overall` is that of the cloud of all rows. A row that helped to fit a component scores higher on it than a new
    row would, by the factor `stretch`. `reported` holds the group behind each bicluster of a result.
    """

    projection: Projection
    slopes: np.ndarray
    stretch: np.ndarray
    means: np.ndarray
    sizes: np.ndarray
    within: np.ndarray
    overall: np.ndarray
    scale_shares: np.ndarray
    reported: np.ndarray

    @classmethod
    def of(
        cls, components: Components, spec: PartitionSpec, groups: Partition, reported: np.ndarray
    ) -> "Classifier":
        (scores, slopes), weights = adjusted_scores(spec, groups), 1 / VARIANCES[groups.scales]
        (n, m), d, sizes = components.freedom, scores.shape[1], np.bincount(groups.classes)
        means = class_sums(groups.classes, weights, scores) / np.bincount(groups.classes, weights)[:, None]
        within, overall = (
            np.linalg.cholesky(
                (left.T * weights) @ left / max(n - len(sizes) - d, 1) + 1e-9 * np.diag(scores.var(axis=0))
            )
            for left in (scores - means[groups.classes], scores - sizes @ means / sizes.sum())
        )
        variances = components.variances[:d]
        stretch = variances / np.maximum(variances - components.noise(d) * m / n, variances / 2)
        counts = np.bincount(groups.scales, minlength=len(VARIANCES)) + VARIANCE_WEIGHTS
        shares = counts / counts.sum()
        return cls(components.projection, slopes, stretch, means, sizes, within, overall, shares, reported)

    def log_ratios(self, table: Any, covariates: Any = None) -> pd.DataFrame:
        """Rows x groups: the log density in each group over that in the cloud of all rows; 0 for a row with no cell."""
        rows, design, scores = self.projection.apply(table, covariates)
        points = np.nan_to_num(scores) * self.stretch - design[:, 1:] @ self.slopes
        centre = self.sizes @ self.means / self.sizes.sum()
        ratios = self._log_density(points, self.means, self.within) - self._log_density(
            points, centre[None], self.overall
        )
        return pd.DataFrame(np.where(np.isnan(scores[:, :1]), 0.0, ratios), rows)

    def probabilities(self, table: Any, covariates: Any = None) -> pd.DataFrame:
        """Rows x the reported groups. The rest of each row's probability is that of the others, and of none."""
        ratios = self.log_ratios(table, covariates)
        chances = softmax(np.pad(ratios, ((0, 0), (0, 1))) + np.log([*self.sizes, STRANGERS]), axis=1)
        return pd.DataFrame(chances[:, self.reported], ratios.index).rename_axis(columns="bicluster")

    def likeness(self, spec: PartitionSpec, group: int, count: int, rng: np.random.Generator) -> np.ndarray:
        """The rows' places on the discriminant of a group and the rest: in the data, then in `count` replicates."""
        shares, n = self.sizes / self.sizes.sum(), len(spec.scores)
        gap = solve_triangular(self.within, self.means[group] - shares @ self.means, lower=True)
        direction = solve_triangular(self.within.T, gap) / np.linalg.norm(gap)
        spreads = np.sqrt(rng.choice(VARIANCES, (count, n), p=self.scale_shares))
        replicates = (self.means @ direction).repeat(self.sizes) + spreads * rng.normal(size=(count, n))
        return np.vstack([(spec.scores - spec.design[:, 1:] @ self.slopes) @ direction, replicates])

    def _log_density(self, points: np.ndarray, means: np.ndarray, factor: np.ndarray) -> np.ndarray:
        points, means = (solve_triangular(factor, side.T, lower=True).T for side in (points, means))
        squares = (points**2).sum(axis=1)[:, None] - 2 * points @ means.T + (means**2).sum(axis=1)
        by_scale = (
            np.log(self.scale_shares) - (len(factor) * np.log(VARIANCES) + squares[..., None] / VARIANCES) / 2
        )
        return logsumexp(by_scale, axis=2) - np.log(factor.diagonal()).sum()
