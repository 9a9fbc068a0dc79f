"""A spec and its draws as a DataTree, and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from latentia.bicluster.kernels.draws import Assignment, Draws
from latentia.bicluster.kernels.label_prior import add_log_priors, label_prior
from latentia.bicluster.likelihoods import LIKELIHOODS
from latentia.bicluster.spec import Axis, BiclusterSpec
from latentia.diagnostics.roles import Roles


def trace_of(spec: BiclusterSpec, chains: Sequence[Draws], **attributes: Any) -> xr.DataTree:
    """The draws with their rows back in the table's order, and all that it takes to declare their model again.

    The group `conditionals` holds each chain's means of a label's conditional probability p, of p squared, and of
    p times the p before it.
    """
    order, count = np.argsort(spec.rows.positions), len(chains[0].log_ratio)
    sample, lines = ("chain", "draw"), ("bicluster",) if spec.likelihood.joint else ()
    posterior, conditionals = dict[str, Any](), dict[str, Any]()
    for name, dim, size, places in (
        ("rows", "row", "height", order),
        ("columns", "column", "width", slice(None)),
    ):
        sides, line = [getattr(chain, name) for chain in chains], slice(None) if lines else 0
        labels = np.stack([side.labels[:, line][..., places] for side in sides])
        moments = np.array([(side.total, side.square, side.lagged) for side in sides])[:, :, line][
            ..., places
        ]
        posterior |= {name: ((*sample, *lines, dim), labels), size: ((*sample, *lines), _sizes(labels))}
        conditionals[name] = ("chain", "moment", *lines, dim), moments / count
    lp = np.stack([one.log_ratio for one in chains]) + spec.form.null_log_density
    log_prior = np.zeros(lp.shape)
    for chain, totals in zip(chains, log_prior, strict=True):
        add_log_priors(spec.rows.prior, np.ascontiguousarray(chain.rows.labels), totals)
        add_log_priors(spec.columns.prior, np.ascontiguousarray(chain.columns.labels), totals)
    groups: dict[str, dict[str, Any]] = {
        "posterior": posterior,
        "sample_stats": {"lp": (sample, lp)},
        "log_prior": {"labels": (sample, log_prior)},
        "log_likelihood": {"x": (sample, lp - log_prior)},
        "conditionals": conditionals,
        "observed_data": {"x": (("row", "column"), spec.observed[order])},
        "constant_data": {
            **{name: (spec.likelihood.parameter_dims, value) for name, value in spec.parameters.items()},
            "row_chance": ("row", spec.rows.prior.probability[order]),
            "row_rate": ("outcome", [spec.rows.prior.a, spec.rows.prior.b]),
            "column_rate": ("outcome", [spec.columns.prior.a, spec.columns.prior.b]),
        },
    }
    names = {"row": spec.rows.index[order], "column": spec.columns.index}
    names |= {"moment": ["mean", "square", "lagged"], "outcome": ["in", "out"]}
    tree = xr.DataTree()
    for name, variables in groups.items():
        data = xr.Dataset(variables)
        tree[name] = data.assign_coords(
            {dim: names.get(str(dim), np.arange(size)) for dim, size in data.sizes.items()}
        )
    model = {
        "likelihood": spec.likelihood.name,
        "exclusive": int(spec.rows.prior.exclusive),
        "purity": spec.purity,
    }
    tree.attrs = model | attributes
    return Roles(biclusters=[("rows", "columns")]).record(tree)


def spec_of_trace(tree: xr.DataTree) -> BiclusterSpec:
    if "number" in tree["posterior"] and "background" in tree.attrs:
        raise ValueError(
            "These groups come from a model of correlated columns, which has no evidence for the table's cells. Its "
            "number_probability compares numbers of groups; to weigh other models, fit with background='independent'."
        )
    if (likelihood := LIKELIHOODS.get(str(tree.attrs.get("likelihood")))) is None:
        raise TypeError(
            "This DataTree does not record its model. Pass the fit or the pm.Model that it came from; az.compare "
            "takes the DataTrees of fit.sample()."
        )
    table, constants = tree["observed_data"]["x"], tree["constant_data"]
    (n, m), exclusive = table.shape, bool(tree.attrs.get("exclusive"))
    row_prior = label_prior(
        np.array(constants["row_chance"]), *constants["row_rate"].to_numpy(), exclusive=exclusive
    )
    return BiclusterSpec(
        likelihood,
        np.array(table),
        {name: np.array(constants[name]) for name in likelihood.parameters},
        Axis(table.get_index("row"), np.arange(n), row_prior),
        Axis.of(table.get_index("column"), np.arange(m), *constants["column_rate"].to_numpy()),
        tree["posterior"].sizes.get("bicluster", 1),
        purity=tree.attrs.get("purity", 1.0),
    )


def drawn_labels(tree: xr.DataTree, chain: int, draw: int = -1) -> Assignment:
    return Assignment._make(
        np.atleast_2d(tree["posterior"][side].to_numpy()[chain, draw]) for side in ("rows", "columns")
    )


def last_labels(tree: xr.DataTree) -> list[Assignment]:
    return [drawn_labels(tree, chain) for chain in range(tree["posterior"].sizes["chain"])]


def _sizes(labels: np.ndarray) -> np.ndarray:
    """Floats if a size never changes: ArviZ's rank and density plots fail on a constant integer."""
    sizes = labels.sum(axis=-1)
    return sizes if np.ptp(sizes, axis=(0, 1)).all() else sizes.astype(float)
