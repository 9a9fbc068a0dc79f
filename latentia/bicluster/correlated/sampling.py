"""Sample the groups of a table, and test whether its columns are correlated within them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from latentia.bicluster.correlated.chain import (
    START_SWEEPS,
    Partition,
    PartitionChain,
    by_first_appearance,
    class_sums,
)
from latentia.bicluster.correlated.columns import column_probability
from latentia.bicluster.correlated.components import Components
from latentia.bicluster.correlated.grouping import (
    ONE_PEAK,
    distinct_groups,
    numbered_alike,
    overlaps,
    shares,
    ward_groups,
)
from latentia.bicluster.correlated.spec import VARIANCES, PartitionSpec, score_order
from latentia.bicluster.options import LEAST_BAYES_FACTOR
from latentia.core.limits import check_trace
from latentia.core.threads import thread_map
from latentia.core.wording import some
from latentia.data.respondents import Covariates

# A chain's budget, in products of a row with the components and the classes: some seconds. A small table gets no
# more than the most sweeps, and a large one no fewer than the least.
WORK, LEAST_SWEEPS, MOST_SWEEPS = 1.5e9, 70, 400
SEARCH_SHARE, TUNING_SHARE, USUAL_DRAWS = 0.2, 0.15, 100
# Several distinct groups around one that holds this share of a tall table, as genes lie around the unchanged ones.
CONTINUUM_SHARE, LEAST_MODULES = 0.75, 3
PLAIN_WIDTH = 0.1  # of a typical group's columns: a background has no more of its own than chance gives


@dataclass(frozen=True)
class GroupRequest:
    """How many groups are wanted, if that is known; around which rows, by position; and given which covariates."""

    chains: int
    draws: int | None = None
    count: int | None = None
    query: np.ndarray | None = None
    covariates: Covariates | None = None


@dataclass
class GroupSampler:
    """Chains on the components of a table, whose rows they visit in the order of `positions`."""

    components: Components
    spec: PartitionSpec
    positions: np.ndarray
    chains: list[PartitionChain]
    request: GroupRequest
    budget: int  # sweeps of each chain

    @classmethod
    def tuned(cls, components: Components, request: GroupRequest, rng: np.random.Generator) -> "GroupSampler":
        """Each chain searches for its own start, and burns in."""
        least, query = max(request.count, 2) if request.count else 1, request.query
        components = components.weighted().kept(least - 1)
        positions = np.flatnonzero(components.usable)
        positions = positions[score_order(components.scores[positions])]
        design, names = components.design[positions], components.numbers.rows[positions]
        if (alone := (np.linalg.qr(design)[0] ** 2).sum(axis=1) > 1 - 1e-6).any():
            raise ValueError(
                f"The covariates single out the rows {some(names[alone])}, as a batch of one does, so nothing is left "
                "of them to group. Leave those rows out, or merge their batches with others."
            )
        spec = PartitionSpec(components.scores[positions], design, names, least)
        n, d = spec.scores.shape
        budget = int(np.clip(WORK / (n * d * (d + max(least, 2 * d))), LEAST_SWEEPS, MOST_SWEEPS))

        def tune(child: np.random.Generator) -> PartitionChain:
            chain = PartitionChain(spec, child)
            chain.search(
                max(1, round(SEARCH_SHARE * budget / START_SWEEPS)),
                None if query is None else np.isin(positions, query),
            )
            chain.sweep(round(TUNING_SHARE * budget))
            return chain

        return cls(components, spec, positions, thread_map(tune, rng.spawn(request.chains)), request, budget)

    @cached_property
    def first_groups(self) -> list[np.ndarray]:
        """The distinct groups of each chain, as its tuning ended."""
        return [distinct_groups(self.spec, chain.partition) for chain in self.chains]

    def strongest_gradient(self, plain: Components) -> float:
        """The largest variance of the `plain` components within groups, however close, in the median chain."""
        scores = plain.kept(1).scores[self.positions]
        variances = []
        for chain in self.chains:
            groups, weights = (
                distinct_groups(self.spec, chain.partition, ONE_PEAK),
                1 / VARIANCES[chain.state.scales],
            )
            left = (
                scores - (class_sums(groups, weights, scores) / np.bincount(groups, weights)[:, None])[groups]
            )
            variances.append(np.linalg.eigvalsh((left.T * weights) @ left / weights.sum())[-1])
        return float(np.median(variances))

    @property
    def holds_modules(self) -> bool:
        """Whether a few distinct groups lie around one continuum. Its classes then say more than it does."""
        n, m = self.components.freedom
        sizes = [np.bincount(groups) for groups in self.first_groups]
        modular = [own.max() > CONTINUUM_SHARE * own.sum() and len(own) > LEAST_MODULES for own in sizes]
        return n > m and 2 * sum(map(bool, modular)) >= len(modular)

    @cached_property
    def has_background(self) -> bool:
        """Whether the largest group comes on top of those asked for: beside a lone one, or if it shifts no column."""
        count = self.request.count
        one_more = [groups for groups in self.first_groups if groups.max() == count]
        if count == 1 or 2 * len(one_more) < len(self.chains):
            return count == 1
        widths = column_probability(self.components, self.in_table_order(one_more[0])).sum(axis=1)
        return bool(widths[np.bincount(one_more[0]).argmax()] < PLAIN_WIDTH * np.median(widths))

    def in_table_order(self, groups: np.ndarray) -> np.ndarray:
        """With -1 for the rows that take no part."""
        labels = np.full(len(self.components.usable), -1)
        labels[self.positions] = groups
        return labels

    def sample(self, *, modules: bool = True) -> "GroupDraws":
        """A draw's groups are as many as were asked for, or else the distinct ones, but for any `modules`."""
        left, count = round((1 - SEARCH_SHARE - TUNING_SHARE) * self.budget), self.request.count
        draws, modules = (
            self.request.draws or min(USUAL_DRAWS, left),
            modules and not count and self.holds_modules,
        )
        check_trace(5.0 * len(self.chains) * draws * len(self.positions))
        if modules:  # the distinct groups stay whole; the largest, numbered 0, is the continuum
            distinct = shares(numbered_alike(self.first_groups, max(map(max, self.first_groups)) + 1)).argmax(
                axis=0
            )
        sweeps, has_background = max(1, left // draws), self.has_background

        def run(chain: PartitionChain) -> list[tuple[tuple[float, float], Partition, np.ndarray]]:
            return [
                ((chain.sweep(sweeps), chain.log_likelihood), chain.partition, groups_of(chain.partition))
                for _ in range(draws)
            ]

        def groups_of(partition: Partition) -> np.ndarray:
            if count is not None:
                return ward_groups(self.spec, partition, count + has_background)
            if not modules:
                return distinct_groups(self.spec, partition)
            own = overlaps(partition.classes, distinct).argmax(axis=1)[partition.classes]
            return by_first_appearance(np.where(own > 0, -own, partition.classes))

        densities, partitions, groups = zip(
            *(draw for chain in thread_map(run, self.chains) for draw in chain), strict=True
        )
        classes, scales = zip(*partitions, strict=True)
        by_draw = [
            np.reshape(part, (len(self.chains), draws, -1)) for part in (classes, scales, groups, densities)
        ]
        return GroupDraws(sweeps, modules, *by_draw)


@dataclass(frozen=True, eq=False)
class GroupDraws:
    """Chains x draws x rows, in the sampler's order, and each draw's log density and log likelihood."""

    sweeps: int
    modules: bool
    classes: np.ndarray
    scales: np.ndarray
    groups: np.ndarray
    log_density: np.ndarray

    @cached_property
    def numbers(self) -> np.ndarray:
        """Of groups in each draw, where one cloud counts as 0."""
        counts = self.groups.max(axis=2) + 1
        return np.where(counts > 1, counts, 0)

    @property
    def number_probability(self) -> pd.Series:
        counts = np.bincount(self.numbers.ravel(), minlength=3)
        return pd.Series(counts / counts.sum(), name="probability").rename_axis("groups").drop(1)

    @property
    def likeliest_number(self) -> int:
        """0 unless groups, of any number, have the odds against one cloud that any bicluster needs."""
        chances = self.number_probability
        return 0 if 1 - chances[0] < LEAST_BAYES_FACTOR * chances[0] else int(chances.drop(0).idxmax())

    @cached_property
    def numbered(self) -> np.ndarray:
        """The groups under one numbering, of as many as are most probable."""
        count = max(self.likeliest_number, 1)
        return numbered_alike(list(self.groups.reshape(-1, self.groups.shape[2])), count).reshape(
            self.groups.shape
        )
