"""Cut a structure into parts that an analyst can name."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial.distance import squareform

from latentia.core.checks import check_count
from latentia.core.wording import counted
from latentia.latent.estimate import LatentEstimate
from latentia.latent.network import mutual_information


def item_groups(fit: LatentEstimate, n: int | None) -> pd.Series:
    """See `LatentFit.item_groups`."""
    homes = _home_latents(fit)
    latents = list(dict.fromkeys(homes.values()))
    n = len(latents) if n is None else check_count("n", n)
    if n > len(latents):
        raise ValueError(
            f"This structure has {counted(len(latents), 'latent')} with related items, so it cannot be cut into "
            f"{counted(n, 'group')}. lt.learn_structure searches for more latents."
        )
    parts = np.array([latents.index(home) for home in homes.values()], int)
    if n < len(latents):
        # One point for each item, so that a latent weighs as much as it has items.
        distances = np.sqrt(1 - _correlations(fit, latents)[np.ix_(parts, parts)])
        parts = cut_tree(linkage(squareform(distances, checks=False), "ward"), n)[:, 0]
    group_of = dict(zip(homes, pd.factorize(parts)[0], strict=True))
    return pd.Series([group_of.get(item, -1) for item in fit.data.columns], fit.data.columns, name="group")


def _home_latents(fit: LatentEstimate) -> dict[Any, Any]:
    """Each item's most informative parent, in the order of the columns.

    A latent with one state is a home only to the items that its covariance matrix relates.
    """
    edges = fit.edges().sort_values("mutual information", kind="stable").itertuples(index=False)
    best = {child: parent for parent, child, _ in edges if fit.structure.states[parent] > 1}
    for block in fit.spec.normal_blocks if fit.covariance != "diagonal" else ():
        parent, *others = fit.structure.parents[fit.data.columns[block[0]]]
        if len(block) > 1 and not others and fit.structure.states[parent] == 1:
            best |= dict.fromkeys(_correlated_items(fit, parent, block), parent)
    return {item: best[item] for item in fit.data.columns if item in best}


def _correlated_items(fit: LatentEstimate, latent: Any, block: list[int]) -> list[Any]:
    """If the correlations under a latent with one state beat independence by BIC, the items that pay their share.

    An item's share is half of the penalty on each of its correlations. A correlation rests on the respondents who
    have both of its items.
    """
    covariance = fit.covariances(latent).to_numpy()
    sds, size = np.sqrt(np.diag(covariance)), len(block)
    correlation = covariance / np.outer(sds, sds)
    seen = fit.data.codes[:, block] >= 0
    together = (seen.T * fit.frequencies) @ seen / fit.design_effect
    respondents = (together.sum(axis=1) - np.diag(together)) / (size - 1)
    share = (size - 1) / 2 * np.log(fit.effective_size)
    if -respondents.mean() * np.linalg.slogdet(correlation).logabsdet <= size * share:
        return []
    deviances = respondents * np.log(np.diag(np.linalg.inv(correlation)))
    return fit.data.columns[block][deviances > share].tolist()


def _correlations(fit: LatentEstimate, latents: list[Any]) -> np.ndarray:
    """Linfoot's informational correlation, sqrt(1 - exp(-2 I)), of each pair of these latents."""
    structure, joint = fit.structure, {}
    for number, latent in enumerate(structure.latents):
        joint[latent, latent] = np.diag(fit.network.marginals[latent])
        for earlier in structure.latents[:number]:
            joint[earlier, latent] = joint[earlier, structure.parents[latent][0]] @ fit.tables[latent]
            joint[latent, earlier] = joint[earlier, latent].T
    information = np.array([[mutual_information(joint[a, b]) for b in latents] for a in latents])
    np.fill_diagonal(information, np.inf)
    return np.sqrt(-np.expm1(-2 * information))
