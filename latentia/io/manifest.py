"""A result as JSON that points to its arrays, and back. Nothing in the JSON is imported or evaluated."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import fields
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from latentia.io.saved_forms import FORMS, groups_of
from latentia.io.saved_types import FORMER_FIELDS, SAVED_TYPES, is_saved_type, saved_type

OWN_GROUP = "/latentia"
_PLAIN = (str, int, bool, type(None))
_SHARED = (np.ndarray, pd.Index, pd.Series, pd.DataFrame, xr.DataTree)


class UnknownPartError(Exception):
    """The manifest names a type or a field that this version does not have."""


def stored_type(dtype: np.dtype) -> np.dtype:
    """The netCDF number type whose bytes hold an array of this type."""
    if dtype.kind in "iu" or dtype in (np.float32, np.float64):
        return dtype.newbyteorder("=")
    return np.dtype({"b": np.int8, "M": np.int64, "m": np.int64}.get(dtype.kind, np.uint8))


def is_native(dtype: np.dtype) -> bool:
    """Whether a trace's variable of this type is an ordinary netCDF variable."""
    return dtype.kind == "b" or stored_type(dtype) == dtype


class Packer:
    """Takes a value apart. What occurs several times in it is kept once, and is one object again when loaded.

    Attributes
    ----------
    objects : list
        The JSON of each value that may be shared, after those that it holds.
    pools : dict
        Flat arrays by number type, to be stored end to end: HDF5 is slow with thousands of small ones.
    groups : dict
        The groups of the traces, by path, which are stored as ArviZ expects them.
    """

    def __init__(self, trace_path: Callable[[int], str]) -> None:
        self.objects: list[Any] = []
        self.pools: dict[str, list[np.ndarray]] = defaultdict(list)
        self.groups: dict[str, xr.Dataset] = {}
        self.n_traces = 0
        self._trace_path = trace_path
        self._pool_sizes: dict[str, int] = defaultdict(int)
        self._seen: dict[int, tuple[Any, int]] = {}  # holding the value keeps its id from being used again
        self._indexes: dict[int, list[pd.Index]] = defaultdict(list)

    def pack(self, value: Any) -> Any:
        cls = type(value)
        if cls in _PLAIN or (cls is float and math.isfinite(value)):
            return value
        if isinstance(value, list):
            return [item if type(item) in _PLAIN else self.pack(item) for item in value]
        if not isinstance(value, _SHARED) and not is_saved_type(cls):
            return self._take_apart(value)
        if isinstance(value, pd.Index):
            value = self._first_view(value)
        if id(value) not in self._seen:
            self._remember(value, self._take_apart(value))
        return {"object": self._seen[id(value)][1]}

    def _remember(self, value: Any, node: Any) -> None:
        self._seen[id(value)] = value, len(self.objects)
        self.objects.append(node)

    def _first_view(self, index: pd.Index) -> pd.Index:
        """pandas gives each Series a view of its own of the labels that they share."""
        for earlier in self._indexes[len(index)]:
            if earlier.is_(index) and earlier.names == index.names:
                return earlier
        self._indexes[len(index)].append(index)
        return index

    def _take_apart(self, value: Any) -> Any:
        if is_saved_type(type(value)):
            parts = {
                field.name: self.pack(getattr(value, field.name))
                for field in fields(value)
                if field.init and field.metadata.get("saved", True)
            }
            return {"record": [type(value).__name__, parts]}
        if isinstance(value, np.ndarray) and value.dtype.kind not in "OTV":
            return self._pool(np.asarray(value))
        if isinstance(value, xr.DataTree):
            self._place_trace(value)
        cls: type = type(value)
        if name := _form_name(cls):
            return {name: [self.pack(part) for part in FORMS[name].parts(value)]}
        if isinstance(value, str | int):  # members of a StrEnum or an IntEnum equal their values
            return value
        if cls.__module__.startswith("latentia."):
            raise TypeError(f"latentia cannot save its own {cls.__name__}. That is a bug: please report it.")
        raise TypeError(
            f"The result holds {value!r:.60}, of type {type(value).__name__}, which cannot be saved. As "
            "labels and settings, use strings, numbers, dates or tuples of them."
        )

    def _pool(self, array: np.ndarray) -> dict[str, Any]:
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        flat = array.ravel().view(stored_type(array.dtype))
        name = flat.dtype.name
        start = self._pool_sizes[name]
        self.pools[name].append(flat)
        self._pool_sizes[name] += len(flat)
        return {"array": [f"{OWN_GROUP}/{name}", start, list(array.shape), array.dtype.str]}

    def _place_trace(self, tree: xr.DataTree) -> None:
        top = self._trace_path(self.n_traces)
        self.n_traces += 1
        for path, data in groups_of(tree).items():
            group = f"{top}{path}".rstrip("/")
            self.groups[group or "/"] = data
            for name, variable in data.reset_coords().data_vars.items():
                array = variable.to_numpy()
                if is_native(array.dtype) and id(array) not in self._seen:
                    self._remember(
                        array, {"array": [f"{group}/{name}", 0, list(array.shape), array.dtype.str]}
                    )


@cache
def _form_name(cls: type) -> str | None:
    return next((name for name, form in FORMS.items() if issubclass(cls, form.types)), None)


def unpack(objects: list[Any], read: Callable[[str], np.ndarray]) -> Any:
    """The last of the objects. `read` gives the stored variable at a path, flattened."""
    built: list[Any] = []

    def build(node: Any) -> Any:
        if isinstance(node, list):
            return [item if type(item) in _PLAIN else build(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((name, parts),) = node.items()
        if name == "object":
            return built[parts]
        if name == "array":
            return _array(read(parts[0]), *parts[1:])
        if name == "record":
            return _record(parts[0], {field: build(part) for field, part in parts[1].items()})
        if name not in FORMS:
            raise UnknownPartError(f"a value of kind {name!r:.60}")
        return FORMS[name].build(*build(parts))

    for node in objects:
        built.append(build(node))
    return built[-1]


def _array(stored: np.ndarray, start: int, shape: list[int], type_code: str) -> np.ndarray:
    dtype = np.dtype(type_code)
    length = math.prod(shape) * dtype.itemsize // stored.itemsize
    # NumPy refuses to view numbers as object pointers.
    return stored[start : start + length].view(dtype).reshape(shape)


def _record(name: str, values: dict[str, Any]) -> Any:
    if name not in SAVED_TYPES:
        raise UnknownPartError(f"a value of type {name!r:.60}")
    cls = saved_type(name)
    values = {field: value for field, value in values.items() if field not in FORMER_FIELDS.get(name, ())}
    if unknown := values.keys() - {field.name for field in fields(cls)}:
        raise UnknownPartError(f"a {name} with the field {min(unknown)!r:.60}")
    return cls(**values)
