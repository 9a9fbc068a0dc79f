from itertools import product

import numpy as np
import pymc as pm
import pytest
from scipy.special import gammaln, logsumexp

import latentia as lt
from tests.bicluster_reference import (
    BACKGROUNDS,
    declare,
    enumerate_labels,
    log_labels,
    log_likelihood,
    log_urn,
    summed_over_rows,
    tiny_codes,
)

pytestmark = pytest.mark.usefixtures("uncompiled_graphs")
SEEDED = {"random_seed": 1, "progressbar": False}
PRIORS = {"pattern_prior": [0.2, 0.4, 0.3], "background_prior": 2.0}


def assert_matches(model, exact):
    line = lt.compare([model], **SEEDED).table.iloc[0]
    assert abs(line["log_evidence"] - exact) < 3.5 * line["evidence_error"] < 0.2


def enumerated(codes, background, rate=(1, 1)):
    def density(rows, columns):
        prior = log_labels(rows, *rate) + log_labels(columns, *rate)
        return prior + log_likelihood(codes, rows, columns, background, *PRIORS.values())

    return logsumexp(enumerate_labels(codes.shape, density)[0])


@pytest.mark.parametrize("background", BACKGROUNDS)
def test_one_bicluster_matches_enumeration(background):
    codes = tiny_codes((5, 4), 2, missing=True)
    assert_matches(declare(codes, background=background, **PRIORS), enumerated(codes, background))


def test_a_result_matches_enumeration_even_when_it_is_empty():
    codes = np.array([[0, 0, 1], [0, 0, 2], [1, 2, 0], [2, 1, 1], [1, 1, 0], [2, 0, 2]])
    found = lt.find_biclusters(codes, **PRIORS, **SEEDED)
    assert not len(found)
    assert_matches(found, enumerated(codes, "totals", rate=(2, 5)))


@pytest.mark.parametrize("exclusive", [True, False])
def test_two_biclusters_match_enumeration(exclusive):
    codes, shares, pattern = np.array([[0, 0], [0, 0], [2, 0], [2, 2]]), np.array([0.1, 0.8, 0.1]), [0.3] * 3
    densities = []
    for labels in product([False, True], repeat=12):
        rows, columns = np.reshape(labels[:8], (2, 4)), np.reshape(labels[8:], (2, 2))
        if exclusive and rows.all(axis=0).any():
            continue
        sizes = np.append(rows.sum(axis=1), 4 - rows.sum())
        total = (
            gammaln(1 + sizes).sum() + gammaln(3) - gammaln(7) if exclusive else sum(map(log_labels, rows))
        )
        free = np.ones(codes.shape, dtype=bool)
        for in_rows, in_columns in zip(rows, columns, strict=True):
            total += log_labels(in_columns)
            total += sum(log_urn(codes[in_rows & free[:, j], j], pattern) for j in np.flatnonzero(in_columns))
            free &= ~np.outer(in_rows, in_columns)
        densities.append(total + np.log(shares[codes[free]]).sum())
    with pm.Model() as model:
        rows, columns = (
            lt.Labels("rows", shape=(2, 4), exclusive=exclusive),
            lt.Labels("columns", shape=(2, 2)),
        )
        lt.Biclusters(
            "x", rows, columns, levels=3, observed=codes, pattern_prior=0.3, background_shares=shares
        )
    assert_matches(model, logsumexp(densities))


def test_rival_and_mirrored_modes_all_count():
    """Twelve rows are few enough to sum over, while hundreds of columns hold a chain in one mode."""
    rng = np.random.default_rng(1)
    signs = np.where(rng.permuted(np.tile(np.arange(12) < 6, (2, 1)), axis=1), 1, -1)
    values = np.repeat(signs.T, 100, axis=1) + 0.5 * rng.normal(size=(12, 200))
    with pm.Model() as model:
        rows, columns = lt.Labels("rows", shape=12), lt.Labels("columns", shape=200)
        lt.Bicluster("x", rows, columns, likelihood="normal", sigma=1.0, observed=values)
    assert_matches(model, summed_over_rows(model))


def test_a_trace_and_its_model_give_one_evidence():
    planted = lt.datasets.planted_biclusters((60, 20), [(20, 10)], random_seed=1)
    found = lt.find_biclusters(planted.table, **SEEDED)
    table = lt.compare([found, found[0], found[0].model], **SEEDED).table
    assert np.ptp(table["log_evidence"]) < 5 * table["evidence_error"].max() < 0.25
    assert table["log_bayes_factor"][0] == pytest.approx(found[0].log_bayes_factor, abs=1)


def test_backgrounds_compare_once_the_totals_are_explained():
    codes = tiny_codes((5, 3), 1)
    models = {
        background: declare(codes, background=background, **PRIORS) for background in ("totals", "column")
    }
    table = lt.compare(models, **SEEDED).table
    nulls = table["log_evidence"] - table["log_bayes_factor"]
    assert nulls.tolist() == pytest.approx([sum(log_urn(column, [2.0] * 3) for column in codes.T)] * 2)
