"""Find the best mode of a one-bicluster posterior, and sample it with several chains.

A table with several biclusters gives that posterior several modes, and chains that start apart rightly end in
different ones. They are never averaged: the best is sampled, and the others wait for a later round of masking.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import logsumexp

from latentia.bicluster.chain.single import (
    Draws,
    Target,
    draw,
    log_bayes_factor,
    place,
    search_among,
    try_jump,
)
from latentia.bicluster.extending import sample_on
from latentia.bicluster.kernels.sweep import empty_state
from latentia.core.threads import thread_map

LEAST_BAYES_FACTOR = 20
SURVEY_SWEEPS = 60
LEAST_AGREEMENT = 0.5
LAG_ALLOWED = 10.0  # a chain this far below the best one's log evidence sits in a lesser mode
HELD_APART, LIGHTER = 0.8, 3.0  # in one row's probability, and in log evidence
SUM_OUT_PERIOD = 4
ATTEMPTS = 3
JUMP_PERIOD, JUMP_GAP = 12, 0.25


class Chain:
    """One chain with its own random numbers, and its latest stretch of draws."""

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self.target, self.rng, self.state = target, rng, empty_state(target.cells, rng)
        self.jumps: list[np.ndarray] = []  # sets of rows to flip together

    def survey(self) -> None:
        """Burn in, and weigh the place where the chain now is."""
        self.more(SURVEY_SWEEPS // 2)
        self.sample(SURVEY_SWEEPS)

    def sample(self, draws: int) -> None:
        self.draws = self.more(draws)
        self.row_probability = chances = self.draws.row_probability
        self.evidence = (
            log_bayes_factor(self.target, chances, self.rng, 16)
            if self.target.answers_query(chances)
            else -np.inf
        )

    def more(self, draws: int) -> Draws:
        if not self.jumps:
            return draw(self.target, self.state, draws, SUM_OUT_PERIOD)
        stretches = []
        for first in range(0, draws, JUMP_PERIOD):
            try_jump(self.target, self.state, self.jumps[self.rng.integers(len(self.jumps))], self.rng)
            stretches.append(draw(self.target, self.state, min(JUMP_PERIOD, draws - first), SUM_OUT_PERIOD))
        fields = list(zip(*stretches, strict=True))
        return Draws(*map(np.concatenate, fields[:3]), *(np.sum(parts, axis=0) for parts in fields[3:]))

    def restart_near(self, leader: Draws) -> None:
        """Start from a rough copy of another chain's bicluster, so that agreeing with it still means something."""
        place(self.target, self.state, roughen(leader.rows[-1] == 1, self.rng), leader.columns[-1])
        self.survey()


