"""Hill climbing: score moves by local refits, make those that do not clash, and confirm them by EM."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations, islice
from typing import Any

import numpy as np

from latentia.fitting.search import moves
from latentia.fitting.search.arrows import Arrows, Rewiring
from latentia.fitting.search.fitter import WHOLE_PASSES, Fitter
from latentia.fitting.search.messages import Messages
from latentia.fitting.search.model import Model
from latentia.fitting.threads import thread_map
from latentia.results.latent_network import mutual_information

NEAR_MISS = 4  # In parameters: a move that loses less than their penalty gets a wider refit.
GROUPS_TRIED = 2
CONFIRMATIONS = 10
SPARE_ENTRIES, ENTRIES_PER_TREE_ENTRY = 2000, 30  # What loops may cost a pass.

type Rng = np.random.Generator


@dataclass(frozen=True)
class Replacement:
    """A better local model for a region."""

    name: str
    region: frozenset[int]
    local: Model
    gain: float
    changed: frozenset[int]


@dataclass
class Climber:
    fitter: Fitter
    model: Model
    rng: Rng
    on_step: Callable[[str, int, Model], None] = lambda name, changes, model: None
    cores: int | None = None
    max_parents: int = 1
    unsettled: set[int] = field(default_factory=set)  # latents whose moves are to be scored again
    unwired: set[int] = field(default_factory=set)  # and those whose dependents' arrows are

    def climb(self, latents: Iterable[int] | None = None) -> Model:
        self._unsettle(self.model.editable if latents is None else latents)
        while self.unsettled or self.unwired:
            while self.unwired:
                self._rewire()
            self._reshape()
        return self.model

    def share_items(self, max_parents: int) -> None:
        """Go on from a tree that no other move improves."""
        self.max_parents = max_parents
        messages = Messages(self.fitter, self.model)
        self.replace(self.map(lambda latent, _: self._dissolved(messages, latent), self.model.editable))
        self.unwired = set(self.model.editable)
        self.climb(())

    def rebuild(self) -> None:
        """Leave a local optimum: fuse a few adjacent latents, climb from there in their region, keep what gains."""
        waiting = set(self.model.editable)
        while waiting := waiting & set(self.model.sizes):
            messages = Messages(self.fitter, self.model)
            cores, taken = [], set[int]()
            for latent in self.rng.permutation(sorted(waiting)).tolist():
                core = [latent]
                for _ in range(self.rng.integers(1, 3)):
                    around = [
                        z for z in sorted(messages.widen(core)) if z not in core and self.model.states(z) > 1
                    ]
                    core += [int(self.rng.choice(around))] if around else []
                if self.model.states(latent) == 1:
                    waiting.discard(latent)
                elif taken.isdisjoint(core):
                    cores.append(core)
                    taken.update(core)
            waiting -= taken
            self.replace(self.map(lambda core, rng: self._rebuilt(messages, core, rng), cores))
            self.climb(())

    def _rebuilt(self, messages: Messages, core: list[int], rng: Rng) -> Replacement | None:
        region = messages.widen(core)
        base = fused = messages.local(region)
        for latent in core[1:]:
            fused = moves.fuse(fused, latent, core[0], max(fused.states(latent), fused.states(core[0])) + 2)
        fitted = self.fitter.fit([fused] * 3, rng, core[:1], 0.5)
        fitted = Climber(self.fitter, fitted, rng, cores=1).climb(core[:1])
        gain = fitted.score - base.score
        return (
            Replacement("rebuild", region, fitted, gain, frozenset(core))
            if gain > self.fitter.least_gain
            else None
        )

    def _unsettle(self, latents: Iterable[int]) -> None:
        model = self.model
        present = {latent for latent in latents if latent in model.sizes}
        self.unwired = self.unwired.union(present, *(model.links[z] for z in present)) & set(model.editable)
        self.unsettled = self.unsettled.union(present) & set(model.editable)

    def map[T, R](self, function: Callable[[T, Rng], R], tasks: Sequence[T]) -> list[R]:
        pairs = zip(tasks, self.rng.spawn(len(tasks)), strict=True)
        return thread_map(lambda pair: function(*pair), pairs, self.cores)

    def _confirm(self, batch: Sequence[Any], apply: Callable[[Model, Any], Collection[int]]) -> None:
        """Changes that gain one by one may lose together, so the batch is halved until it gains."""
        waiting = [batch]
        for _ in range(CONFIRMATIONS):
            if not waiting:
                return
            trial = self.model.copy()
            made = [(change, latents) for change in waiting.pop() if (latents := apply(trial, change))]
            if not made:
                continue
            trial.tidy()
            fitted = self.fitter.fit([trial], passes=WHOLE_PASSES, target=self.model.score)
            if fitted.score > self.model.score + self.fitter.least_gain / 2:
                self.model = fitted
                self._unsettle(latent for _, latents in made for latent in latents)
                self.on_step(made[0][0].name, len(made), fitted)
                return
            if half := len(made) // 2:
                waiting += [[change for change, _ in part] for part in (made[half:], made[:half])]

    def replace(self, found: Iterable[Replacement | None]) -> None:
        batch, taken = [], set[int]()
        for change in sorted(filter(None, found), key=lambda change: -change.gain):
            if change.region.isdisjoint(taken):
                batch.append(change)
                taken.update(change.region, change.local.soft)
            else:
                self.unsettled.update(change.changed & set(self.model.editable))
        self._confirm(batch, lambda model, change: model.splice(change.region, change.local))

    def _reshape(self) -> None:
        messages = Messages(self.fitter, self.model)
        latents, self.unsettled = sorted(self.unsettled), set()
        editable = set(self.model.editable)
        pairs = {tuple(sorted((a, b))) for a in latents for b in self.model.links[a] if b in editable}
        tasks = [*[(latent,) for latent in latents], *sorted(pairs)]
        found = self.map(lambda task, rng: self._best_move(messages, task, rng), tasks)
        if self.max_parents > 1:
            found += self.map(lambda latent, _: self._dissolved(messages, latent), latents)
        self.replace(found)

    def _dissolved(self, messages: Messages, latent: int) -> Replacement | None:
        model, items = self.model, messages.items[latent]
        links = model.links[latent]
        ends = sorted((z for z in links if model.states(z) > 1), key=lambda z: -mutual_information(links[z]))[
            :3
        ]
        if model.states(latent) < 3 or not items or any(item in messages.shared for item in items):
            return None
        found = []
        for pair in combinations(ends, 2):
            if set(pair).isdisjoint(model.soft):
                region = messages.region([latent, *pair])
                trial = moves.dissolve(messages.local(region), latent, *pair)
                found.append(self._refit(messages, "dissolve latent", region, trial, [latent]))
        return max(filter(None, found), key=lambda change: change.gain, default=None)

    def _best_move(self, messages: Messages, latents: tuple[int, ...], rng: Rng) -> Replacement | None:
        fitter, region = self.fitter, messages.region(latents)
        base = messages.local(region)
        bar = base.score - NEAR_MISS * fitter.penalty
        options: list[tuple[str, Model | None]] = []
        if len(latents) == 2:
            merged, kept = moves.delete_latent(fitter, base, *latents, rng, bar)
            merged = moves.adjust_states(fitter, merged, [kept], rng)
            options.append(("delete latent", merged))
        else:
            (latent,) = latents
            options.append(("remove state", moves.remove_state(fitter, base, latent, rng, bar)))
            options.append(("add state", moves.add_state(fitter, base, latent, rng, bar)))
            if base.states(latent) > 1:
                options.append(
                    ("restart", moves.restart(fitter, base, latent, base.states(latent), rng, base.score))
                )
            for group in islice(moves.dependent_groups(messages, latent, rng), GROUPS_TRIED):
                split, new = moves.introduce_latent(fitter, base, latent, group, rng, -np.inf)
                options.append(("introduce latent", moves.adjust_states(fitter, split, [new, latent], rng)))
        ranked = sorted(
            [(name, model) for name, model in options if model], key=lambda option: -option[1].score
        )
        for name, model in ranked:
            if model.score > base.score + self.fitter.least_gain:
                return Replacement(name, region, model, model.score - base.score, frozenset(latents))
            wide = messages.widen(region)
            if model.score > bar and name != "restart" and wide != region:
                trial = messages.local(wide).copy()
                trial.splice(region, model)
                if found := self._refit(messages, name, wide, trial, latents):
                    return found
        return None

    def _refit(
        self, messages: Messages, name: str, region: frozenset[int], trial: Model, changed: Iterable[int]
    ) -> Replacement | None:
        base = messages.local(region)
        trial.tidy()
        fitted = self.fitter.fit([trial], target=base.score)
        gain = fitted.score - base.score
        return (
            Replacement(name, region, fitted, gain, frozenset(changed))
            if gain > self.fitter.least_gain
            else None
        )

    def _rewire(self) -> None:
        messages = Messages(self.fitter, self.model)
        arrows = Arrows(messages, self.max_parents)
        groups = [parents for parents in arrows.dependents if self.unwired.intersection(parents)]
        self.unwired, before = set(), self.model
        found = [change for changes in thread_map(arrows.propose, groups, self.cores) for change in changes]
        bar = -3 * NEAR_MISS * self.fitter.penalty
        found = [change for change in found if change.gain > bar and _is_affordable(before, change)]
        found.sort(key=lambda change: -change.gain)
        self._confirm([change for change in found if change.gain > self.fitter.least_gain], _apply)
        if self.model is before:
            self.replace(self.map(lambda change, _: self._refit_rewiring(messages, change), found))

    def _refit_rewiring(self, messages: Messages, change: Rewiring) -> Replacement | None:
        region = messages.region([*change.old, *change.new])
        trial = messages.local(region).copy()
        if not _apply(trial, change):
            return None
        return self._refit(messages, change.name, region, trial, change.latents)


def _apply(model: Model, change: Rewiring) -> Collection[int]:
    return change.latents if _is_affordable(model, change) and change.apply(model) else ()


def _is_affordable(model: Model, change: Rewiring) -> bool:
    """Whether the loops would leave a pass through the model within a fixed multiple of its tree's cost."""
    if len(change.new) < 2 and (change.is_item or model.is_tree):
        return True
    trial = model.copy()
    if not change.apply(trial):
        return False
    tree, loops = trial.inference_cost()
    return loops <= SPARE_ENTRIES + ENTRIES_PER_TREE_ENTRY * tree or loops <= model.inference_cost()[1]
