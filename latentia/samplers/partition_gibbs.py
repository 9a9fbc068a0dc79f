"""The step method for the classes and scales of `CorrelatedRows`."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pymc.step_methods.compound import Competence
from pymc.util import get_random_generator, get_value_vars_from_user_vars
from pytensor.graph.basic import Variable

from latentia.bicluster.correlated.chain import Partition, PartitionChain, by_first_appearance
from latentia.bicluster.correlated.spec import VARIANCES, PartitionSpec, score_order
from latentia.core.checks import check_count
from latentia.models.graph import uses
from latentia.models.inputs import is_random, known_value, original
from latentia.models.partition import ClassesRV, CorrelatedRowsRV, RowScalesRV, check_rows
from latentia.samplers.blockwise import BlockwiseStep, Point


class PartitionGibbs(BlockwiseStep):
    """Draw each row's class and scale from their exact collapsed conditionals. `pm.sample` picks it by itself.

    Each sweep also proposes to split or merge classes, as single rows seldom change their number. Unless a chain was
    given a start, its tuning begins with a search. Nothing but one `CorrelatedRows` may depend on the classes.

    Parameters
    ----------
    vars : list of variables, optional
        By default, all the `Classes` and `RowScales` in the model.
    starts : int
        Short runs in each chain's search; 0 keeps the start that was given.
    sweeps : int
        For each draw.

    References
    ----------
    Jain and Neal (2004), A split-merge Markov chain Monte Carlo procedure for the Dirichlet process mixture model.
    """

    name = "partition_gibbs"

    def __init__(
        self,
        vars: list[Variable] | None = None,
        *,
        starts: int = 8,
        sweeps: int = 1,
        model: pm.Model | None = None,
        rng: Any = None,
        **_: Any,
    ) -> None:
        self.model = pm.modelcontext(model)
        vars = vars or [rv for rv in self.model.free_RVs if self.competence(rv, False) == Competence.IDEAL]
        self.vars = get_value_vars_from_user_vars(vars, self.model)
        self.starts, self.sweeps = check_count("starts", starts, 0), check_count("sweeps", sweeps)
        self.stats_dtypes = [{"lp": np.float64, "searched": bool}]
        self.stats_dtypes_shapes: dict[str, Any] = {"lp": (np.float64, []), "searched": (bool, [])}
        self.setup_chain(get_random_generator(rng), 0, 0)

    def build(self) -> None:
        sampled = [self.model.values_to_rvs[value] for value in self.vars]
        tables = dict.fromkeys(_sole_reader(variable, self.model) for variable in sampled)
        self.blocks = [PartitionBlock(table, sampled, self.model) for table in tables]

    def all_blocks(self) -> list["PartitionBlock"]:
        return self.blocks

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        for block in self.blocks:
            block.starts, block.searched, block.stream = self.starts * self.tune, False, None

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        point = dict(point)
        lp = sum(block.step(point, self.sweeps, self.rng) for block in self.blocks)
        return point, [{"lp": lp, "searched": all(block.searched for block in self.blocks)}]

    @staticmethod
    def competence(var: Variable, has_grad: bool) -> Competence:
        is_ours = isinstance(getattr(var.owner, "op", None), ClassesRV | RowScalesRV)
        return Competence.IDEAL if is_ours else Competence.INCOMPATIBLE


class PartitionBlock:
    """One `CorrelatedRows`, whose chain visits the rows in the order of the one-call analysis."""

    PROGRESS = ("starts", "searched", "stream")
    starts: int
    searched: bool
    stream: int | None

    def __init__(self, table: Variable, sampled: list[Variable], model: pm.Model) -> None:
        classes, scales, _, design, class_variance = map(original, table.owner.op.dist_params(table.owner))
        has_scales = scales in sampled
        if classes not in sampled or (not has_scales and (is_random(scales) or known_value(scales).any())):
            raise ValueError(
                f"{table.name!r} needs lt.Classes for its classes, and lt.RowScales or None for its scales."
            )
        self.names = [model.rvs_to_values[variable].name for variable in (classes, scales)[: 1 + has_scales]]
        scores, design = known_value(model.rvs_to_values[table]), known_value(design)
        check_rows(scores, design)
        self.order = order = score_order(scores)
        least, variances = int(known_value(classes.owner.inputs[-1])), len(VARIANCES) if has_scales else 1
        spec = PartitionSpec(
            scores[order],
            design[order],
            pd.Index(order),
            least,
            float(known_value(class_variance)),
            variances,
        )
        self.chain = PartitionChain(spec, np.random.default_rng(0))

    def step(self, point: Point, sweeps: int, rng: np.random.Generator) -> float:
        """Write new classes and scales into `point`, and return the log density of them and of the table."""
        chain, classes = self.chain, point[self.names[0]][self.order]
        scales = point[self.names[1]][self.order] if self.names[1:] else np.zeros_like(classes)
        if min(classes.min(), scales.min()) < 0 or scales.max() >= len(VARIANCES):
            raise ValueError(f"Classes are numbered from 0, and scales from 0 to {len(VARIANCES) - 1}.")
        chain.rng, chain.state.stream[0] = (
            rng,
            rng.bit_generator.random_raw() if self.stream is None else self.stream,
        )
        chain.place(Partition(classes, scales))
        if self.starts and not classes.any():
            chain.search(self.starts)
            self.searched = True
        density = chain.sweep(sweeps)
        self.starts, self.stream, back = 0, int(chain.state.stream[0]), np.argsort(self.order)
        drawn = by_first_appearance(chain.state.classes[back]), chain.state.scales[back]
        point.update(
            {name: values.astype(point[name].dtype) for name, values in zip(self.names, drawn, strict=False)}
        )
        return density


def _sole_reader(variable: Variable, model: pm.Model) -> Variable:
    match uses(variable, model):
        case [(table, _)] if table in model.observed_RVs and isinstance(table.owner.op, CorrelatedRowsRV):
            return table
    raise ValueError(
        f"{variable.name!r} can be sampled only if one observed CorrelatedRows, and nothing else, reads it."
    )
