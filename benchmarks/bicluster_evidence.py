"""The evidence of a bicluster model: is its stated error true, and how does annealing from the prior fare?"""

import argparse
import time
from itertools import product

import numpy as np
from scipy.special import logsumexp

import latentia as lt
from latentia.bicluster.chain.single import draw, draw_columns, place, rows_log_ratio
from latentia.bicluster.evidence import bicluster_evidence
from latentia.bicluster.kernels.sweep import empty_state, refresh_log_ratios
from latentia.bicluster.spec import bicluster_model

CASES = [
    ((16, 300), [(6, 60)]),
    ((16, 40), []),
    ((100, 30), [(25, 8)]),
    ((72, 1887), [(24, 80)]),
    ((2000, 100), [(100, 15)]),
]
TEMPERATURES = np.linspace(0, 1, 1001) ** 2


def summed_over_rows(source):
    """The exact log evidence of one bicluster with a background per column, for up to about 20 rows."""
    model = bicluster_model(source)
    state, ratios = empty_state(model.target.cells, np.random.default_rng(0)), []
    for rows in product([0, 1], repeat=model.target.shape[0]):
        place(model.target, state, rows, state.columns)
        ratios.append(rows_log_ratio(model.target, state))
    return model.null_log_density + logsumexp(ratios)


def annealed(model, seconds, rng):
    """Annealed importance sampling from the prior on the same kernels, for at least as long."""
    target, weights, end = model.target, [], time.process_time() + seconds
    (n, m), cells = target.shape, target.cells
    while len(weights) < 2 or time.process_time() < end:
        state, weight = empty_state(cells, rng), 0.0
        labels = (
            draw_columns(prior, np.zeros(size), rng) for prior, size in zip(target[2:4], (n, m), strict=True)
        )
        place(target, state, *labels)
        for step, heat in zip(np.diff(TEMPERATURES), TEMPERATURES[1:], strict=True):
            refresh_log_ratios(cells, state)
            weight += step * (state.log_ratios * state.columns).sum()
            warm = cells._replace(level_terms=heat * cells.level_terms, size_terms=heat * cells.size_terms)
            draw(target._replace(cells=warm), state, 1, 0)
        weights.append(weight)
    return logsumexp(weights) - np.log(len(weights))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=6)
    repeats = parser.parse_args().repeats
    print("Log Bayes factors against no bicluster")
    for shape, sizes in CASES:
        table = lt.datasets.planted_biclusters(shape, sizes, random_seed=1).table
        found = lt.find_biclusters(table, random_seed=1, progressbar=False)
        model, start = bicluster_model(found), time.process_time()
        values, errors = np.transpose(
            [bicluster_evidence(model, 1, np.random.default_rng(seed)) for seed in range(repeats)]
        )
        seconds, null = (time.process_time() - start) / repeats, model.null_log_density
        exact = f"{summed_over_rows(found) - null:.2f}" if shape[0] <= 16 else "-"
        print(
            f"{shape} {sizes}: exact {exact}; ours {values.mean() - null:.2f}, stated error {errors.mean():.3f}, "
            f"sd of repeats {values.std(ddof=1):.3f}, {seconds:.1f} s of CPU; "
            f"annealing {annealed(model, seconds, np.random.default_rng(1)):.2f}"
        )


if __name__ == "__main__":
    main()
