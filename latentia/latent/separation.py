"""Covariates that rule a class out, so that the likelihood has its maximum at infinite log odds, or nearly so.

The remedy is a weak prior, written as further respondents whose class is known and whose answers are not. A
row gets half its leverage in each class. For one categorical covariate that is half a respondent in each cell
of categories x classes, as in Firth's and Haldane's corrections.

References
----------
Firth, D. (1993). Bias reduction of maximum likelihood estimates. Biometrika 80, 27-38.
"""

import numpy as np
from scipy.linalg import helmert, solve_triangular
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp

from latentia.latent.engine import Engine, Run, blank_cells
from latentia.latent.responses import Responses
from latentia.latent.restarts import converge

PRIOR_RESPONDENTS = 0.5  # Firth's value; more would shrink the sound coefficients too
# Between these two priors a finite maximum stays put, and an infinite one moves by ln 100 = 4.6 or more.
FAINT_PRIORS, LEAST_DRIFT = (1e-3, 1e-5), 2.0
# The prior moves the log count of a cell that holds one respondent by ln 1.5 = 0.41. A term that it moves further
# rests on less than one. A lower mark would shrink sound estimates; a higher would pass unsound ones.
LEAST_SHRINKAGE = 0.5
LEAST_SHARE = 0.1  # of the greatest drift, for a term to be named
TOLERANCE = 1e-10  # The prior alone bends the likelihood along the drift, so EM's gains there are small.


def separating_terms(responses: Responses, engine: Engine, run: Run) -> tuple[str, ...]:
    """The terms that run off as a prior fades or, failing those, that the weak prior moves a long way.

    Where classes are uncertain, misplaced respondents can fill an empty cell and leave the maximum finite.
    """
    if responses.covariates is None or engine.plan.states[0] == 1:
        return ()
    logit = _at_run(responses, engine, run)
    faint = logit.maximise(engine.coefficients(run.parameters), FAINT_PRIORS[0])
    design = responses.covariates.design[responses.row_frequencies > 0]
    named = separating(logit, faint, design, responses.whitening)
    return tuple(term for term, is_named in zip(responses.covariates.terms, named, strict=True) if is_named)


def separating(
    logit: "MixtureLogit", faint: np.ndarray, design: np.ndarray, whitening: np.ndarray
) -> np.ndarray:
    """Which columns of `design` separate, given the mode under the first of the `FAINT_PRIORS`."""

    def movement(prior_respondents: float) -> np.ndarray:
        return np.ptp(whitening @ (logit.maximise(faint, prior_respondents) - faint), axis=1)

    by_term = np.ptp(design, axis=0) * movement(FAINT_PRIORS[1])
    if by_term.max() >= LEAST_DRIFT:
        return by_term >= LEAST_SHARE * by_term.max()
    return np.apply_along_axis(_typical_step, 0, design) * movement(PRIOR_RESPONDENTS) >= LEAST_SHRINKAGE


def _typical_step(values: np.ndarray) -> float:
    """The gap between an indicator's two values, or a measurement's mean absolute deviation."""
    return np.ptp(values) if len(np.unique(values)) <= 2 else np.abs(values - values.mean()).mean()


def with_prior(responses: Responses, engine: Engine, run: Run) -> Run:
    """The posterior mode next to `run`, with the log likelihood of `run`: AIC and BIC need the maximum."""
    logit, states = _at_run(responses, engine, run), engine.plan.states[0]
    n_rows = len(responses.cells)
    codes = np.vstack([responses.cells, blank_cells(engine.leaves, states * n_rows)])
    weights = np.concatenate([responses.frequencies, np.tile(PRIOR_RESPONDENTS * logit.leverage, states)])
    known = np.hstack([np.ones((states, n_rows)), np.eye(states).repeat(n_rows, axis=1)])
    design = np.tile(logit.design, (states + 1, 1))
    triangle = np.linalg.qr(design * np.sqrt(weights / weights.sum())[:, None], mode="r")
    leaves = [leaf._replace(has_missing=True) for leaf in engine.leaves]
    augmented = Engine(
        engine.plan, leaves, codes, weights, soft={0: known}, design=design @ np.linalg.inv(triangle)
    )

    mode = Run.at(run.parameters.copy())
    coefficients = engine.coefficients(mode.parameters)
    coefficients[:] = triangle @ logit.maximise(coefficients, PRIOR_RESPONDENTS)
    converge(augmented, [mode], TOLERANCE)
    coefficients[:] = solve_triangular(triangle, coefficients)
    mode.log_likelihood = run.log_likelihood
    return mode


def _at_run(responses: Responses, engine: Engine, run: Run) -> "MixtureLogit":
    flat_prior = run.parameters.copy()
    engine.coefficients(flat_prior)[:] = 0
    evidence = engine.infer(flat_prior, [0]).latents[0].T
    return MixtureLogit(np.asarray(responses.design), responses.frequencies, evidence)


class MixtureLogit:
    """The log posterior of a latent's coefficients, given each row's likelihood in each state, its `evidence`.

    The design must be orthonormal under the weights' shares.
    """

    def __init__(self, design: np.ndarray, weights: np.ndarray, evidence: np.ndarray) -> None:
        self.design, self.weights = design, weights
        self.leverage = weights * (design**2).sum(axis=1) / weights.sum()
        self.contrasts = helmert(evidence.shape[1])
        self.log_evidence = np.log(np.maximum(evidence, 1e-300))

    def maximise(self, start: np.ndarray, prior_respondents: float) -> np.ndarray:
        """By Newton's method, which unlike EM is not slowed by a nearly flat direction."""
        design, weights, contrasts = self.design, self.weights, self.contrasts
        extra = prior_respondents * self.leverage
        totals = weights + extra * contrasts.shape[1]

        def beliefs(free: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            log_prior = log_softmax(design @ free.reshape(design.shape[1], -1) @ contrasts, axis=1)
            log_prob = logsumexp(log_prior + self.log_evidence, axis=1)
            return log_prior, log_prob, np.exp(log_prior + self.log_evidence - log_prob[:, None])

        def loss(free: np.ndarray) -> tuple[float, np.ndarray]:
            log_prior, log_prob, posterior = beliefs(free)
            residuals = weights[:, None] * posterior - totals[:, None] * np.exp(log_prior)
            value = weights @ log_prob + extra @ log_prior.sum(axis=1)
            return -value, -(design.T @ residuals @ contrasts.T).ravel()

        def curvature(free: np.ndarray) -> np.ndarray:
            log_prior, _, posterior = beliefs(free)
            return self.information(np.exp(log_prior), totals) - self.information(posterior, weights)

        options = {"gtol": prior_respondents / 1000, "maxiter": 200}
        free = (start @ contrasts.T).ravel()
        free = minimize(loss, free, jac=True, hess=curvature, method="trust-exact", options=options).x
        return free.reshape(design.shape[1], -1) @ contrasts

    def information(self, probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The sum over rows of weight times x x' (Kronecker) the covariance of the state's contrasts."""
        design = self.design
        means = (design[:, :, None] * (probabilities @ self.contrasts.T)[:, None]).reshape(len(design), -1)
        squares = [
            np.kron((design.T * (weights * own)) @ design, np.outer(contrast, contrast))
            for own, contrast in zip(probabilities.T, self.contrasts.T, strict=True)
        ]
        return np.sum(squares, axis=0) - (means.T * weights) @ means
