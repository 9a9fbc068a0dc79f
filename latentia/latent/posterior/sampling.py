"""Sample a latent model's posterior with the sampler that suits it, and again if the draws fall short."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import xarray as xr

from latentia.diagnostics.diagnosis import Diagnosis, diagnose_draws
from latentia.diagnostics.mixing import LEAST_DRAWS
from latentia.diagnostics.verdicts import GOOD_RHAT, falls_short
from latentia.latent.network import Network
from latentia.latent.options import SamplerOptions
from latentia.latent.posterior.gibbs import most_sweeps, sample_gibbs
from latentia.latent.posterior.relabelling import numbered_by_prior
from latentia.latent.posterior.trace import build_trace, check_trace_size
from latentia.latent.repetition import favours_distinct_rows
from latentia.latent.spec import LatentSpec

# What a second attempt uses. More would rescue more posteriors, but keep users waiting on hopeless ones.
MORE_SWEEPS, CAREFUL_ACCEPT = 6, 0.95
# Where NUTS stands in for Gibbs sampling. Longer steps save a tenth of the time, but diverge at probabilities near 0.
STAND_IN_ACCEPT = 0.9


def sample_checked(
    spec: LatentSpec,
    fitted: Network,
    options: SamplerOptions,
    rng: np.random.Generator,
    sample: Callable[..., xr.DataTree] | None = None,
) -> tuple[xr.DataTree, Diagnosis]:
    """Sample, and diagnose. Where more work for each draw would help, sample once more with it."""
    sample = sample or sample_posterior
    idata = sample(spec, fitted, options, rng)
    if options.draws < LEAST_DRAWS:
        return idata, Diagnosis({"too few draws": "There are too few draws to check."}, ())
    first = diagnose_draws(idata)
    rhat = first.quantities["r_hat"].clip(upper=GOOD_RHAT) if first.ok else np.inf
    short = falls_short(rhat, first.quantities["ess"], options.chains * options.draws)
    if not short or "different modes" in first.problems or options.sweeps is not None:
        return idata, first
    if _takes_gibbs(spec, options):
        sweeps = min(MORE_SWEEPS * idata["posterior"].attrs["sweeps"], MORE_SWEEPS * most_sweeps(spec) // 2)
        options = replace(options, sweeps=sweeps)
    elif "divergences" in first.problems and options.target_accept < CAREFUL_ACCEPT:
        options = replace(options, target_accept=CAREFUL_ACCEPT)
    else:
        return idata, first
    del idata
    idata = sample(spec, fitted, options, rng)
    return idata, diagnose_draws(idata)


def sample_posterior(
    spec: LatentSpec, fitted: Network, options: SamplerOptions, rng: np.random.Generator
) -> xr.DataTree:
    """One run of collapsed Gibbs or of NUTS, whose chains begin near `fitted` and number their states like it."""
    check_trace_size(spec.check_posterior(), options)
    fitted = numbered_by_prior(spec, fitted)
    if _takes_gibbs(spec, options):
        parameters, sweeps = sample_gibbs(spec, fitted, options, rng)
        statistics = xr.Dataset(attrs={"sampler": "gibbs", "sweeps": sweeps})
    elif options.asks_for_gibbs:
        raise ValueError(
            "sweeps and init are for Gibbs sampling. Covariates, ordered leaves, tied tables, counts and correlated "
            "normal items go to NUTS."
        )
    else:
        from latentia.latent.posterior.nuts import sample_nuts

        if spec.is_conjugate:
            options = replace(options, target_accept=max(options.target_accept, STAND_IN_ACCEPT))
        parameters, statistics = sample_nuts(spec, fitted, options, rng)
    return build_trace(spec, fitted, options, parameters, statistics)


def _takes_gibbs(spec: LatentSpec, options: SamplerOptions) -> bool:
    return spec.is_conjugate and (options.asks_for_gibbs or not favours_distinct_rows(spec))
