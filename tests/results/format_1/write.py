"""Write one small file of format 1 for each type of result: python -m tests.results.format_1.write [NAME...]

A released file must never be written again: it is there to show that later versions still open it.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import latentia as lt

FOLDER = Path(__file__).parent
BRIEF = {"chains": 2, "draws": 20, "random_seed": 1}


def blocks():
    """Rows r0-r11 are high on c0-c7, and rows r12-r23 on c8-c15. The other cells follow no pattern."""
    values = np.sin(np.arange(48 * 16.0) ** 2).reshape(48, 16)
    values[:12, :8] += 5
    values[12:24, 8:] += 5
    return pd.DataFrame(values).rename(index="r{}".format, columns="c{}".format)


def cheating():
    counted = lt.datasets.cheating().dropna().value_counts().reset_index()
    return lt.fit_latent_class(counted, 2, weights="count", covariates=["GPA"], random_seed=1)


EXAMPLES = {
    "masked": lambda: lt.find_biclusters(blocks(), **BRIEF),
    "joint": lambda: lt.fit_biclusters(blocks(), 2, likelihood="normal", **BRIEF),
    "classes": cheating,
    "structure": lambda: lt.learn_structure(lt.datasets.values(), random_seed=1),
    "diagnosis": lambda: lt.diagnose(lt.find_biclusters(blocks(), max_biclusters=1, **BRIEF)),
    "comparison": lambda: lt.compare_classes(lt.datasets.carcinoma(), [2, 3], ["bic"], random_seed=1),
    "test": lambda: lt.permutation_test(blocks(), 19, starts=32, random_seed=1),
    "folds": lambda: lt.cross_validate(
        blocks(), lt.fit_latent_class, ["a"] * 12 + ["b"] * 12 + ["c"] * 24, folds=3, classes=3, random_seed=1
    ),
    "sensitivity": lambda: lt.sensitivity(blocks(), lt.fit_latent_class, {"classes": [1, 3]}, random_seed=1),
    "stability": lambda: lt.stability(lt.datasets.carcinoma(), lt.fit_latent_class, classes=2, random_seed=1),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or EXAMPLES:
        EXAMPLES[name]().save(FOLDER / f"{name}.nc")
