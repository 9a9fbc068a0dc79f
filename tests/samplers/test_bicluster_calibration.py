import pytest
from scipy.stats import chisquare

from tests.bicluster_calibration import rank_histograms


@pytest.mark.parametrize("model", ["totals, wide", "two, overlapping"])
def test_the_ranks_of_the_truth_are_uniform(model):
    histograms = rank_histograms(model, simulations=80, thinning=20, seed=1)
    assert chisquare(histograms, axis=1).pvalue.min() > 0.002
