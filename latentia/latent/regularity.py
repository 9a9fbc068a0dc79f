"""Regular latent trees: no latent has more states than its neighbours can use.

References
----------
Zhang (2004), Hierarchical latent class models for cluster analysis, Journal of Machine Learning Research 5.
"""

from collections.abc import Hashable, Mapping, Sequence
from math import prod
from typing import Any


def most_states(neighbour_sizes: Sequence[int]) -> int:
    """The product of the neighbours' numbers of states, without the largest."""
    return prod(neighbour_sizes) // max(neighbour_sizes)


def regular_form(
    states: Mapping[Any, int], parents: Mapping[Any, Sequence[Any]], levels: Mapping[Any, int]
) -> tuple[dict[Hashable, int], dict[Hashable, tuple[Hashable, ...]]]:
    """The states and parents of the regular structure that holds the same distributions."""
    sizes = {**states, **levels}
    above = {node: tuple(nodes) for node, nodes in parents.items()}
    shared = {parent for nodes in above.values() if len(nodes) > 1 for parent in nodes}
    neighbours: dict[Hashable, list[Hashable]] = {latent: list(above.get(latent, ())) for latent in states}
    for node, nodes in above.items():
        for parent in nodes:
            neighbours[parent].append(node)

    changed = True
    while changed:
        changed = False
        for latent in [latent for latent in neighbours if latent not in shared]:
            around = neighbours[latent]
            bound = most_states([sizes[node] for node in around])
            latents = [node for node in around if node in states]
            if len(around) <= 2 and latents and sizes[latent] >= bound:
                heir = above[latent][0] if latent in above else latents[0]
                above.pop(latent if latent in above else heir)
                neighbours[heir].remove(latent)
                for node in neighbours.pop(latent):
                    if node != heir:
                        above[node] = (heir,)
                        neighbours[heir].append(node)
                        if node in states:
                            neighbours[node] = [heir if n == latent else n for n in neighbours[node]]
                changed = True
            elif sizes[latent] > bound:
                sizes[latent], changed = bound, True
    return {latent: sizes[latent] for latent in neighbours}, above
