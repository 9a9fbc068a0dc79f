"""Choose the columns worth modelling. Sums run over sorted values, so that row order cannot break a tie."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from latentia.core.checks import check_count
from latentia.core.wording import some
from latentia.data.items import item_columns
from latentia.data.table import Table, as_missing, as_table, in_layer, lacks_labels


def top_variable(table: Any, n: int = 500, *, missing: Any = None, layer: str | None = None) -> pd.Index:
    """The `n` columns of greatest variance, greatest first.

    Parameters
    ----------
    table : DataFrame, 2-D array, DataArray, sparse matrix or AnnData
        Numbers. Take logs of intensities or counts first, or the largest columns will win.
    layer : str, optional
        The layer of an AnnData to take in place of its X.
    n : int
        How many to keep. A table with fewer columns gives them all.
    missing : value or list, optional
        Values that stand for a missing cell. Each variance is over the cells that are present.

    Returns
    -------
    Index
        Column labels (positions, for an array). Ties keep the table's order.

    Examples
    --------
    >>> import latentia as lt
    >>> lt.top_variable({"flat": [1, 1, 1], "wide": [0, 5, 9], "narrow": [1, 2, 1]}, n=2).tolist()
    ['wide', 'narrow']
    """
    table = in_layer(table, layer)
    n, missing = check_count("n", n), as_missing(missing)
    source = item_columns(as_table(table), missing)
    variance = np.full(len(source.columns), np.nan)
    for positions, block in source.blocks(_contenders(source, n, missing), missing):
        variance[positions] = _moments(block)[2]
    return source.columns[_best_first(variance)[:n]]


def select_genes(
    table: Any,
    labels: Any,
    n: int = 40,
    max_correlation: float | None = 0.2,
    *,
    missing: Any = None,
    layer: str | None = None,
) -> pd.Index:
    """Genes that tell known classes apart and do not repeat each other (Hua et al. 2003).

    Takes the gene with the highest Brown-Forsythe statistic for means, drops every gene whose signed Pearson
    correlation with it exceeds `max_correlation`, and repeats. The labels steer the choice, so select inside
    each fold when you measure accuracy.

    Parameters
    ----------
    table : DataFrame, 2-D array, DataArray, sparse matrix or AnnData
        Samples by genes.
    layer : str, optional
        The layer of an AnnData to take in place of its X.
    labels : Series, sequence or one-column DataFrame
        The class of each row. A Series is matched to the table's rows by label where both have labels.
        Rows with no class are not used, and a class counts for a gene if it has two values of it.
    n : int
        How many to choose. Fewer come back if the filter leaves fewer; constant genes are never chosen.
    max_correlation : float or None
        From -1 to 1. None turns the filter off.
    missing : value or list, optional
        Values that stand for a missing cell. A correlation is over the rows that have both genes.

    Returns
    -------
    Index
        Column labels (positions, for an array), in order of selection.

    References
    ----------
    Brown and Forsythe (1974), The small sample behavior of some statistics which test the equality of several
    means, Technometrics 16.

    Examples
    --------
    >>> import latentia as lt
    >>> table, diagnoses = lt.datasets.golub()
    >>> len(lt.select_genes(table, diagnoses, n=5))
    5
    """
    table = in_layer(table, layer)
    n, missing = check_count("n", n), as_missing(missing)
    if max_correlation is not None and not -1 <= max_correlation <= 1:
        raise ValueError(f"max_correlation must be from -1 to 1, or None; got {max_correlation!r}.")
    source = item_columns(as_table(table), missing)
    classes = pd.factorize(labels_by_row(labels, source.rows, lacks_labels(table)), sort=True)[0]
    if np.count_nonzero(np.bincount(classes[classes >= 0]) > 1) < 2:
        raise ValueError("Selecting genes needs at least two classes with at least two rows each.")
    if (classes < 0).any():
        source, classes = source.take(rows=np.flatnonzero(classes >= 0)), classes[classes >= 0]
    score = np.empty(len(source.columns))
    for positions, block in source.blocks(missing=missing):
        score[positions] = brown_forsythe(block, classes)
    ranking = _best_first(score)[: np.count_nonzero(~np.isnan(score))]
    if max_correlation is None:
        return source.columns[ranking[:n]]
    return source.columns[_uncorrelated(source, ranking, n, max_correlation, missing)]


def brown_forsythe(block: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each line, sum n_k (mean_k - mean)^2 / sum (1 - n_k / n) s_k^2; NaN if it compares nothing."""
    block = block - np.fmin.reduce(block, axis=1, keepdims=True)
    size, mean, variance = np.stack([_moments(block[:, classes == k]) for k in np.unique(classes)], axis=1)
    size, mean, variance = (np.where(size > 1, moment, 0.0) for moment in (size, mean, variance))
    with np.errstate(divide="ignore", invalid="ignore"):
        share = size / size.sum(axis=0)
        between = (size * (mean - (share * mean).sum(axis=0)) ** 2).sum(axis=0)
        return between / ((1 - share) * variance).sum(axis=0)


