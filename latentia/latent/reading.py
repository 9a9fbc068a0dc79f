"""A fitted latent model in the user's own labels and values."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentia.core.checks import check_count
from latentia.core.limits import check_cells
from latentia.data.encoding import Encoding
from latentia.latent.network import Network, mutual_information

if TYPE_CHECKING:
    from latentia.latent.result import LatentFit


def level_index(encoding: Encoding) -> pd.MultiIndex:
    """Every level of every item, in the order of the codes."""
    names = [name for position in range(len(encoding.columns)) for name in encoding.level_names(position)]
    level_codes, level_values = pd.factorize(pd.Index(names, dtype=object, tupleize_cols=False))
    items = np.repeat(np.arange(len(encoding.columns)), encoding.n_levels)
    return pd.MultiIndex(
        [encoding.columns.to_flat_index(), level_values], [items, level_codes], names=["item", "level"]
    )


def edges(network: Network) -> pd.DataFrame:
    arrows = [
        (parent, child, mutual_information(network.edge(parent, child)))
        for parent in network.structure.latents
        for child in network.structure.children[parent]
    ]
    frame = pd.DataFrame(arrows, columns=["parent", "child", "mutual information"], dtype=object)
    return frame.astype({"mutual information": float})


def simulate(
    fit: "LatentFit", n: int | None, covariates: Any, latents: bool, rng: np.random.Generator
) -> pd.DataFrame:
    if covariates is None:
        rows = pd.RangeIndex(round(fit.n_observations) if n is None else check_count("n", n, 1))
        check_cells(len(rows), len(fit.data.columns))
        design = None
        if fit.covariates:
            design = rng.choice(fit.covariates.design, len(rows), p=fit.frequencies / fit.n_observations)
    elif fit.covariates is None:
        raise ValueError("This model was fitted without covariates.")
    else:
        rows = pd.DataFrame(covariates).index
        if n not in (None, len(rows)):
            raise ValueError(f"n is {n!r}, but covariates has {len(rows):,} rows.")
        design = fit.covariates.apply(covariates, rows)
    drawn = fit._network.draw(len(rows), design, rng)
    encoding = fit.data.encoding
    columns = {item: _values(encoding, j, drawn[item]) for j, item in enumerate(encoding.columns)}
    if latents:
        columns |= {latent: drawn[latent].astype(int) for latent in fit.structure.latents}
    return pd.DataFrame(columns, index=rows)


def _values(encoding: Encoding, position: int, codes: np.ndarray) -> Any:
    categories = encoding.categories[position]
    if categories is None:
        return _bin_values(encoding.edges[position])[codes]
    if not categories:
        return np.full(len(codes), np.nan)
    if encoding.ordered[position]:
        return pd.Categorical.from_codes(codes, categories, ordered=True)
    return pd.Index(categories, tupleize_cols=False)[codes].array


def _bin_values(edges: np.ndarray) -> np.ndarray:
    """The middle of each inner bin, and a value beyond each outer edge."""
    edges = edges[np.isfinite(edges)]
    if not len(edges):
        return np.zeros(1)
    margin = np.diff(edges).mean() / 2 if len(edges) > 1 else max(abs(edges[0]), 1.0) / 2
    return np.concatenate([[edges[0] - margin], (edges[:-1] + edges[1:]) / 2, [edges[-1] + margin]])
