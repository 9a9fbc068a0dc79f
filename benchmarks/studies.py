"""Time the studies, the bootstrap test beside StepMix's, and cross-validate classes on the Golub set."""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from stepmix import StepMix
from stepmix.bootstrap import blrt

import latentia as lt
from benchmarks.common import SHARED_DATA, has_shared_data

SEEDED = {"random_seed": 1, "progressbar": False}
PEER_REPLICATES = 3


def cpu(function, *args, **kwargs):
    start = time.process_time()
    return function(*args, **kwargs), time.process_time() - start


def bootstrap():
    table = lt.datasets.carcinoma()
    fits = [lt.fit_latent_class(table, k, **SEEDED) for k in (3, 4)]
    test, ours = cpu(lt.bootstrap_test, *fits, 99, **SEEDED)
    options = {"measurement": "binary", "n_init": 20, "abs_tol": 1e-5 / len(table), "progress_bar": 0}
    peers = [StepMix(k, random_state=1, **options) for k in (3, 4)]
    theirs = cpu(blrt, *peers, table - 1, n_repetitions=PEER_REPLICATES, random_state=1)[1]
    ours, theirs = ours / 99, theirs / (PEER_REPLICATES + 1)  # it fits the table itself as well
    print(
        f"carcinoma, 3 classes against 4: p = {test.p_value:.2f}; CPU seconds for each replicate: ours "
        f"{ours:.3f}, StepMix {theirs:.1f}, {theirs / ours:.0f}x"
    )


def class_counts():
    items = "Smoke100 Alcohol12PlusYr Marijuana HardDrugs SleepTrouble LittleInterest Depressed PhysActive"
    table = pd.read_csv(SHARED_DATA / "surveys" / "nhanes.csv.gz", keep_default_na=False, na_values=[""])[
        items.split()
    ]
    lt.compare_classes(table, 2, **SEEDED)  # compiles
    sweep, seconds = cpu(lt.compare_classes, table, 6, **SEEDED)
    print(f"nhanes, 1 to 6 classes, default criteria: {seconds:.1f} CPU seconds; best {sweep.best}")


def permutations():
    for shape, size in ((100, 30), (25, 8)), ((72, 1887), (24, 80)):
        table = lt.datasets.planted_biclusters(shape, [size], random_seed=1).table
        test, seconds = cpu(lt.permutation_test, table, 19, **SEEDED)
        print(f"{shape}: p = {test.p_value}; {seconds / 20:.2f} CPU seconds for each permutation")


def golub():
    table, subtypes = lt.datasets.golub()
    diagnoses = subtypes.astype(str).str[:3]
    for max_correlation in 0.2, None:
        select = partial(lt.select_genes, n=40, max_correlation=max_correlation)
        study = partial(lt.cross_validate, table, lt.fit_latent_class, diagnoses, folds=10, select=select)
        accuracies = [study(classes=2, levels=2, random_seed=seed).accuracy for seed in range(5)]
        print(
            f"Golub, ALL or AML, {max_correlation=}: {np.mean(accuracies):.3f}, sd {np.std(accuracies):.3f}"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    bootstrap()
    if has_shared_data():
        class_counts()
    permutations()
    golub()
