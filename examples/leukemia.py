"""Find the patient groups in the leukemia data of Armstrong et al. (2002), without looking at the diagnoses."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import comb

import latentia as lt

table, diagnoses = lt.datasets.armstrong()
logs = np.log(table.clip(lower=100))
found = lt.find_biclusters(logs[lt.top_variable(logs, n=500)], random_seed=1)
counts = pd.crosstab(diagnoses, found.labels)

together, by_diagnosis, by_group = (
    comb(n.to_numpy(), 2).sum() for n in (counts, counts.sum(axis=1), counts.sum(axis=0))
)
by_chance = by_diagnosis * by_group / comb(len(table), 2)
rand_index = (together - by_chance) / ((by_diagnosis + by_group) / 2 - by_chance)
print(found, counts, f"Adjusted Rand index (-1, no bicluster, as one group): {rand_index:.2f}", sep="\n\n")

path = Path(sys.argv[1] if sys.argv[1:] else "leukemia.png")
path.parent.mkdir(parents=True, exist_ok=True)
found.plot().savefig(path, dpi=110)
print(f"Wrote {path}")
