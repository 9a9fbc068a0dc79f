"""Run chains of the joint model from starts that were found apart, and align their biclusters."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import entr

from latentia.bicluster.chain.joint import (
    JointTarget,
    draw_all,
    improve_order,
    joint_rows_log_ratio,
    place_all,
    search_all,
)
from latentia.bicluster.chain.single import Draws
from latentia.bicluster.extending import sample_on
from latentia.bicluster.kernels.joint_state import empty_joint_state
from latentia.bicluster.matching import cell_jaccard
from latentia.bicluster.modes import ATTEMPTS, lags, roughen
from latentia.core.threads import thread_map
from latentia.diagnostics.memberships import SAME_MODE, agreement

TUNING_SWEEPS = 16
STRETCH, STRETCHES = 8, 4

type Labels = tuple[np.ndarray, np.ndarray]
type Search = Callable[[np.random.Generator], Labels]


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
        stretches = [
            (self.more(STRETCH).row_probability, joint_rows_log_ratio(self.target, self.state))
            for _ in range(STRETCHES)
        ]
        chances, ratios = (np.mean(values, axis=0) for values in zip(*stretches, strict=True))
        self.row_probability = chances = chances.clip(0, 1)
        self.means = [chances.reshape(self.state.rows.shape), self.state.column_probability.copy()]
        self.evidence = float(ratios + (entr(chances) + entr(1 - chances)).sum())

    def more(self, draws: int) -> Draws:
        trace = draw_all(self.target, self.state, draws)
        return _aligned(trace, *self.reference) if self.target.exclusive else trace

    def start_apart(self, search: Search) -> None:
        self.start(search(self.rng), rough=False)

    def agrees_with(self, other: "JointChain") -> bool:
        """Whether the two hold the same biclusters, in any order."""
        return agreement(self.means, other.means)[0] >= SAME_MODE

    def renumber_like(self, other: "JointChain") -> None:
        rows, columns = self.labels
        if (order := agreement(other.means, self.means))[2]:
            self.start((rows[order[1]], columns[order[1]]), rough=False)


def own_search(target: JointTarget, biclusters: int, starts: int, rng: np.random.Generator) -> Labels:
    state = empty_joint_state(target.cells, biclusters, rng)
    search_all(target, state, rng, starts)
    return state.rows, state.columns


def sample_jointly(
    target: JointTarget,
    layout: Labels,
    searches: Sequence[Search],
    rng: np.random.Generator,
    *,
    chains: int,
    draws: int,
) -> tuple[list[Draws], dict[str, Any]]:
    """The chains' draws, and what a DataTree should record of them.

    Half of the chains start near the layout, and the others where a search of their own ends: the first of
    `searches`, and later ones while no two starts agree. A chain in another or a lesser mode is then started again
    near the best, in the end without roughening.
    """
    first = JointChain(target, len(layout[0]), rng)
    place_all(target, first.state, *layout)
    for _ in range(3):
        draw_all(target, first.state, STRETCH)
        improve_order(target, first.state)
    team = [JointChain(target, len(layout[0]), child) for child in rng.spawn(chains)]
    thread_map(partial(JointChain.start, labels=first.labels), team[::2])
    searchers, tried = team[1::2], 1
    for search in searches:
        thread_map(partial(JointChain.start_apart, search=search), searchers)
        # With no background the densest mode halves classes along gradients, so there the layout's mode is kept.
        rivals = [chain for chain in team if target.row_prior.b or chain.agrees_with(team[0])]
        leader, tried = max(rivals, key=attrgetter("evidence")), tried + len(searchers)
        if (arrivals := sum(chain.agrees_with(leader) for chain in [team[0], *team[1::2]])) > 1:
            break
        searchers = [chain for chain in team[1::2] if chain is not leader][:1]
    copies = 0
    for attempt in range(ATTEMPTS):
        for chain in team:
            chain.renumber_like(leader)
        if not (strays := [chain for chain in team if lags(chain, leader) or not chain.agrees_with(leader)]):
            break
        copies = len(strays) * (attempt == ATTEMPTS - 1)
        thread_map(partial(JointChain.start, labels=leader.labels, rough=not copies), strays)
        leader = max((chain for chain in team if chain.agrees_with(leader)), key=attrgetter("evidence"))
    labels = leader.labels
    for chain in team:
        chain.reference = labels
    traces = thread_map(lambda chain: chain.more(draws), team)
    traces, sweeps = sample_on(traces, [chain.more for chain in team], len(layout[0]))
    starts = "dispersed" if arrivals > 1 and chains - copies > 1 else "shared"
    return traces, {"sweeps": sweeps, "starts": starts, "searches": tried, "arrivals": arrivals}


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
