"""Tables drawn from known latent classes and structures."""

import numpy as np
import pandas as pd

import latentia as lt
from latentia.latent.network import Network


def simulate(n_rows, n_items=50, classes=5):
    rng = np.random.default_rng(0)
    members = rng.integers(classes, size=n_rows)
    cuts = rng.dirichlet(np.ones(3), (n_items, classes)).cumsum(axis=-1)[..., :2]
    return pd.DataFrame(
        {f"y{j}": (rng.random((n_rows, 1)) > cuts[j, members]).sum(axis=1) for j in range(n_items)}
    )


def three_latents(shared):
    """X2 - X1 - X3 with three items each. With `shared`, two items have a second parent."""
    parents = {"X2": ["X1"], "X3": ["X1"]} | {f"y{j + 1}": [f"X{j // 3 + 1}"] for j in range(9)}
    if shared:
        parents |= {"y4": ["X2", "X3"], "y9": ["X3", "X1"]}
    return lt.Structure({"X1": 2, "X2": 2, "X3": 2}, parents)


def random_tree(n_items, rng):
    """Four items to a latent, of two or three states."""
    states = {f"Z{z}": int(rng.integers(2, 4)) for z in range(n_items // 4)}
    parents = {f"Z{z}": [f"Z{rng.integers(z)}"] for z in range(1, len(states))}
    return lt.Structure(states, parents | {f"y{j}": [f"Z{j // 4}"] for j in range(n_items)})


def draw(structure, n_rows, rng):
    """Three-level items. Each state of each parent favours one value of the child."""
    tables = {}
    for node in (*structure.latents, *structure.items):
        size, logits = structure.states.get(node, 3), np.zeros(structure.states.get(node, 3))
        for parent in structure.parents.get(node, ()):
            favoured = np.eye(size)[np.resize(rng.permutation(size), structure.states[parent])]
            strength = rng.uniform(1.2, 1.8) if node in structure.states else rng.uniform(1.8, 2.6)
            logits = logits[..., None, :] + strength * favoured
        tables[node] = np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)
    drawn = Network(structure, pd.Index(structure.items), tables).draw(n_rows, None, rng)
    return pd.DataFrame({item: drawn[item] for item in structure.items})


def unrooted(structure):
    """A structure without its root and the names of its latents."""
    name = {
        latent: (structure.states[latent], frozenset(set(structure.children[latent]) & set(structure.items)))
        for latent in structure.latents
    }
    links = {
        frozenset({name[latent], name[structure.parents[latent][0]]}) for latent in structure.latents[1:]
    }
    return len(name), set(name.values()), links
