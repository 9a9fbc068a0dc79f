"""The scale on which measurements are divided into classes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from latentia.data.encoding import Encoding

GREATEST_WEIGHT = 2.0  # of a column against the median one: more trusts the spreads, less the units
GREATEST_DEVIATION = 4.0  # in sd: more lets one outlier make a class, less shrinks the gaps between classes


@dataclass(frozen=True, eq=False)
class ClassScale:
    """Centred measurements, clipped so that no outlier makes a class.

    Unlike ranks, they keep the gaps between classes. A column that varies more than most counts for more, but
    within limits, as units may differ. With `level_rows`, each row's own mean is taken off.
    """

    encoding: Encoding
    mean: np.ndarray
    spread: np.ndarray
    level_rows: bool = False

    @classmethod
    def of(cls, encoding: Encoding, values: np.ndarray) -> "ClassScale":
        mean, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
        # A wild value inflates the spread that would clip it, so measure again without it.
        for _ in range(3):
            reach = GREATEST_DEVIATION * spread
            clipped = values.clip(mean - reach, mean + reach)
            mean, spread = np.nanmean(clipped, axis=0), np.nanstd(clipped, axis=0)
        return cls(encoding, mean, spread)

    def levelled(self) -> "ClassScale":
        return replace(self, level_rows=True)

    def transform(self, values: np.ndarray) -> np.ndarray:
        weight = np.clip(self.spread / np.median(self.spread), 1 / GREATEST_WEIGHT, GREATEST_WEIGHT)
        scaled = weight * np.clip((values - self.mean) / self.spread, -GREATEST_DEVIATION, GREATEST_DEVIATION)
        seen = np.maximum((~np.isnan(scaled)).sum(axis=1, keepdims=True), 1)
        return scaled - self.level_rows * np.nansum(scaled, axis=1, keepdims=True) / seen

    def apply(self, table: Any, columns: Any) -> np.ndarray:
        """Some columns of a new table on this scale. It takes all the columns to level a row."""
        scaled = self.transform(self.encoding.measurements(table)[0])
        return scaled[:, self.encoding.columns.get_indexer(columns)]
