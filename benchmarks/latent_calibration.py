"""Simulation-based calibration of LatentGibbs.

States and items are drawn from the prior of a structure with a loop, and some cells are hidden. If the step
method is right, the rank of a true statistic among its posterior draws is uniform. Each line gives the
histogram of the ranks and the p-value of a chi-square test of uniformity.
"""

import argparse

from scipy.stats import chisquare

from tests.latent_calibration import STATISTICS, rank_histograms


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    histograms = rank_histograms(options.simulations, rows=40, sweeps=40, starts=4, seed=options.seed)
    for name, histogram in zip(STATISTICS, histograms, strict=True):
        print(f"{name:28}{histogram}  p = {chisquare(histogram).pvalue:.2f}")


if __name__ == "__main__":
    main()
