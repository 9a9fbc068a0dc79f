"""Link biclusters whose rows move in opposite directions on the same columns."""

from typing import Any

import numpy as np
import pandas as pd

from latentia.bicluster.correlated.columns import Moments
from latentia.bicluster.markers import moments_of
from latentia.bicluster.values import Fit, Values, holds_words


def modules(self: Fit, table: Any = None) -> pd.DataFrame:
    """The biclusters' rows as modules with signs: two biclusters that mirror each other are one module.

    Shifts are measured from the rows that are in neither. Two biclusters mirror each other if each one's shift, with
    its sign turned, is nearer to the other's than to no shift. The rows in neither must be the majority, since they
    say what "no shift" is. So two classes that divide a table between them are never linked.

    Parameters
    ----------
    table : table, optional
        As for `markers`.

    Returns
    -------
    DataFrame
        For each row that is in a bicluster, its `module`, `bicluster` and `sign`. A module has the number of its first
        bicluster. In a pair, the side that is higher on average has the sign 1 and the other -1; a lone one has 1.
    """
    module, sign = np.arange(len(self)), np.ones(len(self), dtype=int)
    for up, down in mirrored_pairs(self, table):
        module[[up, down]], sign[down] = min(up, down), -1
    labels = self.labels[lambda own: own >= 0]
    return pd.DataFrame({"module": module[labels], "bicluster": labels, "sign": sign[labels]}, labels.index)


def mirrored_pairs(fit: Fit, table: Any = None) -> list[tuple[int, int]]:
    """The higher and the lower bicluster of each pair. A bicluster has one mirror image at most: the likest."""
    labels, columns = fit.labels.to_numpy(), fit.columns_ & ~holds_words(fit.data.encoding)
    members = labels == np.arange(len(fit))[:, None]
    sizes = members.sum(axis=1)
    possible = (
        (2 * (sizes + sizes[:, None]) < len(labels)) & (columns @ columns.T) & (np.outer(sizes, sizes) > 0)
    )
    if not len(candidates := np.argwhere(np.triu(possible, 1)).tolist()):
        return []
    sums = np.array(
        moments_of(Values.of(fit, table).blocks(), np.vstack([members, np.ones_like(members[:1])]))
    )
    ranked = []
    for a, b in candidates:
        own = sums[:, [a, b, -1]][:, :, columns[a] | columns[b]]
        own[:, 2] -= own[:, 0] + own[:, 1]
        first, second = _shifts(Moments._make(own))
        if (agreement := -first @ second) > (longer := max(first @ first, second @ second)) / 2:
            ranked.append((agreement / longer, (a, b) if first.sum() >= second.sum() else (b, a)))
    pairs, taken = [], set[int]()
    for _, pair in sorted(ranked, reverse=True):
        if taken.isdisjoint(pair):
            pairs.append(pair)
            taken.update(pair)
    return sorted(pairs, key=min)


def _shifts(moments: Moments) -> np.ndarray:
    """Of two sets of rows from a third, in units of each column's spread within the three."""
    spread = np.sqrt(moments.scatter.sum(axis=0) / (moments.cells.sum(axis=0) - 3).clip(1))
    usable = (moments.cells > 0).all(axis=0)
    gaps = (moments.mean[:2] - moments.mean[2])[:, usable]
    # The floor serves a column with no noise at all.
    return gaps / np.maximum(spread[usable], 1e-3 * np.abs(gaps).max(axis=0, initial=0) + 1e-300)


def note_on_mirrors(fit: Fit) -> tuple[str, ...]:
    if not (pairs := mirrored_pairs(fit)):
        return ()
    listed = ", ".join(f"{min(pair)} and {max(pair)}" for pair in pairs)
    return (
        f"These biclusters mirror each other, and modules() links them with a sign for each row: {listed}.",
    )
