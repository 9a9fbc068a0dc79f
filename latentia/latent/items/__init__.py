"""The item families. A new one is a file here, and an entry in `FAMILIES`."""

from collections.abc import Collection, Iterable
from typing import Any

from latentia.latent.items.base import ItemFamily
from latentia.latent.items.categorical import CATEGORICAL
from latentia.latent.items.ordered import ORDERED

__all__ = ["CATEGORICAL", "FAMILIES", "ItemFamily", "families_of"]

FAMILIES: tuple[ItemFamily, ...] = (CATEGORICAL, ORDERED)  # The kernels know a family by its place here.


def families_of(items: Iterable[Any], ordered: Collection[Any] = ()) -> list[ItemFamily]:
    """Each item's family, from the arguments with which users choose them."""
    chosen = dict.fromkeys(ordered, ORDERED)
    return [chosen.get(item, CATEGORICAL) for item in items]
