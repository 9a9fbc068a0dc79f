"""The log evidence of latent class models: its stated error against its spread over seeds, and its cost."""

import time

import numpy as np

import latentia as lt
from latentia.studies.latent_evidence import latent_evidence

SEEDS = range(6)


def main():
    election = lt.datasets.election().iloc[:, :12]
    for name, table, classes in [
        ("carcinoma", lt.datasets.carcinoma(), 3),
        ("gss82", lt.datasets.gss82(), 3),
        ("election", election, 3),
        ("election", election, 6),
    ]:
        fit = lt.fit_latent_class(table, classes, random_seed=1, progressbar=False)
        fit.sample(10, 1, progressbar=False)
        start = time.process_time()
        values, errors = np.transpose(
            [latent_evidence(fit, cores=1, random_seed=seed, progressbar=False) for seed in SEEDS]
        )
        print(
            f"{name}, {classes} classes: {values.mean():.2f}, stated error {errors.mean():.2f}, "
            f"spread over seeds {values.std(ddof=1):.2f}, {(time.process_time() - start) / len(SEEDS):.1f} s"
        )


if __name__ == "__main__":
    main()
