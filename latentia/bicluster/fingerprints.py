"""What a bicluster's rows look like on its columns, and how much a new row resembles them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from latentia.data.class_scale import ClassScale
from latentia.data.encoding import Encoding
from latentia.data.normal_scores import normal_scores


@dataclass(frozen=True, eq=False)
class LevelFingerprint:
    """Level probabilities, columns x levels, inside the bicluster and in the background."""

    encoding: Encoding
    inside: np.ndarray
    outside: np.ndarray

    @property
    def pattern(self) -> pd.DataFrame:
        return self._frame(self.inside)

    @property
    def background(self) -> pd.DataFrame:
        return self._frame(self.outside)

    def score(self, table: Any) -> pd.Series:
        new = self.encoding.apply(table)
        cells = np.arange(len(new.columns)), new.codes.clip(0)
        ratios = (new.codes >= 0) * np.log(self.inside[cells] / self.outside[cells])
        return pd.Series(ratios.sum(axis=1), index=new.rows, name="score")

    def _frame(self, shares: np.ndarray) -> pd.DataFrame:
        levels = pd.Index(self.encoding.shared_level_names(), name="level")
        return pd.DataFrame(shares[:, : len(levels)], index=self.encoding.columns, columns=levels)


@dataclass(frozen=True, eq=False)
class NormalFingerprint:
    """Mean normal scores inside the bicluster and in the background, with the noise around them.

    `reference` holds the measurements that the scores rank against, and `members` marks the bicluster's rows.
    Where a table was divided into classes, `scale` takes the place of ranks.
    """

    encoding: Encoding
    inside: np.ndarray
    outside: np.ndarray
    sigma: np.ndarray
    reference: np.ndarray
    members: np.ndarray
    scale: ClassScale | None = None

    @property
    def pattern(self) -> pd.DataFrame:
        return self._frame(self.members, self.inside)

    @property
    def background(self) -> pd.DataFrame:
        return self._frame(~self.members, self.outside)

    def score(self, table: Any) -> pd.Series:
        values, rows = self.encoding.measurements(table)
        scores = (
            normal_scores(values, self.reference)
            if self.scale is None
            else self.scale.apply(table, self.encoding.columns)
        )
        ratios = ((scores - self.outside) ** 2 - (scores - self.inside) ** 2) / (2 * self.sigma**2)
        return pd.Series(np.nansum(ratios, axis=1), index=rows, name="score")

    def _frame(self, rows: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
        cells = pd.DataFrame(self.reference[rows], columns=self.encoding.columns)
        return pd.DataFrame({"mean": cells.mean(), "sd": cells.std(), "score": scores})


Fingerprint = LevelFingerprint | NormalFingerprint
