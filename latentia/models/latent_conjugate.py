"""Normal and count items of `LatentItems`, whose parameters are summed out under conjugate priors.

In the flat vector of pseudocounts, a count's entries hold its dispersion. A normal item's are not used.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable

from latentia.core.wording import some
from latentia.latent.items import ItemFamily, MeasuredFamily
from latentia.latent.items.conjugate import CountSums, NormalSums, conjugate_sums
from latentia.latent.items.counts import DISPERSION_PRIOR, CountItems
from latentia.latent.plan import Plan
from latentia.latent.structure import Structure
from latentia.models.latent_inputs import flat_prior, item_levels
from latentia.models.latent_measured import MISSING, check_item_cells, item_kinds


def scaled_families(
    structure: Structure, items: Sequence[Any], kind: Any, prior: Any, observed: Any
) -> list[ItemFamily]:
    """Each item's family. A measured one takes the scale of its priors from `prior`, or else from its cells."""
    families = item_kinds(kind, items)
    if not any(family.is_measured for family in families):
        return families
    if structure.tied:
        raise ValueError(
            "LatentItems cannot join measurements or counts with tied tables. Use lt.LatentStructure."
        )
    cells = None if observed is None else check_item_cells(observed, items, families)
    for column, (item, family) in enumerate(zip(items, families, strict=True)):
        if not isinstance(family, MeasuredFamily):
            continue
        values = np.empty(0) if cells is None else cells[cells[:, column] != MISSING, column]
        if isinstance(prior, Mapping) and item in prior:
            families[column] = type(family)(*_check_scale(item, prior[item], isinstance(family, CountItems)))
        elif len(values):
            families[column] = family.of(values, np.ones(len(values)), np.empty(0))
        else:
            raise ValueError(
                f"{item!r} has no observed value to scale a prior. Give prior={{{item!r}: (mean, sd)}}."
            )
    return families


def _check_scale(item: Any, given: Any, is_count: bool) -> tuple[float, float]:
    is_pair = isinstance(given, Sequence | np.ndarray) and np.shape(given) == (2,)
    if not (is_pair and all(isinstance(own, Real) and np.isfinite(float(own)) for own in given)) or (
        min(given[not is_count :]) <= 0
    ):
        raise ValueError(
            f"prior[{item!r}] must be the item's overall (mean, sd), with a positive sd and, for counts, a positive "
            f"mean; got {given!r}."
        )
    return float(given[0]), float(given[1])


def table_widths(
    levels: Any, items: Sequence[Any], families: Sequence[ItemFamily], observed: Any, tied: Any
) -> list[int]:
    """As `item_levels`, with the length of a row of its table for a measured item."""
    coded = [column for column, family in enumerate(families) if not family.is_measured]
    if len(coded) == len(items):
        return item_levels(levels, items, observed, tied)
    codes = None if observed is None else check_item_cells(observed, items, families)[:, coded]
    if not isinstance(levels, Mapping | pd.Series) and np.shape(levels) == (len(items),):
        levels = dict(zip(items, levels, strict=True))
    found = iter(item_levels(levels, [items[column] for column in coded], codes) if coded else ())
    return [family.width(0) if family.is_measured else next(found) for family in families]


def declare_dispersions(
    name: str, items: Sequence[Any], families: Sequence[ItemFamily], given: Any
) -> dict[Any, Any]:
    """Each count's dispersion. Those that are not `given` become one variable of the model, ``<name>_dispersion``."""
    known = _by_count(items, families, given)
    if free := [item for item, own in known.items() if own is None]:
        pm.modelcontext(None).add_coord(dim := f"{name}_count_item", list(map(str, free)))
        variable = pm.LogNormal(f"{name}_dispersion", *DISPERSION_PRIOR, dims=dim)
        known |= {item: variable[place] for place, item in enumerate(free)}
    return known


def _by_count(items: Sequence[Any], families: Sequence[ItemFamily], given: Any) -> dict[Any, Any]:
    counts = [item for item, family in zip(items, families, strict=True) if isinstance(family, CountItems)]
    if not isinstance(given, Mapping):
        if given is not None and not counts:
            raise ValueError("dispersion is for count items. Name them by kind={item: 'counts'}.")
        given = dict.fromkeys(counts, given)
    if unknown := [item for item in given if item not in counts]:
        raise ValueError(f"dispersion names {some(unknown)}, which kind does not call counts.")
    for item, own in given.items():
        is_scalar = (
            own.type.ndim == 0
            if isinstance(own, Variable)
            else isinstance(own, Real) and 0 < float(own) < np.inf
        )
        if own is not None and not is_scalar:
            raise ValueError(
                f"The dispersion of {item!r} must be one positive number or a scalar tensor; got {own!r}."
            )
    return {item: given.get(item) for item in counts}


