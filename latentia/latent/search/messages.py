"""What a fitted model believes of each row, from which any region can be cut out and refitted alone.

In a tree these messages are exact. An item with several parents is replaced by one message to each of them,
which makes the model a tree again and its local scores approximate; whole-model EM has the last word.
"""

from collections.abc import Collection, Iterable

import numpy as np

from latentia.latent.search.fitter import FLOOR, Bound, Fitter
from latentia.latent.search.model import BRACKET, Model, conditional

FEW_LATENTS = 5  # With loops and no more latents than this, the exact whole is as cheap as a region.


class Messages:
    def __init__(self, fitter: Fitter, model: Model) -> None:
        fitter.check()
        self.fitter, self.model, self.items = fitter, model, model.items_by_latent()
        self.shared: dict[int, dict[int, np.ndarray]] = {}
        tree = model if model.is_tree else self._cut_loops()
        bound = Bound(fitter, tree)
        beliefs = bound.engine.infer(np.log(bound.probabilities(tree)), range(len(tree.sizes)), evidence=True)
        self.above = bound.above
        self.posterior = dict(zip(self.above, beliefs.latents, strict=True))
        self._below = dict(zip(self.above, beliefs.evidence, strict=True))
        self._prior = model.marginals()
        self._locals: dict[frozenset[int], Model] = {}

    def _cut_loops(self) -> Model:
        model, bound = self.model, Bound(self.fitter, self.model)
        posteriors = bound.engine.infer(np.log(bound.probabilities(model)), groups=True).groups
        tree, items = model.copy(), list(model.parents)
        tree.soft = dict(model.soft)
        for group, posterior in zip(bound.engine.plan.groups, posteriors, strict=True):
            for item in (items[position] for position in group.items if len(group.parents) > 1):
                parents, shape = tree.parents.pop(item), tree.tables.pop(item).shape[:-1]
                factor = (self.table(item) @ self.likelihood(item)).reshape(*shape, -1)
                without = posterior.reshape(factor.shape) / factor + 1e-290
                self.shared[item] = {}
                for axis, parent in enumerate(parents):
                    others = tuple(other for other in range(len(parents)) if other != axis)
                    self.shared[item][parent] = message = (without * factor).sum(others) / without.sum(others)
                    tree.soft[parent] = _scaled(tree.soft.get(parent, 1) * message)
        return tree

    def table(self, item: int) -> np.ndarray:
        """Parent configurations x levels."""
        joint = self.model.tables[item]
        return np.maximum(conditional(joint), FLOOR).reshape(-1, joint.shape[-1])

    def transition(self, start: int, end: int) -> np.ndarray:
        """P(end | start) for two adjacent latents."""
        joint = self.model.links[start][end]
        if self.above[start] == end:
            joint = (conditional(joint.T) * self._prior[end][:, None]).T
        return np.maximum(conditional(joint), FLOOR)

    def likelihood(self, item: int) -> np.ndarray:
        """An item as evidence: levels x rows, one at the level seen, or at every level where missing."""
        codes, levels = self.fitter.sample.codes[:, item], self.fitter.sample.leaves[item].levels
        return ((codes == np.arange(levels)[:, None]) | (codes < 0)).astype(float)

    def evidence(self, latent: int, without: Iterable[int] = ()) -> np.ndarray:
        """The likelihood of a latent's states, from all but what lies behind the neighbours `without`."""
        likelihood = self.posterior[latent] / np.maximum(self._prior[latent], FLOOR)[:, None]
        for other in without:
            likelihood = _scaled(likelihood / (self.transition(latent, other) @ self.beyond(latent, other)))
        return likelihood

    def beyond(self, near: int, far: int) -> np.ndarray:
        """The likelihood of each state of `far`, from all that lies on its side of the link."""
        return self._below[far] if self.above[far] == near else self.evidence(far, [near])

    def span(self, latents: Iterable[int]) -> frozenset[int]:
        """The smallest subtree that holds these latents."""
        paths = []
        for latent in latents:
            paths.append([latent])
            while self.above[paths[-1][-1]] != paths[-1][-1]:
                paths[-1].append(self.above[paths[-1][-1]])
        common = set(paths[0]).intersection(*paths)
        return frozenset(set().union(*paths) - common | {paths[0][-len(common)]})

    def region(self, latents: Iterable[int]) -> frozenset[int]:
        """The latents to refit together when these change."""
        if self.shared and len(self.model.sizes) <= FEW_LATENTS:
            return frozenset(self.model.editable)
        return self.span(latents)

    def widen(self, region: Collection[int]) -> frozenset[int]:
        return frozenset(region).union(*(self.model.links[z] for z in region)).difference(self.model.soft)

    def skeleton(self, latents: Iterable[int]) -> Model:
        """The subtree that spans some latents, with everything else as soft evidence."""
        inner, whole = sorted(self.span(latents)), self.model
        links = {
            z: {other: joint for other, joint in whole.links[z].items() if other in inner} for z in inner
        }
        skeleton = Model(
            {z: self._prior[z] for z in inner}, links, {}, {}, {z: self.evidence(z, links[z]) for z in inner}
        )
        for latent in inner:
            if (parent := self.above[latent]) in links[latent]:
                skeleton.link(parent, latent, self._prior[parent][:, None] * self.transition(parent, latent))
        return skeleton

    def local(self, region: frozenset[int]) -> Model:
        """The fitted local model of a connected set of latents."""
        if len(region) + len(self.model.soft) == len(self.model.sizes):
            return self.model
        if region not in self._locals:
            self._locals[region] = self.fitter.fit([self._cut_out(sorted(region))])
        return self._locals[region]

    def _cut_out(self, inner: list[int]) -> Model:
        whole = self.model
        items = sorted({item for latent in inner for item in self.items[latent]})
        local = Model({}, {}, {i: whole.parents[i] for i in items}, {i: whole.tables[i] for i in items})

        def include(latent: int, soft: np.ndarray | None = None) -> None:
            local.sizes[latent], local.links[latent] = whole.sizes.get(latent, np.ones(1)), {}
            if soft is not None:
                local.soft[latent] = soft

        for latent in inner:
            include(latent)
        for latent in inner:
            for far, joint in whole.links[latent].items():
                if far not in local.sizes:
                    include(far, self.beyond(latent, far))
                local.link(latent, far, joint)
        for item in items:
            for parent, message in self.shared.get(item, {}).items():
                if parent not in local.sizes:
                    if BRACKET not in local.sizes:
                        include(BRACKET, np.ones_like(message[:1]))
                        local.link(inner[0], BRACKET)
                    include(parent, self.evidence(parent))
                    local.link(BRACKET, parent)
                if parent in local.soft:
                    local.soft[parent] = _scaled(local.soft[parent] / message)
        return local


def _scaled(likelihood: np.ndarray) -> np.ndarray:
    likelihood = likelihood + 1e-290
    return likelihood / likelihood.max(axis=0)
