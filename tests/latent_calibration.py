"""Ranks of true statistics among the draws of LatentGibbs, on data from the prior. They should be uniform."""

import numpy as np
import pymc as pm
import pytensor

import latentia as lt

STRUCTURE = lt.Structure(
    {"X": 3, "Y": 2, "Z": 2},
    {"Y": ["X"], "Z": ["X"], "a": ["X"], "b": ["X"], "c": ["Y"], "d": ["Y"], "e": ["Z"], "f": ["Y", "Z"]},
)
BINS, DRAWS, PRIOR = 10, 19, 0.5
STATISTICS = "largest class of X", "pairs alike in Y", "pairs alike in X and a", "pairs alike in Y, Z and f"


def statistics(states, codes):
    """None depends on how the states are numbered, since a chain need not visit every numbering."""
    (x, y, z), a, f = states.T.astype(int), codes[:, 0] + 1, codes[:, 5] + 1
    pairs = [(np.bincount(cells) ** 2).sum() for cells in (y, 4 * x + a, 8 * y + 4 * z + f)]
    return np.array([np.bincount(x).max(), *pairs])


def rank_histograms(simulations, rows, sweeps, starts, seed):
    rng = np.random.default_rng(seed)
    hidden = -(rng.random((rows, 6)) < 0.1).astype("int8")
    with pytensor.config.change_flags(mode="FAST_COMPILE"), pm.Model():
        states = lt.LatentStates("states", STRUCTURE, n=rows)
        items = lt.LatentItems(
            "y", states, STRUCTURE, observed=pm.Data("codes", hidden), levels=3, prior=PRIOR
        )
        ranks = []
        for truth, codes in zip(*pm.draw([states, items], simulations, random_seed=rng), strict=True):
            pm.set_data({"codes": codes})
            step = lt.LatentGibbs(sweeps=sweeps, starts=starts)
            step.setup_chain(rng, 3, DRAWS)
            point, drawn = {"states": np.zeros_like(truth)}, []
            for _ in range(3 + DRAWS):
                point, _ = step.step(point)
                drawn.append(statistics(point["states"], codes))
            drawn, true = np.array(drawn[3:]), statistics(truth, codes)
            ranks.append((drawn < true).sum(axis=0) + rng.integers((drawn == true).sum(axis=0) + 1))
    return np.array(
        [np.bincount(column * BINS // (DRAWS + 1), minlength=BINS) for column in np.transpose(ranks)]
    )
