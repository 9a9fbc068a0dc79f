"""Each group's own columns and fingerprint, from each column's regression on the groups."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit, softmax

from latentia.bicluster.correlated.chain import class_sums
from latentia.bicluster.correlated.classifier import Classifier
from latentia.bicluster.correlated.components import Components
from latentia.bicluster.kernels.label_prior import label_prior, log_evidence_by_rate
from latentia.bicluster.likelihoods.base import Fingerprint
from latentia.bicluster.likelihoods.normal import SHIFT
from latentia.bicluster.table import RATE_PRIOR

UPDATES = 5  # of the groups' labels in a column, each given the others'; they settle in fewer


class Moments(NamedTuple):
    """Groups x columns: the cells that are there, their sum, and the sum of their squares."""

    cells: np.ndarray
    total: np.ndarray
    square: np.ndarray

    @classmethod
    def of(cls, blocks: Any, groups: np.ndarray) -> "Moments":
        """`groups` is over all the rows; those of -1 count nowhere."""
        sums = 0.0
        for rows, cells in blocks:
            own = np.append(groups[rows], groups.max()) + 1  # a last row of zeros gives every group a line
            filled = np.vstack([np.nan_to_num(cells), np.zeros_like(cells[:1])]).astype(float)
            seen = np.vstack([~np.isnan(cells), np.zeros(cells.shape[1])])
            sums = sums + np.array(
                [class_sums(own, np.ones(len(own)), part)[1:] for part in (seen, filled, filled**2)]
            )
        return cls._make(np.asarray(sums))

    @property
    def mean(self) -> np.ndarray:
        return self.total / self.cells.clip(1)

    @property
    def scatter(self) -> np.ndarray:
        return (self.square - self.total * self.mean).clip(0)


@dataclass(frozen=True, eq=False)
class GroupFingerprint(Fingerprint):
    """Mean values inside the group and in the other rows, in the table's units; for counts, as logs at one depth.

    `spreads` and `counts` hold the standard deviations and the numbers of cells, inside and then outside.
    """

    spreads: np.ndarray
    counts: np.ndarray
    classifier: Classifier
    group: int

    @classmethod
    def of(
        cls, moments: Moments, classifier: Classifier, group: int, columns: np.ndarray
    ) -> "GroupFingerprint":
        sides = Moments._make(
            np.stack([part[group], part.sum(axis=0) - part[group]])[:, columns] for part in moments
        )
        spreads, projection = np.sqrt(sides.scatter / (sides.cells - 1).clip(1)), classifier.projection
        inside, outside = sides.mean + projection.mean[columns]
        return cls(
            projection.encoding.take(columns), inside, outside, spreads, sides.cells, classifier, group
        )

    @property
    def pattern(self) -> pd.DataFrame:
        return self._frame(self.inside, self.spreads[0])

    @property
    def background(self) -> pd.DataFrame:
        return self._frame(self.outside, self.spreads[1])

    def score(self, table: Any) -> pd.Series:
        return self.classifier.log_ratios(table)[self.group].rename("score")

    def _frame(self, means: np.ndarray, spreads: np.ndarray) -> pd.DataFrame:
        projection = self.classifier.projection
        own = projection.encoding.columns.get_indexer(self.encoding.columns)
        scores = (means - projection.mean[own]) / projection.sd[own]
        return pd.DataFrame({"mean": means, "sd": spreads, "score": scores}, self.encoding.columns)


def value_moments(components: Components, groups: np.ndarray) -> Moments:
    """Of the values about each column's mean, less what the user's covariates explain."""
    projection = components.projection
    units = np.where(np.isfinite(projection.sd), projection.sd, 0) / projection.weights
    slopes = projection.slopes * units * (projection.covariates is not None)
    blocks = components.numbers.blocks()
    return Moments.of(
        ((rows, block - projection.mean - components.design[rows] @ slopes) for rows, block in blocks), groups
    )


def column_probability(components: Components, groups: np.ndarray) -> np.ndarray:
    """Groups x columns: the probability that a group shifts a column from the level of the groups that do not.

    A shift is normal, as in one bicluster of measurements, and the column's variance is summed out.
    """
    moments = Moments.of(components.blocks(), groups)
    counts, means, within = moments.cells.clip(1e-9), moments.mean, moments.scatter.sum(axis=0)
    freedom, prior = (
        (counts.sum(axis=0) - len(counts)).clip(1),
        label_prior(np.full(len(within), np.nan), *RATE_PRIOR),
    )
    variance, level, level_variance = within / freedom + 1e-6, np.median(means, axis=0), 0.0
    for _ in range(UPDATES):
        # The variance of a gap that is no shift, in units of the column's.
        chance = 1 / counts + level_variance
        squares = (means - level) ** 2 / (variance * freedom)
        fits = [
            np.log(spread) + (freedom + 1) * np.log1p(squares / spread)
            for spread in (chance, chance + SHIFT**2)
        ]
        log_ratios = (fits[0] - fits[1]) / 2
        shifted = expit(log_ratios + np.log(RATE_PRIOR[0] / RATE_PRIOR[1]))
        precisions = (1 - shifted) * counts + shifted / (1 / counts + SHIFT**2)
        level_variance = 1 / (precisions.sum(axis=0) - precisions).clip(1e-9)
        level = ((precisions * means).sum(axis=0) - precisions * means) * level_variance
    by_rate = [
        softmax(log_evidence_by_rate(prior, own)) @ expit(own + logit(prior.rates)[:, None])
        for own in log_ratios
    ]
    return np.array(by_rate) * np.isfinite(components.projection.sd)
