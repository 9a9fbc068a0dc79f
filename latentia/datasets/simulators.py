"""Tables with a known truth."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from latentia.core.checks import check_count


class Planted(NamedTuple):
    """A table, and boolean masks of its biclusters: biclusters x rows, and biclusters x columns."""

    table: pd.DataFrame
    rows_: np.ndarray
    columns_: np.ndarray


def planted_biclusters(
    shape: tuple[int, int] = (100, 30),
    sizes: Sequence[tuple[int, int]] = ((25, 8),),
    *,
    shared: Sequence[tuple[int, int]] | tuple[int, int] = (0, 0),
    likelihood: Literal["categorical", "normal"] = "categorical",
    levels: int = 3,
    favoured: float = 0.85,
    shift: float = 2.0,
    missing: float = 0.0,
    random_seed: Any = None,
) -> Planted:
    """Plant biclusters at random places in noise.

    Parameters
    ----------
    shape : (int, int)
        Rows and columns of the table.
    sizes : sequence of (int, int)
        Rows and columns of each bicluster. An empty sequence gives pure noise.
    shared : (int, int), or one such pair for each bicluster after the first
        Rows and columns that a bicluster shares with the one before it. The later one fills shared cells.
    likelihood : {"categorical", "normal"}
        Uniform codes, in which each planted column takes one level with probability `favoured`; or standard
        normal values, in which each planted column is moved up or down by `shift`.
    missing : float
        The share of cells that are set to NaN.

    Examples
    --------
    >>> import latentia as lt
    >>> planted = lt.datasets.planted_biclusters((100, 30), [(25, 8)], random_seed=1)
    >>> planted.table.shape, int(planted.rows_.sum()), int(planted.columns_.sum())
    ((100, 30), 25, 8)
    """
    if likelihood not in ("categorical", "normal"):
        raise ValueError(f"likelihood must be 'categorical' or 'normal'; got {likelihood!r}.")
    if not (0 <= favoured <= 1 and 0 <= missing <= 1):
        raise ValueError(f"favoured and missing are probabilities; got {favoured!r} and {missing!r}.")
    levels = check_count("levels", levels, 2)
    rng = np.random.default_rng(random_seed)
    extents = np.reshape(sizes, (-1, 2)).astype(int)
    overlaps = np.broadcast_to(shared, extents[1:].shape)
    rows, columns = (
        _place(rng, shape[axis], extents[:, axis], overlaps[:, axis], name)
        for axis, name in enumerate(["rows", "columns"])
    )
    values: np.ndarray = (
        rng.normal(size=shape) if likelihood == "normal" else rng.integers(levels, size=shape)
    )
    for in_rows, in_columns, (height, width) in zip(rows, columns, extents, strict=True):
        if likelihood == "normal":
            block = rng.normal(shift * rng.choice([-1, 1], width), size=(height, width))
        else:
            stray = (rng.random((height, width)) > favoured) * rng.integers(1, levels, size=(height, width))
            block = (rng.integers(levels, size=width) + stray) % levels
        values[np.ix_(in_rows, in_columns)] = block
    if missing:
        values = np.where(rng.random(shape) < missing, np.nan, values)
    names = [[f"{prefix}{i}" for i in range(length)] for prefix, length in zip("rc", shape, strict=True)]
    return Planted(pd.DataFrame(values, index=names[0], columns=names[1]), rows, columns)


def _place(
    rng: np.random.Generator, length: int, sizes: np.ndarray, overlaps: np.ndarray, name: str
) -> np.ndarray:
    if (overlaps > np.minimum(sizes[1:], sizes[:-1])).any():
        raise ValueError(f"Two biclusters cannot share more {name} than either has.")
    ends = np.cumsum(sizes) - np.cumsum([0, *overlaps])[: len(sizes)]
    if ends.max(initial=0) > length:
        raise ValueError(f"The biclusters need {ends.max()} {name}; the table has {length}.")
    rank = rng.permutation(length)
    return (rank >= (ends - sizes)[:, None]) & (rank < ends[:, None])
