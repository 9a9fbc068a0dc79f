"""A latent structure model with its states summed out, as a differentiable function of its tables."""

from collections.abc import Mapping, Sequence
from functools import reduce
from math import prod
from operator import add
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Discrete, _support_point
from pymc.distributions.shape_utils import convert_shape
from pymc.logprob.abstract import _logprob
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor import TensorVariable

from ..data.limits import MAX_LEVELS, check_count
from ..data.table import some
from ..structure.flat_tables import draw_levels
from ..structure.plan import Plan
from ..structure.structure import Structure
from .inputs import known_value
from .latent_inputs import PlannedRV, check_item_codes, check_structure, item_order

TINY = 1e-300  # Stands in for a probability of zero, whose logarithm would make every gradient NaN.
SUM_TOLERANCE = 1e-6

type Factor = tuple[TensorVariable, tuple[int, ...]]  # logarithms, rows (or 1) x the states of these latents


class LatentStructureRV(PlannedRV):
    """One row of items. Its parameters: a template that marks the missing cells, and each node's table.

    The rows are the batch dimension, so any table may differ from row to row.
    """

    name = "latent_structure"
    dtype = "int8"
    _print_name = ("LatentStructure", "\\operatorname{LatentStructure}")

    def __init__(self, plan: Plan, levels: Sequence[int], **settings: Any) -> None:
        self.plan, self.levels = plan, tuple(levels)
        axes = [",".join(f"a{length}" for length in shape) for shape in self.shapes]
        settings["signature"] = f"(m),({'),('.join(axes)})->(m)"
        super().__init__(plan, levels, **settings)

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> np.ndarray:
        template, *tables, size = arguments
        batches = [table.shape[: -len(shape)] for table, shape in zip(tables, self.shapes, strict=True)]
        batch = np.broadcast_shapes(template.shape[:-1], *batches) if size is None else tuple(size)
        drawn: list[np.ndarray] = []
        families = self.plan.latent_parents + self.plan.item_parents
        for table, shape, parents in zip(tables, self.shapes, families, strict=True):
            if table.size == prod(shape):
                table = table.reshape(shape)
            else:
                table = np.broadcast_to(table, (*batch, *shape)).reshape(-1, *shape)
            drawn.append(draw_levels(table, [drawn[parent] for parent in parents], prod(batch), rng))
        codes = np.column_stack(drawn[len(self.plan.states) :]).reshape(*batch, -1)
        return np.where(template < 0, -1, codes).astype(self.dtype)


class LatentStructure(Discrete):
    r"""Rows of items from a structure with given tables, the latent states summed out.

    .. math:: p(y_i) = \sum_{x} \prod_z p(x_z \mid x_{\mathrm{pa}(z)}) \prod_j p(y_{ij} \mid x_{\mathrm{pa}(j)})

    The sum is exact, loops included, and has a gradient, so NUTS samples whatever the tables depend on. Each
    row has its own log density, so `pm.compute_log_likelihood` serves `az.loo`.

    Parameters
    ----------
    structure : Structure
    tables : mapping
        For each node an array or tensor, [parent states..., own state or level], that sums to 1 on its last
        axis. One more axis in front gives each row a table of its own, as a regression does. A tuple of nodes
        as a key takes their tables stacked on a first axis, which compiles much faster than one each.
    observed : DataFrame, array or pm.Data, optional
        Codes from 0, with -1 or NaN for a missing cell. A DataFrame's columns are matched to the items by
        label; other columns are in the order of ``structure.items``.

    Examples
    --------
    >>> import latentia as lt, numpy as np, pymc as pm
    >>> structure = lt.Structure({"class": 2}, {"a": ["class"], "b": ["class"], "c": ["class"]})
    >>> with pm.Model():
    ...     tables = {"class": pm.Dirichlet("sizes", np.ones(2))}
    ...     tables["a", "b", "c"] = pm.Dirichlet("profiles", np.ones((3, 2, 2)))
    ...     y = lt.LatentStructure("y", structure, tables, observed=[[0, 0, 1], [1, 1, -1], [1, 1, 0]])
    """

    def __new__(
        cls,
        name: str,
        structure: Structure,
        tables: Mapping[Any, Any],
        *,
        observed: Any = None,
        **kwargs: Any,
    ) -> Any:
        items = item_order(check_structure(structure), observed)
        template = None
        if observed is not None:
            structure.plan(items)
            template = observed if isinstance(observed, Variable) else check_item_codes(observed, items)
        return super().__new__(
            cls, name, structure, tables, items=items, template=template, observed=template, **kwargs
        )

    @classmethod
    def dist(
        cls,
        structure: Structure,
        tables: Mapping[Any, Any],
        *,
        items: Sequence[Any] | None = None,
        template: Any = None,
        **kwargs: Any,
    ) -> TensorVariable:
        items = check_structure(structure).items if items is None else items
        plan, given = structure.plan(items), _by_node(structure, tables)
        levels = [check_count(f"The levels of {item!r}", given[item][1][-1], 1, MAX_LEVELS) for item in items]
        op, nodes = LatentStructureRV(plan, levels), (*structure.latents, *items)
        n = None if template is None else len(check_item_codes(template, items, levels))
        for node, shape in zip(nodes, op.shapes, strict=True):
            own = given[node][1]
            if (
                own[-len(shape) :] != shape
                or len(own) > len(shape) + 1
                or (n and own[: -len(shape)] not in [(), (n,)])
            ):
                raise ValueError(
                    f"The table of {node!r} must have shape {shape}, its parents' states and then its own, or one "
                    f"such table for each row; got shape {own}."
                )
        if (asked := convert_shape(kwargs.get("shape"))) and (
            width := known_value(pt.as_tensor(asked[-1]))
        ) != len(items):
            raise ValueError(
                f"The last dimension runs over the {len(items)} items; dims= or shape= gives {width}."
            )
        template = np.zeros(len(items), np.int8) if template is None else template
        return super().dist([template, *(given[node][0] for node in nodes)], op=op, **kwargs)

    @classmethod
    def rv_op(cls, *parameters: Any, op: PlannedRV, **kwargs: Any) -> TensorVariable:
        return op.build(*parameters, **kwargs)


