"""The log marginal likelihood of a bicluster model, by adaptive importance sampling with the columns summed out.

Annealing from the prior would have to stumble on the bicluster, which at real sizes it never does. Here chains
that searched for the modes shape a proposal for the row labels instead. The estimate is unbiased whatever they
found; a mode that none found makes it too low, in practice.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, softmax

from latentia.bicluster.spec import BiclusterModel, Labels
from latentia.bicluster.weights import Weigher, nearest_order, weigher
from latentia.core.cancellation import check_interrupt
from latentia.core.threads import thread_map

SEARCHES, TUNING, STRETCHES, STRETCH = 4, 40, 12, 16
PILOT, ROUND, MOST_ROUNDS, BLOCK = 1000, 2000, 5, 250
PRIOR_SHARE, EVEN_SHARE = (
    0.1,
    0.2,
)  # what adaptation may not take from the prior, and from the other components
WANTED_ERROR = 0.05


@dataclass(frozen=True, eq=False)
class Proposal:
    """A mixture of the prior, which is its last component, and of independent rows.

    `chances` is components x biclusters x rows.
    """

    chances: np.ndarray
    shares: np.ndarray
    exclusive: bool

    @cached_property
    def _terms(self) -> tuple[np.ndarray, np.ndarray]:
        """Each label's log odds, and the log probability that all are 0."""
        zero = 1 - (self.chances.sum(axis=1, keepdims=True) if self.exclusive else self.chances)
        log_zero = np.log(zero.clip(1e-12))
        return (np.log(self.chances) - log_zero).reshape(len(zero), -1), log_zero.sum(axis=(1, 2))

    def draw(self, component: int, scales: Weigher) -> np.ndarray:
        if component == len(self.chances):
            return scales.from_prior()
        chances = self.chances[component]
        if not self.exclusive:
            return scales.rng.random(chances.shape) < chances
        line = (scales.rng.random(chances.shape[1]) >= chances.cumsum(axis=0)).sum(axis=0)
        return line == np.arange(len(chances))[:, None]

    def log_parts(self, rows: np.ndarray, log_priors: list[float]) -> np.ndarray:
        """Draws x components: each one's part in the mixture's density."""
        log_odds, base = self._terms
        parts = [log_odds[:, np.flatnonzero(labels)].sum(axis=1) + base for labels in rows]
        return np.column_stack([parts, log_priors]) + np.log(self.shares)


def bicluster_evidence(model: BiclusterModel, effort: int, rng: np.random.Generator) -> tuple[float, float]:
    """The log probability of the table, and its standard error."""
    scales = weigher(model, rng)
    proposal, reference = _first_proposal(model, scales, effort)
    log_weights, parts = _weigh(proposal, scales, reference, PILOT)
    if np.isfinite(log_weights).any():
        earned = softmax(log_weights) @ softmax(parts, axis=1)
        proposal = replace(proposal, shares=_shares(earned))
    log_weights = np.empty(0)
    for _ in range(MOST_ROUNDS):
        log_weights = np.append(log_weights, _weigh(proposal, scales, reference, effort * ROUND)[0])
        weights = softmax(log_weights)
        if (error := float(weights.std() * math.sqrt(len(weights)))) < WANTED_ERROR:
            break
    return model.null_log_density + float(logsumexp(log_weights)) - math.log(len(log_weights)), error


def _weigh(
    proposal: Proposal, scales: Weigher, reference: np.ndarray, draws: int
) -> tuple[np.ndarray, np.ndarray]:
    # In order of component, successive draws differ little, which keeps the running counts cheap.
    components = np.sort(scales.rng.choice(len(proposal.shares), draws, p=proposal.shares))
    ratios, parts = [], []
    for first in range(0, draws, BLOCK):
        check_interrupt()
        rows = np.array(
            [proposal.draw(one, scales) for one in components[first : first + BLOCK]], dtype=np.int8
        )
        ratios += [scales.log_ratio(labels, reference) for labels in rows]
        parts.append(proposal.log_parts(rows, [scales.log_prior(labels) for labels in rows]))
    return np.array(ratios) - logsumexp(np.concatenate(parts), axis=1), np.concatenate(parts)


def _first_proposal(model: BiclusterModel, scales: Weigher, effort: int) -> tuple[Proposal, np.ndarray]:
    """One component for each chain, and for each stretch of it, which follows how the labels move together."""

    def explore(task: tuple[Labels | None, np.random.Generator]) -> tuple[float, np.ndarray, Labels]:
        chain = weigher(model, task[1])
        chain.start(task[0])
        chain.sample(TUNING)
        stretches = [chain.sample(STRETCH) for _ in range(STRETCHES)]
        chances = np.array([stretch.row_probability.reshape(scales.shape) for stretch in stretches])
        last = stretches[-1].rows[-1:], stretches[-1].columns[-1:]
        return float(np.mean([stretch.log_ratio for stretch in stretches])), chances, last

    starts = [*model.starts[: 2 * SEARCHES], *[None] * (effort * SEARCHES)]
    chains = thread_map(explore, zip(starts, scales.rng.spawn(len(starts)), strict=True))
    _, best, (rows, columns) = max(chains, key=lambda chain: chain[0])
    if not model.kind.startswith("joint"):  # the rows that a bicluster leaves out are often a mode as well
        chains.append(explore(((1 - rows, columns), scales.rng)))
    reference, components = best.mean(axis=0), []
    for _, chances, _ in chains:
        aligned = [stretch[nearest_order(reference, stretch, scales.rng)] for stretch in chances]
        components += [*aligned, np.mean(aligned, axis=0)]
    count, n = scales.shape
    # A little of every value lets a component reach the neighbours of the place where its chain stood.
    values = count + (scales.row_prior.b > 0) if scales.exclusive else 2
    blur = 0.1 / n
    chances = (1 - blur) * np.array(components).clip(0, 1) + blur / values
    shares = _shares(np.full(len(chances) + 1, 1 / (len(chances) + 1)))
    return Proposal(chances, shares, scales.exclusive), reference


def _shares(earned: np.ndarray) -> np.ndarray:
    shares = (1 - PRIOR_SHARE - EVEN_SHARE) * earned + EVEN_SHARE / len(earned)
    shares[-1] += PRIOR_SHARE
    return shares
