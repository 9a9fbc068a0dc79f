"""Fix the background against which several biclusters are sampled."""

from dataclasses import replace

import numpy as np

from ..kernels.level_tables import level_totals
from ..kernels.parameters import level_shares
from .bicluster_table import RATE_PRIOR, BiclusterTable, Part
from .partitions import spectral_partition

PRIOR_CELLS = 5  # the weight of a whole column's distribution in an estimate of its background
CLASS_NOISE = 0.7  # the share of a typical column's variance that is taken to lie within classes
GREATEST_WEIGHT = 2.0


def on_background(
    table: BiclusterTable, whole: Part, rows: np.ndarray, columns: np.ndarray, rest_is_noise: bool
) -> Part:
    """Where these biclusters leave only noise, the background is that noise; otherwise each whole column."""
    rest = ~(rows.T @ columns) if rest_is_noise else np.ones(whole.observed.shape, dtype=bool)
    if table.kind != "normal":
        overall = level_shares(level_totals(whole.observed, table.levels))
        counts = level_totals(np.where(rest, whole.observed, -1), table.levels) + PRIOR_CELLS * overall
        shares = counts / counts.sum(axis=1, keepdims=True)
        parameters = {"pattern_prior": whole.parameters["pattern_prior"], "background_shares": shares}
        return replace(whole, kind="joint_levels", parameters=parameters)
    rest &= ~np.isnan(whole.observed)
    weight = rest.sum(axis=0) + PRIOR_CELLS
    mean = np.where(rest, whole.observed, 0).sum(axis=0) / weight
    # Ties shrink the scores' spread, but not the noise that they hide.
    tied = 1 - np.nanmean(whole.observed**2, axis=0)
    variance = (np.where(rest, (whole.observed - mean) ** 2, 0).sum(axis=0) + PRIOR_CELLS) / weight + tied
    return replace(
        whole, kind="joint_normal", parameters={**whole.parameters, "sigma": np.sqrt(variance), "mean": mean}
    )


def without_background(
    table: BiclusterTable, whole: Part, classes: int, rng: np.random.Generator
) -> tuple[Part, tuple[np.ndarray, np.ndarray]]:
    """The model in which every row has a bicluster, and the labels to start from."""
    columns = np.ones((classes, len(whole.columns)), dtype=bool)
    part = on_background(table, whole, np.zeros((classes, len(whole.rows)), dtype=bool), columns, False)
    if table.kind == "normal":
        # A column that varies more than most says more about the classes, within limits, as units may differ.
        values = table.values[np.ix_(whole.rows, whole.columns)]
        mean, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
        weight = np.clip(spread / np.median(spread), 1 / GREATEST_WEIGHT, GREATEST_WEIGHT)
        part = replace(part, parameters={**part.parameters, "sigma": np.sqrt(CLASS_NOISE) / weight})
        standard = np.clip(np.nan_to_num((values - mean) / spread), -4, 4)
        features = standard * weight + (mean - np.median(mean)) / np.median(spread)
    else:
        cells = whole.observed[:, :, None]
        features = (
            (cells == np.arange(table.levels)) - (cells >= 0) * part.parameters["background_shares"]
        ).reshape(len(cells), -1)
    return replace(part, row_rate=(RATE_PRIOR[0], 0.0)), (spectral_partition(features, classes, rng), columns)
