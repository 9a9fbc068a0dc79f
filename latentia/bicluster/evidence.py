"""The log marginal likelihood of a bicluster model, by adaptive importance sampling with the columns summed out.

Annealing from the prior would have to stumble on the bicluster, which at real sizes it never does. Here chains
that searched for the modes shape a proposal for the row labels instead. The estimate is unbiased whatever they
found; a mode that none found makes it too low, in practice.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, softmax

from latentia.bicluster.chain import new_chain
from latentia.bicluster.chain.base import SUM_OUT_PERIOD, Chain
from latentia.bicluster.kernels.draws import Assignment
from latentia.bicluster.kernels.label_prior import LabelPrior, log_joint_prior
from latentia.bicluster.spec import BiclusterSpec
from latentia.core.aligning import best_match
from latentia.core.cancellation import check_interrupt
from latentia.core.threads import thread_map

# The chains that shape the proposal. More of them, or more stretches, cover more modes and slow every weight.
SEARCHES, STARTS, TUNING, STRETCHES, STRETCH = 4, 64, 40, 12, 16
# Importance draws: rounds go on until the error is below that wanted, which is far less than sways a comparison.
PILOT, ROUND, MOST_ROUNDS, BLOCK, WANTED_ERROR = 1000, 2000, 5, 250, 0.05
# What adaptation may not take from the prior, and from the other components: it bounds the weights.
PRIOR_SHARE, EVEN_SHARE = 0.1, 0.2
BLURRED_ROWS = 0.1  # expected in each draw, so that a component reaches the neighbours of its chain


@dataclass(frozen=True, eq=False)
class Proposal:
    """A mixture of the prior, which is its last component, and of independent rows.

    `chances` is components x biclusters x rows.
    """

    chances: np.ndarray
    shares: np.ndarray
    prior: LabelPrior

    @cached_property
    def _terms(self) -> tuple[np.ndarray, np.ndarray]:
        """Each label's log odds, and the log probability that all are 0."""
        zero = 1 - (self.chances.sum(axis=1, keepdims=True) if self.prior.exclusive else self.chances)
        log_zero = np.log(zero.clip(1e-12))
        return (np.log(self.chances) - log_zero).reshape(len(zero), -1), log_zero.sum(axis=(1, 2))

    def draw(self, component: int, rng: np.random.Generator) -> np.ndarray:
        if component == len(self.chances):
            return self.prior.draw(self.chances.shape[1], rng)
        chances = self.chances[component]
        if not self.prior.exclusive:
            return rng.random(chances.shape) < chances
        line = (rng.random(chances.shape[1]) >= chances.cumsum(axis=0)).sum(axis=0)
        return line == np.arange(len(chances))[:, None]

    def log_parts(self, rows: np.ndarray) -> np.ndarray:
        """Draws x components: each one's part in the mixture's density."""
        log_odds, base = self._terms
        parts = [log_odds[:, np.flatnonzero(labels)].sum(axis=1) + base for labels in rows]
        log_priors = [log_joint_prior(self.prior, labels) for labels in rows]
        return np.column_stack([parts, log_priors]) + np.log(self.shares)


def bicluster_evidence(
    spec: BiclusterSpec, starts: Sequence[Assignment], effort: int, seed: int | np.random.Generator
) -> tuple[float, float]:
    """The log probability of the table, and its standard error. `starts` holds labels that are known to be good.

    References
    ----------
    Owen and Zhou (2000), Safe and effective importance sampling, JASA 95.
    """
    rng = np.random.default_rng(seed)
    chain = new_chain(spec, rng)
    proposal, reference = _first_proposal(spec, [*starts[: 2 * SEARCHES], *[None] * (effort * SEARCHES)], rng)
    log_weights, parts = _importance_weights(proposal, chain, reference, PILOT)
    if np.isfinite(log_weights).any():
        proposal = replace(proposal, shares=_shares(softmax(log_weights) @ softmax(parts, axis=1)))
    log_weights = np.empty(0)
    for _ in range(MOST_ROUNDS):
        more, _ = _importance_weights(proposal, chain, reference, effort * ROUND)
        log_weights = np.append(log_weights, more)
        weights = softmax(log_weights)
        if (error := float(weights.std() * math.sqrt(len(weights)))) < WANTED_ERROR:
            break
    return spec.form.null_log_density + float(logsumexp(log_weights)) - math.log(len(log_weights)), error


def _importance_weights(
    proposal: Proposal, chain: Chain, reference: np.ndarray, draws: int
) -> tuple[np.ndarray, np.ndarray]:
    """Their logs, and each component's part in the proposal's log density.

    Of the numberings of a set of biclusters, only the one nearest the reference is weighed, for them all.
    """

    def log_weight(rows: np.ndarray) -> float:
        order = _nearest_order(reference, rows, chain.rng) if len(rows) > 1 else 0
        return chain.log_weight(rows) if np.all(order == np.arange(len(rows))) else -np.inf

    # In order of component, successive draws differ little, which keeps the running counts cheap.
    components = np.sort(chain.rng.choice(len(proposal.shares), draws, p=proposal.shares))
    densities, parts = list[float](), []
    for first in range(0, draws, BLOCK):
        check_interrupt()
        block = components[first : first + BLOCK]
        rows = np.array([proposal.draw(one, chain.rng) for one in block], dtype=np.int8)
        densities += map(log_weight, rows)
        parts.append(proposal.log_parts(rows))
    return np.array(densities) - logsumexp(np.concatenate(parts), axis=1), np.concatenate(parts)


def _first_proposal(
    spec: BiclusterSpec, starts: list[Assignment | None], rng: np.random.Generator
) -> tuple[Proposal, np.ndarray]:
    """One component for each chain, and for each stretch of it, which follows how the labels move together."""

    def explore(task: tuple[Assignment | None, np.random.Generator]) -> tuple[float, np.ndarray, Assignment]:
        labels, chain = task[0], new_chain(spec, task[1], SUM_OUT_PERIOD // 2)
        chain.search(STARTS // min(spec.biclusters, 2)) if labels is None else chain.place(labels)
        chain.draw(TUNING)
        stretches = [chain.draw(STRETCH) for _ in range(STRETCHES)]
        chances = np.array([stretch.probability.rows for stretch in stretches])
        return float(np.mean([stretch.log_ratio for stretch in stretches])), chances, chain.labels

    chains, prior = thread_map(explore, zip(starts, rng.spawn(len(starts)), strict=True)), spec.rows.prior
    _, best, labels = max(chains, key=lambda chain: chain[0])
    if not spec.likelihood.joint:  # the rows that a bicluster leaves out are often a mode as well
        chains.append(explore((labels._replace(rows=1 - labels.rows), rng)))
    reference, components = best.mean(axis=0), []
    for _, chances, _ in chains:
        aligned = [stretch[_nearest_order(reference, stretch, rng)] for stretch in chances]
        components += [*aligned, np.mean(aligned, axis=0)]
    values = spec.biclusters + (prior.b > 0) if prior.exclusive else 2
    blur = BLURRED_ROWS / len(spec.observed)
    chances = (1 - blur) * np.array(components) + blur / values
    return Proposal(chances, _shares(np.full(len(chances) + 1, 1 / (len(chances) + 1))), prior), reference


def _nearest_order(reference: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return best_match(np.einsum("an,bn->ab", reference, rows), rng)


def _shares(earned: np.ndarray) -> np.ndarray:
    shares = (1 - PRIOR_SHARE - EVEN_SHARE) * earned + EVEN_SHARE / len(earned)
    shares[-1] += PRIOR_SHARE
    return shares
