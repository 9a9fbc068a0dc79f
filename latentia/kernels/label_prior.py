"""The prior of a vector of 0/1 labels, in the one form that the kernels read."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal
from scipy.special import betaln, logit

from .compile import kernel, lean_kernel


class LabelPrior(NamedTuple):
    """Independent log odds for each label, times a term in the number of ones.

    `a` and `b` belong to the Beta rate that is summed out, and are 0 where there is none. `rates` and
    `weights` are a quadrature rule for that rate. Labels that are not `free` are held where they are.
    """

    log_odds: np.ndarray
    size_terms: np.ndarray
    a: float
    b: float
    rates: np.ndarray
    weights: np.ndarray
    free: bool


def exchangeable_prior(length: int, a: float, b: float) -> LabelPrior:
    ones = np.arange(length + 1)
    size_terms = betaln(a + ones, b + length - ones) - betaln(a, b) + length * math.log(2.0)
    rates, weights = _beta_quadrature(8 + 3 * math.isqrt(length), a, b)
    return LabelPrior(np.zeros(length), size_terms, float(a), float(b), rates, weights, True)


def independent_prior(probability: np.ndarray, free: bool = True) -> LabelPrior:
    log_odds = logit(np.array(probability, dtype=float))
    return LabelPrior(log_odds, np.zeros(len(log_odds) + 1), 0.0, 0.0, np.array([0.5]), np.ones(1), free)


def fixed_prior(labels: np.ndarray) -> LabelPrior:
    return independent_prior(labels, free=False)


def _beta_quadrature(n_nodes: int, a: float, b: float) -> tuple[np.ndarray, np.ndarray]:
    """Gauss's rule for Beta(a, b), by Golub and Welsch's method; SciPy's overflows for large a or b."""
    k = np.arange(1, 2 * n_nodes)
    half = k // 2
    numerator = np.where(k % 2, (a + half) * (a + b + half - 1), half * (b + half - 1))
    denominator = (a + b + k - 2) * (a + b + k - 1)
    chain = np.concatenate([[0.0, a / (a + b)], numerator[1:] / denominator[1:]])
    rates, vectors = eigh_tridiagonal(chain[0::2] + chain[1::2], np.sqrt(chain[1:-1:2] * chain[2::2]))
    return np.clip(rates, 1e-9, 1 - 1e-9), vectors[0] ** 2


@lean_kernel
def sigmoid(log_odds: float) -> float:
    return 1.0 / (1.0 + math.exp(-log_odds))


@lean_kernel
def softplus(value: float) -> float:
    return max(value, 0.0) + math.log1p(math.exp(-abs(value)))


@lean_kernel
def log_prior(prior: LabelPrior, labels: np.ndarray) -> float:
    ones = 0
    for label in labels:
        ones += label
    total = prior.size_terms[ones]
    if prior.a > 0.0:
        return total - len(labels) * math.log(2.0)
    for i in range(len(labels)):
        total -= softplus(-prior.log_odds[i] if labels[i] else prior.log_odds[i])
    return total


@kernel
def log_evidence_by_rate(prior: LabelPrior, log_ratios: np.ndarray) -> np.ndarray:
    """Each rate's part in the sum, over all label vectors, of prior times the ratios of the ones."""
    rates = prior.rates
    parts, products = np.empty(len(rates)), np.ones(len(rates))
    for node in range(len(rates)):
        parts[node] = math.log(prior.weights[node])
    common = 0.0
    for j in range(len(log_ratios)):
        if prior.a == 0.0:
            chance = sigmoid(prior.log_odds[j])
            one, zero = math.log(chance) + log_ratios[j], math.log1p(-chance)
            common += max(one, zero) + softplus(-abs(one - zero))
            continue
        common += max(log_ratios[j], 0.0)
        lesser = math.exp(-abs(log_ratios[j]))
        one, zero = (1.0, lesser) if log_ratios[j] > 0.0 else (lesser, 1.0)
        for node in range(len(rates)):
            products[node] *= zero + rates[node] * (one - zero)
        # No factor is below 1e-9, so 32 of them cannot underflow.
        if j % 32 == 31 or j == len(log_ratios) - 1:
            for node in range(len(rates)):
                parts[node] += math.log(products[node])
                products[node] = 1.0
    for node in range(len(rates)):
        parts[node] += common
    return parts


@lean_kernel
def log_sum_exp(values: np.ndarray) -> float:
    peak = -np.inf
    for value in values:
        peak = max(peak, value)
    if math.isinf(peak):
        return peak
    mass = 0.0
    for value in values:
        mass += math.exp(value - peak)
    return peak + math.log(mass)
