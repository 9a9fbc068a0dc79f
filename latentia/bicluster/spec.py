"""The one model behind a bicluster result, a DataTree or a `pm.Model`, in the form that the kernels read."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from latentia.bicluster.background import joint_target
from latentia.bicluster.chain.joint import JointTarget
from latentia.bicluster.chain.single import Target
from latentia.bicluster.likelihoods.base import LIKELIHOODS
from latentia.bicluster.likelihoods.levels import level_totals, null_log_density
from latentia.bicluster.result import BiclusterResult, FoundBicluster
from latentia.bicluster.table import BiclusterTable, Part, bicluster_table

type Labels = tuple[np.ndarray, np.ndarray]  # biclusters x rows, and biclusters x columns


@dataclass(frozen=True, eq=False)
class BiclusterModel:
    """`cells` is the table that the model explains. `starts` holds labels that are known to be good."""

    kind: str
    target: Target | JointTarget
    biclusters: int
    null_log_density: float
    cells: pd.DataFrame
    parameters: dict[str, np.ndarray]
    starts: tuple[Labels, ...] = ()

    @property
    def log_probability_of_totals(self) -> float:
        """What a model that is given each column's level totals leaves unexplained, under its background prior."""
        if self.kind != "totals":
            return 0.0
        prior = self.parameters["background_prior"]
        totals = level_totals(self.cells.to_numpy(), prior.shape[1])
        return null_log_density(totals, "column", prior) - self.null_log_density


def bicluster_model(source: Any) -> BiclusterModel:
    """For all that `find_biclusters` found, the model of its first round: one bicluster in the whole table."""
    if isinstance(source, BiclusterResult):
        settings = source.settings
        masking = settings["analysis"] == "find_biclusters" and settings["query"] is None
        if masking and settings["likelihood"] != "normal" and (part := (table := table_of(source)).part()):
            starts = tuple(
                (rows[None, part.rows], columns[None, part.columns])
                for rows, columns in zip(*source.biclusters_, strict=True)
            )
            part = part.at_purity(source[0].idata.attrs.get("purity", 1.0) if len(source) else 1.0)
            labels = table.data.rows[part.rows], table.data.columns[part.columns]
            return _from_part(part, *labels, biclusters=1, overlap=False, starts=starts)
        if not len(source):
            raise ValueError("This result has no bicluster, so it holds no model to weigh.")
        source = source[0]
    if isinstance(source, FoundBicluster):
        source = source.idata
    return _from_tree(source) if isinstance(source, xr.DataTree) else _from_pymc(source)


def table_of(result: BiclusterResult) -> BiclusterTable:
    """The table of a categorical `find_biclusters` result, with its priors."""
    priors = {name: result.settings[name] for name in ("pattern_prior", "background_prior")}
    return bicluster_table(result.data, result.settings["background"], priors, {})


def _from_part(
    part: Part, rows: pd.Index, columns: pd.Index, biclusters: int, overlap: bool, starts: tuple[Labels, ...]
) -> BiclusterModel:
    target, null = joint_target(part, overlap) if part.kind.startswith("joint") else part.target()
    cells = pd.DataFrame(part.observed, rows.to_flat_index(), columns.to_flat_index(), copy=False)
    return BiclusterModel(part.kind, target, biclusters, null, cells, part.parameters, starts)


def _from_tree(tree: xr.DataTree) -> BiclusterModel:
    if (kind := tree.attrs.get("likelihood")) not in LIKELIHOODS:
        raise TypeError(
            "This DataTree does not record its model. Pass the fit or the pm.Model that it came from; az.compare "
            "takes the DataTrees of fit.sample()."
        )
    table, constants = tree["observed_data"]["x"], tree["constant_data"]
    n, m = table.shape
    parameters = {name: np.array(constants[name]) for name in LIKELIHOODS[kind].parameters}
    part = Part(
        kind, np.arange(n), np.arange(m), np.array(table), parameters, np.array(constants["row_chance"])
    )
    rates: dict[str, Any] = {
        name: tuple(constants[name].to_numpy().tolist()) for name in ("row_rate", "column_rate")
    }
    part = replace(part, **rates)
    last = tree["posterior"].isel(draw=-1)
    starts = tuple(
        (rows.reshape(-1, n), columns.reshape(-1, m))
        for rows, columns in zip(last["rows"].to_numpy(), last["columns"].to_numpy(), strict=True)
    )
    labels = table.get_index("row"), table.get_index("column")
    return _from_part(part, *labels, len(starts[0][0]), not tree.attrs.get("exclusive"), starts)


def _from_pymc(model: Any) -> BiclusterModel:
    from latentia.models.graph import Expressions
    from latentia.models.inputs import known_value
    from latentia.samplers.bicluster_gibbs import BiclusterGibbs

    alone = len(model.observed_RVs) == 1 and len(model.free_RVs) == 2 and not model.potentials
    blocks = BiclusterGibbs(model=model).blocks if alone else []
    if len(blocks) != 1 or not all(blocks[0].names) or blocks[0].varies:
        raise ValueError(
            "The evidence of a pm.Model needs one observed Bicluster or Biclusters, with its row and column labels "
            "as the only free variables."
        )
    (block,), (table,) = blocks, model.observed_RVs
    cells, shared, null = block.likelihood.at({})
    block.aim(cells, shared, *(axis.at({})[0] for axis in block.axes))
    kind, values = table.owner.op.kind, known_value(model.rvs_to_values[table])
    given = Expressions(table.owner.op.dist_params(table.owner)[3:], model, transformed=False)({})
    parameters = dict(zip(LIKELIHOODS[kind].parameters, given, strict=True))
    labels = [model.coords.get(dim) for dim in model.named_vars_to_dims.get(table.name) or (None, None)]
    count = block.shapes[0][0] if kind.startswith("joint") else 1
    return BiclusterModel(kind, block.target, count, null, pd.DataFrame(values, *labels), parameters)
