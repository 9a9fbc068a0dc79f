import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp

from latentia.bicluster.kernels.convolution import log_convolve
from latentia.bicluster.likelihoods import totals

beta_binomials = st.tuples(st.integers(0, 900), st.floats(-3, 4), st.floats(-3, 4)).map(
    lambda drawn: stats.betabinom.logpmf(np.arange(drawn[0] + 1), drawn[0], 10 ** drawn[1], 10 ** drawn[2])
)


@given(beta_binomials, beta_binomials)
def test_every_entry_is_accurate_however_far_out_in_the_tails(first, second):
    terms = np.full((len(first), len(first) + len(second) - 1), -np.inf)
    for k, term in enumerate(first):
        terms[k, k : k + len(second)] = term + second
    assert np.abs(log_convolve(first, second) - logsumexp(terms, axis=0)).max() < 1e-8


@pytest.mark.parametrize("background", [0.01, 4.0, 3000.0])
def test_both_ways_to_the_mean_over_subsets_agree(background, monkeypatch):
    column = (
        np.array([300, 0, 41, 700]),
        np.array([0.02, 0.5, 0.1, 1.0]),
        background * np.array([1, 1, 0.1, 2]),
    )
    direct = totals._log_mean_over_subsets(*column)
    monkeypatch.setattr(totals, "DIRECT_ROWS", 0)
    assert direct == pytest.approx(totals._log_mean_over_subsets(*column), abs=1e-8)
