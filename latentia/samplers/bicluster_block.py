"""Connect one `Bicluster` in a model to the kernels."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable

from ..kernels.bicluster_chain import Target, place, rows_log_ratio, search
from ..kernels.bicluster_sweep import empty_state, sweep
from ..kernels.label_prior import LabelPrior, exchangeable_prior, fixed_prior, independent_prior
from ..models.graph import Expressions
from ..models.inputs import check_labels, known_value
from ..models.labels import LabelsRV

Point = dict[str, np.ndarray]


class Tracked:
    """Something built from expressions in the model, and rebuilt whenever their values change."""

    def __init__(self, build: Callable[..., Any], expressions: Sequence[Variable], model: pm.Model) -> None:
        self.build, self.expressions = build, Expressions(expressions, model, transformed=True)
        self.varies = bool(self.expressions.names)
        self.inputs: list[bytes] | None = None
        self.value: Any = None if self.varies else build(*self.expressions({}))

    def at(self, point: Point) -> Any:
        if (
            self.varies
            and (inputs := [point[name].tobytes() for name in self.expressions.names]) != self.inputs
        ):
            self.inputs, self.value = inputs, self.build(*self.expressions(point))
        return self.value


class BiclusterBlock:
    """Sweep the `sampled` labels of `table`. Whatever else it depends on is read from the point."""

    def __init__(self, table: Variable, sampled: list[Variable], model: pm.Model) -> None:
        op, data = table.owner.op, known_value(model.rvs_to_values[table])
        rows, columns, _, *priors = op.dist_params(table.owner)
        self.names = [model.rvs_to_values[axis].name if axis in sampled else None for axis in (rows, columns)]
        self.likelihood = Tracked(partial(op.kernel_form, data), priors, model)
        self.priors = [
            _label_prior(role, axis, axis in sampled, length, model)
            for role, axis, length in zip(("rows", "columns"), (rows, columns), data.shape, strict=True)
        ]
        self.varies = any(part.varies for part in (self.likelihood, *self.priors))
        self.reset(0)

    def reset(self, starts: int) -> None:
        self.starts, self.sweeps = starts, 0

    def step(self, point: Point, rng: np.random.Generator) -> dict[str, Any]:
        """Write new labels into `point`, and return the statistics of the sweep."""
        if self.varies or self.sweeps == 0:
            cells, shared, self.null_log_density = self.likelihood.at(point)
            self.target = Target(cells, shared, *(prior.at(point) for prior in self.priors))
        if self.sweeps == 0:
            self._begin(point, rng)
        elif self.varies or any(name and point[name].tobytes() != kept for name, kept in self.written):
            place(self.target, self.state, *self._labels(point))
        state, period = self.state, self.period
        self.sweeps += 1
        log_ratio, height, width = sweep(*self.target, state, period > 0 and self.sweeps % period == 0)
        self.written: list[tuple[str, bytes]] = []
        for name, labels in zip(self.names, (state.rows, state.columns), strict=True):
            if name:
                point[name] = labels.astype(point[name].dtype)
                self.written.append((name, point[name].tobytes()))
        return {"lp": log_ratio + self.null_log_density, "height": height, "width": width}

    def _begin(self, point: Point, rng: np.random.Generator) -> None:
        target = self.target
        self.state, self.period = empty_state(target.cells, rng), target.sum_out_period
        rows, columns = self._labels(point)
        place(target, self.state, rows, columns)
        if self.starts and target.row_prior.free and rows_log_ratio(target, self.state) <= 0:
            search(target, self.state, rng, self.starts)

    def _labels(self, point: Point) -> list[np.ndarray]:
        priors = self.target.row_prior, self.target.column_prior
        return [
            check_labels(name, point[name], len(prior.log_odds)) if name else prior.log_odds > 0
            for name, prior in zip(self.names, priors, strict=True)
        ]


def _label_prior(role: str, labels: Variable, sampled: bool, length: int, model: pm.Model) -> Tracked:
    if not sampled:
        return Tracked(partial(_given, role, length), [labels], model)
    parameters = labels.owner.op.dist_params(labels.owner)
    if isinstance(labels.owner.op, LabelsRV):
        return Tracked(partial(_exchangeable, role, length), parameters[:2], model)
    return Tracked(partial(_independent, role, length), parameters, model)


def _given(role: str, length: int, labels: np.ndarray) -> LabelPrior:
    return fixed_prior(check_labels(role, labels, length))


def _exchangeable(role: str, length: int, a: np.ndarray, b: np.ndarray) -> LabelPrior:
    if not (0 < a < np.inf and 0 < b < np.inf):
        raise ValueError(f"The prior of the {role} needs positive, finite a and b; got {a} and {b}.")
    return exchangeable_prior(length, float(a), float(b))


def _independent(role: str, length: int, probability: np.ndarray) -> LabelPrior:
    if (bad := ~((probability >= 0) & (probability <= 1))).any():
        raise ValueError(
            f"The prior of the {role} needs probabilities from 0 to 1; got {probability[bad][0]}."
        )
    return independent_prior(np.broadcast_to(probability, length))
