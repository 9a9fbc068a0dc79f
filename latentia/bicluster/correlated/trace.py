"""The draws of a model of correlated columns as a DataTree, and its spec again from that."""

from typing import Any

import numpy as np
import xarray as xr

from latentia.bicluster.correlated.chain import by_first_appearance
from latentia.bicluster.correlated.sampling import GroupDraws
from latentia.bicluster.correlated.spec import PartitionSpec
from latentia.diagnostics.roles import Roles

BACKGROUND = "correlated"


def trace_of_groups(
    spec: PartitionSpec, draws: GroupDraws, order: np.ndarray, **attributes: Any
) -> xr.DataTree:
    """With the rows in `order`. `classes` and `scales` are the model's variables, and the others follow from them."""
    sample, groups = ("chain", "draw"), draws.numbered[..., order]
    heights = np.stack([(groups == group).sum(axis=2) for group in range(groups.max() + 1)], axis=2)
    classes = np.apply_along_axis(by_first_appearance, 2, draws.classes[..., order]).astype(np.int16)
    datasets: dict[str, dict[str, Any]] = {
        "posterior": {
            "number": (sample, draws.numbers.astype(float)),
            "height": ((*sample, "bicluster"), heights.astype(float)),
            "groups": ((*sample, "row"), groups),
            "classes": ((*sample, "row"), classes),
            "scales": ((*sample, "row"), draws.scales[..., order]),
        },
        "sample_stats": {"lp": (sample, draws.log_density[..., 0])},
        "log_prior": {"labels": (sample, draws.log_density[..., 0] - draws.log_density[..., 1])},
        "log_likelihood": {"x": (sample, draws.log_density[..., 1])},
        "observed_data": {"x": (("row", "component"), spec.scores[order])},
        "constant_data": {"design": (("row", "term"), spec.design[order])},
    }
    tree, rows = xr.DataTree(), spec.rows[order].to_flat_index().rename(None)
    for name, variables in datasets.items():
        data = xr.Dataset(variables)
        tree[name] = data.assign_coords(
            {dim: rows if dim == "row" else range(size) for dim, size in data.sizes.items()}
        )
    tree.attrs = {
        "background": BACKGROUND,
        "least": spec.least,
        "sweeps": draws.sweeps,
        "starts": "dispersed",
        "pooled": 1,
    }
    tree.attrs |= attributes
    return Roles(states=["groups"], unnumbered=["classes", "scales"]).record(tree)


def holds_groups(tree: xr.DataTree) -> bool:
    return tree.attrs.get("background") == BACKGROUND


def spec_of_groups(tree: xr.DataTree) -> PartitionSpec:
    scores = tree["observed_data"]["x"]
    return PartitionSpec(
        np.array(scores),
        np.array(tree["constant_data"]["design"]),
        scores.get_index("row"),
        tree.attrs["least"],
    )
