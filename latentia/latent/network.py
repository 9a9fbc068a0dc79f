"""A structure with tables, and the distributions that follow from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import rel_entr, softmax

from latentia.latent.engine import Beliefs, Engine, describe_leaves
from latentia.latent.items import CATEGORICAL, ItemFamily, MeasuredFamily
from latentia.latent.items.correlated import CorrelatedItems
from latentia.latent.plan import Plan
from latentia.latent.structure import Structure
from latentia.latent.symmetry import Orders, reorder_states


@dataclass(frozen=True, eq=False)
class Network:
    """`items` gives the order of the columns. `logit` replaces the root's table for rows with a design.

    Joint distributions and mutual information take a measured item by its bins.
    """

    structure: Structure
    items: pd.Index
    tables: Mapping[Any, np.ndarray]
    logit: np.ndarray | None = None
    families: Sequence[ItemFamily] = ()  # of the items; by default, categorical

    @cached_property
    def nodes(self) -> dict[Any, ItemFamily]:
        """The latents and then the items, each with its family."""
        families = dict.fromkeys((*self.structure.latents, *self.items), CATEGORICAL)
        return families | dict(zip(self.items, self.families, strict=False))

    @cached_property
    def flat(self) -> np.ndarray:
        """The nodes' tables, end to end."""
        return np.concatenate([self.tables[node] for node in self.nodes], axis=None)

    @cached_property
    def plan(self) -> Plan:
        return self.structure.plan(self.items.tolist())

    @cached_property
    def measured(self) -> dict[Any, MeasuredFamily]:
        return {item: family for item, family in self.nodes.items() if isinstance(family, MeasuredFamily)}

    @property
    def binned(self) -> "Network":
        """The model of the codes, in which each measured item is cut into its bins and correlated with no other."""
        return self._binned if self.measured else self

    @cached_property
    def _binned(self) -> "Network":
        tables = {node: family.probabilities(self.tables[node]) for node, family in self.nodes.items()}
        return replace(self, tables=tables, families=())

    @cached_property
    def levels(self) -> np.ndarray:
        tables = self.binned.tables
        return np.array([tables[item].shape[-1] for item in self.items])

    @cached_property
    def level_starts(self) -> np.ndarray:
        """Where each item begins, on an axis that runs through every level of every item."""
        return np.cumsum(self.levels) - self.levels

    def bind(self, codes: np.ndarray, design: np.ndarray | None = None) -> tuple[Engine, np.ndarray]:
        """An engine on these rows, and the network's parameters for it."""
        widths = [self.tables[item].shape[-1] for item in self.items]
        engine = Engine(self.plan, describe_leaves(codes, widths, self.families), codes, design=design)
        return engine, engine.flatten([self.flat], None if design is None else self.logit)

    def infer(
        self,
        codes: np.ndarray,
        design: np.ndarray | None = None,
        latents: Sequence[Any] = (),
        groups: bool = False,
    ) -> Beliefs:
        engine, parameters = self.bind(codes, design)
        return engine.infer(parameters, [self.structure.latents.index(z) for z in latents], groups=groups)

    @cached_property
    def parent_marginals(self) -> dict[Any, np.ndarray]:
        """For each node, the joint distribution of its parents."""
        latents = self.structure.latents
        prior = self.infer(np.full((1, len(self.items)), -1, np.int8), None, latents, groups=True)
        joint = {latents[0]: np.ones(())}
        for latent, (parent,) in zip(latents[1:], self.plan.latent_parents[1:], strict=True):
            joint[latent] = prior.latents[parent][:, 0]
        for group, posterior in zip(self.plan.groups, prior.groups, strict=True):
            shared = posterior.reshape(self.plan.shape(group.parents))
            joint |= dict.fromkeys(self.items[list(group.items)], shared)
        return joint

    def joint(self, node: Any) -> np.ndarray:
        """The joint distribution of a node's parents and the node."""
        return self.parent_marginals[node][..., None] * self.binned.tables[node]

    @cached_property
    def marginals(self) -> dict[Any, np.ndarray]:
        return {
            node: self.joint(node).reshape(-1, t.shape[-1]).sum(axis=0)
            for node, t in self.binned.tables.items()
        }

    def edge(self, parent: Any, child: Any) -> np.ndarray:
        """The joint distribution of the two ends of an arrow, which may pass through a dependent set's node."""
        if (through := self.structure.parents[child][0]) in self.structure.joints and through != parent:
            return self.edge(parent, through) @ self.tables[child]
        joint = np.moveaxis(self.joint(child), self.structure.parents[child].index(parent), 0)
        return joint.reshape(joint.shape[0], -1, joint.shape[-1]).sum(axis=1)

    @cached_property
    def _given_each_level(self) -> Beliefs:
        """Beliefs for rows in which only one cell is known: one row for each level of each item."""
        owner = np.repeat(np.arange(len(self.items)), self.levels)
        codes = np.full((len(owner), len(self.items)), -1, np.int8)
        codes[np.arange(len(owner)), owner] = np.arange(len(owner)) - self.level_starts[owner]
        return self.binned.infer(codes, None, self.structure.latents, groups=True)

    def _with_levels(self, latent: Any) -> np.ndarray:
        beliefs = self._given_each_level
        return (beliefs.latents[self.structure.latents.index(latent)] * np.exp(beliefs.log_prob)).T

    def profiles(self, latent: Any) -> np.ndarray:
        """Every level of every item x the latent's states: P(level | state). A measured item has its mean and sd."""
        joint = self._with_levels(latent)
        shares = joint / np.repeat(np.add.reduceat(joint, self.level_starts), self.levels, axis=0)
        if not self.measured:
            return shares
        parts = np.split(shares, self.level_starts[1:])
        for group, given in zip(self.plan.groups, self._parents_given(latent), strict=True):
            for position in group.items:
                if family := self.measured.get(item := self.items[position]):
                    means, variances = (own.reshape(-1, 1) for own in family.moments(self.tables[item]))
                    mean = (given * means).sum(axis=0)
                    parts[position] = np.array(
                        [mean, np.sqrt((given * (variances + (means - mean) ** 2)).sum(axis=0))]
                    )
        return np.vstack(parts)

    def _parents_given(self, latent: Any) -> list[np.ndarray]:
        """For each group, the distribution of its parents' configurations (rows) given each state of the latent."""
        states = self.structure.states[latent]
        blank = np.full((states, len(self.items)), -1, np.int8)
        soft = {self.structure.latents.index(latent): np.eye(states)}
        engine = Engine(self.plan, describe_leaves(blank, self.levels.tolist()), blank, soft=soft)
        return engine.infer(engine.flatten([self.binned.flat]), groups=True).groups

    def item_information(self, latent: Any) -> np.ndarray:
        joint = self._with_levels(latent)
        independent = np.outer(joint.sum(axis=1), joint.sum(axis=0) / len(self.items))
        return np.add.reduceat(rel_entr(joint, independent).sum(axis=1), self.level_starts).clip(0)

    def pairs(self, item: int) -> np.ndarray:
        """One item's levels x every level of every item: their joint distribution, for the other items."""
        group = next(g for g, members in enumerate(self.plan.groups) if item in members.items)
        table = self.binned.tables[self.items[item]].reshape(-1, self.levels[item])
        return table.T @ self._given_each_level.groups[group] * np.exp(self._given_each_level.log_prob)

    def smoothed(self, n_observations: float) -> "Network":
        """The tables as if they had seen a few more respondents, so that no answer is impossible."""
        seen = {node: n_observations * share for node, share in self.parent_marginals.items()}
        for nodes in self.structure.tied:
            seen |= dict.fromkeys(nodes, np.sum([seen[node] for node in nodes], axis=0))
        tables = {node: family.smoothed(self.tables[node], seen[node]) for node, family in self.nodes.items()}
        return replace(self, tables=tables)

    def renumbered(self, orders: Orders) -> "Network":
        tables = reorder_states(self.plan, [self.tables[node] for node in self.nodes], orders)
        logit = None if self.logit is None else self.logit[:, orders[0]] - self.logit[:, orders[0][:1]]
        return replace(self, tables=dict(zip(self.nodes, tables, strict=True)), logit=logit)

    def draw(self, n: int, design: np.ndarray | None, rng: np.random.Generator) -> dict[Any, np.ndarray]:
        """The state of every node in `n` new rows."""
        drawn: dict[Any, np.ndarray] = {}
        noises: dict[Any, list[np.ndarray]] = {}
        for node, family in self.nodes.items():
            table = self.tables[node]
            if design is not None and node == self.structure.root:
                table = softmax(design @ self.logit, axis=1)
            states = [drawn[parent] for parent in self.structure.parents.get(node, ())]
            if isinstance(family, CorrelatedItems):
                drawn[node] = family.draw_next(
                    table, states, noises.setdefault(self.structure.parents[node], []), rng
                )
            else:
                drawn[node] = family.draw(table, states, n, rng)
        return drawn


def mutual_information(joint: np.ndarray) -> float:
    return max(0.0, float(rel_entr(joint, np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum()))
