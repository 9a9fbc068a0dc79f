"""Check what is handed to a distribution, so that no kernel ever sees a value out of range."""

from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pymc.pytensorf import constant_fold
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import BernoulliRV

from ..data.limits import MAX_BICLUSTERS, check_count


def known_value(variable: Variable) -> np.ndarray:
    """The present value of an expression in constants, data and shapes. Nothing is compiled."""
    if isinstance(variable, Constant):
        return variable.data
    [folded] = constant_fold([variable], raise_not_constant=False)
    return np.asarray(folded.eval(mode="FAST_COMPILE") if isinstance(folded, Variable) else folded)


def check_matrix(observed: Any) -> np.ndarray:
    """Observed cells as floats, NaN where missing."""
    if np.ndim(observed) != 2:
        raise ValueError(
            f"observed must have two dimensions, rows and columns; got shape {np.shape(observed)}."
        )
    try:
        values = pd.DataFrame(observed).to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError):
        raise ValueError("observed must hold numbers. Turn categories into codes from 0 first.") from None
    check_shape(*values.shape)
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise ValueError(f"observed has an infinite value in row {row}, column {column}.")
    return values


def check_shape(n_rows: int, n_columns: int) -> None:
    if n_rows == 0 or n_columns == 0:
        raise ValueError(f"observed is empty: it has {n_rows} rows and {n_columns} columns.")
    if n_rows == 1:
        raise ValueError("observed has one row; a bicluster sets some rows apart from others.")


def check_codes(observed: Any, levels: int) -> np.ndarray:
    """Observed codes as int8, -1 where missing."""
    values = np.nan_to_num(check_matrix(observed), nan=-1)
    if (bad := (values < -1) | (values >= levels) | (values != values.round())).any():
        row, column = np.argwhere(bad)[0]
        raise ValueError(
            f"observed holds {values[row, column]:g} in row {row}, column {column}, out of range for "
            f"levels={levels}: codes are whole numbers from 0 to {levels - 1}, or -1 for a missing cell. "
            "lt.discretize turns measurements into codes."
        )
    return values.astype(np.int8)


def check_labels(name: str, labels: Any, shape: tuple[int, ...]) -> np.ndarray:
    labels = np.asarray(labels)
    if labels.shape != shape:
        raise ValueError(
            f"{name} must have one label for each of the table's {shape[-1]}; got shape {labels.shape}."
        )
    if (bad := (labels != 0) & (labels != 1)).any():
        raise ValueError(f"{name} must hold only 0 and 1; got {labels[bad][0]}.")
    return labels.astype(np.int8)


def label_tensor(
    name: str, labels: Any, rank: int, table: TensorVariable | None, axis: int
) -> TensorVariable:
    """`labels` as a tensor that fits one axis of the table. A Bernoulli vector is marked for our step method."""
    labels = labels if isinstance(labels, Variable) else pt.as_tensor(np.asarray(labels))
    shape = tuple(known_value(labels.shape).tolist())
    if len(shape) != rank:
        raise ValueError(
            f"{name} must be {'a vector' if rank == 1 else f'biclusters x {name}'}; got shape {shape}."
        )
    if rank == 2:
        check_count("The number of biclusters", shape[0], 1, MAX_BICLUSTERS)
    wanted = shape if table is None else (*shape[:-1], int(known_value(table.shape[axis])))
    check_labels(name, labels.data if isinstance(labels, Constant) else np.zeros(shape), wanted)
    if rank == 1 and labels.owner is not None and isinstance(labels.owner.op, BernoulliRV):
        labels.tag.labels_a_bicluster = True
    return labels
