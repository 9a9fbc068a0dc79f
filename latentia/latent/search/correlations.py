"""The last part of a search on measurements: let the normal items under one latent be correlated.

The earlier parts keep them uncorrelated, which makes local refits possible. They then explain a correlation by
further states and latents, which a covariance matrix may replace at less cost.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from math import prod
from typing import NamedTuple

import numpy as np

from latentia.latent.covariance import candidates
from latentia.latent.degeneracy import is_degenerate
from latentia.latent.engine import Engine, Run
from latentia.latent.items.normal import NormalItems
from latentia.latent.options import EMOptions
from latentia.latent.plan import StructureTooLargeError
from latentia.latent.restarts import run_restarts
from latentia.latent.search import moves
from latentia.latent.search.fitter import WHOLE_PASSES, Fitter
from latentia.latent.search.model import UnrootedModel
from latentia.latent.search.naming import named, one_latent
from latentia.latent.spec import LatentSpec
from latentia.latent.structure import Structure

RESTARTS = 6  # For each number of classes under one latent. More find better optima, at more cost.
# Simpler structures, and larger numbers of classes, that may fail in a row. More miss fewer gains, at more cost.
FAILED_SIMPLIFICATIONS, FAILED_CLASSES = 10, 2


class Correlated(NamedTuple):
    """A fitted model, with its score log L - (dimension / 2) log N."""

    spec: LatentSpec
    engine: Engine
    run: Run
    score: float
    dimension: int


class CorrelationSearch:
    """Tries the `covariance`, or for None the tied and the full one. `on_fit` is told each move and its result."""

    def __init__(
        self, fitter: Fitter, covariance: str | None, on_fit: Callable[[str, Correlated], None]
    ) -> None:
        self.fitter, self.covariance, self.on_fit = fitter, covariance, on_fit

    def simplify(self, model: UnrootedModel) -> None:
        """Give a model its covariances, and then take away states and latents while that pays."""
        score, failures = self._from("add covariances", model), 0
        # Where the rows support no covariance, the unrelated items may be thousands: too many for a latent each.
        apart = _unrelated_apart(model) if score > -np.inf else None
        if apart and (reached := self._from("separate items", apart, target=score)) > score:
            score, model = reached, apart
        options = _simpler(model)
        while failures < FAILED_SIMPLIFICATIONS and (option := next(options, None)):
            failures += 1
            if (reached := self._from(*option, target=score)) > score:
                score, failures, options = reached, 0, _simpler(option[1])

    def grow_classes(self, rng: np.random.Generator) -> None:
        """One latent, with more and more states."""
        options = EMOptions(RESTARTS, self.fitter.tolerance, progressbar=False)
        columns, best, failures = self.fitter.sample.data.columns, -np.inf, 0
        for states in range(1, moves.MOST_STATES + 1):
            scores = [
                self._scored(
                    "one latent with covariances", spec, engine, run_restarts(engine, options, rng)[0]
                )
                for spec, engine in self._bound(one_latent(columns, states))
            ]
            reached = max(scores, default=-np.inf)
            best, failures = max(best, reached), 0 if reached > best else failures + 1
            if failures == FAILED_CLASSES:
                break

    def _from(self, move: str, model: UnrootedModel, target: float = -np.inf) -> float:
        """The best score that EM reaches from an uncorrelated model's tables."""
        (structure, tables), best = named(model.calibrated(), self.fitter.sample.data.columns), -np.inf
        for spec, engine in self._bound(structure):
            start = np.zeros(engine.program.first_coefficient)
            for wide, table in zip(engine.split(start), tables, strict=True):
                wide[..., : table.shape[-1]] = table
            run, cost = engine.start(engine.flatten([start])), self.fitter.penalty * _dimension(spec)
            self.fitter.pursue(engine, run, WHOLE_PASSES, target + cost)
            best = max(best, self._scored(move, spec, engine, run))
        return best

    def _bound(self, structure: Structure) -> Iterator[tuple[LatentSpec, Engine]]:
        """The structure with each covariance that its rows can support."""
        sample, specs = self.fitter.sample, list[LatentSpec]()
        with suppress(ValueError, StructureTooLargeError):
            specs = candidates(LatentSpec(sample, structure), self.covariance)
        for spec in specs:
            self.fitter.check()
            if spec.covariance != "diagonal":
                yield spec, sample.engine(spec.plan, spec.leaves)

    def _scored(self, move: str, spec: LatentSpec, engine: Engine, run: Run) -> float:
        if is_degenerate(engine, run):
            return -np.inf
        score = run.log_likelihood - self.fitter.penalty * (dimension := _dimension(spec))
        self.on_fit(move, Correlated(spec, engine, run, score, dimension))
        return score


def _dimension(spec: LatentSpec) -> int:
    sized = zip(spec.families, spec.flat.shapes, strict=True)
    return sum(family.dimension(prod(shape[:-1]), shape[-1]) for family, shape in sized)


def _unrelated_apart(model: UnrootedModel) -> UnrootedModel | None:
    """The model with a latent for each unrelated normal item, so that they pay for no correlations, if it differs."""
    apart = model.copy()
    for holder in (latent for latent in model.sizes if model.states(latent) == 1):
        normal = [
            item for item in model.items_of(holder) if isinstance(model.measured.get(item), NormalItems)
        ]
        for item in normal[1:]:
            apart.link(holder, own := apart.add_latent(np.ones(1)))
            apart.hand_over(holder, own, [item], [])
    return apart if len(apart.sizes) > len(model.sizes) else None


def _simpler(model: UnrootedModel) -> Iterator[tuple[str, UnrootedModel]]:
    """The model with two states joined, or two latents, around each latent that has a measured item, or none."""
    latents = [z for z in model.sizes if model.has_measured_item(z) or not model.items_of(z)]
    for latent in sorted(latents, key=lambda z: (model.states(z), len(model.items_of(z))), reverse=True):
        if model.states(latent) > 1:
            yield "remove state", moves.cheapest_merges(model, latent)[0].tidy(correlated=True)
        for other in model.links[latent]:
            if (model.states(other), other) > (model.states(latent), latent):
                yield "delete latent", model.copy().absorb(latent, other).tidy(correlated=True)
