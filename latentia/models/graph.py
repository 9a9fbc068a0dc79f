"""Read a model's graph: who depends on a variable, and what a distribution's parameters come to."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pytensor.graph.basic import Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors

from latentia.models.inputs import known_value


def parents(expressions: Sequence[Variable], model: pm.Model) -> list[Variable]:
    """The model's random variables that these expressions read directly."""
    reached = set(ancestors(expressions, blockers=model.basic_RVs))
    return [rv for rv in model.basic_RVs if rv in reached]


def uses(variable: Variable, model: pm.Model) -> list[tuple[Variable, Variable]]:
    """Each term of the density that reads `variable`, with the input through which it does."""
    terms = [(rv, value) for rv in model.basic_RVs for value in rv.owner.inputs]
    terms += [(rv, model.rvs_to_values[rv]) for rv in model.observed_RVs]
    terms += [(potential, potential) for potential in model.potentials]
    return [(term, value) for term, value in terms if variable in parents([value], model)]


class Expressions:
    """Evaluate expressions, given the free variables that they read. Those that read none are computed once.

    With `transformed`, the inputs are the value variables of a sampler's point; otherwise the variables
    themselves, as a posterior holds them.
    """

    def __init__(self, expressions: Sequence[Variable], model: pm.Model, *, transformed: bool) -> None:
        if transformed:
            expressions, candidates = model.replace_rvs_by_values(list(expressions)), model.value_vars
        else:
            observed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
            expressions = graph_replace(list(expressions), observed, strict=False)
            named = {rv.name for rv in model.free_RVs}
            candidates = [var for var in ancestors(expressions) if var.name in named]
        reads = [
            set(ancestors([expression], blockers=candidates)) & set(candidates) for expression in expressions
        ]
        inputs = [candidate for candidate in candidates if any(candidate in read for read in reads)]
        self.names: list[str] = [variable.name for variable in inputs]
        pairs = zip(expressions, reads, strict=True)
        self._values = [None if read else known_value(expression) for expression, read in pairs]
        self._varying = [place for place, read in enumerate(reads) if read]
        self._function: Callable[..., Any] | None = None
        if inputs:
            outputs = [expressions[place] for place in self._varying]
            mode = "FAST_COMPILE" if all(output in inputs for output in outputs) else None
            self._function = pytensor.function(inputs, outputs, mode=mode, allow_input_downcast=True)

    def __call__(self, given: Any) -> list[Any]:
        """`given` maps each of `names` to its value."""
        values = list(self._values)
        if self._function is not None:
            computed = self._function(*(given[name] for name in self.names))
            for place, value in zip(self._varying, computed, strict=True):
                values[place] = np.asarray(value)
        return values
