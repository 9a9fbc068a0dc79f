"""How each bicluster's rows differ from the others, column by column."""

from collections.abc import Iterable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from latentia.bicluster.correlated.columns import Moments
from latentia.bicluster.values import Fit, Values, holds_words
from latentia.core.checks import check_flag


class Contrast(NamedTuple):
    """Biclusters x columns: the members' mean less the others', its interval, and the correlation with membership."""

    effect: np.ndarray
    low: np.ndarray
    high: np.ndarray
    correlation: np.ndarray


def markers(self: Fit, table: Any = None, *, level: float = 0.95, all_columns: bool = False) -> pd.DataFrame:
    """Each bicluster's columns, strongest first, with how far its rows lie from all the other rows.

    The groups were chosen to differ in this very table, so the effects are optimistic and the intervals too narrow.

    Parameters
    ----------
    table : table, optional
        The one that was fitted. Only a result that was saved without its measurements needs it.
    level : float
        Of the intervals: Welch's for means, and Agresti and Caffo's for shares.
    all_columns : bool
        Whether to list every column for every bicluster, and not only its own.

    Returns
    -------
    DataFrame
        `bicluster`, `column`, the `probability` that it belongs, `effect`, `low`, `high` and `direction`, which is
        "up", "down" or "none". The effect is a difference of means in the table's units: for raw counts, those of
        `normalize_counts`, and less what any covariates explain. For a column of categories it is the rise in the
        share of one, which `category` names. Columns are ranked by the size of their correlation with membership.

    Examples
    --------
    >>> import latentia as lt
    >>> planted = lt.datasets.planted_biclusters((200, 40), [(40, 12)], likelihood="normal", random_seed=1)
    >>> lt.fit_biclusters(planted.table, random_seed=1).markers().columns.tolist()
    ['bicluster', 'column', 'probability', 'effect', 'low', 'high', 'direction']
    """
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level!r}.")
    contrast, codes = contrasts(self, Values.of(self, table), level)
    bicluster, column = np.nonzero(self.columns_ | check_flag("all_columns", all_columns))
    order = np.lexsort([-np.abs(contrast.correlation[bicluster, column]), bicluster])
    places = bicluster[order], column[order]
    effect = contrast.effect[places]
    frame = pd.DataFrame(
        {
            "bicluster": places[0],
            "column": self.data.columns.to_flat_index()[places[1]],
            "probability": self.column_membership.to_numpy().T[places],
            "effect": effect,
            "low": contrast.low[places],
            "high": contrast.high[places],
            "direction": np.select([effect > 0, effect < 0], ["up", "down"], "none"),
        }
    )
    if holds_words(self.data.encoding).any():
        categories, pairs = self.data.encoding.categories, zip(places[1], codes[places], strict=True)
        frame["category"] = [None if code < 0 else categories[own][code] for own, code in pairs]
    return frame


def contrasts(fit: Fit, values: Values, level: float = 0.95) -> tuple[Contrast, np.ndarray]:
    """With the code of the category whose share is compared, or -1 for a column of numbers."""
    members, encoding = fit.rows_, fit.data.encoding
    contrast = _of_means(*_sides(values.blocks(), members), level)
    codes, words = np.full(contrast.effect.shape, -1), np.flatnonzero(holds_words(encoding))
    cells = np.where(values.used[:, None], fit.data.codes[:, words], -1)
    for code in range(encoding.n_levels[words].max(initial=0)):
        block = np.where(cells < 0, np.nan, cells == code)
        shares = _of_shares(*_sides([(slice(None), block)], members, centre=False), level)
        better = (shares.effect > contrast.effect[:, words]) | (code == 0)
        for whole, part in zip((*contrast, codes), (*shares, np.array(code)), strict=True):
            whole[:, words] = np.where(better, part, whole[:, words])
    return contrast, codes


def moments_of(blocks: Iterable[tuple[slice, np.ndarray]], sets: np.ndarray, centre: bool = True) -> Moments:
    """Of sets x rows booleans. Sums are about each column's first value, so that a large offset costs no digits."""
    sums, origin = 0.0, np.array(np.nan if centre else 0.0)
    for rows, block in blocks:
        seen, weights = ~np.isnan(block), sets[:, rows].astype(float)
        origin = np.where(np.isnan(origin), block[seen.argmax(axis=0), np.arange(block.shape[1])], origin)
        cells = np.where(seen, block - origin, 0)
        sums = sums + np.array([weights @ part for part in (seen, cells, cells**2)])
    return Moments._make(np.asarray(sums))


def _sides(
    blocks: Iterable[tuple[slice, np.ndarray]], members: np.ndarray, centre: bool = True
) -> tuple[Moments, Moments]:
    inside, outside = np.split(
        np.array(moments_of(blocks, np.vstack([members, ~members]), centre)), 2, axis=1
    )
    return Moments._make(inside), Moments._make(outside)


@np.errstate(divide="ignore", invalid="ignore")
def _of_means(inside: Moments, outside: Moments, level: float) -> Contrast:
    effect = inside.total / inside.cells - outside.total / outside.cells
    a, b = (side.scatter / (side.cells * (side.cells - 1)) for side in (inside, outside))
    freedom = (a + b) ** 2 / (a**2 / (inside.cells - 1) + b**2 / (outside.cells - 1))
    reach = np.where(a + b == 0, 0, stdtrit(freedom, (1 + level) / 2) * np.sqrt(a + b))
    within = (inside.scatter + outside.scatter) * (1 / inside.cells + 1 / outside.cells)
    return Contrast(
        effect, effect - reach, effect + reach, np.nan_to_num(effect / np.sqrt(effect**2 + within))
    )


def _of_shares(inside: Moments, outside: Moments, level: float) -> Contrast:
    """Agresti and Caffo (2000) add a success and a failure to each side, so a share of 0 or 1 is not certain."""
    p, q = ((side.total + 1) / (side.cells + 2) for side in (inside, outside))
    reach = ndtri((1 + level) / 2) * np.sqrt(
        p * (1 - p) / (inside.cells + 2) + q * (1 - q) / (outside.cells + 2)
    )
    low, high = np.clip([p - q - reach, p - q + reach], -1, 1)
    return _of_means(inside, outside, level)._replace(low=low, high=high)
