"""Survey inference: the time of a whole study of NHANES, and the coverage and selection in simulated surveys."""

import argparse
import time
from itertools import product

import pandas as pd

import latentia as lt
from benchmarks.common import SHARED_DATA, has_shared_data, timed
from tests.survey_simulation import BLURRED, CLEAR, coverage, selection

ITEMS = "Smoke100 Alcohol12PlusYr Marijuana HardDrugs SleepTrouble LittleInterest Depressed PhysActive"
DESIGN = {"sampling_weights": "WTMEC2YR", "strata": "SDMVSTRA", "clusters": "SDMVPSU"}
QUIET = {"random_seed": 1, "progressbar": False}


def run_study():
    """The steps of notebooks/6-a-survey-study.ipynb, and the seconds that each takes."""
    people, reading = timed(lt.read_table, SHARED_DATA / "surveys" / "nhanes.csv.gz")
    table = people[[*ITEMS.split(), *DESIGN.values()]]
    sweep, fitting = timed(lt.compare_classes, table, 6, **DESIGN, **QUIET)
    fit = sweep.fits[4]
    steps = {
        "estimates": fit.estimates,
        "figure": fit.plot_estimates,
        "predictors": lambda: fit.predictors(people[["Sex", "Age", "Poverty"]]),
        "outcomes": lambda: fit.outcomes(people[["BMI", "Diabetes"]]),
        "invariance": lambda: lt.compare(
            [
                lt.fit_latent_class(table, 4, groups=people["Sex"], invariant=held, **DESIGN, **QUIET)
                for held in (True, False)
            ],
            progressbar=False,
        ),
    }
    return pd.Series(
        {"reading": reading, "1 to 6 classes": fitting}
        | {name: timed(step)[1] for name, step in steps.items()}
    )


def study(_):
    if has_shared_data("surveys"):
        run_study()  # which loads and compiles
        start = time.process_time()
        seconds = run_study()
        print(
            f"{seconds.round(2).to_string()}\nin all {seconds.sum():.1f} s; {time.process_time() - start:.1f} s of CPU"
        )


def intervals(replicates):
    for clarity in (CLEAR, BLURRED):
        shares = pd.DataFrame([coverage(seed, clarity) for seed in range(replicates)])
        print(shares.agg(["mean", "sem"]).T.round(3), flush=True)


def criteria(replicates):
    for clarity, is_simple in product((CLEAR, BLURRED), (False, True)):
        shares = pd.DataFrame([selection(seed, clarity, is_simple) for seed in range(replicates)]).mean()
        sample = "simple random samples" if is_simple else "surveys"
        print(f"clarity {clarity}, {sample}: {shares.round(3).to_dict()}", flush=True)


def main():
    parts = {part.__name__: part for part in (study, intervals, criteria)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} (default: study)")
    parser.add_argument("--replicates", type=int, default=500)
    options = parser.parse_args()
    for name in options.parts or ["study"]:
        parts[name](options.replicates)


if __name__ == "__main__":
    main()
