"""Tables like a fit's own, drawn from its estimate or from its posterior."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentia.core.checks import check_count
from latentia.core.limits import check_cells
from latentia.data.encoding import Encoded
from latentia.latent.estimate import LatentEstimate
from latentia.latent.network import Network

if TYPE_CHECKING:
    import xarray as xr

# A predictive check on more items or replicates would see more, but keep its plot waiting.
MOST_PAIRED_ITEMS, MOST_REPLICATED_CELLS = 40, 200_000_000


def simulate(
    fit: LatentEstimate, n: int | None, covariates: Any, latents: bool, rng: np.random.Generator
) -> pd.DataFrame:
    """See `LatentFit.simulate`."""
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
    drawn = fit.network.draw(len(rows), design, rng)
    encoding, families = fit.unsplit_data.encoding, fit.network.nodes
    if fit.groups and design is not None:
        group = fit.groups.of(design)
        for item, places in zip(encoding.columns, fit.groups.places.T, strict=True):
            split = fit.data.columns[places]
            drawn[item] = np.array([drawn[own] for own in split])[group, np.arange(len(rows))]
            families = families | {item: families[split[0]]}
    columns = {
        item: families[item].decode(encoding, j, drawn[item]) for j, item in enumerate(encoding.columns)
    }
    if fit.groups:
        columns[fit.groups.name] = fit.groups.index[group]
    if latents:
        columns |= {latent: drawn[latent].astype(int) for latent in fit.structure.latents}
    return pd.DataFrame(columns, index=rows)


def replicate(fit: LatentEstimate, network: Network, rng: np.random.Generator) -> Encoded:
    """Cells for each respondent, missing where theirs are. Covariates count only if `network` has a logit."""
    rows = fit.spec.responses.respondents
    design = fit.covariates.design[rows] if fit.covariates and network.logit is not None else None
    drawn = network.draw(len(rows), design, rng)
    values = None
    if fit.data.values is not None:
        values = np.column_stack([drawn[item] for item in network.measured])
        values = np.where(np.isnan(fit.data.values[rows]), np.nan, values)
    for item, family in network.measured.items():
        drawn[item] = np.searchsorted(family.edges, drawn[item])
    codes = np.column_stack([drawn[item] for item in fit.data.columns]).astype(np.int8)
    codes[fit.data.codes[rows] < 0] = -1
    return Encoded(codes, pd.RangeIndex(len(rows)), fit.data.encoding, values)


def pair_dependence(
    fit: LatentEstimate, idata: "xr.DataTree", rng: np.random.Generator
) -> tuple[pd.Series, np.ndarray]:
    """Cramér's V for pairs of the most telling items: in the data, and in replicates x pairs."""
    from latentia.latent.posterior.trace import drawn_networks

    rows, levels = fit.spec.responses.respondents, fit.data.encoding.n_levels
    items = fit.telling_items(MOST_PAIRED_ITEMS)
    pairs = [(a, b) for a in items for b in items if a < b]

    def dependence(codes: np.ndarray) -> list[float]:
        shifted = np.asfortranarray(codes, dtype=np.int64) + 1
        return [_cramers_v(shifted[:, a], shifted[:, b], levels[a] + 1, levels[b] + 1) for a, b in pairs]

    count = int(
        np.clip(MOST_REPLICATED_CELLS // ((len(rows) + 5000) * max(len(pairs), len(levels))), 40, 200)
    )
    replicates = [
        dependence(replicate(fit, own, rng).codes) for own in drawn_networks(fit.spec, idata, count)
    ]
    names = pd.Index([(fit.data.columns[a], fit.data.columns[b]) for a, b in pairs], tupleize_cols=False)
    return pd.Series(dependence(fit.data.codes[rows]), names, dtype=float), np.array(replicates)


def _cramers_v(first: np.ndarray, second: np.ndarray, height: int, width: int) -> float:
    """The codes start at 1, and 0 is missing."""
    counts = np.bincount(first * width + second, minlength=height * width).reshape(height, width)[1:, 1:]
    if not counts.any():
        return 0.0
    margins = np.outer(counts.sum(axis=1), counts.sum(axis=0))
    return float(np.sqrt(max((counts**2 / np.maximum(margins, 1)).sum() - 1, 0) / (min(counts.shape) - 1)))
