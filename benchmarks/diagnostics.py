"""Does `lt.diagnose` flag chains in different modes, spare healthy runs, and beat `az.summary` on many labels?"""

import argparse
import warnings

import arviz as az
import numpy as np
import pymc as pm
import pytensor

import latentia as lt
from benchmarks.common import timed

QUIET = {"quiet": True, "compute_convergence_checks": False, "cores": 1}
LAYOUTS = [
    ((100, 30), [(25, 8)]),
    ((200, 40), [(40, 7), (25, 10), (35, 8)]),
    ((72, 600), [(24, 60)]),
    ((500, 60), [(60, 12), (40, 15)]),
    ((60, 300), [(18, 50), (15, 50)]),
]
SURVEYS = [("carcinoma", 3), ("values", 2), ("gss82", 2), ("carcinoma", 2), ("gss82", 3)]


def healthy_run(seed):
    """Of every five runs, three mask, one fits jointly, and one samples a latent class posterior."""
    options, (turn, analysis) = {"random_seed": seed, "progressbar": False}, divmod(seed, 5)
    if analysis == 4:
        name, classes = SURVEYS[turn % len(SURVEYS)]
        return lt.fit_latent_class(getattr(lt.datasets, name)(), classes, **options).sample(**options)
    table = lt.datasets.planted_biclusters(*LAYOUTS[(turn + analysis) % len(LAYOUTS)], random_seed=seed).table
    return (lt.fit_biclusters if analysis == 3 else lt.find_biclusters)(table, **options)


def chains_in_two_biclusters(seed):
    """Odd seeds put one chain of four apart, even ones two; every third pair of biclusters overlaps."""
    shared = (10, 4) if seed % 3 == 0 else (0, 0)
    planted = lt.datasets.planted_biclusters((150, 50), [(35, 16)] * 2, shared=shared, random_seed=seed)
    starts = [
        {"rows": planted.rows_[k].astype("int8"), "columns": planted.columns_[k].astype("int8")}
        for k in (0, 0, 1 - seed % 2, 1)
    ]
    with pm.Model():
        rows, columns = lt.Labels("rows", shape=150), lt.Labels("columns", shape=50)
        lt.Bicluster("x", rows=rows, columns=columns, levels=3, observed=planted.table.to_numpy())
        return pm.sample(300, tune=0, chains=4, initvals=starts, random_seed=seed, **QUIET)


def chains_in_two_partitions(seed):
    """Two unrelated factors each drive half of the items, and a model of two classes can follow only one."""
    rng = np.random.default_rng(seed)
    factors = rng.integers(2, size=(2, 150))
    codes = np.repeat(factors.T, 10, axis=1) ^ (rng.random((150, 20)) < 0.1)
    structure = lt.Structure({"z": 2}, dict.fromkeys(range(20), ("z",)))
    starts = [{"states": factors[k, :, None].astype("int16")} for k in (0, 0, 1 - seed % 2, 1)]
    with pm.Model():
        lt.LatentItems("y", lt.LatentStates("states", structure, n=150), structure, observed=codes)
        return pm.sample(300, tune=0, chains=4, initvals=starts, random_seed=seed, **QUIET)


def count_flagged(make, seeds):
    problems = {seed: list(lt.diagnose(make(seed)).problems) for seed in seeds}
    flagged = {seed: names for seed, names in problems.items() if names}
    kinds = sorted({name for names in flagged.values() for name in names})
    print(f"{make.__name__}: {len(flagged)} of {len(problems)} flagged {kinds}")


def speed(labels):
    rng = np.random.default_rng(1)
    chances = rng.beta(0.2, 0.8, labels).astype(np.float32)
    rows = np.array([rng.random((1000, labels), np.float32) < chances for _ in range(4)]).view(np.int8)
    idata = az.from_dict({"posterior": {"rows": rows}, "sample_stats": {"lp": rng.normal(size=(4, 1000))}})
    lt.diagnose(idata.isel(draw=slice(10)))
    ours, theirs = timed(lt.diagnose, idata)[1], timed(az.summary, idata)[1]
    print(
        f"{labels:,} labels x 4 x 1,000: diagnose {ours:.2f} s, az.summary {theirs:.1f} s, {theirs / ours:.0f}x"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["modes", "healthy", "speed"])
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if "modes" in options.parts:
        with pytensor.config.change_flags(mode="FAST_COMPILE"):
            for make in chains_in_two_biclusters, chains_in_two_partitions:
                count_flagged(make, range(options.first_seed, options.first_seed + 25))
    if "healthy" in options.parts:
        count_flagged(healthy_run, range(options.first_seed, options.first_seed + 50))
    if "speed" in options.parts:
        speed(20_000)


if __name__ == "__main__":
    main()
