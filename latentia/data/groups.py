"""Known groups of rows, and the items that have a table of their own in each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from latentia.core.limits import MAX_LEVELS
from latentia.core.wording import Argument, input_error, some
from latentia.data.encoding import Encoded, Encoding
from latentia.data.respondents import by_row, take_out
from latentia.data.table import as_table, named_columns


def as_first_covariate(table: Any, groups: Any, covariates: Any, missing: Any) -> tuple[Any, pd.DataFrame]:
    """The table without its groups and covariates, and the covariates, led by the groups as a categorical."""
    if isinstance(groups, str) and groups not in named_columns(table):
        raise input_error(Argument("groups"), f" names the column {groups!r}, which the table lacks.")
    items, _, _, groups = take_out(table, None, None, groups, missing)
    rows = table.rows if isinstance(table, Encoded) else as_table(table).rows
    frame = by_row(groups, rows, "groups")
    if frame.shape[1] != 1:
        raise input_error(Argument("groups"), " must be one column. For several, join their labels into one.")
    if not isinstance(groups, pd.DataFrame) and getattr(groups, "name", None) is None:
        frame.columns = pd.Index(["group"])
    if (count := frame.iloc[:, 0].nunique()) > MAX_LEVELS or count < 2:
        raise input_error(
            Argument("groups"), f" needs from 2 to {MAX_LEVELS} different values; got {count:,}."
        )
    items, _, _, covariates = take_out(items, None, None, covariates, missing)
    others = [] if covariates is None else [by_row(covariates, rows, "covariates")]
    return items, pd.concat([frame.astype("category"), *others], axis=1)


@dataclass(frozen=True, eq=False)
class KnownGroups:
    """The groups are the first covariate of the class, so each has class sizes of its own.

    An item that is `free` is *split* into a column ``item[group]`` for each group, which is missing in the other
    groups' rows. Any other item stays one column, which ties its table across the groups.

    Attributes
    ----------
    encoding : Encoding
        Of the table's own columns, before any is split.
    """

    name: Any
    labels: tuple[Any, ...]
    encoding: Encoding
    free: tuple[Any, ...] = ()

    @property
    def index(self) -> pd.Index:
        return pd.Index(self.labels, name=self.name, tupleize_cols=False)

    @property
    def are_unlinked(self) -> bool:
        """Whether no item ties the classes of one group to those of another."""
        return len(self.free) == len(self.encoding.columns)

    def of(self, design: np.ndarray) -> np.ndarray:
        """The group of each row of the covariates' design."""
        return design[:, 1 : len(self.labels)].astype(int) @ np.arange(1, len(self.labels))

    @cached_property
    def places(self) -> np.ndarray:
        """Groups x items: the column of the split table that holds each."""
        is_free = self.encoding.columns.isin(self.free)
        widths = np.where(is_free, len(self.labels), 1)
        return widths.cumsum() - widths + np.outer(np.arange(len(self.labels)), is_free)

    @cached_property
    def sources(self) -> np.ndarray:
        """The item behind each column of the split table."""
        return np.searchsorted(self.places[0], np.arange(self.places.max() + 1), side="right") - 1

    def columns_of(self, items: Any) -> tuple[Any, ...]:
        """The labels that these items have in the split table."""
        named = (
            [f"{item}[{group}]" for group in self.labels] if item in self.free else [item] for item in items
        )
        return tuple(label for labels in named for label in labels)

    def split(self, data: Encoded, design: np.ndarray) -> Encoded:
        """The table with a column for each group in the place of each free item."""
        if not self.free:
            return data
        own = self.encoding
        columns = pd.Index(self.columns_of(own.columns), tupleize_cols=False)
        if not columns.is_unique:
            raise ValueError(
                f"Rename the columns {some(columns[columns.duplicated()])}: the groups need those names."
            )
        numbers: dict[str, Any] = {
            "unbinned": self.columns_of(own.unbinned),
            "counts": self.columns_of(own.counts),
        }
        encoding = replace(own.take(self.sources), columns=columns, **numbers)
        is_own = (self.places[:, self.sources] == np.arange(len(columns)))[self.of(design)]
        codes = np.where(is_own, data.codes[:, self.sources], np.int8(-1))
        values = None
        if data.values is not None:
            values = np.where(is_own, data.cells[:, self.sources], np.nan)[:, encoding.is_unbinned]
        return Encoded(np.ascontiguousarray(codes), data.rows, encoding, values)

    def merge(self, data: Encoded, design: np.ndarray) -> Encoded:
        """The table as it was before `split`."""
        if not self.free:
            return data
        places = self.places[self.of(design)]
        values = None
        if data.values is not None:
            values = np.take_along_axis(data.cells, places[:, self.encoding.is_unbinned], axis=1)
        return Encoded(np.take_along_axis(data.codes, places, axis=1), data.rows, self.encoding, values)


def free_items(invariant: Any, columns: pd.Index) -> tuple[Any, ...]:
    """The items that `invariant` does not hold equal across the groups."""
    if isinstance(invariant, bool | np.bool_):
        return () if invariant else tuple(columns.tolist())
    held = list(invariant) if pd.api.types.is_list_like(invariant) else [invariant]
    if absent := [item for item in held if item not in columns]:
        raise input_error(
            Argument("invariant"), f" is True, False or a list of items; the table lacks {some(absent)}."
        )
    return tuple(columns[~columns.isin(held)].tolist())
