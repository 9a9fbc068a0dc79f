"""The moves that change latents. Each takes a fitted model, often a local one, and fits what it proposes."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy.special import entr, xlogy

from latentia.latent.network import mutual_information
from latentia.latent.regularity import most_states
from latentia.latent.search.fitter import Fitter
from latentia.latent.search.messages import Messages
from latentia.latent.search.model import Model, conditional

SPLITS, MERGES, FRESH_STARTS = 6, 3, 6
MOST_STATES = 64
MOST_COMPARED = 120

type Rng = np.random.Generator


def state_limit(model: Model, latent: int) -> int:
    """Regularity, where the latent shares no item."""
    if any(len(model.parents[item]) > 1 for item in model.items_of(latent)):
        return MOST_STATES
    return min(MOST_STATES, most_states([joint.shape[1] for joint in model.joints(latent)]))


def add_state(fitter: Fitter, model: Model, latent: int, rng: Rng, target: float) -> Model | None:
    states = model.states(latent)
    if states >= state_limit(model, latent):
        return None
    starts = []
    chances = conditional(np.sqrt(model.sizes[latent]))
    for state in np.resize(rng.choice(states, states, replace=False, p=chances), SPLITS):
        matrix = np.eye(states, states + 1)
        matrix[state, state] = matrix[state, states] = 0.5
        starts.append(model.copy())
        starts[-1].map_states(latent, matrix)
    return fitter.fit(starts, rng, [latent], 0.7, target=target)


def remove_state(fitter: Fitter, model: Model, latent: int, rng: Rng, target: float) -> Model | None:
    if model.states(latent) == 1:
        return None
    starts = []
    for matrix in _cheapest_merges(model, latent)[:MERGES]:
        starts.append(model.copy())
        starts[-1].map_states(latent, matrix)
    return fitter.fit(starts, target=target)


def _cheapest_merges(model: Model, latent: int) -> list[np.ndarray]:
    """Ways to join two states, by how little the latent then says of its neighbours."""
    joints = list(model.joints(latent))
    cells, sizes = np.hstack(joints), np.column_stack([joint.sum(axis=1) for joint in joints])
    first, second = np.triu_indices(len(cells), 1)
    apart = entr(cells).sum(axis=1) - entr(sizes).sum(axis=1)
    together = entr(cells[first] + cells[second]).sum(axis=1) - entr(sizes[first] + sizes[second]).sum(axis=1)
    matrices = []
    for pair in np.argsort(together - apart[first] - apart[second], kind="stable")[:MERGES]:
        matrix = np.eye(len(cells))
        matrix[second[pair], first[pair]] = 1
        matrices.append(np.delete(matrix, second[pair], axis=1))
    return matrices


def restart(fitter: Fitter, model: Model, latent: int, states: int, rng: Rng, target: float) -> Model:
    """Forget what the latent's states mean."""
    fresh = model.copy()
    fresh.map_states(latent, np.full((model.states(latent), states), 1 / states))
    return fitter.fit([fresh] * FRESH_STARTS, rng, [latent], 1.0, target=target)


def delete_latent(fitter: Fitter, model: Model, a: int, b: int, target: float) -> tuple[Model, int]:
    """Make one latent of two adjacent ones, and return it too."""
    old, new = sorted((a, b), key=model.states)
    starts = [model.copy()]
    starts[0].absorb(old, new)
    if model.states(old) == model.states(new):
        starts.append(model.copy())
        starts[1].sizes[new] = model.sizes[old]
        starts[1].map_states(new, conditional(model.links[new][old]))
        starts[1].link(old, new, np.diag(model.sizes[old]))
        starts[1].absorb(old, new)
    return fitter.fit(starts, target=target), new


def dissolve(model: Model, latent: int, a: int, b: int) -> Model:
    """Delete a latent that only pairs the states of two neighbours, and let those two share its items."""
    result = model.copy()
    given_a, given_b = (conditional(model.links[latent][end]) for end in (a, b))
    for item in model.items_of(latent):
        result.parents[item] = a, b
        result.tables[item] = np.einsum("za,zb,zl->abl", given_a, given_b, model.tables[item])
    result.hand_over(latent, a, [], [b])
    for other in [other for other in result.links[latent] if other != a]:
        ends = {end: given.T @ model.links[latent][other] for end, given in ((a, given_a), (b, given_b))}
        end = max(ends, key=lambda end: mutual_information(ends[end]))
        result.link(end, other, ends[end])
    result.drop(latent)
    return result