LatentStructure.register(LatentStructureRV)


def _by_node(
    structure: Structure, tables: Mapping[Any, Any]
) -> dict[Any, tuple[TensorVariable, tuple[int, ...]]]:
    """Each node's table, with its shape."""
    if not isinstance(tables, Mapping):
        raise TypeError(f"tables must map each node to its table; got {type(tables).__name__}.")
    nodes, found = dict.fromkeys((*structure.latents, *structure.items)), {}
    for key, table in tables.items():
        tensor = pt.as_tensor(table if isinstance(table, Variable | list) else np.asarray(table, float))
        shape = (
            tensor.type.shape if None not in tensor.type.shape else tuple(known_value(tensor.shape).tolist())
        )
        stacked = isinstance(key, tuple) and key not in nodes
        if len(shape) <= stacked or (stacked and shape[0] != len(key)):
            raise ValueError(
                f"tables[{key!r}] has shape {shape}, which is not one table for each node it names."
            )
        if isinstance(tensor, Constant) and not _is_proper(tensor.data):
            raise ValueError(f"tables[{key!r}] must hold probabilities that sum to 1 on the last axis.")
        for place, node in enumerate(key if stacked else [key]):
            if node not in nodes or node in found:
                raise ValueError(f"tables names {node!r} twice, or the structure has no such node.")
            found[node] = (tensor[place], shape[1:]) if stacked else (tensor, shape)
    if absent := [node for node in nodes if node not in found]:
        raise ValueError(f"tables lacks the nodes {some(absent)}.")
    return found


def _is_proper(table: Any) -> Any:
    return (table >= 0).all() & (abs(table.sum(axis=-1) - 1) < SUM_TOLERANCE).all()


@_support_point.register(LatentStructureRV)
def _structure_support_point(op: LatentStructureRV, rv: TensorVariable, *inputs: Any) -> TensorVariable:
    return pt.zeros_like(rv)


@_logprob.register(LatentStructureRV)
def _structure_logp(
    op: LatentStructureRV, values: list[Any], rng: Any, size: Any, *parameters: Any, **_: Any
) -> Any:
    if values[0].ndim > 2:
        raise NotImplementedError("The density takes one table of rows at a time, not a batch of them.")
    plan, codes, n_latents = op.plan, pt.atleast_2d(values[0]), len(op.plan.states)
    # Every table becomes (rows or 1) x parent configurations x own states.
    tables = [
        table.reshape(
            (1 if all(table.type.broadcastable[: -len(shape)]) else -1, prod(shape[:-1]), shape[-1])
        )
        for table, shape in zip(parameters[1:], op.shapes, strict=True)
    ]
    groups = []
    for group in plan.groups:
        members = {item: tables[n_latents + item] for item in group.items}
        groups.append(_factor(plan, _items_log_likelihood(codes, members, op.levels), group.parents))
    messages: list[Factor] = []
    for step in plan.steps:
        factors = [_factor(plan, _log(tables[z]), (*plan.latent_parents[z], z)) for z in step.tables]
        factors += [groups[group] for group in step.groups] + [messages[earlier] for earlier in step.messages]
        clique = (*step.separator, step.latent)
        aligned = [
            logs.dimshuffle(0, *(scope.index(z) + 1 if z in scope else "x" for z in clique))
            for logs, scope in factors
        ]
        messages.append((pt.logsumexp(reduce(add, aligned), axis=-1), step.separator))
    possible = ((codes >= -1) & (codes < np.array(op.levels))).all(axis=1)
    density = pt.switch(possible, messages[-1][0], -np.inf)
    alike: dict[Any, list[TensorVariable]] = {}
    for table in tables:
        alike.setdefault(table.type.shape[-1], []).append(table.reshape((-1, table.type.shape[-1])))
    proper = [_is_proper(pt.concatenate(rows)) for rows in alike.values()]
    return check_parameters(density if values[0].ndim == 2 else density[0], *proper, msg="tables sum to 1")


def _log(table: TensorVariable) -> TensorVariable:
    return pt.log(table + TINY)


def _factor(plan: Plan, logs: TensorVariable, scope: tuple[int, ...]) -> Factor:
    return logs.reshape((1 if logs.type.broadcastable[0] else -1, *plan.shape(scope))), scope


def _items_log_likelihood(codes: TensorVariable, tables: Mapping[int, Any], levels: Sequence[int]) -> Any:
    """Rows x parent configurations, for items with the same parents. A missing cell matches no level."""
    terms = []
    for is_shared in (True, False):
        if items := [item for item, table in tables.items() if table.type.broadcastable[0] == is_shared]:
            columns = np.repeat(items, [levels[item] for item in items])
            one_hot = pt.eq(codes[:, columns], np.concatenate([np.arange(levels[item]) for item in items]))
            logs = _log(pt.concatenate([tables[item] for item in items], axis=-1))
            terms.append(
                one_hot.astype(logs.dtype) @ logs[0].T if is_shared else (one_hot[:, None] * logs).sum(-1)
            )
    return reduce(add, terms)
