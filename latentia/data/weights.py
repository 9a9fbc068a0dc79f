"""How much each row counts: as so many respondents, by a sampling weight, or not at all."""

from typing import Any

import numpy as np
import pandas as pd

from latentia.core.wording import Argument, input_error, some
from latentia.data.encoding import Encoded
from latentia.data.respondents import by_row

# Raising the count, or lowering the share, lets more population weights pass as counts; the reverse refuses
# more frequency tables that were summed over a column.
RARE_COUNT, RARE_SHARE = 5, 0.05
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


def are_whole(weights: np.ndarray) -> bool:
    return np.allclose(weights, weights.round(), rtol=0, atol=1e-6)


def are_counts(weights: np.ndarray, patterns: np.ndarray, repeats: np.ndarray) -> bool:
    """Whether `weights` are a frequency table's counts, and not sampling weights. Raises if that is in doubt.

    Counts are whole numbers, and a table of them lists every pattern equally often, but for the patterns
    that nobody gave. Where some counts are 0, others are small. So large weights on rows that come unevenly,
    as respondents do, are not counts.

    `patterns` holds the distinct rows, and `repeats` says how often each is listed.
    """
    listed = weights[weights > 0]
    if are_whole(listed):
        if (listed <= RARE_COUNT).mean() >= RARE_SHARE or _is_tabulated(patterns, repeats):
            return True
        raise input_error(
            f"weights count respondents, but these would make {listed.sum():,.0f} of {len(listed):,} rows, and "
            "do not look like a frequency table's counts: the rows do not list each pattern of answers once, "
            "and hardly any is rare. If each row is one respondent, pass them as ",
            Argument("sampling_weights"),
            ". If they are counts, add up those of equal rows and list the absent patterns with a count of 0, or "
            "repeat each row by its count.",
        )
    if listed.sum() < 2 or _is_tabulated(patterns, repeats):
        raise input_error(
            f"weights count respondents, but are fractions that add up to {listed.sum():.6g}. If they are "
            "shares or weighted totals of patterns, scale them to the size of the sample and round them. If "
            "each row is one respondent, pass them as ",
            Argument("sampling_weights"),
            ".",
        )
    return False


def _is_tabulated(patterns: np.ndarray, repeats: np.ndarray) -> bool:
    """Whether all patterns are listed equally often, and are too many for respondents to do that by chance."""
    if repeats.min() < repeats.max():
        return False
    shares = [np.unique(column, return_counts=True)[1] / len(patterns) for column in patterns.T]
    log_cells = np.log([len(share) for share in shares]).sum()
    chance_of_match = np.exp(np.log([share @ share for share in shares]).sum())
    expected_repeats = len(patterns) * (len(patterns) - 1) / 2 * chance_of_match
    return bool(np.isclose(log_cells, np.log(len(patterns))) or expected_repeats >= SURE_REPEATS)
