"""New rows on another scale than the fitted table, such as raw values given to a fit of logs."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from latentia.bicluster.correlated.numbers import Numbers
from latentia.core.caller import warn_caller
from latentia.core.wording import some
from latentia.data.encoding import Encoding


def without_wild_rows(chances: pd.DataFrame, is_wild: np.ndarray) -> pd.DataFrame:
    """Such a row gets no bicluster, and a warning names it."""
    if not is_wild.any():
        return chances
    warn_caller(
        f"These rows are on another scale than the table that was fitted, so they get no bicluster: "
        f"{some(chances.index[is_wild])}. Transform them as you did that table."
    )
    return chances.mul(~is_wild, axis=0)


def far_outside(table: Any, encoding: Encoding, fitted: Any) -> np.ndarray:
    """Which rows have most of their cells outside their columns' `fitted` range, by more than its width.

    Bins and ranks would take such cells for the highest or the lowest of the fit.
    """
    if sparse.issparse(fitted):
        low, high = fitted.nanmin(axis=0).toarray().ravel(), fitted.nanmax(axis=0).toarray().ravel()
    else:
        low, high = np.fmin.reduce(fitted), np.fmax.reduce(fitted)
    return np.concatenate(
        [
            2 * ((block < 2 * low - high) | (block > 2 * high - low)).sum(axis=1)
            > (~np.isnan(block)).sum(axis=1)
            for _, block in Numbers.read(table, encoding).blocks()
        ]
    )
