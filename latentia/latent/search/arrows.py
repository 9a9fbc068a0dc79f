"""The moves that change arrows: relocate an item or a subtree, give an item a parent, or take one away.

Each is scored by refitting the one table that it changes, against the posterior of the new parents
given everything else in the row.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import prod

import numpy as np
from scipy.special import xlogy

from latentia.latent.kernels.program import TableRecord, records
from latentia.latent.kernels.search import fit_table
from latentia.latent.layout import free_parameters
from latentia.latent.search.fitter import Bound
from latentia.latent.search.messages import Messages
from latentia.latent.search.model import Model

TARGETS = 4
TABLE_ITERATIONS = 8
SPARE_ENTRIES, ENTRIES_PER_TREE_ENTRY = 2000, 30


@dataclass(frozen=True)
class Rewiring:
    """New parents for an item, or for a latent with all that lies beyond it. No parents means unrelated."""

    is_item: bool
    node: int
    old: tuple[int, ...]
    new: tuple[int, ...]
    joint: np.ndarray
    gain: float

    @property
    def name(self) -> str:
        if len(self.old) == max(len(self.new), 1):
            return "relocate"
        return "add arrow" if len(self.new) > len(self.old) else "remove arrow"

    @property
    def latents(self) -> set[int]:
        return {*self.old, *self.new, *([] if self.is_item else [self.node])}

    def apply(self, model: Model) -> set[int]:
        """Make the change and return the latents that it touches, unless an earlier one has ruled it out."""
        return self.latents if self.is_affordable(model) and self._edit(model) else set()

    def is_affordable(self, model: Model) -> bool:
        """Whether the loops would leave a pass through the model within a multiple of its tree's cost."""
        if len(self.new) < 2 and (self.is_item or model.is_tree):
            return True
        trial = model.copy()
        if not self._edit(trial):
            return False
        tree, loops = trial.inference_cost()
        return loops <= SPARE_ENTRIES + ENTRIES_PER_TREE_ENTRY * tree or loops <= model.inference_cost()[1]

    def _edit(self, model: Model) -> bool:
        if self.is_item:
            if model.parents[self.node] != self.old:
                return False
        elif self.old[0] not in model.links[self.node] or set(self.new) & set(
            model.rooted(self.node, self.old)
        ):
            return False
        new, joint = self.new, self.joint
        if not new:
            new, joint = (model.add_latent(np.ones(1)),), joint[None]
            model.link(self.old[0], new[0])
        if self.is_item:
            model.parents[self.node], model.tables[self.node] = new, joint
        else:
            model.unlink(self.old[0], self.node)
            model.link(new[0], self.node, joint)
        return True