def flat_parameters(op: Any, items: Sequence[Any], prior: Any, dispersion: Any) -> TensorVariable:
    """The pseudocounts of the items' tables end to end, with the counts' dispersions in their places."""
    dispersions = _by_count(items, op.families, dispersion)
    if lacking := [item for item, own in dispersions.items() if own is None]:
        raise ValueError(f"Outside a model, give dispersion= for the counts {some(lacking)}.")
    measured = {item: 1.0 for item, family in zip(items, op.families, strict=True) if family.is_measured}
    if measured and not isinstance(prior, Mapping):
        flat_prior(prior, items, op.item_shapes)  # which checks that it is one number
        prior = dict.fromkeys(items, prior)
    return flat_prior({**prior, **measured, **dispersions} if measured else prior, items, op.item_shapes)


def _measured_items(op: Any, prior: Any) -> Iterator[tuple[np.ndarray, NormalSums | CountSums, int, Any]]:
    """For the items of one kind under the same parents: their columns, priors, configurations and dispersions."""
    starts, alike = np.cumsum([0, *map(prod, op.item_shapes)]), dict[Any, list[int]]()
    for column, family in enumerate(op.families):
        if family.is_measured:
            alike.setdefault((type(family), op.plan.item_parents[column]), []).append(column)
    for (_, parents), columns in alike.items():
        each = [conjugate_sums(op.families[column]) for column in columns]
        yield (
            np.array(columns),
            type(each[0])(*np.transpose(each)),
            prod(op.plan.shape(parents)),
            prior[starts[columns]],
        )


def _configurations(plan: Plan, column: int, states: Any) -> Any:
    number = 0
    for parent in plan.item_parents[column]:
        number = number * plan.states[parent] + states[:, parent].astype("int64").clip(
            0, plan.states[parent] - 1
        )
    return number


def as_codes(op: Any, cells: Any, xp: Any = np) -> Any:
    """The cells, with each measured item missing."""
    is_measured = np.array([family.is_measured for family in op.families])
    return xp.where(is_measured, -1, cells).astype("int8") if is_measured.any() else cells


def measured_log_density(
    op: Any, states: TensorVariable, cells: TensorVariable, prior: TensorVariable
) -> Any:
    """log p(measured items | states)."""
    total: Any = 0.0
    for columns, sums, size, dispersions in _measured_items(op, prior):
        seen = pt.gt(cells[:, columns], MISSING)
        values = pt.switch(seen, sums.standardised(cells[:, columns]), 0.0)
        members = pt.eq(_configurations(op.plan, columns[0], states), np.arange(size)[:, None]).astype(
            "float64"
        )
        n, first, second = (members @ term for term in (seen.astype("float64"), values, values**2))
        total += sums.log_marginal(n, first, second, dispersions, pt).sum()
        total += (sums.log_base(values, dispersions, pt) * seen).sum()
    return total


def with_measured_draws(
    op: Any,
    codes: np.ndarray,
    rng: np.random.Generator,
    parameters: Sequence[np.ndarray],
    given: np.ndarray | None,
) -> np.ndarray:
    """Drawn `codes`, with the measured items drawn from their prior or, `given` their cells, their posterior."""
    (states, template, prior), cells = parameters, codes.astype(op.dtype)
    for columns, sums, size, dispersions in _measured_items(op, prior):
        numbers = _configurations(op.plan, columns[0], states)
        known = np.full((len(cells), len(columns)), MISSING) if given is None else given[:, columns]
        members, values = (
            1.0 * (numbers == np.arange(size)[:, None]),
            np.nan_to_num(sums.standardised(known), neginf=0),
        )
        n, first, second = (members @ term for term in (known != MISSING, values, values**2))
        tables = sums.draw_table(n, first, second, dispersions, rng)
        for column, table in zip(columns, tables.swapaxes(0, 1), strict=True):
            drawn = op.families[column].draw(table, [numbers], len(cells), rng)
            cells[:, column] = np.where(template[:, column] == MISSING, MISSING, drawn)
    return cells
