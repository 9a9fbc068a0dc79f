"""Place new rows among the groups of a table with correlated columns."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular
from scipy.special import softmax

from latentia.bicluster.correlated.chain import Partition, class_sums
from latentia.bicluster.correlated.components import Components, Projection
from latentia.bicluster.correlated.grouping import adjusted_scores
from latentia.bicluster.correlated.spec import VARIANCE_WEIGHTS, VARIANCES, PartitionSpec
from latentia.bicluster.wild_rows import without_wild_rows
from latentia.data.counts import column_shares

# The cloud of all rows stands for "none of these", with the prior weight of this many rows. More would disown members.
STRANGERS = 1.0
UNSEEN = 1e-9  # the precision of a score that a row's few cells do not fix
DEPTH_STEPS = 4  # in each halving of the depth; within one, new rows of counts are judged alike


@dataclass(frozen=True, eq=False)
class Classifier:
    """Each group is a scale mixture of normals around its mean, and all share the Cholesky factor `within`.

    `overall` is that of the cloud of all rows. A row that helped to fit a component scores higher on it than a new
    row would, by the factor `stretch`. `reported` holds the group behind each bicluster of a result.
    `noises` holds each column's variance about the components and, for counts, `rates` each group's shares of them.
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
    noises: np.ndarray | None = None
    rates: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        components: Components,
        spec: PartitionSpec,
        groups: Partition,
        positions: np.ndarray,
        reported: np.ndarray,
    ) -> "Classifier":
        """`groups` is over the table's rows at `positions`."""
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
        raw, rates = components.numbers.counts, None
        if raw is not None:
            rates = np.array([column_shares(raw[positions[groups.classes == k]]) for k in range(len(sizes))])
        parts = slopes, stretch, means, sizes, within, overall, shares, reported
        return cls(components.projection, *parts, components.noises, rates)

    def log_ratios(self, table: Any, covariates: Any = None) -> pd.DataFrame:
        """Rows x groups: the log density in each group over that in the cloud of all rows; 0 for a row with no cell."""
        return self._judged(table, covariates)[0]

    def probabilities(self, table: Any, covariates: Any = None) -> pd.DataFrame:
        """Rows x the reported groups. The rest of each row's probability is that of the others, and of none."""
        ratios, is_wild = self._judged(table, covariates)
        chances = softmax(np.pad(ratios, ((0, 0), (0, 1))) + np.log([*self.sizes, STRANGERS]), axis=1)
        frame = pd.DataFrame(chances[:, self.reported], ratios.index).rename_axis(columns="bicluster")
        return without_wild_rows(frame, is_wild)

    def likeness(self, spec: PartitionSpec, group: int, count: int, rng: np.random.Generator) -> np.ndarray:
        """The rows' places on the discriminant of a group and the rest: in the data, then in `count` replicates."""
        shares, n = self.sizes / self.sizes.sum(), len(spec.scores)
        gap = solve_triangular(self.within, self.means[group] - shares @ self.means, lower=True)
        direction = solve_triangular(self.within.T, gap) / np.linalg.norm(gap)
        spreads = np.sqrt(rng.choice(VARIANCES, (count, n), p=self.scale_shares))
        replicates = (self.means @ direction).repeat(self.sizes) + spreads * rng.normal(size=(count, n))
        return np.vstack([(spec.scores - spec.design[:, 1:] @ self.slopes) @ direction, replicates])

    def _judged(self, table: Any, covariates: Any) -> tuple[pd.DataFrame, np.ndarray]:
        """The log ratios, and which rows are wild. Rows with the same gaps and about the same depth go together."""
        shares = None if self.rates is None else self.sizes @ self.rates / self.sizes.sum()
        numbers, design = self.projection.read(table, covariates, shares)
        ratios, is_wild = np.zeros((len(design), len(self.sizes))), np.zeros(len(design), bool)
        steps, at_step = np.zeros(len(design), int), cache(self._at_step)
        if self.rates is not None and numbers.totals is not None:
            steps = (
                (DEPTH_STEPS * np.log2(numbers.depth / numbers.totals.clip(1))).round().clip(0).astype(int)
            )
        for rows, block in numbers.blocks():
            cells, is_wild[rows] = (
                self.projection.standardised(block, design[rows]),
                self.projection.is_wild(block),
            )
            seen, alike = ~np.isnan(cells), defaultdict[tuple[int, bytes], list[int]](list)
            for row in np.flatnonzero(seen.any(axis=1)).tolist():
                alike[steps[rows][row], seen[row].tobytes()].append(row)
            sums, explained = (
                np.nan_to_num(cells) @ self.projection.loadings.astype(float),
                design[rows, 1:] @ self.slopes,
            )
            for (step, _), own in alike.items():
                ratios[rows][own] = self._log_ratios(sums[own], ~seen[own[0]], explained[own], at_step(step))
        return pd.DataFrame(ratios, numbers.rows), is_wild

    def _at_step(self, step: int) -> "_AtDepth":
        """The groups as they look in rows that are this many steps shallower than the fit's depth."""
        projection, shares = self.projection, self.sizes / self.sizes.sum()
        loadings, depth = projection.loadings.astype(float), projection.depth
        shifts, growth = np.zeros((len(shares), len(loadings))), np.zeros(len(loadings))
        within, overall = self.within @ self.within.T, self.overall @ self.overall.T
        if step and self.rates is not None and depth is not None:
            totals = depth, depth / 2 ** (step / DEPTH_STEPS)
            shifts, variances = np.diff([projection.counted(self.rates, total) for total in totals], axis=0)[
                0
            ]
            if projection.regresses_depth:
                shifts -= np.diff(np.log1p(totals)) * (self.slopes[-1] / self.stretch) @ loadings.T
            growth, gaps = (shares @ variances).clip(0), self.means + shifts @ loadings * self.stretch
            gaps -= shares @ gaps
            overall = within + (gaps.T * shares) @ gaps  # the groups draw together, and their cloud with them
        noises = projection.weights**2 if self.noises is None else self.noises
        parts = np.hstack([loadings, loadings * noises[:, None], loadings * growth[:, None], shifts.T])
        return _AtDepth(parts, parts.T @ loadings, within, overall)

    def _log_ratios(
        self, sums: np.ndarray, gaps: np.ndarray, explained: np.ndarray, at: "_AtDepth"
    ) -> np.ndarray:
        """Of rows with the same `gaps`, from the `sums` of their cells times the loadings.

        Their scores come by least squares on the cells that they have, and the error of that widens every group.
        """
        d, stretch = len(self.stretch), np.diag(self.stretch)
        lost = at.parts[gaps].T @ at.parts[gaps, :d]
        gram, noise, growth, shifts = np.split(at.products - lost, [d, 2 * d, 3 * d])
        solver = np.linalg.solve(gram + UNSEEN * np.eye(d), stretch)
        doubt = (solver - stretch).T @ noise @ (solver - stretch) + stretch @ lost[d : 2 * d] @ stretch
        doubt += solver.T @ (growth + UNSEEN * np.eye(d)) @ solver
        points, means = sums @ solver - explained, self.means + shifts @ solver
        centre = self.sizes @ means / self.sizes.sum()
        inside = self._log_density(points, means, at.within + doubt)
        return inside - self._log_density(points, centre[None], at.overall + doubt)

    def _log_density(self, points: np.ndarray, means: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        factor = np.linalg.cholesky(covariance)
        whitened = np.linalg.solve(factor, np.vstack([points, means]).T).T
        points, means = whitened[: len(points)], whitened[len(points) :]
        squares = (points**2).sum(axis=1)[:, None] - 2 * points @ means.T + (means**2).sum(axis=1)
        by_scale = (
            np.log(self.scale_shares) - (len(factor) * np.log(VARIANCES) + squares[..., None] / VARIANCES) / 2
        )
        return np.logaddexp.reduce(by_scale, axis=2) - np.log(factor.diagonal()).sum()


class _AtDepth(NamedTuple):
    """The covariances of a group and of the cloud at one depth, and what each column adds to a row's scores there.

    `parts` holds, side by side, the loadings; those times the column's noise; those times the variance that the lower
    depth adds; and the shift that it gives each group. `products` is their product with the loadings.
    """

    parts: np.ndarray
    products: np.ndarray
    within: np.ndarray
    overall: np.ndarray
