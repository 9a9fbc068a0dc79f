"""A bicluster model as importance sampling sees it: chains that find its modes, and the density of row labels."""

import math
from abc import ABC, abstractmethod

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from latentia.bicluster.chain.joint import JointTarget, draw_all, place_all, search_all
from latentia.bicluster.chain.single import Draws, Target, draw, draw_columns, place, search
from latentia.bicluster.kernels.cells import column_log_ratios
from latentia.bicluster.kernels.joint_state import empty_joint_state
from latentia.bicluster.kernels.joint_sweep import joint_log_ratio
from latentia.bicluster.kernels.label_prior import log_evidence_by_rate, log_prior, log_sum_exp
from latentia.bicluster.kernels.shared_background import count_inside, coupling
from latentia.bicluster.kernels.sweep import empty_state, move_to
from latentia.bicluster.spec import BiclusterModel, Labels

STARTS = 64
TYPICAL_LOG_ODDS = -1.0  # of a column's being in a bicluster; it only shapes a proposal
KEPT_ORDER = 0.3  # how often overlapping biclusters are weighed in the order in which they were proposed


class Weigher(ABC):
    """Row labels are biclusters x rows throughout."""

    exclusive = False

    def __init__(self, target: Target | JointTarget, biclusters: int, rng: np.random.Generator) -> None:
        self.row_prior, self.column_prior, self.rng = target.row_prior, target.column_prior, rng
        self.shape = biclusters, len(target.row_prior.log_odds)

    @abstractmethod
    def start(self, labels: Labels | None) -> None:
        """Put the chain at these labels, or wherever a search ends."""

    @abstractmethod
    def sample(self, draws: int) -> Draws: ...

    @abstractmethod
    def log_ratio(self, rows: np.ndarray, reference: np.ndarray) -> float:
        """The log of an unbiased estimate of the rows' density over the null's, with the columns summed out."""

    def log_prior(self, rows: np.ndarray) -> float:
        return sum(log_prior(self.row_prior, line) for line in rows)

    def from_prior(self) -> np.ndarray:
        prior, (count, n) = self.row_prior, self.shape
        if self.exclusive:
            weights = self.rng.dirichlet([prior.a] * count + [prior.b] * (prior.b > 0))
            return self.rng.choice(len(weights), n, p=weights) == np.arange(count)[:, None]
        rates = self.rng.beta(prior.a, prior.b, (count, 1))
        return self.rng.random(self.shape) < np.where(prior.shares_rate, rates, expit(prior.log_odds))


class OneBicluster(Weigher):
    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        super().__init__(target, 1, rng)
        self.target, self.state = target, empty_state(target.cells, rng)

    def start(self, labels: Labels | None) -> None:
        if labels is None:
            search(self.target, self.state, self.rng, STARTS)
        else:
            place(self.target, self.state, labels[0][0], labels[1][0])

    def sample(self, draws: int) -> Draws:
        return draw(self.target, self.state, draws, 4)

    def log_ratio(self, rows: np.ndarray, reference: np.ndarray) -> float:
        target, state = self.target, self.state
        move_to(target.cells, state, rows[0])
        column_log_ratios(target.cells, state.sums, state.log_ratios)
        by_rate = log_evidence_by_rate(self.column_prior, state.log_ratios)
        total = self.log_prior(rows) + log_sum_exp(by_rate)
        if target.shared is not None:  # the sum took the background as known; drawn columns correct for that
            columns = draw_columns(self.column_prior, state.log_ratios, self.rng)
            count_inside(state.sums, columns, state.inside)
            total += coupling(target.shared, state.inside)
        return total


class SeveralBiclusters(Weigher):
    """Of the K! numberings of a set of biclusters, only the one nearest the reference is weighed, for them all."""

    def __init__(self, target: JointTarget, biclusters: int, rng: np.random.Generator) -> None:
        super().__init__(target, biclusters, rng)
        self.target, self.exclusive = target, target.exclusive
        self.state = empty_joint_state(target.cells, biclusters, rng)
        self.no_columns = np.zeros_like(self.state.columns)

    def start(self, labels: Labels | None) -> None:
        if labels is None:
            search_all(self.target, self.state, self.rng, STARTS // 2)
        else:
            place_all(self.target, self.state, *labels)

    def sample(self, draws: int) -> Draws:
        return draw_all(self.target, self.state, draws)

    def log_prior(self, rows: np.ndarray) -> float:
        if not self.exclusive:
            return super().log_prior(rows)
        self.state.rows[:], self.state.columns[:] = rows, 0
        held = self.target._replace(column_prior=self.column_prior._replace(free=False))
        return joint_log_ratio(*held, self.state)

    def log_ratio(self, rows: np.ndarray, reference: np.ndarray) -> float:
        count = len(rows)
        if (nearest_order(reference, rows, self.rng) != np.arange(count)).any():
            return -np.inf
        total = math.lgamma(count + 1)
        if not self.exclusive:  # the order settles shared cells, so the numberings differ: weigh a random one
            order = np.arange(count) if self.rng.random() < KEPT_ORDER else self.rng.permutation(count)
            is_kept = (order == np.arange(count)).all()
            rows, total = rows[order], -math.log(KEPT_ORDER * is_kept + (1 - KEPT_ORDER) * math.exp(-total))
        total += self.log_prior(rows)
        columns = self.no_columns.copy()
        log_ratios = self._log_ratios(rows, columns)
        for k in range(count):
            if not (rows[k] & rows[k + 1 :]).any():
                total += log_sum_exp(log_evidence_by_rate(self.column_prior, log_ratios[k]))
                continue
            # This bicluster's columns take cells from later ones, so they are drawn, with a guess at that cost.
            columns[k] = 1
            worth = np.logaddexp(
                0, np.array([self._log_ratios(rows, columns), log_ratios]) + TYPICAL_LOG_ODDS
            )
            cost = (worth[1] - worth[0])[k + 1 :].sum(axis=0)
            columns[k] = draw_columns(self.column_prior, log_ratios[k] - cost, self.rng)
            total += log_sum_exp(log_evidence_by_rate(self.column_prior, log_ratios[k] - cost))
            total += (cost * columns[k]).sum()
            log_ratios = self._log_ratios(rows, columns)
        return total

    def _log_ratios(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        place_all(self.target, self.state, rows, columns)
        for sums, out in zip(self.state.sums, self.state.log_ratios, strict=True):
            column_log_ratios(self.target.cells, sums, out)
        return self.state.log_ratios.copy()


def weigher(model: BiclusterModel, rng: np.random.Generator) -> Weigher:
    if isinstance(model.target, JointTarget):
        return SeveralBiclusters(model.target, model.biclusters, rng)
    return OneBicluster(model.target._replace(query=np.empty(0, dtype=np.int64)), rng)


def nearest_order(reference: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The order of the lines of `rows` that is closest to `reference`. Ties fall at random."""
    shared = np.einsum("an,bn->ab", reference, rows)
    return linear_sum_assignment(shared + 1e-7 * rng.random(shared.shape), maximize=True)[1]
