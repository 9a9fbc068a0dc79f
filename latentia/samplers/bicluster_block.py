"""Connect one `Bicluster` or `Biclusters` in a model to the kernels."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable
from pytensor.tensor.random.basic import CategoricalRV

from latentia.bicluster.chain.joint import JointTarget, advance, place_all, search_all
from latentia.bicluster.chain.single import Target, place, rows_log_ratio, search
from latentia.bicluster.kernels.joint_state import empty_joint_state
from latentia.bicluster.kernels.joint_sweep import joint_log_ratio
from latentia.bicluster.kernels.label_prior import LabelPrior, label_prior
from latentia.bicluster.kernels.sweep import empty_state, sweep
from latentia.models.graph import Expressions
from latentia.models.inputs import check_labels, known_value, original
from latentia.models.labels import ExclusiveLabelsRV, LabelsRV
from latentia.samplers.blockwise import Point, reseed

COMPLETING_SWEEPS = 4  # enough for the columns and their rate to settle, given the rows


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


class Block(ABC):
    """Sweep the `sampled` labels of `table`. Whatever else it depends on is read from the point.

    Labels among `flat` get a flat prior in place of their own, so such a block can only offer a start.
    """

    PROGRESS = ("starts", "held", "sweeps", "searched", "start")
    state: Any = None
    target: Any

    def __init__(
        self, table: Variable, sampled: list[Variable], model: pm.Model, flat: Sequence[Variable] = ()
    ) -> None:
        op, data = table.owner.op, known_value(model.rvs_to_values[table])
        rows, columns, template, *parameters = op.dist_params(table.owner)
        if op.kind in ("totals", "normal") and not np.array_equal(
            known_value(template), data, equal_nan=True
        ):
            raise ValueError(
                f"{table.name!r} keeps the column totals of the table that it was declared with, but now observes "
                "another. To change the data, declare observed=pm.Data(...) and use pm.set_data."
            )
        axes = {"rows": original(rows), "columns": original(columns)}
        for (role, axis), length in zip(axes.items(), data.shape, strict=True):
            if (count := known_value(axis.shape[-1])) != length:
                raise ValueError(
                    f"{table.name!r} now has {length:,} {role}, but {count:,} labels for them. For the labels to "
                    "follow pm.set_data, declare them with the dims or the shape of the pm.Data."
                )
        self.names = [model.rvs_to_values[axis].name if axis in sampled else None for axis in axes.values()]
        self.shapes = [(*known_value(rows.shape)[:-1], length) for length in data.shape]
        self.exclusive = axes["rows"] in sampled and isinstance(axes["rows"].owner.op, ExclusiveLabelsRV)
        self.likelihood = Tracked(partial(op.kernel_form, data), parameters, model)
        self.axes = [
            Tracked(partial(_prior, role, shape[-1], np.array(np.nan)), [], model)
            if axis in flat and not isinstance(axis.owner.op, ExclusiveLabelsRV)
            else _track_axis(role, axis, axis in sampled, shape, model)
            for (role, axis), shape in zip(axes.items(), self.shapes, strict=True)
        ]
        self.varies = any(part.varies for part in (self.likelihood, *self.axes))
        self.reset(0)

    def reset(self, starts: int, held: int = 0) -> None:
        """For `held` steps the labels stay at their start, so that the rest of the model can come to fit it."""
        self.starts, self.held, self.sweeps, self.searched = starts, held, 0, False
        self.start: tuple[np.ndarray, np.ndarray] | None = None
        self.written: dict[str, bytes] | None = None

    def step(self, point: Point, rng: np.random.Generator) -> dict[str, Any]:
        """Write new labels into `point`, and return the statistics of the sweep."""
        written, self.written = self.written, {}
        if written is None or self.varies:
            cells, shared, self.null_log_density = self.likelihood.at(point)
            self.aim(cells, shared, *(axis.at(point)[0] for axis in self.axes))
        if self.state is None:
            self.state = self.empty_state(np.random.default_rng(0))
        reseed(self.state.stream, rng)
        if written is None or self.varies or any(point[name].tobytes() != written[name] for name in written):
            given = zip(self.names, self.shapes, self.axes, strict=True)
            self.place(
                *(
                    check_labels(name, point[name], shape) if name else axis.value[1]
                    for name, shape, axis in given
                )
            )
        if self.sweeps == 0 and self.names[0]:
            self.begin(rng)
        self.sweeps += 1
        log_ratio, height, width = self.sweep()
        if self.start is not None and self.varies and self.sweeps <= self.held:
            self.place(*self.start)
        for name, labels in zip(self.names, (self.state.rows, self.state.columns), strict=True):
            if name:
                point[name] = labels.astype(point[name].dtype)
                self.written[name] = point[name].tobytes()
        sizes = {"height": height, "width": width}
        return {"lp": log_ratio + self.null_log_density, **sizes, "searched": self.searched}

    def begin(self, rng: np.random.Generator) -> None:
        """Complete a start of which one side was given, and search unless the result beats having no bicluster."""
        cells, shared, _ = self.likelihood.value
        aim = partial(self.aim, cells, shared)
        priors, neutral = [axis.value[0] for axis in self.axes], [_neutral(axis) for axis in self.axes]
        has_rows, has_columns = map(_was_given, (self.state.rows, self.state.columns), priors)
        if self.names[1] and has_rows and not has_columns:
            aim(_given("rows", self.shapes[0], self.state.rows)[0], neutral[1])
            for _ in range(COMPLETING_SWEEPS):
                self.sweep()
        elif self.names[1] and has_columns and not has_rows and self.starts:
            aim(neutral[0], _given("columns", self.shapes[1], self.state.columns)[0])
            self.search(rng)
        aim(*neutral)
        if self.starts and self.log_ratio() <= 0:
            self.search(rng)
            self.searched = True
        if self.starts or has_rows:
            self.start = self.state.rows.copy(), self.state.columns.copy()
        aim(*priors)

    @abstractmethod
    def aim(self, cells: Any, shared: Any, row_prior: LabelPrior, column_prior: LabelPrior) -> None: ...

    @abstractmethod
    def empty_state(self, rng: np.random.Generator) -> Any: ...

    @abstractmethod
    def place(self, rows: np.ndarray, columns: np.ndarray) -> None: ...

    @abstractmethod
    def log_ratio(self) -> float:
        """By how much the present labels beat having no bicluster."""

    @abstractmethod
    def search(self, rng: np.random.Generator) -> None: ...

    @abstractmethod
    def sweep(self) -> tuple[float, int, int]: ...


class SingleBlock(Block):
    target: Target

    def aim(self, cells: Any, shared: Any, row_prior: LabelPrior, column_prior: LabelPrior) -> None:
        self.target = Target(cells, shared, row_prior, column_prior)
        self.period = self.target.sum_out_period

    def empty_state(self, rng: np.random.Generator) -> Any:
        return empty_state(self.target.cells, rng)

    def place(self, rows: np.ndarray, columns: np.ndarray) -> None:
        place(self.target, self.state, rows, columns)

    def log_ratio(self) -> float:
        return rows_log_ratio(self.target, self.state)

    def search(self, rng: np.random.Generator) -> None:
        search(self.target, self.state, rng, self.starts)

    def sweep(self) -> tuple[float, int, int]:
        return sweep(*self.target[:4], self.state, self.period > 0 and self.sweeps % self.period == 0)


class JointBlock(Block):
    """Its height and width add up those of all the biclusters."""

    target: JointTarget

    def aim(self, cells: Any, shared: Any, row_prior: LabelPrior, column_prior: LabelPrior) -> None:
        self.target = JointTarget(cells, row_prior, column_prior, self.exclusive)

    def empty_state(self, rng: np.random.Generator) -> Any:
        return empty_joint_state(self.target.cells, self.shapes[0][0], rng)

    def place(self, rows: np.ndarray, columns: np.ndarray) -> None:
        if self.exclusive and rows.sum(axis=0).max() > 1:
            raise ValueError(f"{self.names[0]} is exclusive, but starts with a row in several biclusters.")
        place_all(self.target, self.state, rows, columns)

    def log_ratio(self) -> float:
        return joint_log_ratio(*self.target, self.state)

    def search(self, rng: np.random.Generator) -> None:
        search_all(self.target, self.state, rng, self.starts)

    def sweep(self) -> tuple[float, int, int]:
        return advance(self.target, self.state, self.sweeps), self.state.rows.sum(), self.state.columns.sum()


def _was_given(labels: np.ndarray, prior: LabelPrior) -> bool:
    """PyMC starts labels all alike, or each at its likelier value."""
    open_labels = np.isfinite(prior.log_odds)
    labels, log_odds = labels[..., open_labels], prior.log_odds[open_labels]
    defaults = labels[..., :1], log_odds > 0, log_odds >= 0
    return not any((labels == default).all() for default in defaults)


def _neutral(axis: Tracked) -> LabelPrior:
    """The prior to search under. One that is itself being sampled is still arbitrary, but for what it rules out."""
    prior = axis.value[0]
    if not (axis.varies and prior.free):
        return prior
    return label_prior(np.where(np.isinf(prior.log_odds), prior.log_odds > 0, np.nan))


def _track_axis(
    role: str, labels: Variable, sampled: bool, shape: tuple[int, ...], model: pm.Model
) -> Tracked:
    """The labels' prior, and their values if they are not sampled here."""
    if not sampled:
        return Tracked(partial(_given, role, shape), [labels], model)
    op = labels.owner.op
    parameters = op.dist_params(labels.owner)
    if isinstance(op, ExclusiveLabelsRV):
        return Tracked(partial(_exclusive, role, shape[-1]), parameters[:2], model)
    if isinstance(op, LabelsRV):
        return Tracked(partial(_prior, role, shape[-1]), [parameters[2], *parameters[:2]], model)
    return Tracked(partial(_independent, role, shape[-1]), [chance_of_one(labels)], model)


