"""Published maximum log likelihoods of latent class models, by number of classes, and their tables."""

import pandas as pd

PUBLISHED = {
    "carcinoma": {2: -317.2568, 3: -293.705, 4: -289.2858},
    "values": {1: -543.6498, 2: -504.4677, 3: -503.3011},
    "gss82": {2: -2783.268, 3: -2754.545, 4: -2746.621},
    "cheating": {2: -440.0271},
    "election": {1: -18647.31, 2: -17344.92, 3: -16714.66},
}
PUBLISHED_WITH_COVARIATE = {"cheating": ("GPA", 2, -429.6384), "election": ("PARTY", 3, -16222.32)}


def categorical(name, folder):
    return pd.read_csv(folder / "categorical" / f"{name}.csv.gz", index_col=0).dropna()


def with_covariate(name, covariate, folder):
    covariates = pd.read_csv(folder / "categorical" / f"{name}_covariates.csv", index_col=0)
    return categorical(name, folder).join(covariates[covariate]).dropna()
