"""Normal and count items in a declared model: their kinds, their cells, and their density in PyTensor."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable

from latentia.core.wording import some
from latentia.latent.items import BY_KIND, CATEGORICAL, ItemFamily
from latentia.latent.items.correlated import CorrelatedItems
from latentia.latent.items.counts import CountItems
from latentia.latent.items.normal import LOG_ROOT_TWO_PI, NormalItems
from latentia.latent.plan import Plan
from latentia.models.inputs import known_value
from latentia.models.latent_inputs import check_item_codes

MISSING = -np.inf  # of a measured item: PyMC would impute a NaN


def item_kinds(kind: Any, items: Sequence[Any]) -> list[ItemFamily]:
    """Each item's family, with the normal items uncorrelated."""
    kinds = kind if isinstance(kind, Mapping) else dict.fromkeys(items, kind or "codes")
    if unknown := [item for item in kinds if item not in items]:
        raise ValueError(f"kind names {some(unknown)}, which the structure lacks.")
    if wrong := [own for own in kinds.values() if own not in ("codes", *BY_KIND)]:
        raise ValueError(
            f"kind must be 'codes', 'measurements' or 'counts', or one per item; got {wrong[0]!r}."
        )
    return [BY_KIND[kinds[item]]() if kinds.get(item) in BY_KIND else CATEGORICAL for item in items]


def with_correlations(
    families: Sequence[ItemFamily], plan: Plan, widths: Sequence[int], items: Sequence[Any]
) -> list[ItemFamily]:
    """The families that the widths of the tables imply: rows of 2, 3, 4, ... make a Cholesky factor."""
    families = list(families)
    for group in plan.groups:
        normal = [n for n in group.items if isinstance(families[n], NormalItems)]
        if sorted(widths[n] for n in normal) == list(range(2, len(normal) + 2)) and len(normal) > 1:
            for n in normal:
                families[n] = CorrelatedItems(place=widths[n] - 2)
    if wrong := [
        item for item, own, width in zip(items, families, widths, strict=True) if own.width(width) != width
    ]:
        raise ValueError(
            f"The last axis of the tables of {some(wrong)} must hold (mean, sd) or, for counts, (mean, dispersion). "
            "If the normal items under the same parents are correlated, their lengths run 2, 3, 4, ..."
        )
    return families


def check_item_cells(
    observed: Any, items: Sequence[Any], families: Sequence[ItemFamily], levels: Sequence[int] | None = None
) -> np.ndarray:
    """As `check_item_codes`, but as floats if some items are measured."""
    is_measured = np.array([family.is_measured for family in families])
    values = known_value(observed) if isinstance(observed, Variable) else observed
    if not is_measured.any() or np.ndim(values) != 2 or np.shape(values)[1] != len(items):
        return check_item_codes(observed, items, levels)
    if isinstance(values, pd.DataFrame):
        values = values.to_numpy(float, na_value=np.nan)
    values = np.asarray(values, float)
    codes = check_item_codes(np.where(is_measured, -1, values), items, levels)
    is_count = np.array([isinstance(family, CountItems) for family in families])
    values = np.where(np.isnan(values) | (is_count & (values == -1)), MISSING, values)
    bad = (values == np.inf) | (is_count & (values != MISSING) & ((values < 0) | (values != values.round())))
    if bad.any():
        row, column = np.argwhere(bad)[0]
        raise ValueError(
            f"observed holds {values[row, column]:g} in row {row}, item {items[column]!r}: measurements are finite, "
            "and counts are whole numbers from 0."
        )
    return np.where(is_measured, values, codes)


def is_proper(family: Any, table: Any) -> Any:
    return (table[..., 0 if isinstance(family, CountItems) else 1 : 2] > 0).all()


def measured_log_likelihood(
    cells: TensorVariable, parts: Sequence[tuple[Any, list[int], Any]]
) -> TensorVariable:
    """Rows x parent configurations, for measured items with the same parents.

    Each part has a family, some of its items, and their tables as (rows or 1) x items x configurations x width.
    """
    seen = pt.gt(cells, MISSING)
    values, terms = pt.switch(seen, cells, 0.0), []
    for family, items, tables in parts:
        if not family.is_joint:
            densities = family.log_density(tables, values[:, items, None], pt)
            terms.append((densities * seen[:, items, None]).sum(axis=1))
    if joint := sorted((part for part in parts if part[0].is_joint), key=lambda part: part[0].place):
        items = [part[1][0] for part in joint]
        terms.append(_correlated([part[2][:, 0] for part in joint], values[:, items], seen[:, items]))
    return sum(terms[1:], terms[0])


def _correlated(tables: Sequence[Any], values: TensorVariable, seen: TensorVariable) -> TensorVariable:
    """The product of each item's density given the observed ones before it."""
    d, blank = len(tables), sum(pt.zeros_like(table[..., :1]) for table in tables)
    lines = [
        [table[..., 2:] + blank, table[..., 1:2] + blank, *[blank] * (d - 1 - j)]
        for j, table in enumerate(tables)
    ]
    factor = pt.stack([pt.concatenate(line[not j :], axis=-1) for j, line in enumerate(lines)], axis=-2)
    covariance = (factor[..., None, :] * factor[..., None, :, :]).sum(axis=-1)
    residuals = values[:, None] - pt.concatenate([table[..., :1] + blank for table in tables], axis=-1)
    total: Any = 0.0
    for j in range(d):
        variance, residual, known = covariance[..., 0, 0], residuals[..., 0], seen[:, j, None]
        total = total - known * ((residual**2 / variance + pt.log(variance)) / 2 + LOG_ROOT_TWO_PI)
        slopes = covariance[..., 1:, 0] * (known / variance)[..., None]
        residuals = residuals[..., 1:] - slopes * residual[..., None]
        covariance = covariance[..., 1:, 1:] - slopes[..., None] * covariance[..., :1, 1:]
    return total
