"""Normal and mixed items against scikit-learn and StepMix: whole calls on one core, with as many restarts each.

    python -m benchmarks.latent_profiles [small large few published recovery]

The peers keep their own starts. They run to their default tolerances, which stop short of the maximum, and on the small
table also to ours. Times are of the CPU.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import latentia as lt
from benchmarks.common import SHARED_DATA, has_shared_data
from tests.latent.search.test_mixed_leaves import is_recovered, mixed_tree
from tests.latent.test_measured import MAXIMA, measurements

CLASSES, TOLERANCE = 4, 1e-8
SIZES = {
    "small": (1000, 10, 10),
    "large": (200_000, 20, 10),
    "few": (200_000, 20, 3),
}  # rows, items, restarts
COVARIANCES = {"diagonal": "diag", "tied": "tied", "full": "full"}


def simulate(rows, items, covariance, binary=0):
    """Classes of unequal size that overlap a little: their means are about 4.5 sd apart, whatever the items."""
    rng = np.random.default_rng(0)
    state = rng.choice(CLASSES, rows, p=[0.4, 0.3, 0.2, 0.1])
    factors = np.eye(items) * rng.uniform(0.7, 1.3, (CLASSES, 1, items))
    if covariance != "diagonal":
        factors += np.tril(rng.normal(0, 0.7 / np.sqrt(items), factors.shape), -1)
    values = rng.normal(0, np.sqrt(10 / items), (CLASSES, items))[state]
    for own in range(CLASSES):
        noise = rng.normal(size=((state == own).sum(), items))
        values[state == own] += noise @ factors[0 if covariance == "tied" else own].T
    values[:, :binary] = values[:, :binary] > 0
    return values


def ours(values, covariance, restarts):
    settings = {"restarts": restarts, "cores": 1, "random_seed": 1, "progressbar": False}
    return lt.fit_latent_class(values, CLASSES, covariance=covariance, **settings).log_likelihood


def scikit_learn(values, covariance, restarts, tol=None):
    model = GaussianMixture(CLASSES, covariance_type=COVARIANCES[covariance], n_init=restarts, random_state=1)
    model.set_params(**({"tol": tol, "max_iter": 5000} if tol else {}))
    return model.fit(values).score(values) * len(values)


def stepmix(values, _, restarts, tol=None):
    from stepmix import StepMix

    half = values.shape[1] // 2
    parts = {"a": {"model": "binary", "n_columns": half}, "b": {"model": "gaussian_diag", "n_columns": half}}
    model = StepMix(CLASSES, measurement=parts, n_init=restarts, random_state=1, progress_bar=0)
    model.set_params(**({"abs_tol": tol} if tol else {}))
    return model.fit(values).score(values) * len(values)


def clocked(function, values, covariance):
    """The least time of a few calls, after one that loads the code."""
    seconds = []
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        function(values[:100], covariance)
        for _ in range(2 if len(values) < 10_000 else 1):
            start = time.process_time()
            value = function(values, covariance)
            seconds.append(time.process_time() - start)
    return min(seconds), value


def race(size):
    rows, items, restarts = SIZES[size]
    for peer, covariance in [*((scikit_learn, own) for own in COVARIANCES), (stepmix, "diagonal")]:
        values = simulate(rows, items, covariance, binary=items // 2 * (peer is stepmix))
        seconds, value = clocked(partial(ours, restarts=restarts), values, covariance)
        print(f"{rows:,} x {items}, {covariance}: {seconds:.3f} s, log L {value:.2f}")
        for tol in [None, TOLERANCE / rows][: 2 if size == "small" else 1]:
            theirs, value = clocked(partial(peer, restarts=restarts, tol=tol), values, covariance)
            name = f"{peer.__name__}, to {'our' if tol else 'its'} tolerance"
            print(f"  {name}: {theirs:.3f} s, log L {value:.2f}: {theirs / seconds:.1f} times", flush=True)


def published():
    for name, maxima in MAXIMA.items():
        table, whole = measurements(SHARED_DATA, name)
        for covariance, best in [*zip(COVARIANCES, maxima, strict=True), (None, np.nan)]:
            fits = [
                lt.fit_latent_class(table, 3, covariance=covariance, random_seed=seed, progressbar=False)
                for seed in range(10)
            ]
            values, known = (
                [fit.log_likelihood for fit in fits],
                whole.select_dtypes(exclude="number").iloc[:, 0],
            )
            print(
                f"{name}, {covariance or 'by BIC, ' + fits[0].covariance}: {min(values):.2f} to {max(values):.2f} "
                f"against {best}; smallest class {min(fit.labels.value_counts().min() for fit in fits)}; adjusted "
                f"Rand index {min(adjusted_rand_score(pd.factorize(known)[0], fit.labels) for fit in fits):.3f}"
            )


def recovery():
    found = []
    for seed in range(10):
        table, kind = mixed_tree(seed)
        found.append(
            is_recovered(lt.learn_structure(table, kind=kind, random_seed=seed, progressbar=False).structure)
        )
    print(f"A tree of mixed leaves with a shared item is recovered on {sum(found)} of 10 seeds: {found}")


if __name__ == "__main__":
    for case in sys.argv[1:] or [*SIZES, "published", "recovery"]:
        if case in SIZES:
            race(case)
        elif case == "recovery":
            recovery()
        elif has_shared_data("surveys"):
            published()
