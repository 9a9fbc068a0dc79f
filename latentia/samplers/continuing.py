"""Go on sampling a one-call bicluster analysis with `pm.sample`."""

from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from latentia.bicluster.chain import SUM_OUT_PERIOD
from latentia.bicluster.correlated.grouping import overlaps, shares
from latentia.bicluster.correlated.trace import holds_groups
from latentia.core.checks import check_count
from latentia.core.limits import check_trace
from latentia.diagnostics.roles import dataset_of, roles_of
from latentia.samplers.bicluster_gibbs import BiclusterGibbs
from latentia.samplers.partition_gibbs import PartitionGibbs


def continue_sampling(
    earlier: xr.DataTree, model: pm.Model, draws: int, chains: int, options: dict[str, Any]
) -> xr.DataTree:
    """More draws of `model`, from where the `earlier` chains ended, with their schedule of sweeps."""
    last = dataset_of(earlier, "posterior")[[variable.name for variable in model.free_RVs]].isel(draw=-1)
    record = dict(earlier.attrs)
    check_trace(check_count("draws", draws) * check_count("chains", chains) * last.isel(chain=0).nbytes)
    starts = [
        {name: side.values[chain % len(side)] for name, side in last.items()} for chain in range(chains)
    ]
    sweeps, period = record.get("sweeps", 1), record.get("sum_out_period", SUM_OUT_PERIOD)
    defaults = {"tune": 0, "cores": 1, "initvals": starts, "compute_convergence_checks": False}
    method = PartitionGibbs if holds_groups(earlier) else partial(BiclusterGibbs, sum_out_period=period)
    step = method(starts=0, sweeps=sweeps, model=model)
    idata = pm.sample(draws, chains=chains, model=model, **{"step": step, **defaults, **options})
    if holds_groups(earlier):  # each class joins the group that most of its rows were in
        drawn, groups = idata["posterior"]["classes"], earlier["posterior"]["groups"].to_numpy()
        consensus = shares(groups.reshape(-1, groups.shape[2])).argmax(axis=0)
        joined = np.apply_along_axis(lambda own: overlaps(own, consensus).argmax(axis=1)[own], 2, drawn)
        idata["posterior"]["groups"] = drawn.copy(data=joined)
    idata["constant_data"] = earlier["constant_data"].to_dataset()
    idata.attrs |= record | ({"starts": "shared"} if "initvals" in options else {})
    return roles_of(earlier).record(idata)
