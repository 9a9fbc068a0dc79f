"""Latent structure models by brute force, sharing no code with the package."""

from collections import Counter
from itertools import product

import numpy as np
from scipy.special import logsumexp

import latentia as lt

CLASSES = lt.Structure({"class": 3}, dict.fromkeys("abc", ("class",)))
TREE = lt.Structure({"X": 2, "Y": 2}, {"Y": ["X"], "a": ["X"], "b": ["X"], "c": ["Y"], "d": ["Y"]})
# "b" closes the loop Y - X - Z, and has its parents out of order.
LOOP = lt.Structure(
    {"X": 2, "Y": 2, "Z": 2}, {"Y": ["X"], "Z": ["X"], "a": ["X"], "b": ["Z", "Y"], "c": ["Y"], "d": ["Z"]}
)


def random_structure(rng):
    states = {f"Z{z}": int(rng.integers(1, 4)) for z in range(rng.integers(1, 5))}
    latents = list(states)
    parents = {latent: [latents[rng.integers(z)]] for z, latent in enumerate(latents) if z}
    parents |= {f"own{z}": [latent] for z, latent in enumerate(latents)}
    for item in range(rng.integers(3)):
        parents[f"shared{item}"] = rng.permutation(latents)[: rng.integers(1, 4)].tolist()
    return lt.Structure(states, parents)


def random_codes(rng, n, levels):
    codes = rng.integers(levels, size=(n, len(levels)))
    codes[rng.random(codes.shape) < 0.15] = -1
    return codes


def shapes(structure, levels):
    sizes = {**structure.states, **dict(zip(structure.items, levels, strict=True))}
    nodes = (*structure.latents, *structure.items)
    return {node: tuple(sizes[axis] for axis in (*structure.parents.get(node, ()), node)) for node in nodes}


def _cells(structure, states, codes):
    values = dict(zip((*structure.latents, *structure.items), (*states, *codes), strict=True))
    for node, value in values.items():
        if value >= 0:
            yield node, tuple(values[parent] for parent in structure.parents.get(node, ())), value


def log_joint(structure, priors, states, codes):
    """log p(states, codes) by Polya's urn: each cell given those before it."""
    seen, probability = Counter(), 0.0
    for row_states, row_codes in zip(states, codes, strict=True):
        for node, given, value in _cells(structure, row_states, row_codes):
            prior = priors[node][given]
            probability += np.log(
                (prior[value] + seen[node, given, value]) / (prior.sum() + seen[node, given])
            )
            seen.update([(node, given, value), (node, given)])
    return probability


def row_states(structure):
    return list(product(*(range(structure.states[z]) for z in structure.latents)))


def enumerate_states(structure, priors, codes):
    """Every allocation of the rows, and its log joint probability."""
    allocations = list(product(row_states(structure), repeat=len(codes)))
    return np.array(allocations), np.array([log_joint(structure, priors, a, codes) for a in allocations])


def log_evidence(structure, levels, codes, prior=1.0):
    priors = {node: np.full(shape, prior) for node, shape in shapes(structure, levels).items()}
    return logsumexp(enumerate_states(structure, priors, codes)[1])


def row_log_prob(structure, tables, codes):
    terms = [
        np.prod([tables[node][given][value] for node, given, value in _cells(structure, states, codes)])
        for states in row_states(structure)
    ]
    return np.log(np.sum(terms))