def roughen(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Swap about a fifth of the members for other rows."""
    flip_chance = 0.2 * np.where(rows, 1, min(1, rows.sum() / max(1, (~rows).sum())))
    return rows ^ (rng.random(len(rows)) < flip_chance)


@dataclass(frozen=True)
class Mode:
    """Chains in one mode, and how many of the independent searches ended in some other bicluster."""

    chains: list[Chain]
    log_bayes_factor: float
    rivals: int

    def sample_on(self) -> int:
        """Lengthen the chains if they need it. Returns the sweeps for each draw."""
        self._bridge()
        traces, sweeps = sample_on(
            [chain.draws for chain in self.chains], [chain.more for chain in self.chains]
        )
        for chain, trace in zip(self.chains, traces, strict=True):
            chain.draws = trace
        return sweeps

    def _bridge(self) -> None:
        """Where chains differ on a few rows that can only move together, sample again with jumps that move them."""
        gaps = [np.abs(a.row_probability - b.row_probability) for a, b in combinations(self.chains, 2)]
        sets = [gap > gap.max() / 2 for gap in gaps if gap.max() > JUMP_GAP]
        if sets and self.chains[0].target.shared is None:
            for chain in self.chains:
                chain.jumps = list(np.unique(np.array(sets, dtype=np.int8), axis=0))
                chain.more(SURVEY_SWEEPS)
            thread_map(lambda chain: chain.sample(len(chain.draws.rows)), self.chains)

    @property
    def row_probability(self) -> np.ndarray:
        return np.mean([chain.draws.row_probability for chain in self.chains], axis=0)

    @property
    def column_probability(self) -> np.ndarray:
        return np.mean([chain.draws.column_probability for chain in self.chains], axis=0)


def best_mode(
    targets: Sequence[Target],
    rng: np.random.Generator,
    *,
    chains: int,
    starts: int,
    draws: int,
    least_bayes_factor: float = LEAST_BAYES_FACTOR,
) -> Mode | None:
    """The best bicluster, or None if the evidence for it falls short. With no `draws`, just the best chain's survey."""
    team = [Chain(targets[0], child) for child in rng.spawn(chains)]

    def explore(chain: Chain) -> None:
        chain.target = search_among(targets, chain.state, chain.rng, -(-starts // chains))
        chain.survey()

    thread_map(explore, team)
    leader, enough = _leader(team), math.log(least_bayes_factor) if least_bayes_factor else -np.inf
    if leader.evidence == -np.inf:
        return None
    # The best of several estimates is biased upwards, so the decision rests on a fresh one.
    factors = _log_bayes_factors(targets, leader, rng)
    if logsumexp(factors) - math.log(len(factors)) < enough:
        return None
    target, evidence = targets[int(np.argmax(factors))], max(factors)
    rivals = sum(chain.evidence > enough and not _agree(chain, leader) for chain in team)
    if not draws:
        return Mode([leader], evidence, rivals)
    strays = [
        chain for chain in team if chain.evidence < leader.evidence - LAG_ALLOWED or not _agree(chain, leader)
    ]
    for chain in team:
        if chain.target is not target:
            chain.target = target
            chain.more(SURVEY_SWEEPS // 2)
    unsampled = team
    for _ in range(ATTEMPTS):
        lead = leader.draws
        thread_map(lambda chain: chain.restart_near(lead), strays)  # noqa: B023
        thread_map(lambda chain: chain.sample(draws), unsampled)
        leader = _leader(team)
        unsampled = strays = [chain for chain in team if lags(chain, leader) or not _agree(chain, leader)]
        if not strays:
            break
    return (
        Mode([chain for chain in team if chain not in strays], evidence, rivals)
        if leader.evidence > -np.inf
        else None
    )


def _log_bayes_factors(targets: Sequence[Target], leader: Chain, rng: np.random.Generator) -> list[float]:
    """The evidence for the leader's bicluster under each target.

    Each target gets a chain of its own, as the rows of one draw were picked to suit the target that drew them.
    """

    def weigh(chain: Chain) -> float:
        if chain is not leader:
            place(chain.target, chain.state, leader.state.rows, leader.state.columns)
            chain.survey()
        if chain.evidence == -np.inf:
            return -np.inf
        return log_bayes_factor(chain.target, chain.row_probability, chain.rng, 200 // len(targets))

    pairs = zip(targets, rng.spawn(len(targets)), strict=True)
    chains = [leader if target is leader.target else Chain(target, child) for target, child in pairs]
    return thread_map(weigh, chains)


def lags(chain: Any, leader: Any) -> bool:
    """Whether a chain is held in a neighbouring mode that is too light to count."""
    apart = np.abs(chain.row_probability - leader.row_probability).max() > HELD_APART
    return bool(apart and chain.evidence < leader.evidence - LIGHTER)


def _leader(team: list[Chain]) -> Chain:
    return max(team, key=lambda chain: chain.evidence)


def _agree(first: Chain, second: Chain) -> bool:
    pairs = (
        (first.draws.row_probability, second.draws.row_probability),
        (first.draws.column_probability, second.draws.column_probability),
    )
    return all(np.minimum(*pair).sum() >= LEAST_AGREEMENT * np.maximum(*pair).sum() for pair in pairs)
