"""The log marginal likelihood of a latent class or latent structure model, with its Monte Carlo error."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from latentia.core.checks import check_count
from latentia.core.threads import using_cores
from latentia.latent.evidence.estimating import log_evidence
from latentia.latent.result import LatentFit

# In nats. Past it the runs' spread understates the error; a lower bar would warn of sound ones.
LARGE_ERROR = 1.0


def latent_evidence(
    fit: LatentFit,
    *,
    prior: float = 1.0,
    effort: int = 1,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> tuple[float, float]:
    """The log probability of the respondents' answers under `fit.model`, and its standard error.

    All the labellings of the states count. Sixteen independent runs each give an unbiased estimate of the evidence,
    and their spread gives the error. They are of sequential Monte Carlo or, with covariates, ordered leaves or many
    repeated rows, of annealed importance sampling. On a small table, runs start both from the prior and from near
    the fit. Either may miss a mode, so the start with the higher lower bound is reported.

    Parameters
    ----------
    fit : LatentFit
    prior : float
        The Dirichlet pseudocount of every probability.
    effort : int
        Multiplies the particles, and so the time. Four times the effort about halves the error.
    cores : int, optional
        By default, all. One seed gives one result on any number.

    Warns
    -----
    UserWarning
        If the error is above 1. The estimate then tends to be too low, by more than its error says.
    """
    if not isinstance(fit, LatentFit):
        raise TypeError(f"fit must be a LatentFit; got {type(fit).__name__}.")
    fit.spec.responses.whole_counts("The evidence")
    effort, spec = check_count("effort", effort), replace(fit.spec, prior=prior).check_posterior()
    rng = np.random.default_rng(random_seed)
    with using_cores(cores):
        value, error = log_evidence(spec, fit.network, effort, rng, progressbar)
    if fit.groups and fit.groups.are_unlinked:  # each further group can number its classes in any order
        value += (len(fit.groups.labels) - 1) * spec.symmetry.log_size
    if error > LARGE_ERROR:
        warnings.warn(
            f"The runs disagree, so the log evidence, {value:.1f} ± {error:.1f}, may be too low by more than "
            f"its error. The posterior probably has many modes. Raise effort, which is {effort}.",
            stacklevel=2,
        )
    return value, error
