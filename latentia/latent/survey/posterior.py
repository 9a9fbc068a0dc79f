"""A posterior that follows the survey's design.

The weighted likelihood times the prior is a pseudo-posterior. It is centred rightly, but is as narrow as in a simple
random sample. So its draws are stretched about their mean, by the linear map that takes the inverse information to
the sandwich.

References
----------
Williams, M. R. and Savitsky, T. D. (2021). Uncertainty estimation for pseudo-Bayesian inference under complex
sampling. International Statistical Review 89, 72-107.
"""

from dataclasses import fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from latentia.diagnostics.diagnosis import Diagnosis
from latentia.latent.dependent import stated_tables
from latentia.latent.engine import Engine
from latentia.latent.estimate import LatentEstimate
from latentia.latent.network import Network
from latentia.latent.options import SamplerOptions
from latentia.latent.posterior.nuts import sample_nuts
from latentia.latent.posterior.relabelling import Relabeller, numbered_by_prior
from latentia.latent.posterior.sampling import sample_checked
from latentia.latent.posterior.trace import SAMPLE, build_trace, check_trace_size
from latentia.latent.responses import Responses
from latentia.latent.spec import LatentSpec
from latentia.latent.survey.design import JEFFREYS, SurveyDesign
from latentia.latent.survey.sandwich import Sandwich

UNIT = "sampling_unit"


class WeightedResponses(Responses):
    """Respondents whose design is allowed for after sampling, so that it need not be refused."""

    def whole_counts(self, purpose: str) -> np.ndarray:
        counts = self.row_frequencies.round() if self.sampling_weights is None else self.row_frequencies > 0
        return counts.astype(np.int64)


class PseudoPosterior(LatentSpec):
    """The model with each respondent's likelihood raised to its weight. No table can be summed out of that."""

    @property
    def is_conjugate(self) -> bool:
        return False

    @cached_property
    def engine(self) -> Engine:
        engine = super().engine
        engine.rows.weights[:] = np.bincount(self.responses.patterns[1], self.responses.row_frequencies)
        return engine


def sampled_spec(spec: LatentSpec) -> LatentSpec:
    """The model that `LatentFit.sample` draws from: for a survey, the pseudo-posterior."""
    if not spec.responses.is_survey:
        return spec
    responses = WeightedResponses(**{f.name: getattr(spec.responses, f.name) for f in fields(Responses)})
    settings: dict[str, Any] = {f.name: getattr(spec, f.name) for f in fields(spec)}
    settings["responses"] = responses
    return PseudoPosterior(**settings)


def sample_survey(
    fit: LatentEstimate, spec: LatentSpec, options: SamplerOptions, rng: np.random.Generator
) -> tuple[xr.DataTree, Diagnosis]:
    """Sample and diagnose.

    The log prior and the log likelihood are those of the draws before they are stretched, which is what importance
    sampling needs. The latter is the weighted total of each sampling unit, so LOO leaves out whole clusters.
    """
    if options.asks_for_gibbs:
        raise ValueError("sweeps and init are for Gibbs sampling. A survey's design goes to NUTS.")
    spec, design = sampled_spec(spec), SurveyDesign.of(spec.responses)
    check_trace_size(spec.check_posterior(), options, design.units_by_stratum.sum())
    network = numbered_by_prior(spec, fit.network)
    sandwich = Sandwich(
        replace(fit, tables=stated_tables(spec.structure, network.tables), logit=network.logit), JEFFREYS
    )

    def sample(
        spec: LatentSpec, fitted: Network, options: SamplerOptions, rng: np.random.Generator
    ) -> xr.DataTree:
        parameters, statistics = sample_nuts(spec, fitted, options, rng)
        totals, _ = Relabeller(spec, fitted).align(parameters)
        by_unit = _log_likelihoods(spec, design, parameters) if options.log_likelihood else None
        _stretch(spec, sandwich, parameters.reshape(-1, parameters.shape[-1]))
        idata = build_trace(spec, fitted, replace(options, log_likelihood=False), parameters, statistics)
        prior = idata["log_prior"].to_dataset()
        idata["log_prior"] = prior.assign(parameters=(SAMPLE, statistics["lp"].to_numpy() - totals))
        if by_unit is not None:
            units = prior.drop_vars("parameters").assign_coords({UNIT: np.arange(by_unit.shape[-1])})
            idata["log_likelihood"] = units.assign(y=((*SAMPLE, UNIT), by_unit))
        return idata

    return sample_checked(spec, network, options, rng, sample)


def _log_likelihoods(spec: LatentSpec, design: SurveyDesign, parameters: np.ndarray) -> np.ndarray:
    """Chains x draws x sampling units."""
    pattern_of_row = spec.responses.patterns[1]
    return np.apply_along_axis(
        lambda draw: design.totals(spec.engine.infer(draw).log_prob[pattern_of_row]), -1, parameters
    )


def _stretch(spec: LatentSpec, sandwich: Sandwich, draws: np.ndarray) -> None:
    """Change draws x parameters in place. Of all the maps that would do, the symmetric one moves them least."""
    likelihood, root = sandwich.likelihood, np.linalg.cholesky(sandwich.bread)
    effects, axes = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, sandwich.covariance).T))
    tangents = sandwich.tangents[: draws.shape[1]].copy()
    if spec.design is not None:  # the sampler's coefficients are on another scale than EM's
        for tangent in tangents.T:
            coefficients = likelihood.engine.coefficients(tangent)
            coefficients[:] = spec.standardised(spec.responses.whitening @ coefficients)
    units = likelihood.units[: draws.shape[1]]
    to_free = np.linalg.pinv(tangents / units[:, None]) / units
    along = (draws - draws.mean(axis=0)) @ np.linalg.solve(root, to_free).T @ axes
    draws += (along * (np.sqrt(effects.clip(0)) - 1)) @ (tangents @ root @ axes).T
    for draw in draws:
        likelihood.proper(draw)
