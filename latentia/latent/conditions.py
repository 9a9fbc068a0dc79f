"""The four conditions that make a network a latent structure model, numbered as by Hua and others (2003)."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NoReturn

from latentia.core.checks import check_count
from latentia.core.wording import some

CONDITIONS = {
    1: "a rooted tree must include all the variables, with the items as leaves",
    2: "the leaves are observed, and no other node is",
    3: "the latents alone must form a rooted tree",
    4: "items may not be connected to each other",
}


def check_states(states: Mapping[Any, int]) -> dict[Hashable, int]:
    """Each latent's number of states, as an int."""
    if not isinstance(states, Mapping):
        raise TypeError(
            f"states maps each latent to its number of states, as in {{'X1': 2}}; got {states!r}."
        )
    return {latent: check_count(f"The number of states of {latent!r}", n, 1) for latent, n in states.items()}


def parent_tuples(parents: Mapping[Any, Any]) -> dict[Hashable, tuple[Hashable, ...]]:
    """Each node's parents as a tuple. A lone name stands for itself."""
    if not isinstance(parents, Mapping):
        raise TypeError(f"parents maps each node to its parents, as in {{'a': ['X1']}}; got {parents!r}.")
    tuples = {}
    for node, names in parents.items():
        if isinstance(names, set | frozenset):
            names = sorted(names, key=str)
        is_list = isinstance(names, Iterable) and not isinstance(names, str)
        tuples[node] = tuple(names) if is_list else (names,)
        if len(set(tuples[node])) < len(tuples[node]):
            raise ValueError(f"{node!r} has the same parent twice.")
    return tuples


def check_conditions(states: Mapping[Any, int], parents: Mapping[Any, tuple[Hashable, ...]]) -> None:
    """Raise a ValueError that names the first broken condition, and the node that breaks it."""
    if not states:
        _broken(1, "there is no latent to be the root")
    for node, above in parents.items():
        for parent in above:
            if parent in states:
                continue
            if node in states and parent in parents:
                _broken(2, f"the item {parent!r} is a parent of the latent {node!r}")
            if parent in parents:
                _broken(4, f"the item {parent!r} is a parent of the item {node!r}")
            _broken(2, f"{parent!r} is a parent of {node!r}, but `states` does not name it as a latent")
        if node not in states and not above:
            _broken(1, f"the item {node!r} has no parent")
        if node in states and len(above) > 1:
            _broken(3, f"the latent {node!r} has the parents {some(above)}")

    roots = [latent for latent in states if not parents.get(latent)]
    if len(roots) > 1:
        _broken(3, f"the latents {some(roots)} all lack a parent")
    rooted = set(roots)
    for latent in states:
        path: dict[Hashable, None] = {}
        while latent not in rooted:
            if latent in path:
                _broken(3, f"the latent {latent!r} is its own ancestor")
            path[latent] = None
            latent = parents[latent][0]
        rooted.update(path)
    with_children = {parent for above in parents.values() for parent in above}
    if leaves := [latent for latent in states if latent not in with_children]:
        _broken(2, f"nothing depends on the latent {some(leaves)}")


def check_ties(
    states: Mapping[Any, int], parents: Mapping[Any, Any], tied: Any
) -> tuple[tuple[Hashable, ...], ...]:
    """The sets of nodes that share a table. Sets that overlap are one set, and a set of one node is none."""
    sets: list[tuple[Hashable, ...]] = []
    for given in [tied] if isinstance(tied, str) else () if tied is None else tied:
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise TypeError(f"tied is a list of tuples of nodes, as in [('y1', 'y2')]; got {tied!r}.")
        nodes = sorted(given, key=str) if isinstance(given, set | frozenset) else list(given)
        if unknown := [node for node in nodes if node not in states and node not in parents]:
            raise ValueError(f"tied names {some(unknown)}, which the structure lacks.")
        met = [own for own in sets if not set(own).isdisjoint(nodes)]
        sets = [own for own in sets if own not in met]
        sets.append(tuple(dict.fromkeys([*(node for own in met for node in own), *nodes])))
    for first, *others in filter(None, sets):
        for node in others:
            ours, theirs = ([states[z] for z in parents.get(own, ())] for own in (first, node))
            if (first in states) != (node in states):
                cause = "one is a latent, and the other an item"
            elif not ours or not theirs:
                cause = "the root has no parent, so its table is of another kind"
            elif ours != theirs:
                cause = f"their parents have {ours} and {theirs} states"
            elif states.get(first) != states.get(node):
                cause = f"they have {states[first]} and {states[node]} states"
            else:
                continue
            raise ValueError(f"{first!r} and {node!r} cannot share a table: {cause}.")
    return tuple(nodes for nodes in sets if len(nodes) > 1)


def _broken(condition: int, cause: str) -> NoReturn:
    raise ValueError(f"The structure breaks condition {condition} ({CONDITIONS[condition]}): {cause}.")
