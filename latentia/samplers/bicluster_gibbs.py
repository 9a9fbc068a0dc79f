"""The step method for the labels of a `Bicluster`."""

import logging
from typing import Any

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep, Competence, StepMethodState
from pymc.util import get_random_generator, get_value_vars_from_user_vars
from pytensor.graph.basic import Variable
from pytensor.tensor.random.basic import BernoulliRV

from ..data.limits import check_count
from ..models.bicluster_variable import BiclusterRV
from ..models.graph import uses
from ..models.labels import ExclusiveLabelsRV, LabelsRV
from .bicluster_block import JointBlock, SingleBlock

_log = logging.getLogger("pymc")


class BiclusterGibbs(BlockedStep):
    """Draw the labels of a `Bicluster` or `Biclusters` from their exact collapsed conditionals.

    `pm.sample` picks it by itself. A draw is one sweep over every row and column. Tuning begins with a search
    for a good start, unless the chain was given a start that already beats having no bicluster. In a wide
    table, every eighth sweep moves the rows with the column labels summed out.

    The conditionals hold only where nothing but the `Bicluster` depends on the labels. Any other labels are
    handed to `pm.BinaryGibbsMetropolis` on the full density, which is exact too, but far slower, and does not
    search for a start. The data are read when the step is built.

    Parameters
    ----------
    vars : list of variables, optional
        By default, all the labels in the model.
    starts : int
        Climbs in each chain's search; 0 keeps the start that was given.
        With `pm.sample`, pass ``bicluster_gibbs={"starts": 512}``.
    """

    name = "bicluster_gibbs"
    default_tune_steps = 200
    _state_class = StepMethodState

    def __init__(
        self,
        vars: list[Variable] | None = None,
        *,
        starts: int = 256,
        model: pm.Model | None = None,
        rng: Any = None,
        initial_point: dict[str, np.ndarray] | None = None,
        compile_kwargs: dict[str, Any] | None = None,
        blocked: bool = True,
    ) -> None:
        model = pm.modelcontext(model)
        if vars is None:
            vars = [rv for rv in model.free_RVs if self.competence(rv, False) == Competence.IDEAL]
        self.vars = get_value_vars_from_user_vars(vars, model)
        self.starts = check_count("starts", starts, 0)
        labels = [model.values_to_rvs[value] for value in self.vars]
        owners = {label: _sole_bicluster(label, model) for label in labels}
        self.blocks = [
            (JointBlock if table.owner.op.kind.startswith("joint") else SingleBlock)(
                table, [label for label in labels if owners[label] is table], model
            )
            for table in model.observed_RVs
            if table in owners.values()
        ]
        self.delegate = None
        if entangled := [label for label in labels if owners[label] is None]:
            _log.info(
                f"{entangled} are not just the labels of one Bicluster, so BinaryGibbsMetropolis samples them."
            )
            self.delegate = pm.BinaryGibbsMetropolis(
                entangled, model=model, initial_point=initial_point, compile_kwargs=compile_kwargs
            )
        statistics = {"lp": np.float64, "height": np.int64, "width": np.int64, "searched": bool}
        self.stats_dtypes = [dict(statistics) for _ in self.blocks] or [{}]
        self.stats_dtypes_shapes: dict[str, Any] = {
            name: (dtype, []) for name, dtype in self.stats_dtypes[0].items()
        }
        self.setup_chain(get_random_generator(rng), 0, 0)

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self.tune = tune > 0
        for block in self.blocks:
            block.reset(self.starts if self.tune else 0, held=min(tune // 4, 25))
        if self.delegate is not None:
            self.delegate.setup_chain(self.rng, tune, draws)
            self.delegate.order.sort()  # it shuffles in place, which would carry over from chain to chain

    def step(self, point: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list[dict[str, Any]]]:
        point = dict(point)
        if self.delegate is not None:
            point.update(self.delegate.step(point)[0])
        return point, [block.step(point, self.rng) for block in self.blocks] or [{}]

    @staticmethod
    def competence(var: Variable, has_grad: bool) -> Competence:
        op = getattr(var.owner, "op", None)
        marked = isinstance(op, BernoulliRV) and getattr(var.tag, "labels_a_bicluster", False)
        return (
            Competence.IDEAL
            if marked or isinstance(op, LabelsRV | ExclusiveLabelsRV)
            else Competence.INCOMPATIBLE
        )


def _sole_bicluster(label: Variable, model: pm.Model) -> Variable | None:
    """The observed Bicluster that takes `label` as its rows or columns, if nothing else reads `label`."""
    op = label.owner.op
    if not isinstance(op, LabelsRV | ExclusiveLabelsRV | BernoulliRV):
        raise ValueError(
            f"BiclusterGibbs samples lt.Labels and pm.Bernoulli variables; {label.name!r} is neither."
        )
    match uses(label, model):
        case [(table, value)] if table in model.observed_RVs and isinstance(table.owner.op, BiclusterRV):
            rows, columns = table.owner.op.dist_params(table.owner)[:2]
            fits = label is rows or (label is columns and not isinstance(op, ExclusiveLabelsRV))
            if value is label and fits and (label.ndim == 1 or not isinstance(op, BernoulliRV)):
                return table
    if isinstance(op, ExclusiveLabelsRV) and getattr(op.dist_params(label.owner)[1], "data", 1) == 0:
        raise ValueError(
            f"{label.name!r} is exclusive with b=0, so no single label can flip. "
            "It can be sampled only as the rows of one Biclusters on which nothing else depends."
        )
    return None
