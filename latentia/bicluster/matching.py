"""Measure how well one set of biclusters matches another."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from latentia.bicluster.result import BiclusterResult
from latentia.core.aligning import best_match
from latentia.core.wording import some


@dataclass(frozen=True)
class Match:
    """Agreement between found and reference biclusters, each measure from 0 to 1.

    Attributes
    ----------
    jaccard : DataFrame
        Found x reference: the cells in both, over the cells in either.
    recovery : float
        The mean over the reference biclusters of their best Jaccard index.
    relevance : float
        The mean over the found biclusters of theirs.
    consensus : float
        The sum over the best one-to-one pairing, divided by the larger count, as in scikit-learn.
    """

    jaccard: pd.DataFrame
    recovery: float
    relevance: float
    consensus: float


def match_biclusters(found: Any, reference: Any) -> Match:
    """Compare biclusters with a truth, or with those of another tool, on the same table.

    Each side is anything with `rows_` and `columns_` (our results, `datasets.planted_biclusters`, scikit-learn's
    models) or a pair of such boolean arrays. Where both carry labels they are
    matched by label, and otherwise by position. Two empty sets match perfectly.

    Examples
    --------
    >>> import latentia as lt
    >>> lt.match_biclusters(([[1, 1, 0]], [[1, 1]]), ([[1, 0, 0]], [[1, 1]])).recovery
    0.5
    """
    (rows, columns), (true_rows, true_columns) = _masks(found), _masks(reference)
    shapes = (rows.shape[1], columns.shape[1]), (true_rows.shape[1], true_columns.shape[1])
    if shapes[0] != shapes[1]:
        raise ValueError(f"The biclusters come from tables of different shapes: {shapes[0]} and {shapes[1]}.")
    if (ours := _labels(found)) and (theirs := _labels(reference)):
        row_order, column_order = (_positions(*pair) for pair in zip(ours, theirs, strict=True))
        true_rows, true_columns = true_rows[:, row_order], true_columns[:, column_order]
    both = (rows @ true_rows.T) * (columns @ true_columns.T)
    cells = rows.sum(axis=1) * columns.sum(axis=1), true_rows.sum(axis=1) * true_columns.sum(axis=1)
    jaccard = both / np.maximum(np.add.outer(*cells) - both, 1)
    frame = pd.DataFrame(jaccard).rename_axis(index="found", columns="reference")
    if not jaccard.size:
        return Match(frame, *[float(jaccard.shape == (0, 0))] * 3)
    wide = jaccard if len(jaccard) <= jaccard.shape[1] else jaccard.T
    paired = wide[np.arange(len(wide)), best_match(wide)].sum() / wide.shape[1]
    return Match(frame, float(jaccard.max(axis=0).mean()), float(jaccard.max(axis=1).mean()), float(paired))


def _masks(biclusters: Any) -> list[np.ndarray]:
    pair = (biclusters.rows_, biclusters.columns_) if hasattr(biclusters, "rows_") else biclusters
    masks = [np.atleast_2d(np.asarray(mask, dtype=float)) for mask in pair]
    are_boolean = all(np.isin(mask, (0, 1)).all() for mask in masks)
    if len(masks) != 2 or len(masks[0]) != len(masks[1]) or not are_boolean:
        raise ValueError("Biclusters are two boolean arrays: biclusters x rows, and biclusters x columns.")
    return masks


def _labels(biclusters: Any) -> tuple[pd.Index, pd.Index] | None:
    if hasattr(biclusters, "table"):
        return biclusters.table.index, biclusters.table.columns
    return (
        (biclusters.data.rows, biclusters.data.columns) if isinstance(biclusters, BiclusterResult) else None
    )


def _positions(ours: pd.Index, theirs: pd.Index) -> np.ndarray:
    positions = theirs.get_indexer(ours)
    if (positions >= 0).all():
        return positions
    if isinstance(ours, pd.RangeIndex) or isinstance(theirs, pd.RangeIndex):
        return np.arange(len(ours))
    raise ValueError(f"The biclusters come from tables with different labels: {some(ours[positions < 0])}.")
