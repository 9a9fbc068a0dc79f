"""Run chains of the joint model from rough copies of one start, and align their biclusters."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..kernels.bicluster_chain import Draws
from ..kernels.joint_chain import JointTarget, draw_all, improve_order, place_all
from ..kernels.joint_sweep import empty_joint_state
from ..results.matching import cell_jaccard
from .modes import roughen
from .threads import thread_map

TUNING_SWEEPS = 30
STRETCH = 10


def sample_jointly(
    target: JointTarget,
    rows: np.ndarray,
    columns: np.ndarray,
    rng: np.random.Generator,
    *,
    chains: int,
    draws: int,
) -> list[Draws]:
    leader = empty_joint_state(target.cells, len(rows), rng)
    place_all(target, leader, rows, columns)
    for _ in range(3):
        draw_all(target, leader, STRETCH)
        improve_order(target, leader)

    def run(rng: np.random.Generator) -> Draws:
        state = empty_joint_state(target.cells, len(rows), rng)
        rough = [
            line & (rng.random(len(line)) > 0.1) if target.exclusive else roughen(line, rng)
            for line in leader.rows == 1
        ]
        place_all(target, state, np.array(rough), leader.columns)
        draw_all(target, state, TUNING_SWEEPS)
        trace = draw_all(target, state, draws)
        return _aligned(trace, leader.rows, leader.columns) if target.exclusive else trace

    return thread_map(run, rng.spawn(chains))


def _aligned(trace: Draws, rows: np.ndarray, columns: np.ndarray) -> Draws:
    """The chain with its biclusters numbered like those given."""
    count = len(rows)
    chances = trace.row_probability.reshape(count, -1), trace.column_probability.reshape(count, -1)
    order = linear_sum_assignment(
        cell_jaccard(rows.astype(float), columns.astype(float), *chances), maximize=True
    )[1]
    renumbered = {
        name: array.reshape(len(array), count, -1)[:, order].reshape(array.shape)
        for name, array in trace._asdict().items()
        if array.ndim == 2
    }
    return trace._replace(**renumbered)
