"""The evidence of a bicluster model: is its stated error true, and how does annealing from the prior fare?"""

import argparse
import time

import numpy as np
from scipy.special import logsumexp

import latentia as lt
from latentia.bicluster.chain import new_chain
from latentia.bicluster.evidence import bicluster_evidence
from latentia.bicluster.kernels.draws import Assignment
from latentia.studies.comparing import spec_and_starts
from tests.bicluster_reference import summed_over_rows

CASES = [
    ((16, 300), [(6, 60)]),
    ((16, 40), []),
    ((100, 30), [(25, 8)]),
    ((72, 1887), [(24, 80)]),
    ((2000, 100), [(100, 15)]),
]
TEMPERATURES = np.linspace(0, 1, 1001) ** 2


def annealed(spec, seconds, rng):
    """Annealed importance sampling from the prior on the same kernels, for at least as long."""
    weights, end = [], time.process_time() + seconds
    cells, priors = spec.form.cells, (spec.rows.prior, spec.columns.prior)
    while len(weights) < 2 or time.process_time() < end:
        chain, weight = new_chain(spec, rng), 0.0
        chain.place(Assignment(*(prior.draw(1, rng) for prior in priors)))
        for step, heat in zip(np.diff(TEMPERATURES), TEMPERATURES[1:], strict=True):
            chain.spec = spec
            chain.rows_log_ratio()
            weight += step * (chain.state.log_ratios * chain.state.columns).sum()
            warm = cells._replace(level_terms=heat * cells.level_terms, size_terms=heat * cells.size_terms)
            chain.spec = spec.with_priors(*priors, spec.form._replace(cells=warm))
            chain.sweep()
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
        (model, starts), start = spec_and_starts(found), time.process_time()
        values, errors = np.transpose(
            [bicluster_evidence(model, starts, 1, np.random.default_rng(seed)) for seed in range(repeats)]
        )
        seconds, null = (time.process_time() - start) / repeats, model.form.null_log_density
        exact = f"{summed_over_rows(found) - null:.2f}" if shape[0] <= 16 else "-"
        print(
            f"{shape} {sizes}: exact {exact}; ours {values.mean() - null:.2f}, stated error {errors.mean():.3f}, "
            f"sd of repeats {values.std(ddof=1):.3f}, {seconds:.1f} s of CPU; "
            f"annealing {annealed(model, seconds, np.random.default_rng(1)):.2f}"
        )


if __name__ == "__main__":
    main()
