"""A result in one netCDF file, and back."""

import errno
import io
import json
import os
import shutil
from functools import cache, partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import h5netcdf
import h5py
import numpy as np

from latentia import __version__
from latentia.core.cancellation import run_cancellable
from latentia.core.result import Result
from latentia.io.manifest import OWN_GROUP, Packer, UnknownPartError, unpack
from latentia.io.netcdf import read_flat, write_group, write_pool

FORMAT = 1
_BYTES_PER_SYNC = 2**25  # a sync does not hear Ctrl-C, but each one costs a wait for the disk
_HDF5 = b"\x89HDF\r\n\x1a\n"


def save(result: Result, path: str | os.PathLike[str]) -> None:
    packer = Packer(lambda number: "")
    packer.pack(result)
    if packer.n_traces > 1:  # a lone trace lies at the top, where ArviZ looks for it
        packer = Packer(lambda number: f"/trace_{number}")
        packer.pack(result)
    manifest = json.dumps(packer.objects, allow_nan=False, separators=(",", ":")).encode()
    # In the main thread, Ctrl-C tends to land in a clean-up of h5py's, and is lost.
    _replace(Path(path).expanduser(), run_cancellable(_in_memory, packer, manifest, type(result).__name__))


def _in_memory(packer: Packer, manifest: bytes, kind: str) -> io.BytesIO:
    """HDF5 crashes the process if the disk fills up under it, so it never writes there itself."""
    content = io.BytesIO()
    with h5netcdf.File(content, "w") as file:
        for name, data in packer.groups.items():
            write_group(file if name == "/" else file.create_group(name), data)
        own = file.create_group(OWN_GROUP)
        for name, pieces in {"manifest": [np.frombuffer(manifest, np.uint8)], **packer.pools}.items():
            write_pool(own, name, pieces)
        file.attrs.update(latentia_format=FORMAT, latentia_version=__version__, latentia_result=kind)
    content.seek(0)
    return content


def load(path: str | os.PathLike[str]) -> Any:
    """Read a result that ``result.save(path)`` wrote.

    The file holds only numbers and text: loading runs no code from it, and keeps no hold on it afterwards.

    Returns
    -------
    Result
        Of the type that was saved. It predicts, scores, plots and samples as the original did.

    Raises
    ------
    ValueError
        If the file is damaged, is not a saved result, or needs a newer version of latentia.
    """
    path = Path(path).expanduser()
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is a folder or a pipe, not a saved result.")
    with path.open("rb") as stream:
        if not _HDF5.startswith(stream.read(len(_HDF5))):
            raise ValueError(
                f"{path.name} is not a saved latentia result. To read a table, use lt.read_table."
            )
    try:
        result = run_cancellable(_read, path)
    except UnknownPartError as error:
        raise ValueError(
            f"{path.name} holds {error}, which latentia {__version__} does not know. It was saved by a newer "
            "version: upgrade latentia to open it."
        ) from None
    except (MemoryError, BlockingIOError):
        raise
    except Exception as error:  # a damaged file fails in as many ways as it has parts
        raise ValueError(f"{path.name} is damaged or cut short ({error}).") from error
    if not isinstance(result, Result):
        raise ValueError(
            f"{path.name} is a netCDF or HDF5 file, but not a saved latentia result. To read a trace, use "
            "az.from_netcdf."
        )
    return result


def _read(path: Path) -> Any:
    with h5py.File(path, "r") as file:
        if "latentia_format" not in file.attrs:
            return None
        if (number := np.asarray(file.attrs["latentia_format"]).item()) > FORMAT:
            raise UnknownPartError(f"file format {number}")
        read = cache(partial(read_flat, file))
        return unpack(json.loads(read(f"{OWN_GROUP}/manifest").tobytes()), read)


def _replace(path: Path, content: io.BytesIO) -> None:
    """Write a new file beside `path`, which takes its place only once it is whole and on the disk."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is a folder or a device. Name a file, such as {path / 'result.nc'}.")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    draft = target.with_name(f".latentia-{uuid4().hex}.tmp")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            while piece := content.read(_BYTES_PER_SYNC):
                stream.write(piece)
                stream.flush()
                os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        if draft.exists():
            draft.unlink()
