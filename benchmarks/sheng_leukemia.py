"""The leukemia study of Sheng et al. (2003) on the full Armstrong set, with held-out patients scored by fingerprint."""

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import latentia as lt
from benchmarks.common import SHARED_DATA, has_shared_data


def study(name, values, diagnoses, background):
    held_out = diagnoses.groupby(diagnoses).tail(3).index
    training = diagnoses.drop(held_out)
    found = lt.find_biclusters(values.drop(held_out), background=background, random_seed=1, progressbar=False)
    print(f"\n{name}: adjusted Rand index {adjusted_rand_score(training, found.labels):.2f}")
    subtypes = []
    for number, bicluster in enumerate(found):
        counts = training[bicluster.rows].value_counts()
        subtypes.append(counts.idxmax())
        highest = bicluster.score(values.loc[held_out]).nlargest(3).index
        print(
            f"  {number}: {counts[counts > 0].to_dict()}, {len(bicluster.columns)} genes; of the three highest "
            f"held-out scores, {(diagnoses[highest] == subtypes[-1]).sum()} are {subtypes[-1]}"
        )
    called = pd.Series(subtypes)[found.score(values.loc[held_out]).idxmax(axis=1)].to_numpy()
    print(
        f"  held-out patients named rightly by their best score: {(called == diagnoses[held_out]).sum()} of 9"
    )


if __name__ == "__main__" and has_shared_data():
    table, diagnoses = lt.datasets.fetch_armstrong(cache=SHARED_DATA / "upstream")
    for ceiling in (1600, 16_000):
        clipped = table.clip(100, ceiling)
        genes = clipped[lt.top_variable(clipped, 1887)]
        study(f"The paper's protocol, ceiling {ceiling}", genes, diagnoses, "shared")
    logs = np.log(table.clip(100, 16_000))
    study("Logs, 500 genes, the default model", logs[lt.top_variable(logs, 500)], diagnoses, "totals")
