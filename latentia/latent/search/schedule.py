"""The course of a search: its starts, its two parts, and the best model so far."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from latentia.core.threads import available_cores
from latentia.latent.engine import Run
from latentia.latent.search import start as starts
from latentia.latent.search.climb import Climber
from latentia.latent.search.conversion import from_structure
from latentia.latent.search.fitter import WHOLE_PASSES, Bound, Fitter, Stopped
from latentia.latent.search.model import Model
from latentia.latent.structure import Structure

MOST_EFFORT = 4
WORK_FOR_EFFORT = (
    350_000  # In cells, with `OVERHEAD_ROWS` added for the work that does not grow with the rows.
)
OVERHEAD_ROWS = 1500
ROWS_PER_CORE = 500  # With fewer, more threads only queue for the interpreter.
ISLAND_SIZES = (5, 3, 8, 4, 6)
STARTS_OF_A_STRUCTURE = 18
FINAL_PASSES = 3000


class Step(NamedTuple):
    move: str
    changes: int
    score: float
    latents: int
    parameters: int


class Search:
    """`best` and `path` are valid at every moment."""

    def __init__(
        self, fitter: Fitter, max_parents: int, rng: np.random.Generator, report: Callable[[str], None]
    ):
        self.fitter, self.max_parents, self.rng, self.report = fitter, max_parents, rng, report
        self.stage = "Starting"
        self.finished = self.converged = False
        self.cores = min(available_cores(), 2 + len(fitter.sample.codes) // ROWS_PER_CORE)
        self.items = list(range(len(fitter.sample.leaves)))
        self.independent = self.best = Fitter(fitter.sample).fit([starts.independent(fitter, self.items)])
        self.path = [self._step("no latent", 0, self.best)]

    def run(self, start: str | Structure | None, effort: int | None, tolerance: float) -> None:
        if effort is None:
            work = len(self.items) * (len(self.fitter.sample.codes) + OVERHEAD_ROWS)
            effort = min(max(WORK_FOR_EFFORT // work, 1), MOST_EFFORT)
        with suppress(Stopped):
            begun = self._starts(start, effort)
            climbers = [self._climber(name, model) for name, model in begun]
            for number, climber in enumerate(climbers):
                self.stage = f"Trees, start {number + 1} of {len(climbers)}"
                climber.climb()
            leader = max(climbers, key=lambda climber: climber.model.score)
            self.stage = "Trees, rebuilding"
            for _ in range(effort - 1 if leader.model.is_tree else 0):
                before = leader.model.score
                leader.rebuild()
                agreeing = sum(climber.model.score > before - self.fitter.penalty for climber in climbers)
                if agreeing > 1 and leader.model.score < before + self.fitter.penalty:
                    break
            if self.max_parents > 1:
                self.stage = "Shared items"
                leader.share_items(self.max_parents)
                # The tree may mimic shared items by extra states, in ways that no single move undoes.
                for name, model in begun[: effort - 1]:
                    self._climber(name, model, shared=True).climb()
            self._polish(tolerance)
            self.finished = True

    def _starts(self, start: str | Structure | None, effort: int) -> list[tuple[str, Model]]:
        """The `effort` best of those that are tried."""
        fitter, rng = self.fitter, self.rng
        kinds = [start] * effort if start else ["groups", "latent class", *["groups"] * (effort - 2)]
        sizes, begun = iter(np.resize(ISLAND_SIZES, len(kinds)).tolist()), []
        for kind in kinds:
            if isinstance(kind, Structure):
                blank = from_structure(fitter, kind, self.independent)
                model = fitter.fit([blank] * STARTS_OF_A_STRUCTURE, rng, blank.sizes, 1.0, WHOLE_PASSES)
            elif kind == "groups":
                model = starts.islands(fitter, next(sizes), rng)
            else:
                model = starts.latent_class(fitter, self.items, rng)
            begun.append((f"start: {kind if isinstance(kind, str) else 'given'}", model))
            self._climber(*begun[-1])
        return sorted(begun, key=lambda pair: -pair[1].score)[:effort]

    def _climber(self, name: str, start: Model, shared: bool = False) -> Climber:
        path: list[Step] = []

        def record(move: str, changes: int, model: Model) -> None:
            path.append(self._step(move, changes, model))
            if model.score >= self.best.score:
                self.best, self.path = model, path.copy()
            self.report(
                f"{self.stage}: {move}, {len(model.sizes)} latents, best BIC {-2 * self.best.score:,.1f}"
            )

        record(name, 0, start)
        return Climber(
            self.fitter,
            start,
            self.rng,
            record,
            self.cores,
            self.max_parents if shared or not start.is_tree else 1,
        )

    def _polish(self, tolerance: float) -> None:
        self.report("Final EM")
        bound = Bound(self.fitter, self.best)
        run = Run.at(np.log(bound.probabilities(self.best)))
        try:
            self.fitter.advance(bound.engine, run, FINAL_PASSES, tolerance)
        finally:
            if run.passes:
                self.best, self.converged = bound.fitted(run), run.converged
                self.path.append(self._step("final EM", 0, self.best))

    def _step(self, move: str, changes: int, model: Model) -> Step:
        return Step(move, changes, model.score, len(model.sizes), self.fitter.dimension(model))
