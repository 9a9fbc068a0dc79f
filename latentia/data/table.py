"""One view of every kind of table that users pass: raw values under row and column labels."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from latentia.core.wording import Argument, input_error, some

BLOCK_CELLS = 1_000_000  # larger blocks make fewer calls, but each is copied as floats several times over


@dataclass(frozen=True, eq=False)
class Table:
    """Raw values with their labels. A sparse matrix stays sparse, and is read a block at a time.

    A whole table that was taken from a `layer` of an AnnData knows its name, and has that AnnData's `obs`.
    """

    values: pd.DataFrame | sparse.csc_array
    rows: pd.Index
    columns: pd.Index
    layer: str | None = None
    obs: pd.DataFrame | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    @cached_property
    def numeric(self) -> np.ndarray:
        """For each column, whether it holds numbers rather than strings, booleans or categories."""
        if isinstance(self.values, pd.DataFrame):
            return np.array([dtype.kind in "iuf" for dtype in self.values.dtypes], dtype=bool)
        return np.ones(len(self.columns), dtype=bool)

    def take(self, rows: Any = slice(None), columns: Any = slice(None)) -> "Table":
        """The part at these positions."""
        if isinstance(self.values, pd.DataFrame):
            values = self.values.iloc[rows, columns]
        else:
            values = self.values[:, columns][rows, :]
        return Table(values, self.rows[rows], self.columns[columns])

    def select(self, columns: pd.Index) -> "Table":
        """The columns with these labels, in this order."""
        positions = self.columns.get_indexer(columns)
        if (positions < 0).any():
            raise ValueError(f"The table lacks columns that the fit uses: {some(columns[positions < 0])}.")
        return self if self.columns.equals(columns) else self.take(columns=positions)

    def transpose(self) -> "Table":
        values = self.values.T
        return Table(values.tocsc() if sparse.issparse(values) else values, self.columns, self.rows)

    def column(self, position: int) -> pd.Series:
        if isinstance(self.values, pd.DataFrame):
            return self.values.iloc[:, position]
        return pd.Series(self.values[:, [position]].toarray()[:, 0], index=self.rows)

    def blocks(
        self, positions: np.ndarray | None = None, missing: tuple[Any, ...] = ()
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Numeric columns in pieces: their positions, and a fresh columns x rows array, NaN where missing."""
        if positions is None:
            positions = np.arange(len(self.columns))
        text = [p for p in positions[~self.numeric[positions]] if self.column(p).dtype.kind != "b"]
        if text:
            raise ValueError(f"These columns do not hold numbers: {some(self.columns[text])}.")
        missing_numbers = [value for value in missing if not isinstance(value, str)]
        width = max(1, BLOCK_CELLS // max(1, len(self.rows)))
        for start in range(0, len(positions), width):
            part = positions[start : start + width]
            if isinstance(self.values, pd.DataFrame):
                block = self.values.iloc[:, part].to_numpy(dtype=float, na_value=np.nan)
            else:
                block = self.values[:, part].toarray()
            block = np.array(block.T, dtype=float, order="C")
            if missing_numbers:
                block[np.isin(block, missing_numbers)] = np.nan
            if np.isinf(block).any():
                column, row = np.argwhere(np.isinf(block))[0]
                raise ValueError(
                    f"The table has an infinite value in row {some(self.rows[[row]])}, column "
                    f"{some(self.columns[part[[column]]])}. Floor the values before taking logs, "
                    "or mark such cells as missing."
                )
            yield part, block


def as_table(table: Any, layer: str | None = None) -> Table:
    """View a DataFrame, 2-D array, DataArray, sparse matrix or AnnData as a `Table`, without changing it.

    Of an AnnData it takes the `layer`, or else X. Any other table has only the one set of values.
    """
    if isinstance(table, Table):
        return table
    values, rows, columns = _layer_parts(table, layer) if is_anndata(table) else _parts(table)
    if values.ndim != 2:
        raise ValueError(f"A table has two dimensions, rows and columns; got shape {values.shape}.")
    if 0 in values.shape:
        raise ValueError(f"The table is empty: it has {values.shape[0]} rows and {values.shape[1]} columns.")
    rows = _labels(rows, values.shape[0], "row")
    columns = _labels(columns, values.shape[1], "column")
    dtypes = set(values.dtypes) if isinstance(values, pd.DataFrame) else {values.dtype}
    if any(dtype.kind == "c" for dtype in dtypes):
        raise ValueError("The table holds complex numbers. Take their real parts or their magnitudes.")
    if sparse.issparse(values):
        return Table(sparse.csc_array(values), rows, columns)
    frame = values if isinstance(values, pd.DataFrame) else pd.DataFrame(values, copy=False)
    frame = frame.set_axis(rows, axis=0).set_axis(columns, axis=1)
    if np.dtype(object) in dtypes:
        frame = frame.where(frame.notna(), np.nan).infer_objects()
    return Table(frame, rows, columns)


def is_anndata(table: Any) -> bool:
    return not isinstance(table, pd.DataFrame) and hasattr(table, "obs_names") and hasattr(table, "X")


def layer_of(adata: Any, layer: str | None) -> Any:
    """One of an AnnData's matrices, as it is stored."""
    if layer is None and adata.X is not None:
        return adata.X
    names = [name for name in getattr(adata, "layers", ()) if name is not None]
    has = f"Its layers are {some(names)}." if names else "It has no layers."
    if layer is None:
        raise input_error("The AnnData has no X, so it needs ", Argument("layer", ...), f". {has}")
    if layer not in names:
        raise ValueError(f"The values are to come from the layer {layer!r}, which the AnnData lacks. {has}")
    return adata.layers[layer]


def in_layer(table: Any, layer: str | None) -> Any:
    """The table that an analysis's `table` and `layer` arguments name together."""
    if layer is None:
        return table
    if not is_anndata(table):
        raise input_error(Argument("layer", ...), f" is for an AnnData; got a {type(table).__name__}.")
    return replace(as_table(table, layer), layer=layer, obs=named_columns(table))


def named_columns(table: Any) -> pd.DataFrame:
    """Where covariates and weights are looked up by name: in a DataFrame itself, or in an AnnData's `obs`."""
    if isinstance(table, pd.DataFrame):
        return table
    obs = getattr(table, "obs", None) if is_anndata(table) or isinstance(table, Table) else None
    return pd.DataFrame() if obs is None else _in_memory(obs)


def lacks_labels(table: Any) -> bool:
    """Whether the table's rows and columns go by position alone."""
    return isinstance(table, np.ndarray | list) or sparse.issparse(table)


def as_missing(missing: Any) -> tuple[Any, ...]:
    """The `missing` argument, one value or several, as a tuple."""
    values = missing if pd.api.types.is_list_like(missing) else [missing]
    return tuple(v.item() if isinstance(v, np.generic) else v for v in values if not pd.isna(v))


def _parts(table: Any) -> tuple[Any, pd.Index | None, pd.Index | None]:
    if isinstance(table, pd.DataFrame):
        return table, table.index, table.columns
    if isinstance(table, str | os.PathLike):
        raise ValueError(f"Expected a table, not a file name. Pass lt.read_table({os.fspath(table)!r}).")
    if isinstance(table, tuple) and hasattr(table, "table"):
        raise ValueError(f"Expected a table; this {type(table).__name__} holds one. Pass its .table.")
    if isinstance(table, Mapping):
        return _parts(pd.DataFrame(table))
    if hasattr(table, "get_columns"):  # a polars frame, whose names np.asarray would drop
        return _parts({column.name: column.to_numpy() for column in table.get_columns()})
    if isinstance(table, xr.DataArray) and table.ndim == 2:
        return table.to_numpy(), table.get_index(table.dims[0]), table.get_index(table.dims[1])
    if hasattr(table, "__dask_graph__"):  # np.asarray fails where its chunks are sparse
        return _parts(table.compute())
    if sparse.issparse(table):
        return table, None, None
    if isinstance(table, np.ma.MaskedArray):
        return pd.DataFrame(table), None, None
    return np.asarray(table, dtype=object if isinstance(table, list | tuple) else None), None, None


def _layer_parts(adata: Any, layer: str | None) -> tuple[Any, pd.Index, pd.Index]:
    return _parts(_in_memory(layer_of(adata, layer)))[0], adata.obs_names, adata.var_names


def _in_memory(part: Any) -> Any:
    return part.to_memory() if hasattr(part, "to_memory") else part


def _labels(labels: pd.Index | None, length: int, axis: str) -> pd.Index:
    if labels is None:
        return pd.RangeIndex(length)
    if not labels.is_unique:
        raise input_error(
            f"The table has repeated {axis} labels: {some(labels[labels.duplicated()].unique())}. ",
            Argument("number_repeats", by_hand=f"Give each {axis} a label of its own"),
            ".",
        )
    return labels


def check_same_width(table: Any, columns: pd.Index, left_out: tuple[Any, ...]) -> None:
    """An array has no labels to tell which of its columns are the extra ones."""
    width = len(columns) + len(left_out)
    is_array = (isinstance(table, np.ndarray) or sparse.issparse(table)) and table.ndim == 2
    if is_array and table.shape[1] > width and columns.isin(range(width)).all():
        raise ValueError(
            f"The array has {table.shape[1]:,} columns, but the fit had {width:,}. Pass the same columns, in "
            "the same order."
        )
