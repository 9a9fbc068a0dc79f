import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp

from latentia.bicluster.kernels.convolution import log_convolve

beta_binomials = st.tuples(st.integers(0, 900), st.floats(-3, 4), st.floats(-3, 4)).map(
    lambda drawn: stats.betabinom.logpmf(np.arange(drawn[0] + 1), drawn[0], 10 ** drawn[1], 10 ** drawn[2])
)


@given(beta_binomials, beta_binomials)
def test_every_entry_is_accurate_however_far_out_in_the_tails(first, second):
    terms = np.full((len(first), len(first) + len(second) - 1), -np.inf)
    for k, term in enumerate(first):
        terms[k, k : k + len(second)] = term + second
    assert np.abs(log_convolve(first, second) - logsumexp(terms, axis=0)).max() < 1e-8
