"""Where the search begins."""

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import squareform

from latentia.core.threads import thread_map
from latentia.latent.pair_counts import block_dependence, pair_counts
from latentia.latent.search import moves
from latentia.latent.search.fitter import WHOLE_PASSES, Fitter, Perturbation
from latentia.latent.search.messages import Messages
from latentia.latent.search.model import UnrootedModel
from latentia.latent.structure import Structure

STARTS_OF_A_STRUCTURE = 18  # More find the best tables of the user's structure more often, at more cost.


def independent(fitter: Fitter, items: list[int]) -> UnrootedModel:
    """One latent with one state."""
    sample, tables = fitter.sample, {}
    for item in items:
        if item in fitter.measured:
            tables[item] = np.array([[1.0, 0.0, 1.0]])
            continue
        counts = np.bincount(
            sample.codes[:, item] + np.intp(1), sample.frequencies, sample.leaves[item].levels + 1
        )
        tables[item] = counts[None, 1:] / sample.size + 1e-12
    return UnrootedModel(
        {0: np.ones(1)}, {0: {}}, dict.fromkeys(items, (0,)), tables, measured=fitter.measured
    )


def given(fitter: Fitter, structure: Structure, rng: np.random.Generator) -> UnrootedModel:
    """The user's structure, fitted from random tables."""
    plan = structure.plan(fitter.sample.data.columns.tolist())
    model = independent(fitter, list(range(len(plan.item_parents))))
    for latent, (states, parents) in enumerate(zip(plan.states, plan.latent_parents, strict=True)):
        model.add_latent(np.full(states, 1 / states), latent)
        for parent in parents:
            model.link(parent, latent)
    for item, parents in enumerate(plan.item_parents):
        model.parents[item] = parents
        model.tables[item] = np.ones((*plan.shape(parents), 1)) * model.tables[item][0]
    return fitter.fit([model] * STARTS_OF_A_STRUCTURE, Perturbation(model.sizes, 1.0, rng), WHOLE_PASSES)


def latent_class(fitter: Fitter, items: list[int], rng: np.random.Generator) -> UnrootedModel:
    """One latent, with as many states as pay."""
    model = fitter.fit([independent(fitter, items)])
    while (grown := moves.add_state(fitter, model, 0, rng, model.score)) and grown.score > model.score:
        model = grown
    return model


def islands(fitter: Fitter, largest: int, rng: np.random.Generator) -> UnrootedModel:
    """Group the items by mutual information, fit a latent to each group, and join them by a spanning tree.

    References
    ----------
    Liu, Zhang, Chen, Liu, Poon and Wang (2015), Greedy learning of latent tree models for multidimensional
    clustering, Machine Learning 98: Bridged Islands.
    """
    groups = _groups(fitter, largest)
    tasks = zip(groups, rng.spawn(len(groups)), strict=True)
    parts = thread_map(lambda task: latent_class(fitter, *task), tasks)
    whole = UnrootedModel(measured=fitter.measured)
    for part in parts:
        latent = whole.add_latent(part.sizes[0])
        whole.parents.update(dict.fromkeys(part.parents, (latent,)))
        whole.tables.update(part.tables)
    posteriors = [Messages(fitter, part).posterior[0] for part in parts]
    weights, widths = fitter.sample.frequencies, np.array([len(posterior) for posterior in posteriors])
    stacked = np.vstack(posteriors) * np.sqrt(weights)
    merit = block_dependence(stacked @ stacked.T, widths, widths).round(5)
    merit -= fitter.penalty * np.outer(widths - 1, widths - 1) / 2
    for a, b in zip(*minimum_spanning_tree(np.triu(merit.max() + 1 - merit, 1)).nonzero(), strict=True):
        whole.link(int(a), int(b), posteriors[a] * weights @ posteriors[b].T / weights.sum())
    return fitter.fit([whole.tidy()], passes=WHOLE_PASSES)


def _groups(fitter: Fitter, largest: int) -> list[list[int]]:
    """The largest clusters of an average linkage that stay within `largest` items."""
    levels = fitter.sample.data.encoding.n_levels
    if len(levels) <= 3:
        return [list(range(len(levels)))]
    merit = _item_dependence(fitter, levels) - np.outer(levels - 1, levels - 1) / 2
    merges = linkage(squareform(merit.max() - merit, checks=False), "average")
    clusters: list[list[int] | None] = [[item] for item in range(len(levels))]
    groups = []
    for first, second in merges[:, :2].astype(int):
        parts = [part for part in (clusters[first], clusters[second]) if part]
        fits = len(parts) == 2 and sum(map(len, parts)) <= largest
        clusters.append(parts[0] + parts[1] if fits else None)
        groups += [] if fits else parts
    groups += [clusters[-1]] if clusters[-1] else []
    # A lone item cannot show a latent, so it joins the group that it is closest to.
    joined = [group for group in groups if len(group) > 1]
    for (item,) in (group for group in groups if len(group) == 1):
        max(joined, key=lambda group: merit[item, group].max()).append(item)
    return joined


def _item_dependence(fitter: Fitter, levels: np.ndarray) -> np.ndarray:
    """The log likelihood ratio against independence of each pair of items."""
    upper = np.zeros((len(levels), len(levels)))
    for strip, counts in pair_counts(fitter.sample.codes, fitter.sample.frequencies, levels, fitter.check):
        upper[strip, strip[0] :] = block_dependence(counts, levels[strip], levels[strip[0] :]).round(5)
    return np.triu(upper) + np.triu(upper, 1).T
