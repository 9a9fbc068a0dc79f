"""Recovery of planted biclusters, and false alarms on noise, with default settings.

python -m benchmarks.bicluster_quality [planted] [noise] [joint] [joint_noise] [query]
"""

import sys

import numpy as np
from sklearn.metrics import consensus_score

import latentia as lt

planted_biclusters = lt.datasets.planted_biclusters
FIRST_SEED = 1000
PLANTED = [  # shape, size, favoured, tables
    ((100, 30), (25, 8), 0.85, 60),
    ((2000, 100), (100, 15), 0.85, 9),
    ((72, 1887), (24, 80), 0.85, 15),
    ((20000, 200), (200, 20), 0.85, 3),
    ((22, 3000), (8, 300), 0.9, 5),
]
NOISE_SHAPES = [(100, 30), (40, 900), (500, 20), (72, 500), (20, 20), (300, 100), (15, 200)]
QUIET = {"progressbar": False}


def seeds(count):
    return range(FIRST_SEED, FIRST_SEED + count)


def planted():
    for shape, size, favoured, count in PLANTED:
        for background in ("totals", "shared"):
            scores, counts = [], []
            for seed in seeds(count):
                truth = planted_biclusters(shape, [size], favoured=favoured, random_seed=seed)
                found = lt.find_biclusters(truth.table, background=background, random_seed=seed, **QUIET)
                scores.append(lt.match_biclusters(found, truth).recovery)
                counts.append(len(found))
            print(
                f"{size} in {shape}, {background}: median Jaccard {np.median(scores):.2f}; "
                f"tables with 0, 1, ... biclusters {np.bincount(counts)}"
            )
    counts, scores = [], []
    for seed in seeds(20):
        sizes, shared = [(40, 7), (25, 10), (35, 8)], [(0, 2), (5, 3)]
        truth = planted_biclusters((200, 40), sizes, shared=shared, favoured=0.9, random_seed=seed)
        found = lt.find_biclusters(truth.table, random_seed=seed, **QUIET)
        counts.append(len(found))
        scores.append(lt.match_biclusters(found, truth).recovery)
    print(
        f"the paper's three in (200, 40): three in {counts.count(3)} of 20; median recovery {np.median(scores):.2f}"
    )
    for likelihood in ("categorical", "normal"):
        tables = [
            planted_biclusters((200, 60), [(50, 15)], likelihood="normal", random_seed=seed)
            for seed in seeds(20)
        ]
        counts = [
            len(lt.find_biclusters(truth.table, likelihood=likelihood, random_seed=1, **QUIET))
            for truth in tables
        ]
        print(f"one block in measurements, {likelihood}: exactly one in {counts.count(1)} of 20")


def noise_table(kind, seed):
    rng = np.random.default_rng(seed)
    n, m = shape = NOISE_SHAPES[seed % len(NOISE_SHAPES)]
    match kind:
        case "uniform":
            return rng.integers(3, size=shape)
        case "skewed":
            return (rng.random((n, m, 1)) > rng.dirichlet(np.ones(3), m).cumsum(axis=1)).sum(axis=2)
        case "ties":
            return np.maximum(rng.normal(size=shape), rng.normal(size=m))
        case "missing":
            return np.where(rng.random(shape) < 0.2, np.nan, rng.normal(size=shape))
        case "outliers":
            return rng.standard_cauchy(size=shape)


def false_alarms(analysis, kinds, **options):
    for kind in kinds:
        alarms = sum(
            len(analysis(noise_table(kind, seed), random_seed=seed, **options, **QUIET)) > 0
            for seed in seeds(100)
        )
        print(f"{analysis.__name__} {options}, {kind} noise: a bicluster in {alarms} of 100")


def noise():
    false_alarms(lt.find_biclusters, ["uniform", "skewed", "ties", "missing"])
    false_alarms(lt.find_biclusters, ["ties", "missing", "outliers"], likelihood="normal")


def joint_noise():
    for overlap in (False, True):
        false_alarms(lt.fit_biclusters, ["skewed", "ties"], overlap=overlap)


def joint():
    for likelihood in ("categorical", "normal"):
        scores, in_both = [], []
        for seed in seeds(10):
            truth = planted_biclusters(
                (300, 60), [(40, 12)] * 3, shared=(10, 3), likelihood=likelihood, random_seed=seed
            )
            fit = lt.fit_biclusters(truth.table, 3, overlap=True, random_seed=seed, **QUIET)
            scores.append(consensus_score(fit.biclusters_, (truth.rows_, truth.columns_)))
            in_both.append((fit.rows_.sum(axis=0)[truth.rows_.sum(axis=0) == 2] == 2).mean())
        print(
            f"three overlapping, {likelihood}: consensus median {np.median(scores):.2f}, least {min(scores):.2f}; "
            f"shared rows in both {np.mean(in_both):.0%}"
        )
        for overlap in (False, True):
            for count in (1, 3, 6):
                shared, right = (10, 3) if overlap else (0, 3), 0
                for seed in seeds(10):
                    truth = planted_biclusters(
                        (300, 60), [(40, 12)] * count, shared=shared, likelihood=likelihood, random_seed=seed
                    )
                    right += (
                        len(lt.fit_biclusters(truth.table, overlap=overlap, random_seed=seed, **QUIET))
                        == count
                    )
                print(f"  overlap={overlap}: {count} inferred rightly in {right} of 10")


def query():
    scores, kept_wrong, incoherent = [], 0, 0
    for seed in seeds(10):
        truth = planted_biclusters((5000, 100), [(30, 12), (400, 30)], favoured=0.9, random_seed=seed)
        members, outsiders = truth.table.index[truth.rows_[0]], truth.table.index[~truth.rows_.any(axis=0)]
        found = lt.find_biclusters(truth.table, query=[*members[:5], outsiders[0]], random_seed=seed, **QUIET)
        scores.append(lt.match_biclusters(found, (truth.rows_[:1], truth.columns_[:1])).recovery)
        kept_wrong += found.labels[outsiders[0]] >= 0
        incoherent += len(lt.find_biclusters(truth.table, query=outsiders[:6], random_seed=seed, **QUIET))
    print(
        f"query: Jaccard median {np.median(scores):.2f}, all {np.round(scores, 2)}; "
        f"wrong row kept in {kept_wrong} of 10"
    )
    print(f"incoherent query: a bicluster in {incoherent} of 10")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (planted, noise, joint, joint_noise, query)}
    for name in sys.argv[1:] or studies:
        studies[name]()
