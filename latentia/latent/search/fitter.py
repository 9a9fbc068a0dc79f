"""EM and inference for the search's models, whole or local."""

import threading
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np

from latentia.latent.engine import Engine, Run
from latentia.latent.kernels.items import LOG_FLOOR
from latentia.latent.layout import free_parameters
from latentia.latent.plan import Plan, StructureTooLargeError, make_plan
from latentia.latent.sample import Sample
from latentia.latent.search.model import Model

SEARCH_TOLERANCE, TOLERANCE_PER_RESPONDENT = 0.02, 2e-7
HEAT_PASSES, LOCAL_PASSES, WHOLE_PASSES = 7, 60, 200
SOFTENING = 0.02
FLOOR = np.exp(LOG_FLOOR)


class Stopped(Exception):
    """The time is up, or the user has pressed Ctrl-C."""


def plan_of(model: Model) -> tuple[Plan, dict[int, int]]:
    """The plan, and the parent of each latent, in the plan's order."""
    above = model.rooted(next(iter(model.sizes)))
    number = {latent: position for position, latent in enumerate(above)}
    latent_parents = [(number[parent],) if parent != latent else () for latent, parent in above.items()]
    item_parents = [tuple([number[parent] for parent in parents]) for parents in model.parents.values()]
    return make_plan([model.states(latent) for latent in above], latent_parents, item_parents), above


@dataclass
class Fitter:
    sample: Sample
    deadline: float = np.inf
    interrupted: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        self.penalty = float(np.log(self.sample.size)) / 2
        self.tolerance = max(SEARCH_TOLERANCE, TOLERANCE_PER_RESPONDENT * self.sample.size)
        self.least_gain = 10 * self.tolerance

    def check(self) -> None:
        if self.interrupted.is_set() or time.monotonic() > self.deadline:
            raise Stopped

    def dimension(self, model: Model) -> int:
        states, leaves = model.states, self.sample.leaves
        above = model.rooted(next(iter(model.sizes)))
        total = sum(free_parameters(states(up) if up != z else 1, states(z)) for z, up in above.items())
        for item, parents in model.parents.items():
            total += free_parameters(prod(map(states, parents)), leaves[item].levels, leaves[item].ordered)
        return total

    def advance(self, engine: Engine, run: Run, passes: int, tolerance: float | None = None) -> None:
        limit = run.passes + passes
        while run.passes < limit and not run.converged:
            self.check()
            engine.advance(run, tolerance or self.tolerance, limit)

    def fit(
        self,
        starts: Sequence[Model],
        rng: np.random.Generator | None = None,
        shaken: Collection[int] = (),
        spread: float = 0.0,
        passes: int = LOCAL_PASSES,
        target: float = -np.inf,
    ) -> Model:
        """The best fit from starts of one structure, by a knockout.

        The tables that hold the latents `shaken` get noise. A fit that cannot reach `target` stops early.
        """
        try:
            bound = Bound(self, starts[0])
        except StructureTooLargeError:
            return starts[0].copy()  # A copy has no score, so it never wins.
        runs = [bound.start(model, rng, shaken, spread) for model in starts]
        while len(runs) > 1:
            for run in runs:
                self.advance(bound.engine, run, HEAT_PASSES)
            runs = sorted(runs, key=lambda run: -run.log_likelihood)[: -(-len(runs) // 3)]
        run, stage = runs[0], HEAT_PASSES
        while passes > 0 and not run.converged:
            before = run.log_likelihood
            self.advance(bound.engine, run, min(stage, passes) if target > -np.inf else passes)
            if (
                target == -np.inf
                or run.log_likelihood + 4 * (run.log_likelihood - before) - bound.cost < target
            ):
                break
            passes, stage = passes - stage, stage + HEAT_PASSES // 2
        return bound.fitted(run)


class Bound:
    """The engine for one structure, and the way between its parameters and a `Model`."""

    def __init__(self, fitter: Fitter, model: Model) -> None:
        sample = fitter.sample
        plan, self.above = plan_of(model)
        self.model, self.size = model, sample.size
        self.number = {latent: position for position, latent in enumerate(self.above)}
        leaves = [sample.leaves[item] for item in model.parents]
        evidence = {self.number[latent]: likelihood for latent, likelihood in model.soft.items()}
        self.engine = Engine(plan, leaves, sample.codes, sample.frequencies, soft=evidence)
        self.cost = fitter.penalty * fitter.dimension(model)
        tables = self.engine.program.tables
        self.row_lengths = np.repeat(tables["levels"], tables["configurations"])
        self.row_starts = np.cumsum(self.row_lengths) - self.row_lengths

    def _row_sums(self, vector: np.ndarray) -> np.ndarray:
        return np.repeat(np.add.reduceat(vector, self.row_starts), self.row_lengths)

    def probabilities(self, model: Model) -> np.ndarray:
        tables = [model.links[up][z] if up != z else model.sizes[z] for z, up in self.above.items()]
        joint = (
            np.concatenate([*tables, *[model.tables[item] for item in self.model.parents]], axis=None)
            + 1e-300
        )
        return joint / self._row_sums(joint)

    def start(
        self, model: Model, rng: np.random.Generator | None, shaken: Collection[int], spread: float
    ) -> Run:
        # EM takes long to bring a probability back from zero.
        probabilities = np.maximum(self.probabilities(model), 1e-3 / max(self.size, 100))
        if rng is None or not shaken:
            return self.engine.start(np.log(probabilities))
        families = [*self.above.items(), *self.model.parents.values()]
        touched = [any(latent in shaken for latent in family) for family in families]
        mask = np.repeat(touched, [prod(shape) for shape in self.engine.shapes])
        probabilities += mask * SOFTENING / np.repeat(self.row_lengths, self.row_lengths)
        spread *= min(1.0, 3 / np.sqrt(sum(touched)))
        return self.engine.start(np.log(probabilities) + mask * spread * rng.standard_normal(len(mask)))

    def fitted(self, run: Run) -> Model:
        joints = self.engine.split(np.exp(run.parameters) * (self._row_sums(run.counts) / self.size + 1e-12))
        tables = dict(zip(self.model.parents, joints[len(self.above) :], strict=True))
        model = Model({}, {z: {} for z in self.above}, dict(self.model.parents), tables, self.model.soft)
        for (latent, parent), joint in zip(self.above.items(), joints, strict=False):
            model.sizes[latent] = joint if parent == latent else joint.sum(axis=0)
            if parent != latent:
                model.link(parent, latent, joint)
        model.score = run.log_likelihood - self.cost
        return model