def fuse(model: Model, old: int, new: int, states: int) -> Model:
    """One latent whose states are the commonest joint states of two adjacent ones."""
    fused, joint = model.copy(), model.links[new][old]
    kept = np.argsort(-joint, axis=None, kind="stable")[:states]
    pairs = np.zeros((*joint.shape, len(kept)))
    pairs.reshape(-1, len(kept))[kept, np.arange(len(kept))] = joint.ravel()[kept]
    fused.map_states(new, conditional(pairs.sum(axis=1)))
    fused.link(old, new, pairs.sum(axis=0))
    fused.absorb(old, new)
    return fused


def introduce_latent(
    fitter: Fitter, model: Model, latent: int, group: tuple[list[int], list[int]], rng: Rng
) -> tuple[Model, int]:
    """Put a new latent between a latent and a group of its items and latents, and return it too."""
    split = model.copy()
    new = split.add_latent(model.sizes[latent])
    split.link(latent, new, np.diag(model.sizes[latent]))
    split.hand_over(latent, new, *group)
    while split.states(new) > max(2, state_limit(split, new)):
        split.map_states(new, _cheapest_merges(split, new)[0])
    if split.states(new) == 1:
        return restart(fitter, split, new, 2, rng, -np.inf), new
    fresh = split.copy()
    fresh.map_states(new, np.full((split.states(new),) * 2, 1 / split.states(new)))
    return fitter.fit([split, split, fresh, fresh, fresh], rng, [new], 0.8), new


def adjust_states(fitter: Fitter, model: Model, latents: list[int], rng: Rng) -> Model:
    """Remove or add states, one latent after another, while that pays."""
    for latent in latents:
        start = model
        for move in (remove_state, add_state):
            while (moved := move(fitter, model, latent, rng, model.score)) and moved.score > model.score:
                model = moved
            if model is not start:
                break
    return model


def dependent_groups(messages: Messages, latent: int, rng: Rng) -> Iterator[tuple[list[int], list[int]]]:
    """Sets of neighbours that depend on each other given the latent, the most promising first."""
    model = messages.model
    neighbours = [(True, item) for item in messages.items[latent]] + [(False, z) for z in model.links[latent]]
    if len(neighbours) < (4 if model.states(latent) > 1 else 3):
        return
    neighbours = [
        (is_item, node) for is_item, node in neighbours if not (is_item and node in messages.shared)
    ]
    if len(neighbours) < 2:
        return
    if len(neighbours) > MOST_COMPARED:
        neighbours = [neighbours[n] for n in rng.permutation(len(neighbours))[:MOST_COMPARED]]
    excess = _excess_dependence(messages, latent, neighbours)
    seen = set()
    for pair in sorted(combinations(range(len(neighbours)), 2), key=lambda pair: -excess[pair]):
        group = list(pair)
        while len(group) < len(neighbours) - 2:
            pull = excess[group].mean(axis=0)
            pull[group] = -np.inf
            if pull.max() < max(2.0, excess[pair] / 4):
                break
            group.append(int(pull.argmax()))
        for members in (frozenset(group), frozenset(pair)):
            if members not in seen:
                seen.update([members, frozenset(range(len(neighbours))) - members])
                chosen = [neighbours[n] for n in sorted(members)]
                yield (
                    [node for is_item, node in chosen if is_item],
                    [node for is_item, node in chosen if not is_item],
                )


def _excess_dependence(messages: Messages, latent: int, neighbours: list[tuple[bool, int]]) -> np.ndarray:
    """For each pair, the log likelihood ratio against independence given the latent, less its null mean."""
    model, sample = messages.model, messages.fitter.sample
    tables = [messages.table(n) if is_item else messages.transition(latent, n) for is_item, n in neighbours]
    evidence = [
        messages.likelihood(n) if is_item else messages.beyond(latent, n) for is_item, n in neighbours
    ]
    totals = [table @ likelihood for table, likelihood in zip(tables, evidence, strict=True)]
    widths = np.array([table.shape[1] for table in tables])
    starts = np.cumsum(widths) - widths
    ratio = np.zeros((len(neighbours), len(neighbours)))
    for state, posterior in enumerate(messages.posterior[latent]):
        messages.fitter.check()
        root = np.sqrt(posterior * sample.frequencies)
        parts = zip(tables, evidence, totals, strict=True)
        beliefs = np.vstack(
            [table[state, :, None] * seen * (root / total[state]) for table, seen, total in parts]
        )
        counts, margin = beliefs @ beliefs.T, beliefs @ root
        terms = xlogy(counts, (counts * (root @ root) + 1e-30) / (np.outer(margin, margin) + 1e-30))
        ratio += np.add.reduceat(np.add.reduceat(terms, starts, axis=0), starts, axis=1)
    return (ratio - model.states(latent) * np.outer(widths - 1, widths - 1) / 2).round(5)
