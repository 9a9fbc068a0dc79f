"""The step method for the labels of a `Bicluster`."""

import logging
from typing import Any

import numpy as np
import pymc as pm
from pymc.step_methods.compound import Competence
from pymc.util import get_random_generator, get_value_vars_from_user_vars
from pytensor.graph.basic import Variable

from latentia.core.checks import check_count
from latentia.models.bicluster_variable import BiclusterRV
from latentia.models.graph import uses
from latentia.models.inputs import original
from latentia.models.labels import LABEL_OPS, ExclusiveLabelsRV, LabelsRV
from latentia.samplers.bicluster_block import Block, JointBlock, SingleBlock, chance_of_one
from latentia.samplers.blockwise import BlockwiseStep, Point

_log = logging.getLogger("pymc")


class BiclusterGibbs(BlockwiseStep):
    """Draw the labels of a `Bicluster` or `Biclusters` from their exact collapsed conditionals.

    `pm.sample` picks it by itself. A draw is one sweep over every row and column. Tuning begins with a search
    for a good start, unless the chain was given a start that already beats having no bicluster. A start
    may be the rows alone, or the columns alone. In a wide table,
    every eighth sweep moves the rows with the column labels summed out.

    The conditionals hold only where nothing but the `Bicluster` depends on the labels. Any other labels are
    handed to `pm.BinaryGibbsMetropolis` on the full density, which is exact too, but far slower. The statistics
    `lp`, `height` and `width` add up those of all the biclusters in the model.

    Parameters
    ----------
    vars : list of variables, optional
        By default, all the labels in the model.
    starts : int
        Climbs in each chain's search; 0 keeps the start that was given.
        With `pm.sample`, pass ``bicluster_gibbs={"starts": 512}``.
    """

    name = "bicluster_gibbs"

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
        self.model, self.compile_kwargs = model, compile_kwargs
        self.setup_chain(get_random_generator(rng), 0, 0)

    def build(self) -> None:
        model = self.model
        labels = [model.values_to_rvs[value] for value in self.vars]
        owners = {label: _sole_bicluster(label, model) for label in labels}
        entangled = [label for label in labels if owners[label] is None]
        self.blocks: list[Block] = []
        self.starters: list[Block] = []
        for table in model.observed_RVs:
            if not isinstance(table.owner.op, BiclusterRV):
                continue
            kind = JointBlock if table.owner.op.kind.startswith("joint") else SingleBlock
            axes = [axis for axis in _axes(table) if axis in labels]
            if own := [axis for axis in axes if owners[axis] is table]:
                self.blocks.append(kind(table, own, model))
            if own != axes:
                self.starters.append(kind(table, axes, model, flat=entangled))
        self.delegate = None
        if entangled:
            _log.info(
                f"{entangled} are not just the labels of one Bicluster, so BinaryGibbsMetropolis samples them."
            )
            self.delegate = pm.BinaryGibbsMetropolis(
                entangled, model=model, compile_kwargs=self.compile_kwargs
            )
        statistics = {"lp": np.float64, "height": np.int64, "width": np.int64, "searched": bool}
        self.stats_dtypes = [statistics if self.blocks else {}]
        self.stats_dtypes_shapes: dict[str, Any] = {
            name: (dtype, []) for name, dtype in self.stats_dtypes[0].items()
        }

    def all_blocks(self) -> list[Block]:
        return [*self.blocks, *self.starters]

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        for block in self.all_blocks():
            block.reset(self.starts if self.tune else 0, held=min(tune // 4, 25))

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        point = dict(point)
        if self.delegate is not None:
            for starter in self.starters:
                if self.tune and not starter.sweeps:
                    starter.step(start := dict(point), self.rng)
                    if np.isfinite(self.delegate.fs[0](start)):
                        point = start
            self.delegate.rng = self.rng
            self.delegate.order.sort()  # it shuffles in place, which would carry over from draw to draw
            point.update(self.delegate.step(point)[0])
        sweeps = [block.step(point, self.rng) for block in self.blocks]
        if len(sweeps) < 2:
            return point, sweeps or [{}]
        totals = {name: sum(sweep[name] for sweep in sweeps) for name in ("lp", "height", "width")}
        return point, [{**totals, "searched": all(sweep["searched"] for sweep in sweeps)}]

    @staticmethod
    def competence(var: Variable, has_grad: bool) -> Competence:
        op = getattr(var.owner, "op", None)
        marked = isinstance(op, LABEL_OPS) and getattr(var.tag, "labels_a_bicluster", False)
        return (
            Competence.IDEAL
            if marked or isinstance(op, LabelsRV | ExclusiveLabelsRV)
            else Competence.INCOMPATIBLE
        )


def _axes(table: Variable) -> list[Variable]:
    return [original(axis) for axis in table.owner.op.dist_params(table.owner)[:2]]


def _sole_bicluster(label: Variable, model: pm.Model) -> Variable | None:
    """The observed Bicluster that takes `label` as its rows or columns, if nothing else reads `label`."""
    op = label.owner.op
    if not isinstance(op, LABEL_OPS):
        raise ValueError(
            f"BiclusterGibbs samples lt.Labels, pm.Bernoulli and pm.Categorical; {label.name!r} is none of them."
        )
    match uses(label, model):
        case [(table, value)] if table in model.observed_RVs and isinstance(table.owner.op, BiclusterRV):
            rows, columns = _axes(table)
            fits = label is rows or (label is columns and not isinstance(op, ExclusiveLabelsRV))
            # The kernels give all the biclusters of a table one prior.
            alike = isinstance(op, LabelsRV | ExclusiveLabelsRV) or all(
                chance_of_one(label).type.broadcastable[:-1]
            )
            if original(value) is label and fits and alike:
                return table
    if isinstance(op, ExclusiveLabelsRV) and getattr(op.dist_params(label.owner)[1], "data", 1) == 0:
        raise ValueError(
            f"{label.name!r} is exclusive with b=0, so no single label can flip. "
            "It can be sampled only as the rows of one Biclusters on which nothing else depends."
        )
    return None
