"""Find the patient groups in the leukemia data of Armstrong et al. (2002), without looking at the diagnoses."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import latentia as lt
from latentia.studies.sensitivities import adjusted_rand_index

table, diagnoses = lt.datasets.armstrong()
logs = np.log(table.clip(lower=100))
logs = logs[lt.top_variable(logs, n=500)]

groups = lt.fit_biclusters(logs, random_seed=1)
by_paper = lt.find_biclusters(logs, background="shared", random_seed=1)
print(groups)
for name, result in {"fit_biclusters": groups, "The method of Sheng et al. (2003)": by_paper}.items():
    print(f"\n{name}: adjusted Rand index {adjusted_rand_index(diagnoses, result.labels):.2f}")
    print(pd.crosstab(diagnoses, result.labels))

path = Path(sys.argv[1] if sys.argv[1:] else "leukemia.png")
path.parent.mkdir(parents=True, exist_ok=True)
groups.plot(annotations=diagnoses).savefig(path, dpi=110)
print(f"\nWrote {path}")
