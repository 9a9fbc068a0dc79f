"""The item families. A new one is a file here, and an entry in `FAMILIES`."""

from collections.abc import Collection, Iterable
from typing import Any

from latentia.latent.items.base import ItemFamily
from latentia.latent.items.categorical import CATEGORICAL
from latentia.latent.items.component import ComponentItems
from latentia.latent.items.correlated import CorrelatedItems
from latentia.latent.items.counts import CountItems
from latentia.latent.items.measured import MeasuredFamily
from latentia.latent.items.normal import NormalItems
from latentia.latent.items.ordered import ORDERED

__all__ = [
    "BY_KIND",
    "CATEGORICAL",
    "FAMILIES",
    "ItemFamily",
    "MeasuredFamily",
    "families_of",
    "family_number",
]

# The kernels know a family by its place here. The families of levels come first.
FAMILIES: tuple[ItemFamily, ...] = (CATEGORICAL, ORDERED, NormalItems(), CorrelatedItems(), CountItems())
FAMILIES += (ComponentItems(),)  # Like the measured families, it has no kernel that changes its table.
BY_KIND: dict[str, type[MeasuredFamily]] = {"measurements": NormalItems, "counts": CountItems}
_NUMBERS = {type(family): number for number, family in enumerate(FAMILIES)}


def family_number(family: ItemFamily) -> int:
    return _NUMBERS[type(family)]


def families_of(items: Iterable[Any], ordered: Collection[Any] = ()) -> list[ItemFamily]:
    """The family of each item that has levels, from the arguments with which users choose them."""
    chosen = dict.fromkeys(ordered, ORDERED)
    return [chosen.get(item, CATEGORICAL) for item in items]
