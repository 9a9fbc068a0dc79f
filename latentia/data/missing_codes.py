"""Find numbers such as 99 or -9999 that lie far from a column's other values, as marks of no answer do."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from latentia.data.cells import MOST_CODES
from latentia.data.table import Table

_WIDTHS = range(2, 10)
_NINES = [10**width - less for width in _WIDTHS for less in range(1, 6)]
_REPEATS = [10**width // 9 * digit for width in _WIDTHS for digit in (6, 7, 8)]
_MARKS = np.outer([1, -1], [*_NINES, *_REPEATS, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99]).ravel()
# These are also everyday counts, floors and ceilings, so they are suspect only beside a scale: 1, 2, 3, ...
_PLAIN = np.array([*range(-6, 0), 7, 8, 9, 100, 1000, -100, -1000])
_CODES = np.concatenate([_MARKS, _PLAIN, [-7, -8, -9]])
_FALSE_ALARMS = 0.01  # the share of tables with long tails that may be stopped, at most


class FarCodes:
    """Gathers the suspects of a table, a block of columns at a time."""

    def __init__(self) -> None:
        self._chances: dict[float, dict[int, float]] = defaultdict(dict)

    def add(self, ordered: np.ndarray, positions: np.ndarray) -> None:
        """`ordered` has one sorted column on each line, with its NaNs last."""
        if not ordered.size:
            return
        least, most = ordered[:, 0], np.fmax.reduce(ordered, axis=1)
        suspect = np.isin(least, _CODES[_CODES < 0]) | np.isin(most, _CODES[_CODES > 0])
        for position, line in zip(positions[suspect].tolist(), ordered[suspect], strict=True):
            for code, log_chance in _far_codes(line[~np.isnan(line)]):
                self._chances[code][position] = log_chance

    def found(self, source: Table, missing: tuple[Any, ...]) -> tuple[np.ndarray, list[int]]:
        """The codes and the positions of their columns; none if long tails could well have given them."""
        chances, n_columns = self._chances, len(source.columns)
        if any(_is_telling(by_column, n_columns) for by_column in chances.values()):
            # In a matrix of counts, 99 is far from the rest in a few genes but an everyday value in many more.
            holders = np.zeros(len(chances))
            for _, block in source.blocks(np.flatnonzero(source.numeric), missing):
                holders += [(block == code).any(axis=1).sum() for code in chances]
            chances = {
                c: far for (c, far), n in zip(chances.items(), holders, strict=True) if n <= 4 * len(far)
            }
        if not any(_is_telling(by_column, n_columns) for by_column in chances.values()):
            return np.empty(0), []
        return np.sort(list(chances)), sorted(set().union(*chances.values()))


def _is_telling(log_chances: dict[int, float], n_columns: int) -> bool:
    logs = np.sort(list(log_chances.values()))
    choices = np.log(n_columns / np.arange(1, len(logs) + 1))  # any of the columns could have done it
    return bool(np.cumsum(logs + choices).min() < np.log(_FALSE_ALARMS))


def _far_codes(cells: np.ndarray) -> Iterator[tuple[float, float]]:
    """Each far code, and the log chance that a tail would put so many cells there and none in the gap."""
    values, counts = np.unique(cells, return_counts=True)
    ordinary = np.flatnonzero(~np.isin(values, _CODES))
    if not ordinary.size:
        return
    low, high = ordinary[0], ordinary[-1]
    while True:
        rest = values[low : high + 1]
        is_scale = len(rest) <= MOST_CODES and bool((np.diff(rest) == 1).all())
        reach = 3 if is_scale else rest[-1] - rest[0]
        if low > 0 and (values[low - 1] > 0 or rest[0] - values[low - 1] < reach):
            low -= 1
        elif high + 1 < len(values) and (values[high + 1] < 0 or values[high + 1] - rest[-1] < reach):
            high += 1
        else:
            break
    if len(rest) < 2:
        return
    for side in (slice(0, low), slice(high + 1, None)):
        codes = values[side]
        if codes.size and (is_scale or not np.isin(codes, _PLAIN).all()):
            gap = max(rest[0] - codes[-1], codes[0] - rest[-1], 1)
            log_chance = counts[side].sum() * np.log(len(codes) / (gap + len(codes)))
            if is_scale and np.isin(codes, _MARKS).all():
                log_chance -= np.log(10)  # a scale has no tail, so one such cell is enough
            # A handful of cells say little of a column's range: each had an even chance to fall in the gap.
            log_chance = max(log_chance, np.log(0.5) * (counts[low : high + 1].sum() - 1))
            yield from ((code, log_chance) for code in codes.tolist())
