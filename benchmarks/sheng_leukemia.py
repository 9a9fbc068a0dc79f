"""The leukemia study of Sheng et al. (2003) on the full Armstrong set, with held-out patients scored by fingerprint."""

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import latentia as lt


def study(name, values, diagnoses, background):
    held_out = diagnoses.groupby(diagnoses).tail(3).index
    training = diagnoses.drop(held_out)
    found = lt.find_biclusters(values.drop(held_out), background=background, random_seed=1, progressbar=False)
    print(f"\n{name}: adjusted Rand index {adjusted_rand_score(training, found.labels):.2f}")
    subtypes = []
    for number, bicluster in enumerate(found):
        counts = training[bicluster.rows].value_counts()
        subtypes.append(counts.idxmax())
        print(f"  {number}: {counts[counts > 0].to_dict()}, {len(bicluster.columns)} genes")
    called = pd.Series(subtypes)[found.score(values.loc[held_out]).idxmax(axis=1)].to_numpy()
    right = (called == diagnoses[held_out]).sum()
    print(f"  held-out patients named rightly by their best score: {right} of 9", flush=True)


def most_variable(table, ceiling):
    clipped = table.clip(100, ceiling)
    return clipped[lt.top_variable(clipped, 1887)]


def main():
    table, diagnoses = lt.datasets.fetch_armstrong()
    genes = most_variable(table, 1600)
    print(f"Cells at the floor or the ceiling: {genes.isin([100, 1600]).mean(axis=None):.0%}")
    study("The paper's protocol", genes, diagnoses, "shared")
    # The file is sorted by diagnosis, so this lets the diagnoses into the ranks.
    study("Ties broken by row order", genes.rank(method="first"), diagnoses, "shared")
    jitter = np.random.default_rng(1).uniform(0, 1e-3, genes.shape)
    study("Ties broken at random", genes + jitter, diagnoses, "shared")
    study("Ceiling 16,000", most_variable(table, 16_000), diagnoses, "shared")
    logs = np.log(table.clip(100, 16_000))
    study(
        "Ceiling 16,000, logs, 500 genes, totals",
        logs[lt.top_variable(logs, 500)],
        diagnoses,
        "totals",
    )


if __name__ == "__main__":
    main()
