"""Cut measurements into levels. Cuts fall between distinct values, so equal values share a level."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pandas as pd

from latentia.core.checks import check_choice, check_count
from latentia.core.limits import MAX_LEVELS, check_cells
from latentia.data.items import item_columns
from latentia.data.missing_codes import FarCodes
from latentia.data.table import as_missing, as_table, in_layer

Method = Literal["quantile", "width", "kmeans"]


def discretize(
    table: Any,
    levels: int = 3,
    method: Method = "quantile",
    *,
    axis: Literal[0, 1] = 0,
    missing: Any = None,
    layer: str | None = None,
    kind: Literal["measurements"] | None = None,
) -> pd.DataFrame:
    """Replace each measurement by the number of its bin, from 0.

    Parameters
    ----------
    table : DataFrame, 2-D array, DataArray, sparse matrix or AnnData
    layer : str, optional
        The layer of an AnnData to take in place of its X.
    levels : int
        Bins per column. A column with many ties may fill fewer.
    method : {"quantile", "width", "kmeans"}
        Bins of equal frequency, of equal width, or of least variance.
    axis : {0, 1}
        0 cuts each column by itself, 1 each row.
    missing : value or list, optional
        Values that stand for a missing cell, such as -1.
    kind : "measurements", optional
        Cut every column of numbers, even if it looks like an id or has a far value such as 99.

    Returns
    -------
    DataFrame
        Codes under the table's labels: int8, or float32 with NaN where cells are missing.
        An id column is left out.

    Examples
    --------
    >>> import latentia as lt
    >>> lt.discretize([[0.1], [0.1], [0.7], [2.5]], levels=2)[0].tolist()
    [0, 0, 1, 1]
    """
    table = in_layer(table, layer)
    if axis not in (0, 1):
        raise ValueError(f"axis must be 0 (cut each column) or 1 (cut each row); got {axis!r}.")
    missing = as_missing(missing)
    source, far = as_table(table), FarCodes()
    check_cells(*source.shape)
    numbers = source.columns[source.numeric]
    kinds = {} if kind is None else dict.fromkeys(numbers, check_choice("kind", kind, "measurements"))
    source = item_columns(source, missing, kinds)
    for positions, block in source.blocks(missing=missing) if kind is None else ():
        far.add(np.sort(block, axis=1), positions)
    far.check(source, np.ones(len(source.columns), dtype=bool), missing)
    source = source if axis == 0 else source.transpose()
    codes = np.empty(source.shape, dtype=np.int8)
    for positions, block in source.blocks(missing=missing):
        codes[:, positions] = assign_bins(block, bin_edges(block, levels, method)).T
    values = codes if codes.min() >= 0 else np.where(codes < 0, np.float32("nan"), codes)
    frame = pd.DataFrame(values, index=source.rows, columns=source.columns)
    return frame if axis == 0 else frame.T


def bin_edges(block: np.ndarray, levels: int, method: Method = "quantile") -> np.ndarray:
    """The `levels - 1` rising cuts of each line of `block`. Cuts that a line has no use for are infinite."""
    levels = check_count("levels", levels, 2, MAX_LEVELS)
    return _METHODS[check_choice("method", method, *_METHODS)](np.sort(block, axis=1), levels)


def assign_bins(block: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For each value, the number of its line's cuts that it exceeds; -1 where it is missing."""
    codes = -np.isnan(block).astype(np.int8)
    for edge in edges.T:
        codes += block > edge[:, None]
    return codes


def _quantile_edges(ordered: np.ndarray, levels: int) -> np.ndarray:
    """Each cut takes the gap nearest to an equal share of what the earlier cuts left."""
    lines, last = np.arange(len(ordered)), ordered.shape[1] - 1
    count = (~np.isnan(ordered)).sum(axis=1)
    taken = np.zeros(len(ordered), dtype=np.int64)
    edges = np.full((len(ordered), levels - 1), np.inf)
    for cut in range(levels - 1):
        target = taken + (count - taken) / (levels - cut)
        value = ordered[lines, np.minimum(target.astype(np.int64), last), None]
        below, through = (ordered < value).sum(axis=1), (ordered <= value).sum(axis=1)
        use_below = (below > taken) & ((target - below <= through - target) | (through >= count))
        taken = np.where(use_below, below, np.maximum(through, taken))
        lower, upper = ordered[lines, taken - 1], ordered[lines, np.minimum(taken, last)]
        middle = lower / 2 + upper / 2
        edges[:, cut] = np.where(taken < count, np.where(middle < upper, middle, lower), np.inf)
    return edges


def _width_edges(ordered: np.ndarray, levels: int) -> np.ndarray:
    least, most = ordered[:, :1], np.fmax.reduce(ordered, axis=1, keepdims=True)
    return np.where(most > least, least + (most - least) * np.arange(1, levels) / levels, np.inf)


def _kmeans_edges(ordered: np.ndarray, levels: int) -> np.ndarray:
    """Lloyd's iteration from both other kinds of bins; each line keeps the better outcome."""
    starts = [_quantile_edges(ordered, levels), _width_edges(ordered, levels)]
    (first, first_fit), (second, second_fit) = (_lloyd(ordered, edges) for edges in starts)
    return np.where((first_fit >= second_fit)[:, None], first, second)


def _lloyd(ordered: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The settled cuts, and the sum of squares that their bins explain."""
    n_lines, n_bins = len(ordered), edges.shape[1] + 1
    first_bin = np.arange(n_lines)[:, None] * n_bins
    seen = ~np.isnan(ordered)
    for _ in range(300):
        bins = (first_bin + assign_bins(ordered, edges))[seen]
        sizes = np.bincount(bins, minlength=n_lines * n_bins).reshape(n_lines, n_bins)
        sums = np.bincount(bins, ordered[seen], n_lines * n_bins).reshape(n_lines, n_bins)
        centres = np.where(sizes > 0, sums / np.maximum(sizes, 1), np.inf)
        explained = (sums**2 / np.maximum(sizes, 1)).sum(axis=1)
        centres.sort(axis=1)
        previous, edges = edges, centres[:, :-1] / 2 + centres[:, 1:] / 2
        if np.array_equal(previous, edges):
            break
    return edges, explained


_METHODS: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "quantile": _quantile_edges,
    "width": _width_edges,
    "kmeans": _kmeans_edges,
}
