"""Each kind of value that a result may hold, as simpler parts from which it can be built again."""

import datetime as dt
from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import xarray as xr
from pandas.api.extensions import ExtensionArray
from scipy import sparse


class Form(NamedTuple):
    """``build(*parts(value))`` equals `value`, for any instance of `types`."""

    types: Any
    parts: Callable[[Any], Any]
    build: Callable[..., Any]


def _text(value: Any) -> list[str]:
    return [str(value)]


def _values(labelled: pd.Index | pd.Series) -> Any:
    return labelled.to_numpy() if isinstance(labelled.dtype, np.dtype) else labelled.array


def _zone(moment: Any) -> str | float | None:
    """A time zone's name or, failing that, its offset in seconds at this moment."""
    if moment.tzinfo is None:
        return None
    name = getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)
    return name or (moment.utcoffset() or dt.timedelta()).total_seconds()


def _in_zone(utc: Any, zone: str | float | None) -> Any:
    if zone is None:
        return utc
    return utc.tz_localize("UTC").tz_convert(
        ZoneInfo(zone) if isinstance(zone, str) else dt.timezone(dt.timedelta(seconds=zone))
    )


def _moment_parts(moment: dt.datetime) -> tuple[np.datetime64, str | float | None]:
    return pd.Timestamp(moment).to_datetime64(), _zone(moment)


def _moments_parts(moments: Any) -> tuple[np.ndarray, str | float | None]:
    utc = moments if moments.tz is None else moments.tz_convert(None)
    return utc.to_numpy(), _zone(pd.Timestamp(0, tz=moments.tz))


def _extension_parts(array: ExtensionArray) -> tuple[list[Any], str | None]:
    # An Arrow type is left to be inferred, so that the file opens without pyarrow.
    dtype = None if isinstance(array.dtype, pd.ArrowDtype) else str(array.dtype)
    return np.asarray(array, dtype=object).tolist(), dtype


def _objects(values: list[Any], shape: list[int]) -> np.ndarray:
    return np.fromiter(values, dtype=object, count=len(values)).reshape(shape)


def _index(values: Any, name: Any, freq: str | None) -> pd.Index:
    index = pd.Index(values, dtype=values.dtype, name=name, tupleize_cols=False)
    with suppress(ValueError):  # the labels matter; a step that its name does not describe can go
        return type(index)(index, freq=freq) if freq else index
    return index


def _index_parts(index: pd.Index) -> tuple[Any, Any, str | None]:
    step = index.freq if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) else None
    return _values(index), index.name, None if step is None else step.freqstr


def _frame(index: pd.Index, columns: pd.Index, *values: Any) -> pd.DataFrame:
    series = {place: pd.Series(column, dtype=column.dtype) for place, column in enumerate(values)}
    return pd.DataFrame(series, pd.RangeIndex(len(index))).set_axis(index).set_axis(columns, axis=1)


def _dataset_parts(data: xr.Dataset) -> tuple[dict[Any, Any], dict[Any, Any], dict[Any, Any]]:
    variables = {name: (v.dims, v.to_numpy(), v.attrs) for name, v in data.variables.items()}
    coords = {name: variables.pop(name) for name in data.coords}
    for name, index in data.indexes.items():
        if index.dtype == object or not isinstance(index.dtype, np.dtype):
            coords[name] = coords[name][0], index, coords[name][2]
    return variables, coords, data.attrs


def _sparse(data: np.ndarray, indices: np.ndarray, starts: np.ndarray, width: int) -> sparse.csr_array:
    matrix = sparse.csr_array((data, indices, starts), (len(starts) - 1, width))
    matrix.check_format(full_check=True)  # SciPy's routines trust the indices
    return matrix


def groups_of(tree: xr.DataTree) -> dict[str, xr.Dataset]:
    return {
        "/" if node is tree else f"/{path}": node.to_dataset(inherit=node is tree)
        for path, node in tree.subtree_with_keys
    }


def _tree(groups: dict[str, xr.Dataset], name: str | None) -> xr.DataTree:
    return xr.DataTree.from_dict(groups, name=name)


