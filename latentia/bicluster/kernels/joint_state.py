"""One chain of the joint bicluster model."""

from typing import NamedTuple

import numpy as np

from latentia.bicluster.kernels.cells import Cells
from latentia.core.random import new_stream


class JointState(NamedTuple):
    """As `State`, with a leading axis over the biclusters. The fields after `stream` are room to work in."""

    rows: np.ndarray
    columns: np.ndarray
    row_bits: np.ndarray
    column_bits: np.ndarray
    sums: np.ndarray
    log_ratios: np.ndarray
    row_probability: np.ndarray
    column_probability: np.ndarray
    stream: np.ndarray
    selected: np.ndarray
    widths: np.ndarray
    heights: np.ndarray
    column_log_odds: np.ndarray
    gains: np.ndarray
    weights: np.ndarray
    shared_rows: np.ndarray


def empty_joint_state(cells: Cells, biclusters: int, rng: np.random.Generator) -> JointState:
    sums = np.stack([cells.empty_sums()] * biclusters)
    n, (_, m, n_sums) = len(cells.values), sums.shape
    return JointState(
        rows=np.zeros((biclusters, n), dtype=np.int8),
        columns=np.zeros((biclusters, m), dtype=np.int8),
        row_bits=np.zeros(n, dtype=np.int64),
        column_bits=np.zeros(m, dtype=np.int64),
        sums=sums,
        log_ratios=np.zeros((biclusters, m)),
        row_probability=np.zeros((biclusters, n)),
        column_probability=np.zeros((biclusters, m)),
        stream=new_stream(rng),
        selected=np.zeros((biclusters, m), dtype=np.uint32),
        widths=np.zeros(biclusters, dtype=np.int64),
        heights=np.zeros(biclusters, dtype=np.int64),
        column_log_odds=np.zeros((biclusters, m)),
        gains=np.zeros((biclusters, 2, m, n_sums)),
        weights=np.zeros(biclusters + 1),
        shared_rows=np.zeros(n, dtype=np.int64),
    )
