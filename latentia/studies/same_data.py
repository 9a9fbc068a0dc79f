"""Refuse to compare fits that explain different things."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from latentia.bicluster.spec import BiclusterSpec
from latentia.core.wording import some
from latentia.data.encoding import Encoded
from latentia.latent.result import LatentFit


def check_latent_fits(fits: Mapping[Any, LatentFit]) -> None:
    """The fits must have the same cells and the same weights."""
    (first_name, first), *others = fits.items()
    for name, fit in others:
        pair = f"{first_name!r} and {name!r}"
        check_same_codes(pair, first.unsplit_data, fit.unsplit_data)
        frequencies = fit.frequencies[fit.data.rows.get_indexer(first.data.rows)]
        same_kind = (first.sampling_weights is None) == (fit.sampling_weights is None)
        if not (same_kind and np.allclose(first.frequencies, frequencies, rtol=1e-12, atol=0)):
            raise ValueError(f"{pair} were fitted to different data: their weights differ.")
        if not _same_units(first, fit):
            raise ValueError(f"{pair} were fitted with different strata or clusters.")


def _same_units(first: LatentFit, second: LatentFit) -> bool:
    if first.units is None or second.units is None:
        return first.units is second.units
    rows = second.data.rows.get_indexer(first.data.rows)
    return not _differ(first.units.as_columns(), second.units.as_columns()[rows]).any()


def check_same_codes(pair: str, first: Encoded, second: Encoded) -> None:
    """The order of the rows and columns does not matter, and neither do the names of the levels."""
    rows, columns = _places(pair, (first.rows, first.columns), (second.rows, second.columns))
    ours, theirs = first.encoding, second.encoding.take(columns)
    differ = (ours.n_levels != theirs.n_levels) | _differ(first.codes, second.codes[np.ix_(rows, columns)])
    if (other_kind := ours.is_unbinned != theirs.is_unbinned).any() or (
        other_kind := ours.is_unbinned & (np.array(ours.kinds) != np.array(theirs.kinds))
    ).any():
        raise ValueError(
            f"{pair} take {some(first.columns[other_kind])} as different kinds of data. Densities, and probabilities "
            "of counts or of bins, cannot be compared."
        )
    if first.values is not None:
        same = np.isclose(first.cells, second.cells[np.ix_(rows, columns)], rtol=1e-9, atol=0, equal_nan=True)
        differ = np.where(ours.is_unbinned, ~same.all(axis=0), differ)
    if not differ.any():
        return
    rebinned = (ours.measured != theirs.measured) | (ours.binned & (ours.n_levels != theirs.n_levels))
    if rebinned.any():
        raise ValueError(
            f"{pair} use different binnings of {some(first.columns[rebinned])}. Coarser bins are always easier "
            "to predict, so their scores cannot be compared. To see what the levels change, use lt.sensitivity."
        )
    raise ValueError(
        f"{pair} were fitted to different data, or different binnings: the cells of "
        f"{some(first.columns[differ])} differ."
    )


def check_bicluster_models(models: Mapping[Any, BiclusterSpec]) -> None:
    """The models must explain the same cells, and treat their backgrounds alike."""
    (first_name, first), *others = models.items()
    for name, model in others:
        pair = f"{first_name!r} and {name!r}"
        if first.likelihood.measured != model.likelihood.measured:
            raise ValueError(
                f"Of {pair}, one explains measurements and the other their bins: different data."
            )
        if first.likelihood.joint != model.likelihood.joint:
            raise ValueError(
                f"Of {pair}, one takes its background as known and the other does not, which would decide the "
                "comparison. Compare joint models with each other, such as fit_biclusters(biclusters=1)."
            )
        ours, theirs = first.table, model.table
        rows, columns = _places(pair, ours.axes, theirs.axes)
        values = ours.to_numpy(), theirs.to_numpy()[np.ix_(rows, columns)]
        if first.likelihood.measured:
            differ = ~np.isclose(*values, equal_nan=True).all(axis=0)
        else:
            differ = (values[0] != values[1]).any(axis=0)
        if differ.any():
            raise ValueError(
                f"{pair} were fitted to different data, or to different binnings or scales of it: the cells of "
                f"{some(ours.columns[differ])} differ."
            )


def _places(pair: str, axes: Sequence[pd.Index], other_axes: Sequence[pd.Index]) -> list[np.ndarray]:
    for axis, ours, theirs in zip(("rows", "columns"), axes, other_axes, strict=True):
        if len(odd := ours.symmetric_difference(theirs, sort=False)):
            raise ValueError(f"{pair} were fitted to different data: only one has the {axis} {some(odd)}.")
    return list(map(pd.Index.get_indexer, other_axes, axes))


def _differ(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The columns that do not group the rows alike."""
    differ = (first != second).any(axis=0)
    for column in np.flatnonzero(differ):
        pairs = np.unique(np.column_stack([first[:, column], second[:, column]]), axis=0)
        renamed = all(len(set(side)) == len(pairs) for side in pairs.T)
        differ[column] = not renamed or ((pairs[:, 0] < 0) != (pairs[:, 1] < 0)).any()
    return differ
