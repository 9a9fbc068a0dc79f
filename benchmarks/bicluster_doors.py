"""Each way into the bicluster analyses, and each use of a result, at one size and at ten times the rows.

python -m benchmarks.bicluster_doors [NAME ...]

Times are CPU seconds on one core, warm. NAME picks the tables whose names hold it.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
import pymc as pm
from scipy import sparse

import latentia as lt

QUIET = {"random_seed": 1, "progressbar": False, "cores": 1}


def codes(rows):
    return lt.datasets.planted_biclusters(
        (rows, 400), [(rows // 5, 40), (rows // 8, 60)], random_seed=7
    ).table


def sparse_counts(rows):
    """Five cell types under two gradients, at unequal depth."""
    rng = np.random.default_rng(7)
    types = rng.normal(-1.5, 1, 1000) + rng.normal(0, 1.5, (5, 1000)) * (rng.random((5, 1000)) < 0.15)
    gradients = np.vstack([rng.normal(0, 0.2, (2, 1000)), np.full(1000, 0.4)])
    return sparse.csr_array(
        rng.poisson(np.exp(types[np.arange(rows) % 5] + rng.normal(size=(rows, 3)) @ gradients))
    )


def declared(table):
    with pm.Model():
        rows, columns = lt.Labels("rows", shape=len(table)), lt.Labels("columns", shape=table.shape[1])
        lt.Bicluster("x", rows, columns, observed=table)
        pm.sample(500, chains=4, cores=1, random_seed=1, quiet=True, compute_convergence_checks=False)


def seconds_by_door(table):
    seconds = {}

    def through(name, call):
        start, value = time.process_time(), call()
        seconds[name] = time.process_time() - start
        return value

    fit = through("fit", partial(lt.fit_biclusters, table, **QUIET))
    through("find", partial(lt.find_biclusters, table, **QUIET))
    through("query", partial(lt.find_biclusters, table, query=fit[0].rows[:5], **QUIET))
    if not sparse.issparse(table):
        through("declared", partial(declared, table))
    through("predict", partial(fit.predict, table))
    cells = table.toarray() if sparse.issparse(table) else table.to_numpy()
    gaps = np.random.default_rng(0).random(cells.shape) < 0.1
    through(
        "predict with gaps",
        partial(fit.predict, np.where(gaps, np.nan, cells) if sparse.issparse(table) else table.mask(gaps)),
    )
    through("markers", fit.markers)
    through("plot", lambda: fit.plot().draw_without_rendering())
    return seconds


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    for make in codes, sparse_counts:
        if not sys.argv[1:] or any(name in make.__name__ for name in sys.argv[1:]):
            _, small, large = (seconds_by_door(make(rows)) for rows in (100, 300, 3000))
            for door in small:
                print(f"| {make.__name__}, {door} | {small[door]:.2f} | {large[door]:.2f} |", flush=True)
