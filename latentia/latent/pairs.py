"""Each pair of items' two-way table, as seen and as a latent model expects it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import kl_div

from latentia.latent.estimate import LatentEstimate
from latentia.latent.flat_tables import FlatTables
from latentia.latent.pair_counts import pair_counts


def pair_misfit(fit: LatentEstimate, items: np.ndarray) -> pd.DataFrame:
    """For each pair of the items at these ascending positions: Pearson's chi-square, the deviance, and their df.

    A measured item goes by its bins. The model does not fit their margin, which adds to the df. Pairs that have a
    covariance of their own are left out. With groups, those of each group are added up.
    """
    if fit.groups:
        first, *others = (pair_misfit(own, np.unique(fit.groups.sources[items])) for own in fit.by_group)
        return first.assign(
            **{name: sum((own[name] for own in others), first[name]) for name in first.columns[2:]}
        )
    network, levels = fit.network.binned, fit.network.levels[items]
    starts = np.cumsum(levels) - levels
    places = np.flatnonzero(np.isin(np.arange(len(network.levels)), items).repeat(network.levels))
    pearson, deviance = np.empty((2, len(items), len(items)))
    for position, seen in enumerate(_seen_counts(fit, items, places)):
        cuts = starts[position:] - starts[position]
        expected = network.pairs(items[position])[:, places[starts[position] :]] * fit.n_observations + 1e-12
        pearson[position, position:] = np.add.reduceat(((seen - expected) ** 2 / expected).sum(axis=0), cuts)
        deviance[position, position:] = np.add.reduceat(2 * kl_div(seen, expected).sum(axis=0), cuts)
    first, second = np.triu_indices(len(items), 1)
    block = np.arange(len(network.items))
    for members in fit.spec.normal_blocks if fit.covariance != "diagonal" else ():
        block[members] = members[0]
    first, second = np.compress(block[items[first]] != block[items[second]], [first, second], axis=1)
    unfitted = (levels - 1) * fit.data.encoding.is_unbinned[items]
    names = network.items.to_flat_index()[items]
    return pd.DataFrame(
        {
            "first": names[first],
            "second": names[second],
            "pearson": pearson[first, second],
            "deviance": deviance[first, second],
            "df": (levels[first] - 1) * (levels[second] - 1) + unfitted[first] + unfitted[second],
        }
    )


def bivariate_residuals(fit: LatentEstimate) -> pd.DataFrame:
    pairs = pair_misfit(fit, np.arange(len(fit.data.columns)))
    frame = pairs[["first", "second"]].assign(residual=pairs["pearson"] / pairs["df"].clip(lower=1))
    return frame.sort_values("residual", ascending=False, kind="stable", ignore_index=True)


def answered_counts(codes: np.ndarray, weights: np.ndarray, levels: np.ndarray) -> Iterator[np.ndarray]:
    """For each item, its levels x the levels of the items from it on, over the rows that answer both."""
    starts = np.cumsum(levels) - levels
    for strip, counts in pair_counts(codes, weights, levels):
        for item in strip:
            first = starts[item] - starts[strip[0]]
            yield counts[first : first + levels[item], first:]


def _seen_counts(fit: LatentEstimate, items: np.ndarray, places: np.ndarray) -> Iterator[np.ndarray]:
    """Laid out like `answered_counts`, over all respondents."""
    levels, codes, weights = fit.network.levels[items], fit.data.codes, fit.frequencies
    has_gap = (codes[:, items] < 0).any(axis=1)
    complete = answered_counts(codes[np.ix_(~has_gap, items)], weights[~has_gap], levels)
    if not len(rows := np.flatnonzero(has_gap & (weights > 0))):
        yield from complete
        return
    completion = _Completion(fit, rows)
    for item, start, counts in zip(items, np.cumsum(levels) - levels, complete, strict=True):
        yield counts + completion.counts(item)[:, places[start:]]


class _Completion:
    """Rows whose gaps are filled with what the model expects of them, given the rest of the row.

    The rows that answer both items of a pair are no fair sample unless cells are missing completely at random.
    """

    def __init__(self, fit: LatentEstimate, rows: np.ndarray) -> None:
        network, groups = fit.network.binned, fit.network.plan.groups
        self.codes, self.weights, self.levels = fit.data.codes[rows], fit.frequencies[rows], network.levels
        self.design = fit.covariates.design[rows] if fit.covariates else None
        self.engine, self.parameters = network.bind(self.codes, self.design)
        self.log_prob = self.engine.infer(self.parameters).log_prob
        self.flat = FlatTables([network.tables[item].shape for item in network.items])
        self.entries = slice(len(network.flat) - self.flat.size, len(network.flat))
        # Each row of the items' tables among the configurations of all groups, and each entry among all levels.
        ends = np.cumsum([np.prod(network.plan.shape(group.parents)) for group in groups])
        spans = np.split(np.arange(ends[-1]), ends[:-1])
        span_of = {item: span for group, span in zip(groups, spans, strict=True) for item in group.items}
        self.configuration = np.concatenate([span_of[item] for item in sorted(span_of)])
        levels = np.split(np.arange(self.levels.sum()), network.level_starts[1:])
        self.level = np.concatenate([np.tile(own, len(span_of[item])) for item, own in enumerate(levels)])

    def counts(self, item: int) -> np.ndarray:
        """The item's levels x the levels of all items."""
        counts = np.zeros((self.levels[item], self.levels.sum()))
        probabilities = np.exp(self.parameters[self.entries])
        for level in range(self.levels[item]):
            if not len(rows := np.flatnonzero(np.isin(self.codes[:, item], (level, -1)))):
                continue
            codes, weights = self.codes[rows], self.weights[rows]
            codes[:, item] = level
            engine = self.engine.on(codes, weights, None if self.design is None else self.design[rows])
            beliefs = engine.infer(self.parameters, groups=True)
            weights *= np.exp(beliefs.log_prob - self.log_prob[rows])  # the engine holds this array
            answered = engine.expected_counts(self.parameters)[1][self.entries]
            totals = np.concatenate([posterior @ weights for posterior in beliefs.groups])
            unanswered = self.flat.spread((totals[self.configuration] - self.flat.sums(answered)).clip(0))
            counts[level] = np.bincount(self.level, answered + unanswered * probabilities)
        return counts
