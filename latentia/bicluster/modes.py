"""Find the best mode of a bicluster posterior, and bring several chains into it.

A table with several biclusters gives the posterior several modes, and chains that start apart rightly end in
different ones. They are never averaged: the best is sampled, and the others wait for a later round of masking.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from operator import attrgetter

import numpy as np
from scipy.special import logsumexp

from latentia.bicluster.chain.base import SUM_OUT_PERIOD, SURVEY_SWEEPS, Chain
from latentia.bicluster.chain.single import SingleChain
from latentia.bicluster.extending import extend_until_mixed
from latentia.bicluster.kernels.draws import Assignment
from latentia.bicluster.options import LEAST_BAYES_FACTOR, ChainOptions
from latentia.bicluster.spec import BiclusterSpec
from latentia.core.threads import thread_map
from latentia.diagnostics.memberships import SAME_MODE, agreement

# A chain lags if it differs from the best by this much in one row's probability and lies this far below it in log
# evidence. Lower marks would restart chains for their noise alone.
HELD_APART, LIGHTER = 0.8, 3.0
ATTEMPTS = 3  # to bring a chain into the mode from a perturbed start, before it gets an exact copy
JUMP_GAP = 0.25  # between two chains' probabilities for a row, above what noise gives
DECIDING_WEIGHTS = 200  # importance draws behind the decision that a bicluster is there


@dataclass
class Mode:
    """Chains in and around one mode, of which `leader` is the best."""

    chains: list[Chain]
    leader: Chain
    log_bayes_factor: float = math.nan
    rivals: int = 0  # searches that ended in some other bicluster
    copies: int = 0  # chains that began exactly where the leader stood
    sweeps: int = 1  # for each draw

    @property
    def probability(self) -> Assignment:
        rows, columns = zip(*(chain.latest.probability for chain in self.chains), strict=True)
        return Assignment(np.mean(rows, axis=0), np.mean(columns, axis=0))

    def holds(self, chain: Chain) -> bool:
        """Whether a chain has the leader's biclusters, in any order."""
        return agreement(self.leader.latest.probability, chain.latest.probability).value >= SAME_MODE

    def choose_leader(self) -> None:
        self.leader = max(self.chains, key=attrgetter("log_evidence"))

    def sample(self, draws: int) -> None:
        """Take `draws` in each chain, starting again those that are in another mode, and run on until they mix."""
        spec = self.leader.spec
        for chain in (others := [chain for chain in self.chains if chain.spec is not spec]):
            chain.spec = spec
        thread_map(Chain.settle, others)
        for _ in range(ATTEMPTS):
            self._gather()
            short = [chain for chain in self.chains if len(chain.latest.log_ratio) != draws]
            thread_map(lambda chain: chain.survey(draws), short)
            self.choose_leader()
            if not any(map(self._restart_of, self.chains)):
                break
        self.chains = [chain for chain in self.chains if not self._restart_of(chain)]
        self._bridge(draws)
        self.sweeps = extend_until_mixed(self.chains)

    def _gather(self) -> None:
        for attempt in range(ATTEMPTS + 1):
            perturb = attempt < ATTEMPTS
            restarts = [restart for chain in self.chains if (restart := self._restart_of(chain, perturb))]
            if not restarts:
                return
            self.copies = len(restarts) if attempt == ATTEMPTS else self.copies
            thread_map(lambda restart: restart(), restarts)
            self.choose_leader()

    def _restart_of(self, chain: Chain, perturb: bool = True) -> partial[None] | None:
        """How to bring a chain into the leader's mode, under the leader's numbers; None if it is there."""
        best, own = self.leader.latest.probability, chain.latest.probability
        value, order, switched = agreement(best, own)
        apart = np.abs(own.rows[order] - best.rows).max() > HELD_APART
        if value < SAME_MODE or (apart and chain.log_evidence < self.leader.log_evidence - LIGHTER):
            return partial(chain.settle, self.leader.labels, perturb=perturb)
        renumbered = Assignment(*(side[order] for side in chain.labels))
        return partial(chain.settle, renumbered) if switched else None

    def _bridge(self, draws: int) -> None:
        """Where chains differ on a few rows that can only move together, sample again with jumps that move them."""
        chains = [one for one in self.chains if isinstance(one, SingleChain) and one.spec.form.shared is None]
        rows = [chain.latest.probability.rows[0] for chain in chains]
        gaps = [np.abs(first - second) for first, second in combinations(rows, 2)]
        if sets := [gap > gap.max() / 2 for gap in gaps if gap.max() > JUMP_GAP]:
            for chain in chains:
                chain.jumps = list(np.unique(np.array(sets, dtype=np.int8), axis=0))
                chain.draw(SURVEY_SWEEPS)
            thread_map(lambda chain: chain.survey(draws), chains)


def best_mode(
    purities: Sequence[BiclusterSpec],
    rng: np.random.Generator,
    options: ChainOptions,
    least_bayes_factor: float = LEAST_BAYES_FACTOR,
) -> Mode | None:
    """The best single bicluster that the chains' own searches find, at the purity with the most evidence.

    None if its Bayes factor, averaged over the purities, falls short.
    """
    thread_map(attrgetter("form"), purities)  # or each chain would build the tables for itself
    team = [SingleChain(purities[0], child, SUM_OUT_PERIOD // 2) for child in rng.spawn(options.chains)]

    def explore(chain: SingleChain) -> None:
        chain.search(options.starts_per_chain, purities)
        chain.settle()

    thread_map(explore, team)
    leader = max(team, key=attrgetter("log_evidence"))
    if leader.log_evidence == -np.inf:
        return None

    # The best of several estimates is biased upwards, so the decision rests on fresh ones. Each purity gets a
    # chain of its own, as the leader's rows were drawn to suit the leader's.
    def weigh(chain: SingleChain) -> float:
        if chain is not leader:
            chain.settle(labels)
        if chain.log_evidence == -np.inf:
            return -np.inf
        return chain.log_bayes_factor(chain.latest.probability.rows, DECIDING_WEIGHTS // len(purities))

    labels, pairs = leader.labels, zip(purities, rng.spawn(len(purities)), strict=True)
    trials = [
        leader if spec is leader.spec else SingleChain(spec, child, leader.sum_out_period)
        for spec, child in pairs
    ]
    factors = thread_map(weigh, trials)
    enough = math.log(least_bayes_factor) if least_bayes_factor else -np.inf
    if logsumexp(factors) - math.log(len(factors)) < enough:
        return None
    best = trials[int(np.argmax(factors))]
    mode = Mode([best if chain is leader else chain for chain in team], best, max(factors))
    mode.rivals = sum(chain.log_evidence > enough and not mode.holds(chain) for chain in mode.chains)
    return mode
