"""Draws of a latent model's parameters, as a DataTree for ArviZ."""

import json
from collections.abc import Mapping

import numpy as np
import xarray as xr
from scipy.special import softmax

from latentia.core.limits import check_trace
from latentia.data.weights import has_answer
from latentia.diagnostics.roles import Roles
from latentia.latent.items import MeasuredFamily
from latentia.latent.network import Network
from latentia.latent.options import SamplerOptions
from latentia.latent.posterior.names import ITEM, RESPONDENT, ROW, TERM, Names
from latentia.latent.posterior.relabelling import Relabeller
from latentia.latent.spec import LatentSpec

SAMPLE = ("chain", "draw")

type Variables = dict[str, tuple[tuple[str, ...], np.ndarray]]


def check_trace_size(spec: LatentSpec, options: SamplerOptions, units: float | None = None) -> None:
    """There is a log likelihood for each respondent, or for each of a survey's `units`."""
    per_number = 8.0 * options.chains * options.draws
    check_trace(per_number * spec.flat.size)
    try:
        check_trace(per_number * (spec.flat.size + options.log_likelihood * (units or spec.responses.size)))
    except ValueError as error:
        raise ValueError(f"{error} Or pass log_likelihood=False: only LOO needs it.") from None


def build_trace(
    spec: LatentSpec, fitted: Network, options: SamplerOptions, parameters: np.ndarray, statistics: xr.Dataset
) -> xr.DataTree:
    """The trace of chains x draws x `parameters`, which are used up, with the states numbered as in `fitted`."""
    names, rows, (chains, draws, _) = Names(spec), spec.responses.respondents, parameters.shape
    pointwise = np.empty((chains, draws, len(rows))) if options.log_likelihood else None
    totals, membership = Relabeller(spec, fitted).align(parameters, pointwise, options.progressbar)
    # On the scale of log odds, where NUTS moves, raising a Dirichlet prior to a power multiplies its pseudocounts.
    if "lp" in statistics:
        log_prior = statistics["lp"].to_numpy() - totals
    else:
        log_prior, log_jacobian = spec.collapsed.log_prior(parameters, spec.components)
        statistics["lp"] = SAMPLE, totals + log_prior - log_jacobian
    statistics["total_log_likelihood"] = SAMPLE, totals
    by_chain, answered = xr.Dataset(), has_answer(spec.responses.data)[:, None]
    for name, dim, probabilities in zip(names.membership, names.latent, membership, strict=True):
        by_chain[name] = ("chain", ROW, dim), np.where(answered, probabilities, np.nan)
    by_chain = by_chain.drop_vars([names.membership[joint] for joint in spec.plan.joints])
    groups = {
        "posterior": xr.Dataset(posterior_variables(spec, names, parameters)),
        "sample_stats": statistics,
        "log_prior": xr.Dataset({"parameters": (SAMPLE, log_prior)}),
        "observed_data": xr.Dataset({"y": ((RESPONDENT, ITEM), spec.codes)}),
        "constant_data": xr.Dataset({ROW: (RESPONDENT, names.rows[rows])}),
        "membership": by_chain.mean("chain"),
        "chain_membership": by_chain,
    }
    if pointwise is not None:
        groups["log_likelihood"] = xr.Dataset({"y": ((*SAMPLE, RESPONDENT), pointwise)})
    coords = {"chain": np.arange(chains), "draw": np.arange(draws), ROW: names.rows, **names.coords}
    stated = spec.prior
    if isinstance(stated, Mapping):  # netCDF keeps no mapping
        stated = json.dumps({str(node): own.tolist() for node, own in stated.items()})
    settings = {"tuning_steps": options.tune, "prior": stated, "init": options.init}
    settings |= {"inference_library": "latentia", "sample_dims": list(SAMPLE), **statistics.attrs}
    for name, group in groups.items():
        groups[name] = group.assign_coords({dim: coords[str(dim)] for dim in group.dims})
        groups[name].attrs = dict(settings) if "draw" in group.dims else {}
    return Roles(memberships=list(map(str, by_chain))).record(xr.DataTree.from_dict(groups))