def chance_of_one(labels: Variable) -> Variable:
    """Of a Bernoulli or a Categorical variable."""
    (probability,) = labels.owner.op.dist_params(labels.owner)
    return probability[..., 1] if isinstance(labels.owner.op, CategoricalRV) else probability


def _given(role: str, shape: tuple[int, ...], labels: np.ndarray) -> tuple[LabelPrior, np.ndarray]:
    labels = check_labels(role, labels, shape)
    return label_prior(labels.reshape(-1, shape[-1])[0], free=False), labels


def _prior(
    role: str, length: int, probability: np.ndarray, a: Any = 1.0, b: Any = 1.0
) -> tuple[LabelPrior, None]:
    if not (0 < a < np.inf and 0 < b < np.inf):
        raise ValueError(f"The prior of the {role} needs positive, finite a and b; got {a} and {b}.")
    if (bad := (probability < 0) | (probability > 1)).any():
        raise ValueError(
            f"The prior of the {role} needs probabilities from 0 to 1; got {probability[bad][0]}."
        )
    return label_prior(np.broadcast_to(probability, length), float(a), float(b)), None


def _independent(role: str, length: int, probability: np.ndarray) -> tuple[LabelPrior, None]:
    if np.isnan(probability).any():
        raise ValueError(f"The prior probability of some of the {role} is NaN. Is a covariate missing?")
    return _prior(role, length, np.atleast_2d(probability)[0])


def _exclusive(role: str, length: int, a: np.ndarray, b: np.ndarray) -> tuple[LabelPrior, None]:
    prior, _ = _prior(role, length, np.array(np.nan), a, b or 1.0)
    return prior._replace(b=float(b)), None