# The first form that fits is used, so a subclass comes before its base. The names belong to the file format.
FORMS = {
    "tuple": Form(tuple, list, lambda *items: items),
    "frozenset": Form(frozenset, list, lambda *items: frozenset(items)),
    "set": Form(Set, list, lambda *items: set(items)),
    "range": Form(range, lambda r: (r.start, r.stop, r.step), range),
    "numpy scalar": Form(np.generic, lambda scalar: [np.asarray(scalar)], lambda array: array[()]),
    "float": Form(float, _text, float),
    "bytes": Form(bytes, lambda value: [value.hex()], bytes.fromhex),
    "decimal": Form(Decimal, _text, Decimal),
    "fraction": Form(Fraction, Fraction.as_integer_ratio, Fraction),
    "uuid": Form(UUID, _text, UUID),
    "path": Form(PurePath, _text, Path),
    "NA": Form(type(pd.NA), lambda _: (), lambda: pd.NA),
    "NaT": Form(type(pd.NaT), lambda _: (), lambda: pd.NaT),
    "timestamp": Form(pd.Timestamp, _moment_parts, lambda utc, zone: _in_zone(pd.Timestamp(utc), zone)),
    "datetime": Form(
        dt.datetime, _moment_parts, lambda utc, zone: _in_zone(pd.Timestamp(utc), zone).to_pydatetime()
    ),
    "date": Form(dt.date, _text, dt.date.fromisoformat),
    "time": Form(dt.time, _text, dt.time.fromisoformat),
    "duration": Form(pd.Timedelta, lambda span: [span.to_timedelta64()], pd.Timedelta),
    "timedelta": Form(dt.timedelta, lambda span: (span.days, span.seconds, span.microseconds), dt.timedelta),
    "period": Form(
        pd.Period, lambda p: (p.ordinal, p.freqstr), lambda n, freq: pd.Period(ordinal=n, freq=freq)
    ),
    "interval": Form(pd.Interval, lambda i: (i.left, i.right, i.closed), pd.Interval),
    "objects": Form(np.ndarray, lambda array: (array.ravel().tolist(), list(array.shape)), _objects),
    "sparse": Form(sparse.csr_array, lambda m: (m.data, m.indices, m.indptr, int(m.shape[1])), _sparse),
    "categorical": Form(
        pd.Categorical, lambda c: (c.codes, c.categories, c.ordered), pd.Categorical.from_codes
    ),
    "timestamps": Form(
        pd.arrays.DatetimeArray, _moments_parts, lambda utc, zone: _in_zone(pd.array(utc), zone)
    ),
    "periods": Form(
        pd.arrays.PeriodArray,
        lambda periods: (periods.asi8, periods.freqstr),
        lambda ordinals, freq: pd.PeriodIndex.from_ordinals(ordinals, freq=freq).array,
    ),
    "extension array": Form(ExtensionArray, _extension_parts, pd.array),
    "range index": Form(
        pd.RangeIndex, lambda i: (range(i.start, i.stop, i.step), i.name), pd.RangeIndex.from_range
    ),
    "multi-index": Form(
        pd.MultiIndex,
        lambda index: (list(index.levels), list(index.codes), list(index.names)),
        lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    ),
    "index": Form(pd.Index, _index_parts, _index),
    "series": Form(
        pd.Series,
        lambda series: (_values(series), series.index, series.name),
        lambda values, index, name: pd.Series(values, index, values.dtype, name),
    ),
    "frame": Form(pd.DataFrame, lambda f: (f.index, f.columns, *(_values(c) for _, c in f.items())), _frame),
    "data array": Form(
        xr.DataArray,
        lambda array: (array.to_dataset(name="__values__"), array.name),
        lambda data, name: data["__values__"].rename(name),
    ),
    "dataset": Form(xr.Dataset, _dataset_parts, xr.Dataset),
    "tree": Form(xr.DataTree, lambda tree: (groups_of(tree), tree.name), _tree),
    "dict": Form(Mapping, lambda d: (list(d), list(d.values())), lambda k, v: dict(zip(k, v, strict=True))),
}
