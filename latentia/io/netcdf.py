"""Arrays into and out of a netCDF-4 file, a slab at a time so that Ctrl-C is heard."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import h5netcdf
import h5py
import numpy as np
import xarray as xr

from latentia.core.cancellation import check_interrupt
from latentia.io.manifest import is_native, stored_type

_SLAB_BYTES, _CHUNK_BYTES = 2**22, 2**20  # larger ones make fewer calls, but Ctrl-C waits for each
_BEST_COMPRESSION = 1032  # of deflate


def write_pool(group: h5netcdf.Group, name: str, pieces: Sequence[np.ndarray]) -> None:
    """One variable that holds these flat arrays end to end."""
    length = sum(map(len, pieces))
    group.dimensions[f"n_{name}"] = length
    variable = _create(group, name, (f"n_{name}",), (length,), pieces[0].dtype)
    start = 0
    for slab in _joined(pieces):
        check_interrupt()
        variable[start : start + len(slab)] = slab
        start += len(slab)


def write_group(group: h5netcdf.Group, data: xr.Dataset) -> None:
    """A group as xarray reads it. Labels other than numbers go in as text; the manifest has them exactly."""
    group.dimensions = {str(dim): size for dim, size in data.sizes.items()}
    group.attrs.update(_plain(data.attrs))
    if extra := [str(name) for name in data.coords if name not in data.dims]:
        group.attrs["coordinates"] = " ".join(extra)
    for name, source in data.variables.items():
        values, dims = source.to_numpy(), tuple(map(str, source.dims))
        if not is_native(values.dtype):
            texts = np.array([_storable(str(value)) for value in values.flat], dtype=object)
            group.create_variable(str(name), dims, h5py.string_dtype(), texts.reshape(values.shape))
            continue
        variable = _create(group, str(name), dims, values.shape, stored_type(values.dtype))
        variable.attrs.update(_plain(source.attrs) | ({"dtype": "bool"} if values.dtype == bool else {}))
        for part in _slabs(values.shape, values.itemsize):
            variable[part] = values[part].view(variable.dtype)


def read_flat(file: h5py.File, path: str) -> np.ndarray:
    node = file
    for name in path.strip("/").split("/"):
        if not isinstance(node.get(name, getlink=True), h5py.HardLink):
            raise ValueError(f"{path} is missing")
        node = node[name]
    is_stored = node.nbytes <= _BEST_COMPRESSION * min(node.id.get_storage_size(), file.id.get_filesize())
    if node.external or node.is_virtual or not is_stored or node.dtype.kind not in "iuf":
        raise ValueError(f"the numbers of {path} are not in the file")
    values = np.empty(node.shape, node.dtype)
    for part in _slabs(values.shape, values.itemsize):
        values[part] = node[part]
    return values.ravel()


def _create(
    group: h5netcdf.Group, name: str, dims: tuple[str, ...], shape: tuple[int, ...], dtype: np.dtype
) -> h5netcdf.Variable:
    if not shape or 0 in shape:
        return group.create_variable(name, dims, dtype)
    # Codes and labels shrink many times over, and floats hardly at all. Both filters notice a changed byte.
    checks: dict[str, Any] = {"compression": "gzip", "compression_opts": 1}
    checks = {"fletcher32": True} if dtype.kind == "f" else checks
    return group.create_variable(
        name, dims, dtype, chunks=_block(shape, _CHUNK_BYTES // dtype.itemsize), **checks
    )


def _block(shape: tuple[int, ...], room: int) -> tuple[int, ...]:
    """The shape of a contiguous part with at most `room` elements. Parts along an axis are about equal."""
    sides = []
    for length in reversed(shape):
        sides.append(math.ceil(length / math.ceil(length / max(room, 1))))
        room //= length
    return tuple(reversed(sides))


def _slabs(shape: tuple[int, ...], itemsize: int) -> Iterator[tuple[Any, ...]]:
    if 0 in shape:
        return
    block = _block(shape, _CHUNK_BYTES // itemsize)
    for corner in np.ndindex(*(math.ceil(length / side) for length, side in zip(shape, block, strict=True))):
        check_interrupt()
        yield tuple(slice(n * side, (n + 1) * side) for n, side in zip(corner, block, strict=True)) or (...,)


def _joined(pieces: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    waiting, size = [], 0
    for piece in pieces:
        for start in range(0, len(piece), step := _SLAB_BYTES // piece.itemsize):
            waiting.append(piece[start : start + step])
            size += waiting[-1].nbytes
            if size >= _SLAB_BYTES:
                yield np.concatenate(waiting)
                waiting, size = [], 0
    if waiting:
        yield np.concatenate(waiting)


def _plain(attributes: Mapping[Any, Any]) -> dict[str, Any]:
    return {
        str(name): _storable(value) if isinstance(value, str) else value
        for name, value in attributes.items()
        if isinstance(value, str | float) or (type(value) is int and abs(value) < 2**63)
    }


def _storable(text: str) -> str:
    return text.replace("\0", " ").encode(errors="replace").decode()
