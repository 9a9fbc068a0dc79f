"""Write a result into an AnnData, in forms that `write_h5ad` and scanpy accept."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from latentia.core.wording import some
from latentia.data.encoding import Encoded
from latentia.data.table import as_table, is_anndata

CORNER = 300  # rows and columns that are compared to tell the sides of a square table


def annotate(
    adata: Any,
    key: str,
    groupings: Mapping[str, tuple[pd.Series, pd.DataFrame]],
    by_column: Mapping[str, pd.DataFrame],
    data: Encoded | None = None,
) -> None:
    """Store each grouping's labels and membership, and each frame over the columns, under `key` plus its suffix.

    A result of the transposed table goes the other way round: its rows into `var` and `varm`, its columns into `obsm`.
    Where the names fit both ways round, the fitted `data` decide.
    """
    if not is_anndata(adata):
        raise TypeError(
            f"annotate writes into an AnnData, not a {type(adata).__name__}. For a DataFrame, take the result's "
            ".labels and .membership."
        )
    if not isinstance(key, str) or not key or "/" in key:
        raise ValueError(f"key must be a name without a slash, such as 'latentia'; got {key!r}.")
    rows = groupings[""][0].index
    sides = [("obs", "var"), ("var", "obs")]
    if data is not None and _is_transposed(adata, data):
        sides.reverse()
    for side, other in sides:
        if (places := _places(rows, names := getattr(adata, side).index)) is not None:
            other_names = getattr(adata, other).index
            break
    else:
        raise ValueError(
            f"The result's {len(rows):,} rows ({some(rows, 3)}) are not among the AnnData's {adata.n_obs:,} "
            f"obs_names ({some(adata.obs_names, 3)}). To label other rows, use predict."
        )
    frames = {
        suffix: _at(frame, at, other_names)
        for suffix, frame in by_column.items()
        if (at := _places(frame.index, other_names)) is not None
    }
    for suffix, (labels, membership) in groupings.items():
        texts = labels.astype(str)
        groups = pd.Index([*map(str, membership.columns), *texts.dropna().unique()], dtype=object).unique()
        codes = np.where(places < 0, -1, groups.get_indexer(texts)[places])
        getattr(adata, side)[key + _as_key(suffix)] = pd.Categorical.from_codes(codes, groups)
        getattr(adata, f"{side}m")[key + _as_key(suffix)] = _at(membership, places, names)
    for suffix in ("", "_effect"):  # an earlier result's would pass for this one's
        getattr(adata, f"{other}m").pop(key + suffix, None)
    for suffix, frame in frames.items():
        getattr(adata, f"{other}m")[key + suffix] = frame


def _is_transposed(adata: Any, data: Encoded) -> bool:
    """Default names, "0" and up, are found on both sides. In a square table they fit both equally well."""
    names = adata.obs_names, adata.var_names
    straight, turned = (sum(map(_overlap, (data.rows, data.columns), pair)) for pair in (names, names[::-1]))
    rows, columns = (
        (_places(own, adata.obs_names) for own in (data.rows, data.columns))
        if straight == turned
        else (None, None)
    )
    if rows is None or columns is None or adata.n_obs != adata.n_vars:
        return turned > straight
    corner = np.flatnonzero((rows >= 0) & (columns >= 0))[:CORNER]
    cells = np.hstack(
        [block.T for _, block in as_table(adata, data.encoding.layer).take(corner, corner).blocks()]
    )
    codes = pd.DataFrame(data.codes[np.ix_(rows[corner], columns[corner])]).replace(-1, np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        straight, turned = (codes.corrwith(pd.DataFrame(own)).fillna(0).mean() for own in (cells, cells.T))
    return bool(turned > straight)


def _places(fitted: pd.Index, names: pd.Index) -> np.ndarray | None:
    """For each name, its position among the fitted labels or -1; None if they share none."""
    if fitted.equals(pd.RangeIndex(len(fitted))):
        return np.arange(len(names)) if len(fitted) == len(names) else None
    places = fitted.astype(str).get_indexer(names)
    if (repeated := names.duplicated() & (places >= 0)).any():
        raise ValueError(
            f"The AnnData repeats the names {some(names[repeated].unique())}, so it is unclear which were fitted. "
            "Call its obs_names_make_unique() and var_names_make_unique() before the analysis."
        )
    return places if (places >= 0).any() else None


def _overlap(fitted: pd.Index, names: pd.Index) -> float:
    """The Jaccard index of the two sets of names."""
    shared = names.isin(fitted.to_flat_index().astype(str)).sum()
    return float(shared / max(len(fitted) + len(names) - shared, 1))


def _at(frame: pd.DataFrame, places: np.ndarray, names: pd.Index) -> pd.DataFrame:
    values = np.where(places[:, None] < 0, np.nan, frame.to_numpy(float)[places])
    return pd.DataFrame(values, names, pd.Index(map(_as_key, frame.columns), dtype=object))


def _as_key(label: Any) -> str:
    """HDF5 takes only text for a name, and reads a slash as a folder."""
    return str(label).replace("/", "_")
