"""From a latent class model whose items are invariant across groups, to one in which some or all are not.

References
----------
Clogg, C. C. and Goodman, L. A. (1984). Latent structure analysis of a set of multidimensional contingency tables.
Journal of the American Statistical Association 79, 762-771.
"""

from dataclasses import replace

import numpy as np

from latentia.core.aligning import best_match
from latentia.core.wording import some
from latentia.data.groups import KnownGroups
from latentia.latent.dependent import joined
from latentia.latent.engine import Engine, Run
from latentia.latent.estimate import LatentEstimate
from latentia.latent.network import Network
from latentia.latent.options import EMOptions
from latentia.latent.restarts import SAME_OPTIMUM, converge, run_restarts
from latentia.latent.spec import LatentSpec
from latentia.latent.structure import Structure


def fit_free_items(
    invariant: LatentEstimate, groups: KnownGroups, options: EMOptions, rng: np.random.Generator
) -> tuple[LatentSpec, Engine, list[Run]]:
    """The model with the free items of `groups` split, and its runs of EM, the best first.

    One run starts at the invariant fit, so the likelihood is never below that fit's.
    """
    assert invariant.covariates is not None
    data, root = groups.split(invariant.data, invariant.covariates.design), invariant.structure.root
    if (
        unasked := (data.codes[invariant.frequencies > 0] < 0).all(axis=0) & (data.encoding.n_levels > 1)
    ).any():
        raise ValueError(f"Nobody answered {some(data.columns[unasked])}. List such items in invariant=.")
    responses = replace(invariant.spec.responses, data=data, ordered=groups.columns_of(invariant.ordered))
    structure = Structure(invariant.structure.states, dict.fromkeys(data.columns.tolist(), (root,)))
    spec = LatentSpec(responses, joined(structure, invariant.dependent, data))
    engine, items = responses.engine(spec.plan, spec.leaves), groups.encoding.columns

    def start(networks: list[Network], logit: np.ndarray) -> Run:
        tables = dict(networks[0].tables)
        for own, places in zip(networks, groups.places, strict=True):
            tables.update(zip(data.columns[places], map(own.tables.__getitem__, items), strict=True))
        flat = [tables[node] for node in spec.nodes]
        return engine.start(engine.flatten(flat, np.linalg.solve(responses.whitening, logit)))

    assert invariant.logit is not None
    runs = [start([invariant.network.smoothed(responses.size)] * len(groups.labels), invariant.logit)]
    if not groups.are_unlinked:
        converge(engine, runs, options.tol)
        return (
            spec,
            engine,
            sorted(run_restarts(engine, options, rng) + runs, key=lambda run: -run.log_likelihood),
        )

    # The groups' optima are found apart, since one random start would seldom hit them all at once.
    networks, ends = zip(*(_fit_alone(part, options, rng) for part in invariant.by_group), strict=True)
    log_sizes, logit = np.log([own.tables[root] + 1e-12 for own in networks]), np.zeros_like(invariant.logit)
    logit[: len(networks)] = [log_sizes[0], *(log_sizes[1:] - log_sizes[0])]
    runs.insert(0, start(list(networks), logit))
    converge(engine, runs, options.tol)
    best = runs[runs[1].log_likelihood > runs[0].log_likelihood + SAME_OPTIMUM]
    shortfalls = np.sum(ends, axis=0) - np.sum(ends, axis=0)[0]
    return spec, engine, [replace(best, log_likelihood=best.log_likelihood + gap) for gap in shortfalls]


def _fit_alone(
    part: LatentEstimate, options: EMOptions, rng: np.random.Generator
) -> tuple[Network, list[float]]:
    """One group's own maximum, with its classes matched to the invariant ones, and where each of its runs ended."""
    spec, responses = part.spec, part.spec.responses
    engine = responses.engine(spec.plan, spec.leaves)
    runs = run_restarts(engine, options, rng)
    own = spec.network(dict(zip(spec.nodes, engine.tables(runs[0].parameters), strict=True)))
    ours, theirs = (
        one.infer(responses.cells, None, spec.nodes[:1]).latents[0] for one in (part.network, own)
    )
    return own.renumbered([best_match(ours * responses.frequencies @ theirs.T)]), [
        run.log_likelihood for run in runs
    ]
