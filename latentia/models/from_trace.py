"""Declare the model behind a DataTree of `find_biclusters` or `fit_biclusters`, from what that tree records."""

from typing import Any

import pymc as pm
import xarray as xr

from latentia.bicluster.likelihoods.base import LIKELIHOODS
from latentia.models.bicluster import Bicluster, Biclusters
from latentia.models.labels import Labels


def bicluster_model(idata: xr.DataTree) -> pm.Model:
    kind, table = idata.attrs["likelihood"], idata["observed_data"]["x"]
    constants, posterior = idata["constant_data"].to_dataset(), idata["posterior"].to_dataset()
    options: dict[str, Any] = {name: constants[name].to_numpy() for name in LIKELIHOODS[kind].parameters}
    if kind.endswith("normal"):
        options["likelihood"] = "normal"
    else:
        options["levels"] = constants.sizes["level"]
    if kind in ("totals", "column", "shared"):
        options["background"] = kind
    lines = posterior["rows"].dims[2:-1]
    row_options = (
        {"exclusive": True}
        if idata.attrs.get("exclusive")
        else {"probability": constants["row_chance"].to_numpy()}
    )
    with pm.Model(coords={dim: posterior.indexes[dim] for dim in (*lines, "row", "column")}) as model:
        rows = Labels("rows", *constants["row_rate"].to_numpy(), dims=(*lines, "row"), **row_options)
        columns = Labels("columns", *constants["column_rate"].to_numpy(), dims=(*lines, "column"))
        pm.Deterministic("height", rows.sum(axis=-1), dims=lines)
        pm.Deterministic("width", columns.sum(axis=-1), dims=lines)
        distribution = Biclusters if lines else Bicluster
        distribution("x", rows, columns, observed=table.to_numpy(), dims=("row", "column"), **options)
    return model