class Arrows:
    """Proposes rewirings for one fitted model."""

    def __init__(self, messages: Messages, max_parents: int) -> None:
        self.messages, self.model, self.max_parents = messages, messages.model, max_parents
        self.sample = messages.fitter.sample
        self.dependents: dict[tuple[int, ...], list[tuple[bool, int]]] = {}
        for item, parents in self.model.parents.items():
            self.dependents.setdefault(parents, []).append((True, item))
        for latent in self.model.editable:
            self.dependents.setdefault((latent,), []).extend((False, z) for z in self.model.links[latent])
        self.targets = [latent for latent in self.model.editable if self.model.states(latent) > 1]
        widths = np.array([self.model.states(latent) for latent in self.targets], int)
        self.widths, self.starts = widths, np.cumsum(widths) - widths
        if self.targets:
            self.posteriors = np.vstack([messages.posterior[latent] for latent in self.targets])

    def propose(self, parents: tuple[int, ...]) -> list[Rewiring]:
        """The best rewiring of each node that has these parents, whether or not it gains."""
        messages, nodes = self.messages, self.dependents[parents]
        evidence = [
            messages.likelihood(n) if is_item else messages.beyond(parents[0], n) for is_item, n in nodes
        ]
        tables = [
            messages.table(n) if is_item else messages.transition(parents[0], n) for is_item, n in nodes
        ]
        targets = [
            self._screen(parents, *node, table, seen)
            for node, table, seen in zip(nodes, tables, evidence, strict=True)
        ]
        own, paired = self._posteriors(parents, sorted({target for some in targets for target in some}))
        found = []
        for node, table, seen, some in zip(nodes, tables, evidence, targets, strict=True):
            messages.fitter.check()
            # Dividing out the node's own message leaves the posterior given the rest of the row.
            message = table @ seen
            factor = 1 / (_outer(list(messages.shared[node[1]].values())) if len(parents) > 1 else message)
            factor /= (own * factor).sum(axis=0)
            present = self.sample.frequencies @ np.log((own * factor * message).sum(axis=0)) - self._cost(
                node, *table.shape
            )
            beliefs = self._beliefs(
                parents, node[0], own, {target: paired[target] for target in some}, factor
            )
            options = [self._refit(node, parents, new, belief, seen, present) for new, belief in beliefs]
            found += sorted(options, key=lambda option: -option.gain)[:1]
        return found

    def _screen(
        self, parents: tuple[int, ...], is_item: bool, node: int, table: np.ndarray, seen: np.ndarray
    ) -> list[int]:
        """The latents that say most of a node, or of what its parents leave unexplained."""
        excluded = set(parents) if is_item else {*parents, *self.model.rooted(node, parents)}
        allowed = [position for position, latent in enumerate(self.targets) if latent not in excluded]
        if len(allowed) <= TARGETS:
            return [self.targets[position] for position in allowed]
        weights = self.sample.frequencies
        belief = seen * (seen.sum(axis=0) == 1) if is_item else self.messages.posterior[node]
        counts = self.posteriors @ (belief * weights).T + 1e-9
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0) / counts.sum())
        rankings = [xlogy(counts, counts / expected)]
        if self.max_parents > 1:
            own = _outer([self.messages.posterior[parent] for parent in parents])
            expected = self.posteriors @ (table.T @ own * weights * belief.sum(axis=0)).T + 1e-9
            rankings.append(xlogy(counts, counts / expected) - counts + expected)
        chosen: list[int] = []
        for terms in rankings:
            ratio = np.add.reduceat(terms.sum(axis=1), self.starts) - self.widths * (len(belief) - 1) / 2
            chosen += [allowed[n] for n in np.argsort(-ratio[allowed].round(5), kind="stable")[:TARGETS]]
        return [self.targets[position] for position in dict.fromkeys(chosen)]

    def _posteriors(
        self, parents: tuple[int, ...], targets: Sequence[int]
    ) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """The posterior of the parents, alone and with each target, by fixing their states in turn."""
        skeleton = self.messages.skeleton([*parents, *targets])
        bound = Bound(self.messages.fitter, skeleton)
        parameters = np.log(bound.probabilities(skeleton))
        logs, given = [], []
        for states in product(*(range(self.model.states(parent)) for parent in parents)):
            self.messages.fitter.check()
            fixed = {bound.number[parent]: state for parent, state in zip(parents, states, strict=True)}
            beliefs = bound.engine.fixing(fixed).infer(parameters, [bound.number[z] for z in targets])
            logs.append(beliefs.log_prob)
            given.append(beliefs.latents)
        own = np.exp(logs - np.max(logs, axis=0))
        own /= own.sum(axis=0)
        return own, {z: np.stack([each[n] for each in given]) * own[:, None] for n, z in enumerate(targets)}

    def _beliefs(
        self,
        parents: tuple[int, ...],
        is_item: bool,
        own: np.ndarray,
        paired: dict[int, np.ndarray],
        factor: np.ndarray,
    ) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
        """Each set of parents to try, with its posterior given the rest of the row."""
        shape = [self.model.states(parent) for parent in parents]
        others = [(axis, parents[:axis] + parents[axis + 1 :]) for axis in range(len(parents))]
        if prod(shape) > 1:
            for axis, rest in others:
                yield rest, (own * factor).reshape(*shape, -1).sum(axis=axis)
        for target, joint in paired.items():
            belief = (joint * factor[:, None]).reshape(*shape, *joint.shape[1:])
            for axis, rest in others:
                yield (*rest, target), belief.sum(axis=axis)
            if is_item and len(parents) < self.max_parents and prod(shape) > 1:
                yield (*parents, target), belief

    def _refit(
        self,
        node: tuple[bool, int],
        old: tuple[int, ...],
        new: tuple[int, ...],
        belief: np.ndarray,
        seen: np.ndarray,
        present: float,
    ) -> Rewiring:
        shape, weights = belief.shape[:-1], self.sample.frequencies
        belief = np.ascontiguousarray(belief.reshape(-1, len(weights)))
        layout = records(TableRecord, [TableRecord(0, len(belief), len(seen), self._is_ordered(node))])
        table = np.full(len(belief) * len(seen), -np.log(len(seen)))
        value = fit_table(belief, np.ascontiguousarray(seen), weights, layout, table, TABLE_ITERATIONS)
        sizes = (belief * weights).sum(axis=1, keepdims=True) / weights.sum() + 1e-12
        joint = (np.exp(table).reshape(len(belief), -1) * sizes).reshape(*shape, -1)
        return Rewiring(*node, old, new, joint, value - self._cost(node, len(belief), len(seen)) - present)

    def _is_ordered(self, node: tuple[bool, int]) -> bool:
        return node[0] and self.sample.leaves[node[1]].ordered and self.sample.leaves[node[1]].levels > 2

    def _cost(self, node: tuple[bool, int], configurations: int, levels: int) -> float:
        return self.messages.fitter.penalty * free_parameters(configurations, levels, self._is_ordered(node))


def _outer(factors: Sequence[np.ndarray]) -> np.ndarray:
    """For each row, the product over every combination of states."""
    return reduce(lambda a, b: (a[:, None] * b).reshape(-1, b.shape[1]), factors)