def posterior_variables(spec: LatentSpec, names: Names, parameters: np.ndarray) -> Variables:
    """Each variable's dimensions and draws. This turns the log tables into tables, in place."""
    sample_shape, tables = parameters.shape[:2], spec.flat.split(parameters[..., : spec.flat.size])
    effects: Variables = {}
    for node, table in enumerate(tables):
        distributions = table.reshape(*sample_shape, -1, table.shape[-1])
        read = spec.families[node].read(distributions) if node in spec.parameters else {}
        for prefix, values in read.items():
            name, dims = names.parameters[node][prefix]
            effects[name] = dims, values
        if not spec.families[node].is_measured:
            np.exp(table, out=table)
    if spec.standardising is not None:
        weights = spec.engine.rows.weights
        design = spec.engine.rows.design[:, : len(weights)]  # without the kernels' padding
        logit = parameters[..., spec.flat.size :].reshape(*sample_shape, -1, spec.plan.states[0])
        against_first = logit[..., 1:] - logit[..., :1]
        effects["coefficients"] = (TERM, names.contrast), spec.standardising @ against_first
        effects["logit"] = (TERM, names.latent[0]), logit
        for at in np.ndindex(sample_shape):
            tables[0][at] = softmax(logit[at].T @ design, axis=0) @ weights / len(spec.codes)

    sizes = [tables[0]]
    for latent, (parent,) in enumerate(spec.plan.latent_parents[1:], 1):
        sizes.append(np.einsum("cdp,cdpk->cdk", sizes[parent], tables[latent]))
    variables: Variables = {names.size[z]: ((names.latent[z],), values) for z, values in enumerate(sizes)}
    for joint in spec.plan.joints:
        del variables[names.size[joint]]
    for node, fixed in spec.components.items():
        tables[node] = tables[spec.parents[node][0]] @ fixed
    for node, table in enumerate(tables[1:], 1):
        if table.shape[-1] > 1 and node in spec.parameters and not spec.families[node].is_measured:
            variables[names.table[node]] = names.table_dims[node], table
    return {name: ((*SAMPLE, *dims), values) for name, (dims, values) in (variables | effects).items()}


def drawn_networks(spec: LatentSpec, idata: xr.DataTree, count: int) -> list[Network]:
    """The tables of up to `count` evenly spaced draws of a trace."""
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
        raise TypeError(f"idata must be what fit.sample() returned; got {type(idata).__name__}.")
    posterior, arrays = idata["posterior"].to_dataset(), {}
    total = posterior.sizes["chain"] * posterior.sizes["draw"]
    chosen = np.unique(np.arange(count) * total // count)
    names = Names(spec.check_posterior())

    def drawn(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if name not in posterior or posterior[name].shape[2:] != shape:
            raise ValueError(f"idata does not come from this fit: it has no {name!r} of shape {shape}.")
        return posterior[name].to_numpy().reshape(total, *shape)[chosen]

    for number, (node, family, shape) in enumerate(
        zip(spec.nodes, spec.families, spec.flat.shapes, strict=True)
    ):
        if isinstance(family, MeasuredFamily):
            named = names.parameters[spec.plan.copies.get(number, number)].values()
            variables = [drawn(name, tuple(len(names.coords[dim]) for dim in dims)) for name, dims in named]
            arrays[node] = np.array([family.assemble(own, shape) for own in zip(*variables, strict=True)])
        elif (fixed := spec.components.get(number)) is not None or shape[-1] == 1:
            arrays[node] = np.broadcast_to(1.0 if fixed is None else fixed, (len(chosen), *shape))
        else:
            arrays[node] = drawn(names.table[number], shape)
    return [spec.network({node: own[draw] for node, own in arrays.items()}) for draw in range(len(chosen))]
