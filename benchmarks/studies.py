"""Time the studies, the bootstrap test beside StepMix's, and cross-validate classes on the Golub set."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
from stepmix import StepMix
from stepmix.bootstrap import blrt

import latentia as lt
from benchmarks.common import SHARED_DATA, cpu_timed, has_shared_data

SEEDED = {"random_seed": 1, "progressbar": False}
PEER_REPLICATES = 3


def bootstrap():
    table = lt.datasets.carcinoma()
    fits = [lt.fit_latent_class(table, k, **SEEDED) for k in (3, 4)]
    test, ours = cpu_timed(lt.bootstrap_test, *fits, 99, **SEEDED)
    options = {"measurement": "binary", "n_init": 20, "abs_tol": 1e-5 / len(table), "progress_bar": 0}
    peers = [StepMix(k, random_state=1, **options) for k in (3, 4)]
    theirs = cpu_timed(blrt, *peers, table - 1, n_repetitions=PEER_REPLICATES, random_state=1)[1]
    ours, theirs = ours / 99, theirs / (PEER_REPLICATES + 1)  # it fits the table itself as well
    print(
        f"carcinoma, 3 classes against 4: p = {test.p_value:.2f}; CPU seconds for each replicate: ours "
        f"{ours:.3f}, StepMix {theirs:.1f}, {theirs / ours:.0f}x"
    )


def nhanes():
    items = "Smoke100 Alcohol12PlusYr Marijuana HardDrugs SleepTrouble LittleInterest Depressed PhysActive"
    survey = pd.read_csv(SHARED_DATA / "surveys" / "nhanes.csv.gz", keep_default_na=False, na_values=[""])
    table = survey[items.split()]
    lt.compare_classes(table, 2, **SEEDED).fits[2].sample(20, **SEEDED)  # compiles
    sweep, seconds = cpu_timed(lt.compare_classes, table, 6, cores=1, **SEEDED)
    print(f"nhanes, 1 to 6 classes, default criteria: {seconds:.1f} CPU seconds; best {sweep.best}")
    fit = sweep.fits[4]
    for name, options in {"by default": {}, "by Gibbs sampling": {"sweeps": 8}}.items():
        idata, seconds = cpu_timed(fit.sample, cores=1, **options, **SEEDED)
        ess = lt.diagnose(idata).quantities["ess"].min()
        print(f"nhanes, 4 classes sampled {name}: {seconds:.1f} CPU seconds, least ESS {ess:.0f}")
    print(
        f"nhanes, LatentStates with a normal outcome: {outcome_step(fit, survey['BMI']) * 1000:.1f} ms a draw"
    )


def outcome_step(fit, outcome, draws=300):
    """CPU seconds for each draw of the states."""
    seen = np.flatnonzero(outcome.notna())
    with pm.Model() as model:
        states = lt.LatentStates("states", fit.structure, n=len(outcome))
        lt.LatentItems(
            "y", states, fit.structure, observed=pd.DataFrame(fit.data.codes, columns=fit.data.columns)
        )
        means = pm.Normal("means", 28, 5, shape=4, initval=[27, 28, 29, 30])
        pm.Normal("outcome", means[states[seen, 0]], 7, observed=outcome.iloc[seen])
        step = lt.LatentGibbs()
    step.setup_chain(np.random.default_rng(1), 1, draws)
    point, seconds = step.step(model.initial_point())[0], 0.0
    for _ in range(draws):
        (point, _), own = cpu_timed(step.step, point)
        seconds += own
    return seconds / draws


def permutations():
    for shape, size in ((100, 30), (25, 8)), ((72, 1887), (24, 80)):
        table = lt.datasets.planted_biclusters(shape, [size], random_seed=1).table
        test, seconds = cpu_timed(lt.permutation_test, table, 19, **SEEDED)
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
    if has_shared_data("surveys"):
        nhanes()
    permutations()
    golub()
