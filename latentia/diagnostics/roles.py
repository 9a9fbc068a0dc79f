"""What a trace's variables stand for: recorded by its builder, told by its model's ops, or else inferred."""

import json
from dataclasses import asdict, dataclass, field
from itertools import permutations
from typing import Any

import xarray as xr

MOST_STATES = 32  # an integer variable that goes higher is taken for a count, not for states


@dataclass
class Roles:
    """The variables that say who belongs to which group. All others are checked as plain quantities.

    Attributes
    ----------
    biclusters : list of pairs
        The row labels and the column labels of a bicluster, or of several that are sampled together.
    states : list
        Each row's state of one latent variable or, along a last dimension, of several.
    labels : list
        Other 0/1 labels.
    memberships : list
        Variables of the group `chain_membership`: chains x rows x states probabilities.
    unnumbered : list
        Labels whose numbers mean nothing from one draw to the next, which are left unchecked.
    """

    biclusters: list[tuple[str, str]] = field(default_factory=list)
    states: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    memberships: list[str] = field(default_factory=list)
    unnumbered: list[str] = field(default_factory=list)

    @property
    def variables(self) -> set[str]:
        """The posterior's variables that have a role."""
        return {
            *(name for pair in self.biclusters for name in pair),
            *self.states,
            *self.labels,
            *self.unnumbered,
        }

    def record(self, tree: xr.DataTree) -> xr.DataTree:
        """Write the roles among the tree's attributes, as text so that netCDF keeps them, and return the tree.

        The labels become coordinates of the posterior. ArviZ then passes over their thousands of entries.
        """
        tree.attrs["roles"] = json.dumps(asdict(self))
        if labels := sorted(self.variables):
            tree["posterior"] = tree["posterior"].to_dataset().set_coords(labels)
        return tree


def roles_of(tree: xr.DataTree, model: Any = None) -> Roles:
    """The roles of the variables that the tree still holds. An op of `model` tells them by its `declare_roles`."""
    roles = Roles(**json.loads(tree.attrs.get("roles", "{}")))
    if "roles" not in tree.attrs:
        for variable in () if model is None else model.basic_RVs:
            if declare := getattr(variable.owner.op, "declare_roles", None):
                declare(variable, roles)
        _infer_the_rest(tree, roles)
    drawn, by_chain = variables_in(tree, "posterior"), variables_in(tree, "chain_membership")
    pairs = [(rows, columns) for rows, columns in roles.biclusters if rows in drawn and columns in drawn]
    unpaired = [name for pair in roles.biclusters if tuple(pair) not in pairs for name in pair]
    return Roles(
        pairs,
        [name for name in roles.states if name in drawn],
        [name for name in (*roles.labels, *unpaired) if name in drawn],
        [name for name in roles.memberships if name in by_chain],
        roles.unnumbered,
    )


def variables_in(tree: xr.DataTree, group: str) -> dict[str, xr.DataArray]:
    """A group's variables; none if the tree lacks the group."""
    return {str(k): v for k, v in dataset_of(tree, group).items()} if group in tree.children else {}


def dataset_of(tree: xr.DataTree, group: str) -> xr.Dataset:
    """A group, with the labels and tables that it keeps as coordinates, out of ArviZ's sight, among its variables."""
    data = tree[group].to_dataset()
    return data.reset_coords([name for name, values in data.coords.items() if values.ndim > 1])


def _infer_the_rest(tree: xr.DataTree, roles: Roles) -> None:
    """Tell labels and states by their values and the observed tables' shapes, as `pm.sample` records no roles."""
    shapes = [table.shape for table in variables_in(tree, "observed_data").values() if table.ndim]
    known = {*roles.variables, "height", "width"}
    candidates = {
        name: values.transpose("chain", "draw", ...)
        for name, values in variables_in(tree, "posterior").items()
        if name not in known and _holds_codes(values)
    }
    binary = {name: values.shape for name, values in candidates.items() if values.max() <= 1}
    named = [("rows", "columns")] if {"rows", "columns"} <= binary.keys() else []
    shaped = [(a, b) for a, b in permutations(binary, 2) if (binary[a][-1], binary[b][-1]) in shapes]
    for rows, columns in named + shaped:
        if binary[rows][:-1] == binary[columns][:-1] and roles.variables.isdisjoint((rows, columns)):
            roles.biclusters.append((rows, columns))
    for name, values in candidates.items():
        if name in roles.variables:
            continue
        by_row = name == "states" or any(values.shape[2] == shape[0] for shape in shapes)
        if by_row and (values.ndim == 4 or name not in binary):
            roles.states.append(name)
        elif name in binary:
            roles.labels.append(name)
    roles.memberships += variables_in(tree, "chain_membership")


def _holds_codes(values: xr.DataArray) -> bool:
    if values.dtype.kind not in "biu" or values.ndim not in (3, 4) or not values.size:
        return False
    return bool(values.min() >= 0 and values.max() < MOST_STATES)
