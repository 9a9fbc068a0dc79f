"""Sets of items that depend on each other within a class.

Users see the *stated* structure, in which every item hangs from its latents. The engine and the samplers see the
*joined* one, with a `JointItem` between each set and its parents.
"""

from collections.abc import Mapping, Sequence, Set
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from latentia.core.limits import MAX_LEVELS
from latentia.core.wording import Argument, input_error, some
from latentia.data.encoding import Encoded
from latentia.latent.items.component import JointItem
from latentia.latent.spec import LatentSpec
from latentia.latent.structure import Structure

type Sets = tuple[tuple[Any, ...], ...]


def check_dependent(dependent: Any, data: Encoded, structure: Structure) -> Sets:
    """The sets, as tuples. Those that share an item are one set, and a lone pair needs no list around it."""
    if dependent is None:
        return ()
    name, columns = Argument("dependent"), data.columns.tolist()
    given = list(dependent) if pd.api.types.is_list_like(dependent) else [dependent]
    if given and all(_is_name(own, columns) for own in given):
        given = [given]
    sets: list[tuple[Any, ...]] = []
    for own in given:
        items = list(own) if pd.api.types.is_list_like(own) else [own]
        if absent := [item for item in items if item not in columns]:
            raise input_error(name, f" names columns that are not among the items: {some(absent)}.")
        if len(set(items)) < 2:
            raise input_error(name, f" takes sets of two or more items, as in [('a', 'b')]; got {own!r}.")
        places = [columns.index(item) for item in items]
        items = [columns[place] for place in (sorted(places) if isinstance(own, Set) else places)]
        met = [other for other in sets if not set(other).isdisjoint(items)]
        sets = [other for other in sets if other not in met]
        sets.append(tuple(dict.fromkeys([*(item for other in met for item in other), *items])))
    structure.plan(columns)
    for members in sets:
        if cause := why_not_joinable(members, data, structure):
            raise input_error(name, f" cannot join {some(members)}: {cause}")
    return tuple(sets)


def _is_name(value: Any, columns: list[Any]) -> bool:
    return not pd.api.types.is_list_like(value) or (isinstance(value, tuple) and value in columns)


def why_not_joinable(items: Sequence[Any], data: Encoded, structure: Structure) -> str | None:
    places = [data.columns.get_loc(item) for item in items]
    if data.encoding.is_unbinned[places].any():
        return "it is for items with levels. Normal items are correlated by covariance=, or cut into bins by levels=."
    if (joint_levels := prod(data.encoding.n_levels[places].tolist())) > MAX_LEVELS:
        return f"they have {joint_levels:,} joint levels, over the limit of {MAX_LEVELS}. Join fewer items."
    if len({structure.parents[item] for item in items}) > 1 or len(structure.parents[items[0]]) > 1:
        return "they must have the same parent, and no other."
    if any(not set(nodes).isdisjoint(items) for nodes in structure.tied):
        return "a tied item has no table of its own."
    return None


def joined(structure: Structure, sets: Sets, data: Encoded) -> Structure:
    if not sets:
        return structure
    states, parents = dict(structure.states), dict(structure.parents)
    for joint in map(JointItem, sets):
        states[joint] = prod(int(data.encoding.n_levels[data.columns.get_loc(item)]) for item in joint)
        parents[joint] = parents[joint[0]]
        parents |= dict.fromkeys(joint, (joint,))
    return Structure(states, parents, structure.tied)


def stated(structure: Structure) -> Structure:
    """Undo `joined`."""
    if not structure.joints:
        return structure
    states, parents = dict(structure.states), dict(structure.parents)
    for joint in structure.joints:
        del states[joint]
        parents |= dict.fromkeys(joint, parents.pop(joint))
    return Structure(states, parents, structure.tied)


def as_single_items(structure: Structure, levels: Mapping[Any, int]) -> tuple[Structure, dict[Any, int]]:
    """A joined structure and its items' levels, with each set as one item. It is the model of complete rows."""
    if not structure.joints:
        return structure, dict(levels)
    states, parents, levels = dict(structure.states), dict(structure.parents), dict(levels)
    for joint in structure.joints:
        levels[joint] = states.pop(joint)
        for item in joint:
            del parents[item], levels[item]
    return Structure(states, parents, structure.tied), levels


def stated_tables(structure: Structure, tables: Mapping[Any, np.ndarray]) -> dict[Any, np.ndarray]:
    """From a joined structure's tables: each item's given its latent, and each set's with an axis for each item."""
    tables = dict(tables)
    for joint in structure.joints:
        table, levels = tables.pop(joint), [tables[item].shape[-1] for item in joint]
        tables |= {item: table @ tables[item] for item in joint} | {tuple(joint): table.reshape(-1, *levels)}
    return tables


def joined_tables(spec: LatentSpec, tables: Mapping[Any, np.ndarray]) -> Mapping[Any, np.ndarray]:
    """Undo `stated_tables`."""
    flat = {joint: tables[joint].reshape(len(tables[joint]), -1) for joint in spec.structure.joints}
    return {**tables, **flat, **{spec.nodes[node]: table for node, table in spec.components.items()}}
