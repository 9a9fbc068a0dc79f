"""Hill climbing: score moves by local refits, make those that do not clash, and confirm them by EM."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from latentia.core.threads import thread_map
from latentia.latent.search import moves, proposals
from latentia.latent.search.arrows import Arrows, Rewiring
from latentia.latent.search.fitter import WHOLE_PASSES, Fitter
from latentia.latent.search.messages import Messages
from latentia.latent.search.model import Model
from latentia.latent.search.moves import Rng
from latentia.latent.search.proposals import Replacement

CONFIRMATIONS = 10
NEAR_REWIRING = 12  # In parameters: a change of arrows that loses less than their penalty gets a refit.
MOST_FUSED, SPARE_STATES = 3, 2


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
        """Climb until no move gains, beginning around `latents` or everywhere."""
        self._unsettle(self.model.editable if latents is None else latents)
        while self.unsettled or self.unwired:
            while self.unwired:
                self._rewire()
            self._reshape()
        return self.model

    def share_items(self, max_parents: int) -> None:
        """Go on from a tree that no other move improves."""
        self.max_parents = max_parents
        dissolve = partial(proposals.dissolution, Messages(self.fitter, self.model))
        self._replace(thread_map(dissolve, self.model.editable, self.cores))
        self.unwired = set(self.model.editable)
        self.climb(())

    def rebuild(self) -> None:
        """Leave a local optimum: fuse a few adjacent latents, climb around them, and keep what gains."""
        waiting = set(self.model.sizes)
        while waiting := {
            latent for latent in waiting & set(self.model.sizes) if self.model.states(latent) > 1
        }:
            messages, groups, taken = Messages(self.fitter, self.model), [], set[int]()
            for latent in self.rng.permutation(sorted(waiting)).tolist():
                group = [latent]
                for _ in range(self.rng.integers(1, MOST_FUSED)):
                    around = [
                        z for z in sorted(messages.widen(group) - set(group)) if self.model.states(z) > 1
                    ]
                    group += [int(self.rng.choice(around))] if around else []
                if taken.isdisjoint(group):
                    groups.append(group)
                    taken.update(group)
            waiting -= taken
            self._replace(self._map(partial(_rebuilt, messages), groups))
            self.climb(())

    def _rewire(self) -> None:
        messages, before = Messages(self.fitter, self.model), self.model
        arrows = Arrows(messages, self.max_parents)
        groups = [parents for parents in arrows.dependents if self.unwired.intersection(parents)]
        self.unwired, bar = set(), -NEAR_REWIRING * self.fitter.penalty
        found = [change for changes in thread_map(arrows.propose, groups, self.cores) for change in changes]
        found = [change for change in found if change.gain > bar and change.is_affordable(before)]
        found.sort(key=lambda change: -change.gain)
        if not self._confirm([[change for change in found if change.gain > self.fitter.least_gain]]):
            self._replace(thread_map(partial(proposals.refit_rewiring, messages), found, self.cores))

    def _reshape(self) -> None:
        messages, editable = Messages(self.fitter, self.model), set(self.model.editable)
        latents, self.unsettled = sorted(self.unsettled), set()
        pairs = {tuple(sorted((a, b))) for a in latents for b in self.model.links[a] if b in editable}
        found = self._map(partial(proposals.best_move, messages), [*zip(latents), *sorted(pairs)])
        if self.max_parents > 1:
            found += thread_map(partial(proposals.dissolution, messages), latents, self.cores)
        self._replace(found)

    def _replace(self, found: Iterable[Replacement | None]) -> None:
        batch, clashing, taken = [], [], set[int]()
        for change in sorted(filter(None, found), key=lambda change: -change.gain):
            if change.region.isdisjoint(taken):
                batch.append(change)
                taken.update(change.region, change.local.soft)
            else:
                clashing.append(change)
        if self._confirm([batch, *zip(clashing)]):
            postponed = {latent for change in clashing for latent in change.changed}
            self.unsettled |= postponed & set(self.model.editable)

    def _confirm(self, batches: list[Sequence[Replacement | Rewiring]]) -> bool:
        """Take the first batch that gains. Changes that gain alone may lose together, so it is halved."""
        for _ in range(CONFIRMATIONS):
            if not batches:
                break
            trial = self.model.copy()
            made = [(change, latents) for change in batches.pop(0) if (latents := change.apply(trial))]
            if not made:
                continue
            trial.tidy()
            fitted = self.fitter.fit([trial], passes=WHOLE_PASSES, target=self.model.score)
            if fitted.score > self.model.score + self.fitter.least_gain / 2:
                self.model = fitted
                self._unsettle(latent for _, latents in made for latent in latents)
                self.on_step(made[0][0].name, len(made), fitted)
                return True
            if half := len(made) // 2:
                batches[:0] = [[change for change, _ in part] for part in (made[:half], made[half:])]
        return False

    def _unsettle(self, latents: Iterable[int]) -> None:
        links, editable = self.model.links, set(self.model.editable)
        present = {latent for latent in latents if latent in links}
        self.unwired = self.unwired.union(present, *(links[latent] for latent in present)) & editable
        self.unsettled = self.unsettled.union(present) & editable

    def _map[T, R](self, function: Callable[[T, Rng], R], tasks: Sequence[T]) -> list[R]:
        """Each task has its own generator, so the order in which threads take them does not matter."""
        pairs = zip(tasks, self.rng.spawn(len(tasks)), strict=True)
        return thread_map(lambda pair: function(*pair), pairs, self.cores)


def _rebuilt(messages: Messages, group: list[int], rng: Rng) -> Replacement | None:
    fitter, region, kept = messages.fitter, messages.widen(group), group[0]
    fused = messages.local(region)
    for latent in group[1:]:
        fused = moves.fuse(fused, latent, kept, max(fused.states(latent), fused.states(kept)) + SPARE_STATES)
    climber = Climber(fitter, fitter.fit([fused] * 3, rng, [kept], 0.5), rng, cores=1)
    return proposals.if_better(messages, "rebuild", region, climber.climb([kept]), group)
