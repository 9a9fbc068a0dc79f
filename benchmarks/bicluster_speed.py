"""BiclusterGibbs against PyMC's own stepper on the same model, and whole calls of the one-call analyses.

python -m benchmarks.bicluster_speed [steppers] [sweeps] [calls] [peer]
"""

import sys
import time

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import gammaln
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
    """CPU seconds per draw through pm.sample, from its first draw to its last, and effective samples per second."""
    clock = []
    idata = pm.sample(
        draws, tune=0, chains=1, step=step, initvals=start, model=model, random_seed=1, quiet=True,
        compute_convergence_checks=False, callback=lambda **_: clock.append(time.process_time()),
    )  # fmt: skip
    seconds = (clock[-1] - clock[0]) / (draws - 1)
    return seconds, least_ess(idata["posterior"]["rows"], idata["posterior"]["columns"]) / (seconds * draws)


def start_of(truth):
    return {"rows": truth.rows_[0].astype("int8"), "columns": truth.columns_[0].astype("int8")}


def labels(shape):
    return lt.Labels("rows", shape=shape[0]), lt.Labels("columns", shape=shape[1])


def by_hand(codes):
    """The model of `background="column"` in the fastest form that we could write in PyMC alone.

    One matrix product gives all the counts, and their log gammas are looked up in tables.
    """
    one_hot = np.eye(3, dtype="float32")[codes]
    totals = one_hot.sum(axis=0, dtype=float)
    shares = 3 * (totals + 1 / 3) / (totals.sum(axis=1, keepdims=True) + 1)

    def table(total, share):
        """By the count inside, along the last axis: the log ratio to none inside."""
        inside = np.minimum(np.arange(len(codes) + 1), total[..., None])
        terms = gammaln(inside + 0.5 * share[..., None]) + gammaln((total + 4 * share)[..., None] - inside)
        return terms - terms[..., :1]

    by_level, by_height = table(totals, shares), table(totals[0].sum(), shares[0].sum())
    starts = np.arange(0, by_level.size, len(codes) + 1)
    with pm.Model() as model:
        rows, columns = labels(codes.shape)
        inside = (rows.astype("float32") @ one_hot.reshape(len(codes), -1)).astype("int64")
        terms = pt.as_tensor(by_level.ravel())[starts + inside].reshape(totals.shape).sum(axis=1)
        pm.Potential("x", columns @ (terms - pt.as_tensor(by_height)[rows.sum()]))
    return model


def declared(codes, background="totals", bernoulli=False):
    with pm.Model() as model:
        if bernoulli:
            sides = (
                pm.Bernoulli("rows", 0.3, shape=len(codes)),
                pm.Bernoulli("columns", 0.05, shape=codes.shape[1]),
            )
        else:
            sides = labels(codes.shape)
        lt.Bicluster("x", *sides, observed=codes, background=background)
    return model


def steppers():
    """Both sample one posterior. PyMC's stepper gets the density by hand, which it evaluates faster than ours."""
    for shape, size, stock_draws in [((100, 30), (25, 8), 2000), ((72, 1887), (24, 80), 60)]:
        truth = planted_biclusters(shape, [size], random_seed=1)
        codes, start = truth.table.to_numpy(), start_of(truth)
        model, plain = declared(codes, "column"), by_hand(codes)
        points = start, {name: np.roll(side, 1) for name, side in start.items()}
        gaps = [np.diff(list(map(one.compile_logp(), points))) for one in (model, plain)]
        np.testing.assert_allclose(*gaps)
        ours = per_draw(model, lt.BiclusterGibbs(model=model), start, 10_000)
        stock = per_draw(plain, pm.BinaryGibbsMetropolis(plain.free_RVs, model=plain), start, stock_draws)
        print(
            f"{shape}: {ours[0] * 1e3:.3f} ms a draw against {stock[0] * 1e3:.1f} ms, {stock[0] / ours[0]:,.0f} times; "
            f"{ours[1]:,.0f} effective samples a second against {stock[1]:.2f}"
        )


def sweeps():
    """At 72 x 1,887, under each option that takes another path. The best of five runs, taken in turn."""
    truth = planted_biclusters((72, 1887), [(24, 80)], random_seed=1)
    options = {
        "default": {},
        "shared background": {"background": "shared"},
        "Bernoulli labels": {"bernoulli": True},
    }
    models = [declared(truth.table, **own) for own in options.values()]
    runs = [
        [per_draw(one, lt.BiclusterGibbs(model=one), start_of(truth), 3000)[0] for one in models]
        for _ in range(5)
    ]
    for name, seconds in zip(options, np.min(runs, axis=0), strict=True):
        print(f"{name}: {seconds * 1e3:.3f} ms a draw")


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
    parts = {part.__name__: part for part in (steppers, sweeps, calls, peer)}
    for name in sys.argv[1:] or parts:
        parts[name]()
