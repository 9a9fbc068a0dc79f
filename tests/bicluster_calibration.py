"""Ranks of true statistics among the draws of BiclusterGibbs, on data from the prior. They should be uniform."""

import numpy as np
import pymc as pm
import pytensor

import latentia as lt

BINS, DRAWS = 10, 19
STATISTICS = "height", "width", "cells", "contrast"
LEVELS = {"levels": 3, "pattern_prior": 0.5}
# The shape, the number of biclusters if several, whether their rows are exclusive, and the likelihood's options.
MODELS = {
    "totals": ((14, 6), None, False, {**LEVELS, "background_prior": 4.0}),
    "totals, wide": ((7, 14), None, False, {**LEVELS, "background_prior": 4.0}),
    "column": ((14, 6), None, False, {**LEVELS, "background": "column", "background_prior": 4.0}),
    "shared": ((14, 6), None, False, {**LEVELS, "background": "shared", "background_prior": 4.0}),
    "normal": ((12, 5), None, False, {"likelihood": "normal", "sigma": 1.0, "shift": 1.0}),
    "two, exclusive": ((7, 10), 2, True, {**LEVELS, "background_shares": [0.5, 0.3, 0.2]}),
    "two, overlapping": ((10, 5), 2, False, {**LEVELS, "background_shares": [0.5, 0.3, 0.2]}),
}


def statistics(rows, columns, table):
    """None depends on how biclusters are numbered. The last, of the cells inside, ties the labels to the table."""
    rows, columns = np.atleast_2d(rows).astype(int), np.atleast_2d(columns).astype(int)
    centred = np.nan_to_num(table - np.nanmean(table, axis=0))
    contrast = ((rows @ centred) ** 2 * columns).sum().round(9)
    return np.array([rows.sum(), columns.sum(), (rows.T @ columns > 0).sum(), contrast])


def rank_histograms(name, simulations, thinning, seed):
    (n, m), count, exclusive, options = MODELS[name]
    rng, lines, is_normal = np.random.default_rng(seed), (count,) if count else (), "sigma" in options
    template = rng.normal(size=(n, m)) if is_normal else rng.integers(3, size=(n, m))
    if not is_normal:
        template[rng.random((n, m)) < 0.08] = -1

    ranks = []
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""), pm.Model():
        labels = (
            lt.Labels("rows", 2, 3, shape=(*lines, n), exclusive=exclusive),
            lt.Labels("columns", 2, 2, shape=(*lines, m)),
        )
        data = pm.Data("table", template)
        x = (lt.Biclusters if count else lt.Bicluster)("x", *labels, observed=data, **options)
        for rows, columns, table in zip(*pm.draw([*labels, x], simulations, random_seed=rng), strict=True):
            pm.set_data({"table": table})
            step = lt.BiclusterGibbs(starts=2)
            step.setup_chain(rng, 1, DRAWS)
            values = table if is_normal else np.where(table < 0, np.nan, table)
            point, drawn = {"rows": np.zeros_like(rows), "columns": np.zeros_like(columns)}, []
            for _ in range(2 + DRAWS):
                for _ in range(thinning):
                    point, _ = step.step(point)
                drawn.append(statistics(point["rows"], point["columns"], values))
            drawn, true = np.array(drawn[2:]), statistics(rows, columns, values)
            ranks.append((drawn < true).sum(axis=0) + rng.integers((drawn == true).sum(axis=0) + 1))
    return np.array(
        [np.bincount(column * BINS // (DRAWS + 1), minlength=BINS) for column in np.transpose(ranks)]
    )
