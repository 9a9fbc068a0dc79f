"""Read counts, whose rows differ in depth."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from latentia.core.checks import check_positive
from latentia.core.wording import some
from latentia.data.items import item_columns
from latentia.data.table import as_table, in_layer, lacks_labels


def normalize_counts(table: Any, depth: float | None = None, *, layer: str | None = None) -> Any:
    """Scale each row to one total, and take log(1 + count).

    Parameters
    ----------
    table : DataFrame, 2-D array, DataArray, sparse matrix or AnnData
        Samples or cells in the rows, and genes in the columns. Missing cells stay missing, and count towards
        their row's total at their column's usual share.
    depth : float, optional
        The total. By default, the median of the rows' totals.
    layer : str, optional
        The layer of an AnnData that holds the counts, if X does not. The logs go into the copy's X.

    Returns
    -------
    Of the same kind as `table`. A sparse table stays sparse, and an AnnData is copied.

    Examples
    --------
    >>> import latentia as lt, numpy as np
    >>> np.expm1(lt.normalize_counts(np.array([[1, 3], [10, 30]]), depth=8)).round()
    array([[2., 6.],
           [2., 6.]])
    """
    source = item_columns(as_table(in_layer(table, layer)))
    if not source.numeric.all():
        raise ValueError(f"These columns do not hold counts: {some(source.columns[~source.numeric])}.")
    is_sparse = sparse.issparse(source.values)
    counts = (
        sparse.csr_array(source.values, dtype=float)
        if is_sparse
        else source.values.to_numpy(float, na_value=np.nan)
    )
    cells = stored(counts)
    if (cells < 0).any() or np.isinf(cells).any():
        raise ValueError(
            "Counts are never negative or infinite, but this table has such cells. Is it on a log scale?"
        )
    if depth is not None:
        check_positive("depth", depth)
    totals = whole_totals(counts, column_shares(counts))
    logs = log_at_depth(counts, totals, depth or typical_depth(totals))
    if hasattr(table, "obs_names"):
        table = table.to_memory(copy=True)
        table.X = logs
        return table
    if isinstance(table, xr.DataArray):
        return table.copy(data=logs)
    if is_sparse:
        return type(table)(logs)
    return logs if lacks_labels(table) else pd.DataFrame(logs, source.rows, source.columns)


def stored(values: Any) -> np.ndarray:
    """The cells of an array, or those that a sparse matrix stores."""
    return values.data if sparse.issparse(values) else values


def row_totals(counts: Any) -> np.ndarray:
    return _filled(counts).sum(axis=1)


def column_shares(counts: Any) -> np.ndarray:
    """Each column's mean count, as a share of the sum of those."""
    means = _filled(counts).sum(axis=0)
    means = means / (counts.shape[0] - _gaps(counts).sum(axis=0)).clip(1)
    return means / (means.sum() or 1)


def whole_totals(counts: Any, shares: np.ndarray) -> np.ndarray:
    """The rows' totals, had their missing cells held their columns' `shares`."""
    return row_totals(counts) / (1 - _gaps(counts) @ shares).clip(1e-9)


def _filled(counts: Any) -> Any:
    if not np.isnan(stored(counts)).any():
        return counts
    if not sparse.issparse(counts):
        return np.nan_to_num(counts)
    return sparse.csr_array((np.nan_to_num(counts.data), counts.indices, counts.indptr), counts.shape)


def _gaps(counts: Any) -> Any:
    if not sparse.issparse(counts):
        return np.isnan(counts)
    return sparse.csr_array((np.isnan(counts.data), counts.indices, counts.indptr), counts.shape)


def typical_depth(totals: np.ndarray) -> float:
    return float(np.median(totals[totals > 0])) if totals.any() else 1.0


def log_at_depth(counts: Any, totals: np.ndarray, depth: float) -> Any:
    """Of an array or a CSR array. A row with no count stays 0."""
    factors = depth / np.where(totals > 0, totals, 1)
    if not sparse.issparse(counts):
        return np.log1p(counts * factors[:, None])
    logs = np.log1p(counts.data * factors.repeat(np.diff(counts.indptr)))
    return sparse.csr_array((logs, counts.indices.copy(), counts.indptr.copy()), counts.shape)
