"""BiclusterGibbs against PyMC's own stepper on the same model, and whole calls of the one-call analyses.

python -m benchmarks.bicluster_speed [steppers] [calls] [peer]
"""

import sys
import time

import arviz as az
import numpy as np
import pymc as pm
from sklearn.cluster import SpectralBiclustering

import latentia as lt
from benchmarks.common import timed

planted_biclusters = lt.datasets.planted_biclusters
QUIET = {"progressbar": False}


def least_ess(rows, columns):
    """Over the bicluster's height and width; one that never moves has no ESS to count."""
    sizes = [labels.sum(axis=-1) for labels in (np.asarray(rows), np.asarray(columns))]
    return min((float(az.ess(size)) for size in sizes if size.std() > 0), default=np.nan)


def per_draw(model, step, start, draws):
    """Seconds per draw through pm.sample, from its first draw to its last, and effective samples per second."""
    clock = []
    idata = pm.sample(
        draws, tune=0, chains=1, step=step, initvals=start, model=model, random_seed=1, quiet=True,
        compute_convergence_checks=False, callback=lambda **_: clock.append(time.perf_counter()),
    )  # fmt: skip
    seconds = (clock[-1] - clock[0]) / (draws - 1)
    return seconds, least_ess(idata["posterior"]["rows"], idata["posterior"]["columns"]) / (seconds * draws)


def steppers():
    for shape, size, stock_draws in [((100, 30), (25, 8), 2000), ((72, 1887), (24, 80), 60)]:
        truth = planted_biclusters(shape, [size], random_seed=1)
        start = {"rows": truth.rows_[0].astype("int8"), "columns": truth.columns_[0].astype("int8")}
        with pm.Model() as model:
            rows, columns = lt.Labels("rows", shape=shape[0]), lt.Labels("columns", shape=shape[1])
            lt.Bicluster("x", rows, columns, observed=truth.table)
            ours = per_draw(model, lt.BiclusterGibbs(), start, 10_000)
            stock = per_draw(model, pm.BinaryGibbsMetropolis([rows, columns]), start, stock_draws)
        print(
            f"{shape}: {ours[0] * 1e3:.3f} ms a draw against {stock[0] * 1e3:.1f} ms, {stock[0] / ours[0]:,.0f} times; "
            f"{ours[1]:,.0f} effective samples a second against {stock[1]:.2f}"
        )


def calls():
    warm_up = planted_biclusters((60, 80), [(20, 20)] * 2, likelihood="normal", random_seed=1).table
    lt.find_biclusters(warm_up, **QUIET)
    for likelihood in ("categorical", "normal"):
        lt.fit_biclusters(warm_up, likelihood=likelihood, **QUIET)
    for shape, size in [
        ((100, 30), (25, 8)),
        ((2000, 100), (100, 15)),
        ((72, 1887), (24, 80)),
        ((20000, 200), (200, 20)),
    ]:
        table = planted_biclusters(shape, [size], random_seed=1).table
        found, seconds = timed(lt.find_biclusters, table, random_seed=1, **QUIET)
        ess = [round(least_ess(b.idata["posterior"]["rows"], b.idata["posterior"]["columns"])) for b in found]
        print(f"find_biclusters {shape}: {seconds:.1f} s, ESS of the size {ess}")
    for likelihood in ("categorical", "normal"):
        truth = planted_biclusters((200, 2000), [(30, 100)] * 5, likelihood=likelihood, random_seed=1)
        fit, seconds = timed(lt.fit_biclusters, truth.table, 5, random_seed=1, **QUIET)
        print(
            f"fit_biclusters (200, 2000), five, {likelihood}: {seconds:.1f} s, "
            f"consensus {lt.match_biclusters(fit, truth).consensus:.2f}"
        )


def peer():
    """scikit-learn's spectral method on one-hot cells, at the best of three settings and with its best block."""
    lt.find_biclusters(planted_biclusters(random_seed=0).table, **QUIET)
    for shape, size in [((100, 30), (25, 8)), ((2000, 100), (100, 15)), ((72, 1887), (24, 80))]:
        truth = planted_biclusters(shape, [size], random_seed=1)
        one_hot, runs = np.eye(3)[truth.table.to_numpy()].reshape(shape[0], -1), []
        for clusters in (2, 3, 5):
            model, seconds = timed(SpectralBiclustering(clusters, random_state=1).fit, one_hot)
            columns = model.columns_.reshape(len(model.columns_), -1, 3).any(axis=2)
            runs.append((lt.match_biclusters((model.rows_, columns), truth).recovery, seconds))
        found, seconds = timed(lt.find_biclusters, truth.table, random_seed=1, **QUIET)
        ours = lt.match_biclusters(found, truth).recovery, seconds
        print(
            shape,
            *(
                f"{name}: Jaccard {j:.2f} in {s:.2f} s."
                for name, (j, s) in {"ours": ours, "spectral": max(runs)}.items()
            ),
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (steppers, calls, peer)}
    for name in sys.argv[1:] or parts:
        parts[name]()
