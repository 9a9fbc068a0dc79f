"""The order in which a fit numbers the states of its latents."""

from collections.abc import Collection
from typing import Any

import numpy as np

from latentia.latent.network import Network
from latentia.latent.symmetry import Symmetry


def numbered(network: Network, ordinal: Collection[Any]) -> Network:
    """Each latent's states from low to high, if at least half of its items are `ordinal`; else the largest first."""
    latents, symmetry = network.structure.latents, Symmetry(network.plan)
    orders = symmetry.by_size([network.marginals[latent] for latent in latents])
    for alike in symmetry.numberings if ordinal else ():
        items = [(latents[z], item) for z in alike for item in _own_items(network, latents[z])]
        scores = [_standard_means(network, latent, item) for latent, item in items if item in ordinal]
        if scores and 2 * len(scores) >= len(items):
            sizes, by_size = network.marginals[latents[alike[0]]], orders[alike[0]]
            order = by_size[np.argsort(_heights(np.array(scores), sizes)[by_size], kind="stable")]
            for z in alike:
                orders[z] = order
    return network.renumbered(orders)


def _own_items(network: Network, latent: Any) -> list[Any]:
    """Those that vary, directly below the latent or in a dependent set that is."""
    structure = network.structure
    if latent in structure.joints:
        return []
    below = [
        own
        for child in structure.children[latent]
        for own in (child if child in structure.joints else [child])
    ]
    return [item for item in below if item not in structure.states and network.tables[item].shape[-1] > 1]


def _standard_means(network: Network, latent: Any, item: Any) -> np.ndarray:
    """The item's mean in each state, in standard deviations from its overall mean. Levels score 0, 1, ..."""
    values: np.ndarray
    if family := network.measured.get(item):
        means, variances = family.moments(network.tables[item])
        shares = network.parent_marginals[item]
        axis = network.structure.parents[item].index(latent)
        joint = np.moveaxis(shares, axis, 0).reshape(shares.shape[axis], -1)
        values, within = np.moveaxis(means, axis, 0).reshape(joint.shape), (shares * variances).sum()
    else:
        joint = network.edge(latent, item)
        values, within = np.arange(joint.shape[1]), 0.0
    deviations = values - (joint * values).sum()
    spread = np.sqrt((joint * deviations**2).sum() + within)
    return (joint * deviations).sum(axis=1) / np.maximum(joint.sum(axis=1) * spread, 1e-300)


def _heights(scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The states along the first principal axis of items x states, so that reversed items do not cancel others.

    The axis points the way in which the items rise on the whole.
    """
    loadings = np.linalg.svd(scores * np.sqrt(sizes), full_matrices=False)[0][:, 0]
    return (loadings if loadings.sum() >= 0 else -loadings) @ scores
