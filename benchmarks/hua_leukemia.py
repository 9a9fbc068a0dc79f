"""The leukemia study of Hua et al. (2003), by each route of notebooks/3-hua-2003.ipynb, or by those named."""

import sys
from functools import partial

import pandas as pd

import latentia as lt

PER_SAMPLE = "the paper, per sample"
# Each route's limit on the genes' correlation, and its arguments to learn_structure.
ROUTES = {
    "the paper, per gene": (0.2, {"levels": 8}),
    PER_SAMPLE: (0.2, {}),
    "ordered leaves": (0.2, {"levels": 8, "ordered": True}),
    "three levels": (0.2, {"levels": 3}),
    "two levels": (0.2, {"levels": 2}),
    "no filter": (None, {"levels": 8}),
    "no filter, two levels": (None, {"levels": 2}),
    "normal leaves": (0.2, {}),
    "no filter, normal leaves": (None, {}),
}
QUIET = {"random_seed": 1, "progressbar": False}


def correct(fit, latent, diagnoses, rows=None):
    """How many of `rows`, by default the fitted ones, the states of `latent` call rightly."""
    fitted = fit.predict_proba(latent=latent)
    counts = fitted.T @ pd.get_dummies(diagnoses[fitted.index], dtype=float)
    shares = counts.div(counts.sum(axis=1), axis=0).fillna(0)
    called = (fit.predict_proba(rows, latent) @ shares).idxmax(axis=1)
    return int((called == diagnoses[called.index]).sum())


def best_latent(fit, diagnoses):
    return max(fit.structure.latents, key=partial(correct, fit, diagnoses=diagnoses))


def describe(fit, diagnoses):
    best, states = best_latent(fit, diagnoses), fit.structure.states
    second_parents = sum(len(fit.structure.parents[item]) > 1 for item in fit.structure.items)
    return (
        f"{correct(fit, best, diagnoses)} by {best} of {states[best]} states, "
        f"{correct(fit, fit.structure.root, diagnoses)} by the root; states {list(states.values())}, "
        f"{second_parents} second parents, BIC {fit.bic:.1f}"
    )


def held_out_per_sample(table, select, diagnoses, folds):
    """A sample's bins depend on the genes chosen, so cross_validate cannot cut them for the held-out rows."""
    total = 0
    for fold in folds.unique():
        codes = lt.discretize(table[select(table[folds != fold])], 8, axis=1)
        train, test = codes[folds != fold], codes[folds == fold]
        fit = lt.learn_structure(train, effort=1, **QUIET)
        seen = test.where(test.isin(train.to_dict("list")))
        total += correct(fit, best_latent(fit, diagnoses), diagnoses, seen)
    return total


def main():
    table, subtypes = lt.datasets.fetch_golub()
    diagnoses = subtypes.str[:3]
    folds = None  # The route per sample takes those of the route before it.
    for name in sys.argv[1:] or ROUTES:
        limit, options = ROUTES[name]

        def select(rows, _=None, limit=limit):
            return lt.select_genes(rows, subtypes[rows.index], 40, limit)

        genes = table[select(table)]
        genes = lt.discretize(genes, 8, axis=1) if name == PER_SAMPLE else genes
        print(name)
        for search, effort in {"default search": None, "one climb": 1}.items():
            fit = lt.learn_structure(genes, effort=effort, **options, **QUIET)
            print(f"  all 72, {search}: {describe(fit, diagnoses)}", flush=True)
        if options.get("ordered"):  # added afterwards: is the best count a lucky seed?
            for seed in range(2, 6):
                fit = lt.learn_structure(genes, random_seed=seed, progressbar=False, **options)
                print(f"  all 72, default search, seed {seed}: {describe(fit, diagnoses)}", flush=True)
        if name == PER_SAMPLE:
            print(f"  held out: {held_out_per_sample(table, select, diagnoses, folds)}", flush=True)
            continue
        study = lt.cross_validate(
            table, lt.learn_structure, diagnoses, select=select, effort=1, **options, **QUIET
        )
        folds = study.rows["fold"]
        print(f"  held out: {round(72 * study.accuracy)}. {study.notes[1]}", flush=True)


if __name__ == "__main__":
    main()
