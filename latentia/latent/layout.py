"""Lay a plan out as the arrays that the kernels run."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import accumulate
from math import prod
from typing import NamedTuple

import numpy as np

from latentia.latent.kernels.lanes import LANES
from latentia.latent.kernels.program import Program
from latentia.latent.plan import Plan, StructureTooLargeError

MAX_PARAMETERS = 5_000_000
LARGEST_PACK = 256
ROWS_PER_PACK_ENTRY = 12  # With fewer rows, building a joint table costs more than it saves.
LARGEST_BLOCK = 256
BLOCK_ENTRIES = 1 << 15


class Leaf(NamedTuple):
    """What the engine must know of an item."""

    column: int
    levels: int
    ordered: bool = False
    has_missing: bool = True


def table_shapes(plan: Plan, leaves: Sequence[Leaf]) -> list[tuple[int, ...]]:
    """The shape of each latent's table, and then of each item's: the parents' states, then its own."""
    return [plan.shape((*parents, latent)) for latent, parents in enumerate(plan.latent_parents)] + [
        (*plan.shape(parents), leaf.levels) for parents, leaf in zip(plan.item_parents, leaves, strict=True)
    ]


def free_parameters(configurations: int, levels: int, ordered: bool = False) -> int:
    if ordered and levels > 1:
        return levels - 1 + configurations - 1
    return configurations * (levels - 1)


def lay_out(
    plan: Plan, leaves: Sequence[Leaf], n_rows: int, soft_latents: Collection[int], has_covariates: bool
) -> Program:
    """`soft_latents` take soft evidence, in that order. With covariates the root's table is unused."""
    shapes = table_shapes(plan, leaves)
    starts = [0, *accumulate(map(prod, shapes))]
    if starts[-1] > MAX_PARAMETERS:
        raise StructureTooLargeError(
            f"The tables of this structure would hold {starts[-1]:,} probabilities, and the limit is "
            f"{MAX_PARAMETERS:,}. Use fewer states, levels or parents."
        )
    ordered = [False] * len(plan.states) + [leaf.ordered and leaf.levels > 2 for leaf in leaves]
    tables = [(start, prod(s[:-1]), s[-1], o) for start, s, o in zip(starts, shapes, ordered, strict=False)]
    groups, packs, members, register, joint_size = _lay_out_items(plan, leaves, starts, n_rows)
    prior = register
    register += plan.states[0] * has_covariates
    soft_rows = dict(zip(soft_latents, accumulate([0, *plan.shape(list(soft_latents))]), strict=False))

    steps: list[tuple[int, ...]] = []
    inputs: list[tuple[int, ...]] = []
    maps: list[int] = []
    evidence_of: list[int] = []
    message_of: list[int] = []
    term_entries: list[int] = []
    term_parameters: list[int] = []
    for step in plan.steps:
        factors = [(groups[group][0], plan.groups[group].parents) for group in step.groups]
        factors += [(steps[earlier][2], plan.steps[earlier].separator) for earlier in step.messages]
        if has_covariates and step.latent == 0:
            factors.append((prior, (0,)))
        varying = {latent for _, scope in factors for latent in scope}
        scope = (step.latent, *[latent for latent in step.separator if latent in varying])
        clique = (step.latent, *step.separator)
        size, message_size = prod(plan.shape(scope)), prod(plan.shape(step.separator))
        first_entry, first_input, message = len(evidence_of), len(inputs), register + size
        for source, source_scope in factors:
            inputs.append((source, prod(plan.shape(source_scope)), len(maps)))
            maps += _projection(plan, scope, source_scope)
        evidence_of += [register + entry for entry in _projection(plan, clique, scope)]
        message_of += [message + entry for entry in _projection(plan, clique, step.separator)]
        for latent in step.tables:
            if latent or not has_covariates:
                family = (*plan.latent_parents[latent], latent)
                term_entries += range(first_entry, len(evidence_of))
                term_parameters += [starts[latent] + entry for entry in _projection(plan, clique, family)]
        spans = first_entry, len(evidence_of), first_input, len(inputs)
        soft_row = soft_rows.get(step.latent, -1)
        steps.append((register, size, message, message_size, *spans, soft_row, plan.states[step.latent]))
        register = message + message_size

    block = min(
        LARGEST_BLOCK, max(64 if register < BLOCK_ENTRIES else 8, BLOCK_ENTRIES // register // 32 * 32)
    )
    return Program(
        _matrix(steps, 10),
        _matrix(inputs, 3),
        np.array(maps, np.int64),
        _matrix([evidence_of, message_of], len(evidence_of)).T.copy(),
        np.array([term_entries, term_parameters], np.int64).T.copy(),
        _matrix(groups, 5),
        _matrix(packs, 4),
        _matrix(members, 4),
        _matrix(tables, 4),
        np.array([register, joint_size, block, prior, plan.states[0], starts[-1]], np.int64),
    )


type _Records = list[tuple[int, ...]]


def _lay_out_items(
    plan: Plan, leaves: Sequence[Leaf], starts: Sequence[int], n_rows: int
) -> tuple[_Records, _Records, _Records, int, int]:
    groups: _Records = []
    packs: _Records = []
    members: _Records = []
    register, joint_size = 0, 0
    largest = min(LARGEST_PACK, n_rows // ROWS_PER_PACK_ENTRY)
    for group in plan.groups:
        first_pack, first_member, row, rows = len(packs), len(members), 0, 1
        for item in group.items:
            leaf = leaves[item]
            radix = leaf.levels + leaf.has_missing
            if len(members) > first_member and rows * radix > largest:
                packs.append((first_member, len(members), row, rows))
                first_member, row, rows = len(members), row + rows, 1
            members.append((leaf.column, starts[len(plan.states) + item], leaf.levels, radix))
            rows *= radix
        packs.append((first_member, len(members), row, rows))
        size = prod(plan.shape(group.parents))
        groups.append((register, size, first_pack, len(packs), joint_size))
        padded = -(-size // LANES) * LANES
        register += padded
        joint_size += padded * (row + rows)
    return groups, packs, members, register, joint_size


def _projection(plan: Plan, scope: tuple[int, ...], part: tuple[int, ...]) -> Sequence[int]:
    """For each joint state of `scope`, the joint state of `part` that agrees with it."""
    shape, axes = plan.shape(scope), tuple([scope.index(latent) for latent in part])
    return (_project if prod(shape) <= 1024 else _project.__wrapped__)(shape, axes)


@lru_cache(maxsize=4096)
def _project(shape: tuple[int, ...], axes: tuple[int, ...]) -> tuple[int, ...]:
    entries = np.arange(prod(shape))
    projected = np.zeros_like(entries)
    for axis in axes:
        projected = projected * shape[axis] + entries // prod(shape[axis + 1 :]) % shape[axis]
    return tuple(projected.tolist())


def _matrix(records: Sequence[Sequence[int]], width: int) -> np.ndarray:
    return np.array(records, np.int64).reshape(len(records), width)
