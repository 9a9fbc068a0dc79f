"""The names that a latent model's variables and dimensions have, in its PyMC model and in its trace alike."""

from collections.abc import Iterable
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from latentia.latent.priors import Parameter
from latentia.latent.spec import LatentSpec

RESPONDENT, ROW, ITEM, TERM = "respondent", "row", "item", "term"


class Names:
    """Distinct names that PyMC and netCDF both accept. Lists run over the nodes, or over the latents."""

    def __init__(self, spec: LatentSpec) -> None:
        responses, data, states = spec.responses, spec.responses.data, spec.plan.states
        self._taken = {"chain", "draw", "sample", "y", "logit", "coefficients", RESPONDENT, ROW, ITEM, TERM}
        self.rows, rows = _coordinate(data.rows), responses.respondents
        self.coords: dict[str, Any] = {
            RESPONDENT: self.rows[rows] if responses.weights is None else np.arange(len(rows)),
            ITEM: _coordinate(data.columns),
        }
        self.latent = [self._dim(str(z), _state_names(spec, z)) for z in spec.structure.latents]
        self.size = [self._new(f"{name}_size") for name in self.latent]
        self.membership = [self._new(f"{name}_probability") for name in self.latent]
        levels = [
            self._dim(f"{item}_level", data.encoding.level_names(j)) for j, item in enumerate(data.columns)
        ]
        own = self.latent + levels
        self.table = [self.size[0], *(self._new(f"p_{node}") for node in spec.nodes[1:])]
        for node, first in spec.plan.copies.items():
            self.table[node] = self.table[first]
        self.table_dims = [tuple(own[axis] for axis in (*of, node)) for node, of in enumerate(spec.parents)]
        for node in spec.components:  # Users see such an item's table given its latent.
            self.table_dims[node] = (self.table_dims[spec.parents[node][0]][0], own[node])
        self._configurations: dict[int, str] = {}
        self.parameters = {
            node: {parameter.prefix: self._variable(spec, node, parameter) for parameter in parameters}
            for node, parameters in spec.parameters.items()
        }
        if spec.design is not None and responses.covariates is not None:
            self.coords[TERM] = _coordinate(responses.covariates.terms)
            self.contrast = self._dim(f"{own[0]}_against_0", range(1, states[0]))

    def _variable(self, spec: LatentSpec, node: int, parameter: Parameter) -> tuple[str, tuple[str, ...]]:
        """A parameter's name and dimensions."""
        label, dims = spec.nodes[node], self.table_dims[node]
        if parameter.spans == "table":
            return self.table[node], dims
        dims = dims[-1:] if parameter.spans == "levels" else dims[:-1] * ("configurations" in parameter.spans)
        if len(dims) > 1:
            if node not in self._configurations:
                joint = range(prod(spec.flat.shapes[node][:-1]))
                self._configurations[node] = self._dim(f"{label}_parents", joint)
            dims = (self._configurations[node],)
        if "earlier" in parameter.spans:
            item = node - len(spec.plan.states)
            block = next(block for block in spec.normal_blocks if item in block)
            dims = (
                *dims,
                self._dim(f"{label}_given", spec.responses.data.columns[block[: block.index(item)]]),
            )
        return self._new(f"{parameter.prefix}_{label}"), dims

    def _new(self, label: str) -> str:
        name = label.replace("/", "_").replace("::", "_")
        while name in self._taken or name.endswith("__"):  # PyMC hides a name that ends so
            name += "1" if name.endswith("_") else "_"
        self._taken.add(name)
        return name

    def _dim(self, label: str, values: Iterable[Any]) -> str:
        name = self._new(label)
        self.coords[name] = _coordinate(values)
        return name


def _state_names(spec: LatentSpec, latent: Any) -> Iterable[Any]:
    """Numbers or, for a dependent set, its items' levels."""
    if latent not in spec.structure.joints:
        return range(spec.structure.states[latent])
    data = spec.responses.data
    levels = [data.encoding.level_names(data.columns.get_loc(item)) for item in latent]
    return [", ".join(map(str, own)) for own in product(*levels)]


def _coordinate(labels: Any) -> np.ndarray:
    """Numbers and dates as they are; other labels as text, or as positions if the texts are not distinct."""
    index = pd.Index(labels, tupleize_cols=False)
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "iufM":
        return index.to_numpy()
    texts = [str(label) for label in index]
    return np.array(texts, object) if len(set(texts)) == len(texts) else np.arange(len(texts))
