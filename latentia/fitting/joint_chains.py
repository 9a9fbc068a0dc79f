"""Run chains of the joint model from rough copies of one start, and align their biclusters."""

from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import entr

from ..kernels.bicluster_chain import Draws
from ..kernels.joint_chain import JointTarget, draw_all, improve_order, place_all
from ..kernels.joint_state import empty_joint_state
from ..kernels.joint_sweep import joint_log_ratio
from ..kernels.label_prior import log_evidence_by_rate, log_prior, log_sum_exp
from ..kernels.threads import thread_map
from ..results.matching import cell_jaccard
from .modes import ATTEMPTS, lags, roughen
from .sampling_on import sample_on

TUNING_SWEEPS = 16
STRETCH, STRETCHES = 8, 4

type Labels = tuple[np.ndarray, np.ndarray]


class JointChain:
    def __init__(self, target: JointTarget, biclusters: int, rng: np.random.Generator) -> None:
        self.target, self.rng, self.state = target, rng, empty_joint_state(target.cells, biclusters, rng)

    @property
    def labels(self) -> Labels:
        return self.state.rows.copy(), self.state.columns.copy()

    def start(self, labels: Labels, rough: bool = True) -> None:
        """Burn in from these labels, which also number the biclusters, and weigh the place reached."""
        self.reference, rows = labels, labels[0] == 1
        if rough and self.target.exclusive:
            rows &= self.rng.random(rows.shape) > 0.1
        elif rough:
            rows = np.array([roughen(line, self.rng) for line in rows])
        place_all(self.target, self.state, rows, labels[1])
        self.more(TUNING_SWEEPS)
        stretches = [(self.more(STRETCH).row_probability, self._rows_log_ratio()) for _ in range(STRETCHES)]
        chances, ratios = (np.mean(values, axis=0) for values in zip(*stretches, strict=True))
        self.row_probability = chances = chances.clip(0, 1)
        self.evidence = float(ratios + (entr(chances) + entr(1 - chances)).sum())

    def more(self, draws: int) -> Draws:
        trace = draw_all(self.target, self.state, draws)
        return _aligned(trace, *self.reference) if self.target.exclusive else trace

    def _rows_log_ratio(self) -> float:
        """With the column labels summed out, whose noise would drown the differences between chains."""
        prior, total = self.target.column_prior, joint_log_ratio(*self.target, self.state)
        for columns, log_ratios in zip(self.state.columns, self.state.log_ratios, strict=True):
            total += log_sum_exp(log_evidence_by_rate(prior, log_ratios))
            total -= log_prior(prior, columns) + (columns * log_ratios).sum()
        return total


def sample_jointly(
    target: JointTarget,
    rows: np.ndarray,
    columns: np.ndarray,
    rng: np.random.Generator,
    *,
    chains: int,
    draws: int,
) -> tuple[list[Draws], dict[str, Any]]:
    """The chains' draws, and what a DataTree should record of them.

    In a wide table a rough copy may settle in a lesser mode next to the best. It is then started again from the
    best, in the end without roughening.
    """
    first = JointChain(target, len(rows), rng)
    place_all(target, first.state, rows, columns)
    for _ in range(3):
        draw_all(target, first.state, STRETCH)
        improve_order(target, first.state)
    strays = team = [JointChain(target, len(rows), child) for child in rng.spawn(chains)]
    labels, copies = first.labels, 0
    for attempt in range(ATTEMPTS + 1):
        thread_map(partial(JointChain.start, labels=labels, rough=attempt < ATTEMPTS), strays)
        copies = len(strays) * (attempt == ATTEMPTS)
        leader = max(team, key=lambda chain: chain.evidence)
        labels = leader.labels
        if not (strays := [chain for chain in team if lags(chain, leader)]):
            break
    for chain in team:
        chain.reference = labels
    traces = thread_map(lambda chain: chain.more(draws), team)
    traces, sweeps = sample_on(traces, [chain.more for chain in team], len(rows))
    return traces, {"sweeps": sweeps, "starts": "dispersed" if chains - copies > 1 else "shared"}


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
