"""How much each row counts: as so many respondents, by a sampling weight, or not at all; and how it was sampled."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from latentia.core.wording import Argument, input_error, some
from latentia.data.encoding import Encoded
from latentia.data.respondents import by_row, take_columns

SMALL_COUNT = 3  # More lets rounded survey weights pass as counts; less refuses more tables of rare patterns.
SURE_REPEATS = 5  # Where this many pairs of equal rows are expected, fewer than 1 sample in 100 has none.


def has_answer(data: Encoded) -> np.ndarray:
    """Which rows are respondents. A column with one value, such as the survey's year, is no answer."""
    varies = data.encoding.n_levels > 1
    return (data.codes if varies.all() or not varies.any() else data.codes[:, varies]).max(axis=1) >= 0


def row_frequencies(
    answered: np.ndarray, weights: np.ndarray | None, sampling_weights: np.ndarray | None
) -> np.ndarray:
    """What each row counts for in the likelihood. Sampling weights are scaled to a mean of 1."""
    if sampling_weights is None:
        return answered * (1.0 if weights is None else weights)
    relative = answered * sampling_weights / sampling_weights.max()
    return relative * (np.count_nonzero(relative) / relative.sum())


def check_weights(
    weights: Any, rows: pd.Index, argument: str = "weights", answered: np.ndarray | None = None
) -> np.ndarray | None:
    """One number for each row. A row with no answer needs none, and gets 0."""
    if weights is None:
        return None
    frame = by_row(weights, rows, argument).infer_objects()
    if frame.shape[1] != 1 or frame.dtypes.iloc[0].kind not in "biuf":
        raise ValueError(f"{argument} must be one number for each row.")
    values = frame.iloc[:, 0].to_numpy(float, na_value=np.nan, copy=True)
    if answered is not None:
        values[~answered] = 0
    if not np.isfinite(values).all():
        raise ValueError(f"{argument} are missing or infinite in rows {some(rows[~np.isfinite(values)])}.")
    if (values < 0).any():
        raise ValueError(f"{argument} are negative in rows {some(rows[values < 0])}.")
    if not values.any():
        raise ValueError(f"{argument} are all zero.")
    return values


@dataclass(frozen=True, eq=False)
class Units:
    """Each row's stratum and cluster, numbered from 0. A row with no answer and no label has -1.

    `clusters` is None if the respondents were sampled one by one. No two strata share a cluster's number.
    """

    strata: np.ndarray
    clusters: np.ndarray | None

    def as_columns(self) -> np.ndarray:
        """Rows x 2. Without clusters, the second column is -1."""
        return np.column_stack(
            [self.strata, np.full_like(self.strata, -1) if self.clusters is None else self.clusters]
        )


def take_units(table: Any, items: Any, strata: Any, clusters: Any) -> tuple[Any, Any, Any]:
    """Find the strata and clusters in the `table`, and move them out of `items`, which is what is left of it."""
    strata, stratum_columns = take_columns(table, strata, "strata")
    clusters, cluster_columns = take_columns(table, clusters, "clusters")
    names = stratum_columns + cluster_columns
    return items.drop(columns=names, errors="ignore") if names else items, strata, clusters


def check_units(strata: Any, clusters: Any, rows: pd.Index, counted: np.ndarray) -> Units | None:
    """Number the labels. Clusters of one name in two strata are two clusters, as public surveys list them."""
    if strata is None and clusters is None:
        return None
    outer = np.zeros(len(rows), np.int64) if strata is None else _numbered(strata, rows, "strata", counted)
    inner = np.arange(len(rows)) if clusters is None else _numbered(clusters, rows, "clusters", counted)
    known, nested = (outer >= 0) & (inner >= 0), np.full(len(rows), -1)
    nested[known] = np.unique(outer[known] * len(rows) + inner[known], return_inverse=True)[1]
    if len(np.unique(nested[counted])) <= len(np.unique(outer[counted])):
        raise input_error(
            Argument("strata" if clusters is None else "clusters"),
            f" leaves {'all respondents' if strata is None else 'each stratum'} with one "
            f"{'row' if clusters is None else 'cluster'}, so the sampling error cannot be measured. Strata are "
            "the parts of the population, and clusters are the units that were drawn within each.",
        )
    return Units(np.where(known, outer, -1), None if clusters is None else nested)


def _numbered(labels: Any, rows: pd.Index, argument: str, counted: np.ndarray) -> np.ndarray:
    frame = by_row(labels, rows, argument)
    if frame.shape[1] != 1:
        raise input_error(Argument(argument), " must be one label for each row.")
    numbers = pd.factorize(frame.iloc[:, 0])[0]
    if (lacking := counted & (numbers < 0)).any():
        raise input_error(Argument(argument), f" are missing in rows {some(rows[lacking])}.")
    return numbers


def are_whole(weights: np.ndarray) -> bool:
    return np.allclose(weights, weights.round(), rtol=0, atol=1e-6)


def are_counts(weights: np.ndarray, table: Any, data: Encoded, design: np.ndarray | None) -> bool:
    """Whether `weights` are a frequency table's counts, and not sampling weights. Raises if that is in doubt.

    A frequency table lists its patterns equally often. If they are too sparse to tell it from a list of
    respondents, most were given by one or two. Rows that come unevenly are respondents, unless all count little.
    """
    cells = [data.codes, *([] if design is None else [design])]
    if (measured := np.flatnonzero(data.encoding.measured)).size and not isinstance(table, Encoded):
        cells.append(data.encoding.take(measured).measurements(table)[0])  # binning makes distinct rows equal
    rows = pd.DataFrame(np.hstack(cells)[has_answer(data)])
    repeats, listed = np.bincount(rows.groupby(list(rows), dropna=False).ngroup()), weights[weights > 0]
    is_even = np.ptp(repeats) == 0
    is_tabulated = is_even and _is_dense(rows.drop_duplicates().to_numpy())
    if are_whole(listed):
        if is_tabulated or (np.median(listed) if is_even else listed.mean()) <= SMALL_COUNT:
            return True
        cause = "most patterns are absent though few are rare" if is_even else "equal rows recur"
        raise input_error(
            f"weights count respondents, but these would make {listed.sum():,.0f} of {len(listed):,} rows, and "
            f"{cause}, unlike in a frequency table. If each row is one respondent, pass them as ",
            Argument("sampling_weights"),
            ". If they are counts, ",
            "" if is_even else "add up those of equal rows, or ",
            "repeat each row by its count: table.loc[table.index.repeat(counts)].reset_index(drop=True).",
        )
    if listed.sum() < 2 or is_tabulated:
        raise input_error(
            f"weights count respondents, but are fractions that add up to {listed.sum():.6g}. If they are "
            "shares or weighted totals of patterns, scale them to the size of the sample and round them. If "
            "each row is one respondent, pass them as ",
            Argument("sampling_weights"),
            ".",
        )
    return False


def _is_dense(patterns: np.ndarray) -> bool:
    """Whether so many respondents would have repeated each other: five times, or a tenth of them if they are few."""
    shares = [np.unique(column, return_counts=True)[1] / len(patterns) for column in patterns.T]
    chance_of_match = np.exp(np.log([share @ share for share in shares]).sum())
    expected_repeats = len(patterns) * (len(patterns) - 1) / 2 * chance_of_match
    return bool(expected_repeats >= min(SURE_REPEATS, len(patterns) / 20))
