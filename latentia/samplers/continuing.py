"""Go on sampling a one-call bicluster analysis with `pm.sample`."""

from typing import Any

import pymc as pm
import xarray as xr

from latentia.bicluster.chain import SUM_OUT_PERIOD
from latentia.core.checks import check_count
from latentia.core.limits import check_trace
from latentia.samplers.bicluster_gibbs import BiclusterGibbs


def continue_sampling(
    earlier: xr.DataTree, model: pm.Model, draws: int, chains: int, options: dict[str, Any]
) -> xr.DataTree:
    """More draws of `model`, from where the `earlier` chains ended, with their schedule of sweeps."""
    last, record = earlier["posterior"].to_dataset()[["rows", "columns"]].isel(draw=-1), dict(earlier.attrs)
    check_trace(check_count("draws", draws) * check_count("chains", chains) * last.isel(chain=0).nbytes)
    starts = [
        {name: side.values[chain % len(side)] for name, side in last.items()} for chain in range(chains)
    ]
    sweeps, period = record.get("sweeps", 1), record.get("sum_out_period", SUM_OUT_PERIOD)
    defaults = {"tune": 0, "cores": 1, "initvals": starts, "compute_convergence_checks": False}
    step = BiclusterGibbs(starts=0, sweeps=sweeps, sum_out_period=period, model=model)
    idata = pm.sample(draws, chains=chains, model=model, **{"step": step, **defaults, **options})
    idata["constant_data"] = earlier["constant_data"].to_dataset()
    idata.attrs |= record | ({"starts": "shared"} if "initvals" in options else {})
    return idata
