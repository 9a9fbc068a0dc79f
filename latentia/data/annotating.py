"""Write a result into an AnnData, in forms that `write_h5ad` and scanpy accept."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from latentia.core.wording import some
from latentia.data.table import is_anndata


def annotate(
    adata: Any,
    key: str,
    groupings: Mapping[str, tuple[pd.Series, pd.DataFrame]],
    by_column: Mapping[str, pd.DataFrame],
) -> None:
    """Store each grouping's labels and membership, and each frame over the columns, under `key` plus its suffix.

    A result of the transposed table goes the other way round: its rows into `var` and `varm`, its columns into `obsm`.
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
    for frame in list(by_column.values())[:1]:  # default names, "0" and up, are found on both sides
        sides.sort(
            key=lambda pair: -sum(map(_overlap, (rows, frame.index), (getattr(adata, s).index for s in pair)))
        )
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
