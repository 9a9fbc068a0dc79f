"""From a `LatentSpec` to its PyMC model."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from latentia.latent.posterior.names import ITEM, RESPONDENT, TERM, Names
from latentia.latent.priors import Gaussian, InverseGamma, LogNormal, Prior, ZeroSumNormal
from latentia.latent.spec import LOGIT_PRIOR, LatentSpec
from latentia.models.latent_marginal import LatentStructure


def build_model(spec: LatentSpec) -> pm.Model:
    """The model with its states summed out. Its variables are those of the trace of `LatentFit.sample`."""
    names = Names(spec.check_posterior())
    tables: dict[Any, Any] = {}

    def declare(prior: Prior, name: str, dims: tuple[str, ...], given: Any = None) -> Any:
        if isinstance(prior, Gaussian):
            return pm.Normal(
                name,
                prior.mean,
                prior.sd * (pt.sqrt(given[prior.given]) if prior.given else 1),
                dims=dims or None,
            )
        if isinstance(prior, LogNormal):
            return pm.LogNormal(name, *prior, dims=dims)
        if isinstance(prior, InverseGamma):
            return pm.InverseGamma(name, *prior, dims=dims or None)
        if isinstance(prior, ZeroSumNormal):
            return pm.ZeroSumNormal(name, prior.scale, dims=dims)
        shape = [len(names.coords[dim]) for dim in dims]
        return pm.Dirichlet(name, np.full(shape, prior.concentration), dims=dims)

    with pm.Model(coords=names.coords, model=None) as model:
        for node, shape in enumerate(spec.flat.shapes):
            name, dims = names.table[node], names.table_dims[node]
            if node == 0 and spec.design is not None:
                logit = declare(LOGIT_PRIOR, "logit", (TERM, *dims))
                against_first = spec.standardising @ (logit - logit[:, 0][:, None])
                pm.Deterministic("coefficients", against_first[:, 1:], dims=(TERM, names.contrast))
                table = pt.special.softmax(spec.design[spec.responses.respondents] @ logit, axis=-1)
                pm.Deterministic(name, table.mean(axis=0), dims=dims)
            elif node in spec.plan.copies:
                table = tables[spec.nodes[spec.plan.copies[node]]]
            elif shape[-1] == 1:
                table = pt.as_tensor(np.ones(shape))
            elif node in spec.components:
                table = spec.families[node].tensor([], shape)
                pm.Deterministic(name, tables[spec.nodes[spec.parents[node][0]]] @ table, dims=dims)
            else:
                variables: dict[str, Any] = {}
                for own in spec.parameters[node]:
                    variables[own.prefix] = declare(own.prior, *names.parameters[node][own.prefix], variables)
                table = spec.families[node].tensor(list(variables.values()), shape)
                if name not in model.named_vars and not spec.families[node].is_measured:
                    table = pm.Deterministic(name, table, dims=dims)
            tables[spec.nodes[node]] = table
        observed = pd.DataFrame(spec.codes, columns=spec.responses.data.columns)
        encoding = spec.responses.data.encoding
        kinds = zip(encoding.columns, encoding.kinds, encoding.is_unbinned, strict=True)
        kind = {item: own for item, own, is_unbinned in kinds if is_unbinned}
        LatentStructure("y", spec.structure, tables, kind=kind, observed=observed, dims=(RESPONDENT, ITEM))
    return model
