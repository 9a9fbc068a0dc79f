"""The collapsed model of a structure with tied tables."""

import numpy as np

from latentia.latent.posterior.collapsed import Collapsed


class TiedCollapsed(Collapsed):
    """A row now counts several times in one table, so its states' conditional is no product of tables.

    A sweep therefore draws the tables given the states, and then the states given the tables. That leaves the
    collapsed posterior of the states as it is. `counts` still holds each node's own.
    """

    def pooled(self, counts: np.ndarray) -> np.ndarray:
        sources = self.flat.sources(self.plan.copies)
        return (self.prior + np.bincount(sources, counts - self.prior, self.flat.size))[sources]

    def log_density(self, counts: np.ndarray) -> float:
        is_first = self.flat.sources(self.plan.copies) == np.arange(self.flat.size)
        once = np.where(is_first, self.pooled(counts[self.entries]), self.prior)
        return float(self.flat.log_beta(once) - self.flat.log_beta(self.prior))

    def sweep_counts(self, counts: np.ndarray, stream: np.ndarray) -> np.ndarray:
        logs = self.flat.log_dirichlet(self.pooled(counts[self.entries]), np.random.default_rng(stream))
        return self.certain_of(np.exp(logs)[self.flat.sources(self.plan.copies)])

    def update(
        self, states: np.ndarray, counts: np.ndarray, stream: np.ndarray, *, fresh: bool = False
    ) -> float:
        total = super().update(states, self.sweep_counts(counts, stream), stream, fresh=True)
        counts[:] = self.count(states)
        return total

    @property
    def sweeps_per_call(self) -> int:
        return 0
