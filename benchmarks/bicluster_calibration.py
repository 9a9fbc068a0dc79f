"""Simulation-based calibration of BiclusterGibbs.

Labels and a table are drawn from each model's prior, with some codes missing. If the step method is right, the
rank of a true statistic among its posterior draws is uniform. Each line gives the histogram of the ranks and the
p-value of a chi-square test of uniformity.
"""

import argparse

from scipy.stats import chisquare

from tests.bicluster_calibration import MODELS, STATISTICS, rank_histograms


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for name in MODELS:
        histograms = rank_histograms(name, options.simulations, thinning=40, seed=options.seed)
        for statistic, histogram in zip(STATISTICS, histograms, strict=True):
            print(f"{name:18}{statistic:10}{histogram}  p = {chisquare(histogram).pvalue:.2f}")


if __name__ == "__main__":
    main()
