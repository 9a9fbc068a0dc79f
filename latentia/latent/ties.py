"""What tied tables ask of the items' codes, and of values that are given node by node."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from latentia.core.wording import some
from latentia.data.discretizing import assign_bins
from latentia.data.encoding import Encoded
from latentia.latent.responses import Responses
from latentia.latent.structure import Structure


def with_tied_items(responses: Responses, structure: Structure) -> Responses:
    """The responses, checked and coded so that tied items can share a table."""
    if not structure.tied:
        return responses
    structure.plan(responses.data.columns.tolist())
    families = dict(zip(responses.data.columns.tolist(), responses.families, strict=True))
    for nodes in structure.tied:
        if len({type(families.get(node)) for node in nodes}) > 1:
            raise ValueError(
                f"The tied items {some(nodes)} must be of one kind, such as all ordered or none."
            )
    return replace(responses, data=_with_shared_levels(responses.data, structure))


def _with_shared_levels(data: Encoded, structure: Structure) -> Encoded:
    """The table with one coding for each set of tied items, even if some level is absent from one of them."""
    encoding, codes = data.encoding, data.codes.copy()
    categories, edges = list(encoding.categories), encoding.edges.copy()
    for items in (nodes for nodes in structure.tied if nodes[0] not in structure.states):
        columns = [data.columns.get_loc(item) for item in items]
        if encoding.is_unbinned[columns].all():
            edges[columns] = edges[columns[0]]
            codes[:, columns] = assign_bins(np.ascontiguousarray(data.cells[:, columns].T), edges[columns]).T
            continue
        if encoding.measured[columns].any():
            if (
                not encoding.measured[columns].all()
                or (encoding.edges[columns] != encoding.edges[columns[0]]).any()
            ):
                raise ValueError(
                    f"The tied items {some(items)} would each be cut into bins of their own. Cut them at the same "
                    "points first, as pd.cut does, or leave out levels=."
                )
            continue
        levels = _union(
            items, [categories[column] or () for column in columns], encoding.ordered[columns].any()
        )
        for column in columns:
            codes[:, column] = np.array([*map(levels.index, categories[column] or ()), -1])[codes[:, column]]
            categories[column] = levels
    return replace(data, codes=codes, encoding=replace(encoding, categories=tuple(categories), edges=edges))


def _union(items: Sequence[Any], levels: list[tuple[Any, ...]], is_ordered: Any) -> tuple[Any, ...]:
    fullest, seen = max(levels, key=len), set().union(*levels)
    if len(seen) == len(fullest):
        return fullest
    spelled_apart = any(own and set(own).isdisjoint(fullest) for own in levels)
    if is_ordered or spelled_apart or len({isinstance(level, str) for level in seen}) > 1:
        raise ValueError(
            f"The tied items {some(items)} have different levels: {some(sorted(seen, key=str), 12)}. Give them "
            "one coding, such as the same pd.CategoricalDtype."
        )
    return tuple(sorted(seen))


def with_copies(structure: Structure, given: Any, argument: str) -> Any:
    """A mapping in which the value of one tied node is that of them all. Anything else is left as it is."""
    if not isinstance(given, Mapping):
        return given
    whole = dict(given)
    for nodes in structure.tied:
        if values := [given[node] for node in nodes if node in given]:
            if not all(value is values[0] or _same_numbers(value, values[0]) for value in values):
                raise ValueError(f"{some(nodes)} share one table, so {argument} needs only one of them.")
            whole |= dict.fromkeys(nodes, values[0])
    return whole


def _same_numbers(first: Any, second: Any) -> bool:
    return not hasattr(first, "owner") and not hasattr(second, "owner") and np.array_equal(first, second)
