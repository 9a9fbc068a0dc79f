"""The renumberings of a model's states that leave it as it was."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
from scipy.special import gammaln

from latentia.core.aligning import best_match
from latentia.latent.plan import Plan

type Orders = list[np.ndarray]  # for each latent, the old state that each new state is taken from


class Symmetry:
    """Latents that share a numbering move together, and only states that the prior treats alike change places.

    `pseudocounts` has those of each node's table, if they differ between states.
    """

    def __init__(self, plan: Plan, pseudocounts: Sequence[np.ndarray] = ()) -> None:
        self.plan, self.numberings = plan, [own for own in plan.numberings if own[0] not in plan.joints]
        self.kinds = [np.zeros(plan.states[latents[0]], int) for latents in self.numberings]
        for latents, kinds in zip(self.numberings, self.kinds, strict=True) if pseudocounts else ():
            kinds[:] = np.arange(len(kinds))
            for first, second in combinations(range(len(kinds)), 2):
                swapped = reorder_states(
                    plan, pseudocounts, self._swap(self.identity, latents, first, second)
                )
                if all(map(np.array_equal, pseudocounts, swapped)):
                    kinds[second] = kinds[first]

    @property
    def identity(self) -> Orders:
        return [np.arange(size) for size in self.plan.states]

    @property
    def log_size(self) -> float:
        """The log of the number of renumberings."""
        return float(sum(gammaln(np.bincount(kinds) + 1).sum() for kinds in self.kinds))

    def match(self, agreements: Sequence[np.ndarray], rng: np.random.Generator | None = None) -> Orders:
        """The renumbering of greatest agreement, given each latent's as wanted states x present states."""
        orders = dict(enumerate(self.identity))
        for latents, kinds in zip(self.numberings, self.kinds, strict=True):
            agreement = sum((agreements[latent] for latent in latents[1:]), agreements[latents[0]])
            allowed = np.where(kinds[:, None] == kinds, agreement, -np.inf) if kinds.any() else agreement
            orders |= dict.fromkeys(latents, best_match(allowed, rng))
        return [orders[latent] for latent in range(len(orders))]

    def keeps_labels(self, agreements: Sequence[np.ndarray], rng: np.random.Generator) -> bool:
        """Whether the states are best matched as they stand. Ties fall at random: one labelling always is."""
        return all(map(np.array_equal, self.match(agreements, rng), self.identity))

    def by_size(self, sizes: Sequence[np.ndarray]) -> Orders:
        """The largest state first, counted over all the latents that share its numbering."""
        orders = dict(enumerate(self.identity))
        for latents in self.numberings:
            total = np.sum([sizes[latent] for latent in latents], axis=0)
            orders |= dict.fromkeys(latents, np.argsort(-total, kind="stable"))
        return [orders[latent] for latent in range(len(orders))]

    def best(self, score: Callable[[Orders], float]) -> Orders:
        """Swap pairs of states that the prior tells apart, for as long as the score gains."""
        swaps = [
            (latents, first, second)
            for latents, kinds in zip(self.numberings, self.kinds, strict=True)
            for first, second in combinations(range(len(kinds)), 2)
            if kinds[first] != kinds[second]
        ]
        orders = self.identity
        while swaps:
            rival = max([orders, *(self._swap(orders, *swap) for swap in swaps)], key=score)
            if rival is orders:
                break
            orders = rival
        return orders

    @staticmethod
    def _swap(orders: Orders, latents: Sequence[int], first: int, second: int) -> Orders:
        swapped = [order.copy() for order in orders]
        for latent in latents:
            swapped[latent][[first, second]] = orders[latent][[second, first]]
        return swapped


def reorder_states(
    plan: Plan, tables: Sequence[np.ndarray], orders: Orders, nodes: Sequence[int] = ()
) -> list[np.ndarray]:
    """The tables of all nodes, or of these, with each latent's states in its order. More axes may lead."""
    reordered = []
    for node, table in zip(nodes or range(len(tables)), tables, strict=True):
        axes = plan.axes(node)
        for axis, latent in enumerate(axes, table.ndim - len(axes) - (node >= len(orders))):
            table = table.take(orders[latent], axis)
        reordered.append(table)
    return reordered


def renumber(states: np.ndarray, orders: Orders) -> np.ndarray:
    """Rows x latents of states, under the same renumbering."""
    columns = [np.argsort(order)[own] for order, own in zip(orders, states.T, strict=True)]
    return np.column_stack(columns).astype(states.dtype)
