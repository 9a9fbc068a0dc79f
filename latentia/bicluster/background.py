"""Fix the background against which several biclusters are sampled."""

from dataclasses import replace

import numpy as np

from latentia.bicluster.chain.joint import JointTarget, joint_rows_log_ratio, place_all
from latentia.bicluster.joint_chains import Labels, Search
from latentia.bicluster.kernels.joint_state import empty_joint_state
from latentia.bicluster.likelihoods.levels import level_totals
from latentia.bicluster.parameters import level_shares
from latentia.bicluster.partitions import is_structured, row_sample, spectral_partition
from latentia.bicluster.table import RATE_PRIOR, BiclusterTable, Part
from latentia.data.class_scale import ClassScale

PRIOR_CELLS = 5  # the weight of a whole column's distribution in an estimate of its background
CLASS_NOISE = 0.7  # the share of a typical column's variance that is taken to lie within classes
WIDE = 50


def joint_target(part: Part, overlap: bool) -> tuple[JointTarget, float]:
    """The posterior, and the log density with no bicluster."""
    alone, null_log_density = part.target()
    return JointTarget(alone.cells, alone.row_prior, alone.column_prior, not overlap), null_log_density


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
        return _at_likeliest_purity(replace(whole, kind="joint_levels", parameters=parameters), rows, columns)
    rest &= ~np.isnan(whole.observed)
    weight = rest.sum(axis=0) + PRIOR_CELLS
    mean = np.where(rest, whole.observed, 0).sum(axis=0) / weight
    # Ties shrink the scores' spread, but not the noise that they hide.
    tied = 1 - np.nanmean(whole.observed**2, axis=0)
    variance = (np.where(rest, (whole.observed - mean) ** 2, 0).sum(axis=0) + PRIOR_CELLS) / weight + tied
    return replace(
        whole, kind="joint_normal", parameters={**whole.parameters, "sigma": np.sqrt(variance), "mean": mean}
    )


def _at_likeliest_purity(part: Part, rows: np.ndarray, columns: np.ndarray) -> Part:
    def log_ratio(candidate: Part) -> float:
        target, _ = joint_target(candidate, overlap=True)
        state = empty_joint_state(target.cells, len(rows), np.random.default_rng(0))
        place_all(target, state, rows, columns)
        return joint_rows_log_ratio(target, state)

    return max(map(part.at_purity, part.purities), key=log_ratio) if rows.any() else part


def without_background(
    table: BiclusterTable, whole: Part, classes: int | None
) -> tuple[Part, Labels, Search]:
    """The model in which every row has a bicluster, the labels to start from, and a way to other starts."""
    (n, m), sample = whole.observed.shape, row_sample(len(whole.rows))
    part = on_background(table, whole, np.zeros((1, n), dtype=bool), np.zeros((1, m), dtype=bool), False)
    if table.kind == "normal":
        values = table.values[np.ix_(whole.rows, whole.columns)]
        scale = ClassScale.of(table.data.encoding.take(whole.columns), values)
        # A row's overall level is a nuisance, such as an array's brightness, unless nothing else is there.
        if m >= WIDE and is_structured(scale.levelled().transform(values[sample])):
            scale = scale.levelled()
        parameters = {**part.parameters, "sigma": np.full(m, np.sqrt(CLASS_NOISE)), "mean": np.zeros(m)}
        part = replace(
            part, observed=np.ascontiguousarray(scale.transform(values)), parameters=parameters, scale=scale
        )
        features = np.nan_to_num(part.observed[sample])
    else:
        cells = whole.observed[sample, :, None]
        centred = (cells == np.arange(table.levels)) - (cells >= 0) * part.parameters["background_shares"]
        features = centred.reshape(len(cells), -1)

    def cut(points: np.ndarray, count: int | None) -> Labels:
        placed = spectral_partition(points, count)
        rows = np.zeros((len(placed), n), dtype=bool)
        rows[:, sample] = placed  # the first sweep places the other rows of a tall table
        return rows, np.ones((len(rows), m), dtype=bool)

    def cut_resampled_columns(rng: np.random.Generator) -> Labels:
        return cut(features[:, rng.integers(features.shape[1], size=features.shape[1])], len(start[0]))

    start = cut(features, classes and min(classes, len(features)))
    return replace(part, row_rate=(RATE_PRIOR[0], 0.0)), start, cut_resampled_columns
