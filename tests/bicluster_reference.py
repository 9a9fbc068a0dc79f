"""The bicluster densities written out from their definitions, and ways to hold the package to them."""

from functools import cache
from itertools import combinations, product

import numpy as np
import pymc as pm
from scipy.special import betaln, logsumexp, softmax

import latentia as lt
from latentia.bicluster.chain import new_chain
from latentia.bicluster.likelihoods import choose_likelihood
from latentia.bicluster.table import BiclusterTable
from latentia.data.encoding import EncodingOptions
from latentia.studies.comparing import spec_and_starts

BACKGROUNDS = ["totals", "column", "shared"]


def log_urn(sequence, pseudocounts):
    """Polya's urn: each cell is predicted from those before it."""
    counts, total = np.array(pseudocounts, dtype=float), 0.0
    for code in sequence:
        if code >= 0:
            total += np.log(counts[code] / counts.sum())
            counts[code] += 1
    return total


@cache
def log_column(column, rows, selected, background, pattern, prior):
    column, rows = np.array(column), np.array(rows, dtype=bool)
    column, rows = column[column >= 0], rows[column >= 0]

    def split(inside):
        return log_urn(column[inside], pattern) + log_urn(column[~inside], prior)

    if background == "column":
        return split(rows) if selected else log_urn(column, prior)
    left = np.bincount(column)
    shuffled = (
        sum(np.log(np.arange(1, count + 1)).sum() for count in left)
        - np.log(np.arange(1, len(column) + 1)).sum()
    )
    if not selected:
        return shuffled
    everyone = np.arange(len(column))
    ways = [split(np.isin(everyone, chosen)) for chosen in combinations(everyone, rows.sum())]
    return shuffled + split(rows) - np.log(np.mean(np.exp(ways)))


def log_likelihood(codes, rows, columns, background, pattern_prior, background_prior, levels=3):
    pattern, prior = (np.broadcast_to(p, (codes.shape[1], levels)) for p in (pattern_prior, background_prior))
    rows, columns = np.array(rows, dtype=bool), np.array(columns, dtype=bool)
    if background == "shared":
        inside = sum(log_urn(codes[rows, j], pattern[j]) for j in np.flatnonzero(columns))
        return inside + log_urn(codes[~np.outer(rows, columns)], prior[0])
    return sum(
        log_column(
            tuple(codes[:, j]), tuple(rows), columns[j], background, tuple(pattern[j]), tuple(prior[j])
        )
        for j in range(len(columns))
    )


def log_labels(labels, a=1.0, b=1.0):
    return betaln(a + sum(labels), b + len(labels) - sum(labels)) - betaln(a, b)


def enumerate_labels(shape, log_density):
    """Every label vector's log density, and the marginals of the rows and of the columns."""
    labels = np.array(list(product([0, 1], repeat=sum(shape))))
    densities = np.array([log_density(line[: shape[0]], line[shape[0] :]) for line in labels])
    return densities, *np.split(softmax(densities) @ labels, [shape[0]])


def tiny_codes(shape, seed, missing=False):
    rng = np.random.default_rng(seed)
    codes = rng.integers(3, size=shape)
    codes[:2, :2] = 0
    return np.where(rng.random(shape) < 0.2 * missing, -1, codes)


def declare(codes, **options):
    with pm.Model() as model:
        rows = lt.Labels("rows", shape=codes.shape[0])
        columns = lt.Labels("columns", shape=codes.shape[1])
        lt.Bicluster("x", rows=rows, columns=columns, levels=3, observed=codes, **options)
    return model


def sample(model, draws, **options):
    options = {"chains": 1, "cores": 1, "random_seed": 1} | options
    return pm.sample(draws, model=model, quiet=True, compute_convergence_checks=False, **options)


def assert_marginals(idata, **expected):
    """Each label's mean is within 4.5 Monte Carlo errors, taken from batch means, of its exact value."""
    for name, exact in expected.items():
        batches = np.asarray(idata["posterior"][name]).reshape(40, -1, exact.size).mean(axis=1)
        errors = batches.std(axis=0, ddof=1) / np.sqrt(40)
        assert errors.max() < 0.03
        assert (abs(batches.mean(axis=0) - exact.ravel()) <= 4.5 * errors).all()


def spec_of(codes, background="totals", **priors):
    return BiclusterTable.read(
        codes, choose_likelihood("categorical", background), priors, EncodingOptions()
    ).spec()


def summed_over_rows(source):
    """The exact log evidence of one bicluster with a background per column, for up to about 20 rows."""
    spec, _ = spec_and_starts(source)
    chain = new_chain(spec, np.random.default_rng(0))
    every = product([0, 1], repeat=len(spec.observed))
    return spec.form.null_log_density + logsumexp([chain.log_weight(rows) for rows in every])
