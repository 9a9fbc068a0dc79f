"""Tables like a fit's own, drawn from its estimate or its posterior, and what the draws say of its profiles."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from latentia.core.limits import check_cells
from latentia.latent.network import Network
from latentia.latent.spec import BayesianFit, whole_counts

if TYPE_CHECKING:
    from latentia.latent.result import LatentFit

MOST_PAIRED_ITEMS, MOST_REPLICATED_CELLS = 40, 200_000_000


def respondents(fit: "LatentFit") -> np.ndarray:
    """The row of the table that each respondent comes from."""
    counts = whole_counts(fit, "A test on replicated tables")
    check_cells(int(counts.sum()), len(fit.data.columns))
    return np.repeat(np.arange(len(counts)), counts.astype(np.int64))


def replicate(
    fit: "LatentFit", tables: Mapping[Any, np.ndarray], rows: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Codes for these rows, missing where theirs are. Covariates count only with the fit's own tables."""
    design = fit.covariates.design[rows] if fit.covariates and tables is fit.tables else None
    drawn = Network(fit.structure, fit.data.columns, tables, fit.logit).draw(len(rows), design, rng)
    codes = np.column_stack([drawn[item] for item in fit.data.columns]).astype(np.int8)
    return np.where(fit.data.codes[rows] < 0, np.int8(-1), codes)


def drawn_tables(fit: "LatentFit", idata: xr.DataTree, count: int) -> list[dict[Any, np.ndarray]]:
    """The tables of up to `count` evenly spaced draws."""
    bayes, arrays = BayesianFit(fit), {}
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
        raise TypeError(f"idata must be what fit.sample() returned; got {type(idata).__name__}.")
    posterior = idata["posterior"].to_dataset()
    total = posterior.sizes["chain"] * posterior.sizes["draw"]
    chosen = np.unique(np.arange(count) * total // count)
    for node, name, shape in zip(bayes.nodes, bayes.names.table, bayes.flat.shapes, strict=True):
        if shape[-1] == 1:
            arrays[node] = np.ones((len(chosen), *shape))
        elif name not in posterior or posterior[name].shape[2:] != shape:
            raise ValueError(f"idata does not come from this fit: it has no {name!r} of shape {shape}.")
        else:
            arrays[node] = posterior[name].to_numpy().reshape(total, *shape)[chosen]
    return [{node: array[draw] for node, array in arrays.items()} for draw in range(len(chosen))]


def profile_draws(fit: "LatentFit", idata: xr.DataTree, latent: Any) -> np.ndarray:
    """Draws x the levels of all items x the latent's states."""
    tables = drawn_tables(fit, idata, 400)
    return np.array([Network(fit.structure, fit.data.columns, own).profiles(latent) for own in tables])


def pair_dependence(
    fit: "LatentFit", idata: xr.DataTree, rng: np.random.Generator
) -> tuple[pd.Series, np.ndarray]:
    """Cramér's V for pairs of the most telling items: in the data, and in replicates x pairs."""
    rows, levels = respondents(fit), fit.data.encoding.n_levels
    ranked = fit.data.columns.get_indexer(fit.defining_items().index)
    items = np.sort(ranked[levels[ranked] > 1][:MOST_PAIRED_ITEMS])
    pairs = [(a, b) for a in items for b in items if a < b]

    def dependence(codes: np.ndarray) -> list[float]:
        shifted = np.asfortranarray(codes, dtype=np.int64) + 1
        return [_cramers_v(shifted[:, a], shifted[:, b], levels[a] + 1, levels[b] + 1) for a, b in pairs]

    count = int(
        np.clip(MOST_REPLICATED_CELLS // ((len(rows) + 5000) * max(len(pairs), len(levels))), 40, 200)
    )
    replicates = [dependence(replicate(fit, tables, rows, rng)) for tables in drawn_tables(fit, idata, count)]
    names = pd.Index([(fit.data.columns[a], fit.data.columns[b]) for a, b in pairs], tupleize_cols=False)
    return pd.Series(dependence(fit.data.codes[rows]), names, dtype=float), np.array(replicates)


def _cramers_v(first: np.ndarray, second: np.ndarray, height: int, width: int) -> float:
    """The codes start at 1, and 0 is missing."""
    counts = np.bincount(first * width + second, minlength=height * width).reshape(height, width)[1:, 1:]
    if not counts.any():
        return 0.0
    margins = np.outer(counts.sum(axis=1), counts.sum(axis=0))
    return float(np.sqrt(max((counts**2 / np.maximum(margins, 1)).sum() - 1, 0) / (min(counts.shape) - 1)))