def _moments(block: np.ndarray) -> np.ndarray:
    """The count, mean and sample variance of each line's values."""
    ordered = np.sort(block, axis=1)
    absent = np.isnan(ordered)
    size = ordered.shape[1] - absent.sum(axis=1)
    least = ordered[:, 0].copy()
    ordered -= least[:, None]  # makes the variance of a constant exactly zero
    ordered[absent] = 0
    mean = ordered.sum(axis=1) / np.maximum(size, 1)
    ordered -= mean[:, None]
    ordered[absent] = 0
    variance = np.square(ordered, out=ordered).sum(axis=1) / np.where(size > 1, size - 1, np.nan)
    return np.stack([size, least + mean, variance])


def _best_first(score: np.ndarray) -> np.ndarray:
    return np.argsort(-score, kind="stable")


def _contenders(source: Table, n: int, missing: tuple[Any, ...]) -> np.ndarray:
    """Positions that may be among the top `n`. A sparse matrix rules the rest out from its stored cells."""
    n_rows, n_columns = source.shape
    if not sparse.issparse(source.values) or missing or n >= n_columns or n_rows < 2:
        return np.arange(n_columns)
    values = source.values.astype(float)
    squares = values.multiply(values).sum(axis=0)
    spread, slack = squares - values.sum(axis=0) ** 2 / n_rows, 1e-6 * squares
    bar = np.sort(np.nan_to_num(spread - slack, nan=-np.inf))[-n]
    return np.flatnonzero(~(spread + slack < bar))


def labels_by_row(labels: Any, rows: pd.Index, by_position: bool) -> pd.Series:
    """Known classes in the order of `rows`: matched by label where both have labels, or else by position."""
    if isinstance(labels, pd.DataFrame) and labels.shape[1] == 1:
        labels = labels.iloc[:, 0]
    if np.ndim(labels) != 1:
        raise ValueError(f"labels must hold one class for each row; got shape {np.shape(labels)}.")
    if isinstance(labels, pd.Series) and not by_position:
        known = rows.isin(labels.index)
        if known.all() and labels.index.is_unique:
            labels = labels.reindex(rows)
        elif not any(index.equals(pd.RangeIndex(len(index))) for index in (rows, labels.index)):
            problem = "repeat a row's name" if known.all() else f"lack the rows {some(rows[~known])}"
            raise ValueError(f"The labels {problem}. To match them by position, pass labels.to_numpy().")
    if len(labels) != len(rows):
        raise ValueError(
            f"There are {len(labels):,} labels for {len(rows):,} rows. Samples must be rows: if they are "
            "columns, pass table.T."
        )
    return pd.Series(labels).set_axis(rows)


def _uncorrelated(
    source: Table, ranking: np.ndarray, n: int, most: float, missing: tuple[Any, ...]
) -> list[int]:
    """Walk down the ranking, taking each gene that no gene already taken rules out."""
    chosen: dict[int, np.ndarray] = {}
    most += 1e-9  # a correlation that equals the limit stays within it, whatever the rounding
    for positions, block in source.blocks(ranking, missing):
        block -= np.nanmean(block, axis=1, keepdims=True)
        present, block = (~np.isnan(block)).astype(float), np.nan_to_num(block)
        lines = np.stack([present, block, block**2], axis=1)
        allowed = np.ones(len(block), dtype=bool)
        for gene in chosen.values():
            allowed &= ~(_correlation(lines, gene) > most)
        while allowed.any():
            best = int(allowed.argmax())
            gene = chosen[positions[best]] = lines[best].copy()
            if len(chosen) == n:
                return list(chosen)
            allowed &= ~(_correlation(lines, gene) > most)
            allowed[best] = False
    return list(chosen)


def _correlation(lines: np.ndarray, gene: np.ndarray) -> np.ndarray:
    """Pearson's r over the rows that both have, from powers 0, 1 and 2 of the values (zero where missing)."""
    sums = (lines.reshape(-1, gene.shape[1]) @ gene.T).reshape(-1, 9).T
    count, y, yy, x, xy, _, xx, _, _ = sums
    with np.errstate(divide="ignore", invalid="ignore"):
        spread_x, spread_y = xx - x * x / count, yy - y * y / count
        both_vary = (spread_x > 1e-12 * xx) & (spread_y > 1e-12 * yy)
        return np.where(both_vary, (xy - x * y / count) / np.sqrt(spread_x * spread_y), np.nan)
