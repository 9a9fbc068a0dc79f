"""Find numbers such as 99 or -9999 that lie far from a column's other values, as marks of no answer do."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from latentia.core.wording import Argument, input_error, some
from latentia.data.cells import MOST_CODES, parse_number
from latentia.data.table import Table

_WIDTHS = range(2, 10)
_NINES = [10**width - less for width in _WIDTHS for less in range(1, 6)]
_REPEATS = [10**width // 9 * digit for width in _WIDTHS for digit in (6, 7, 8)]
_MARKS = np.outer([1, -1], [*_NINES, *_REPEATS, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99]).ravel()
# These are also everyday counts, floors and ceilings, so they are suspect only beside a scale: 1, 2, 3, ...
_PLAIN = np.array([*range(-6, 0), 7, 8, 9, 100, 1000, -100, -1000])
_CODES = np.concatenate([_MARKS, _PLAIN, [-7, -8, -9]])
_FAR = 24  # beside a scale, any value beyond this is suspect; less would take in the tails of counts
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
        size = np.abs(ordered[wide := np.flatnonzero(np.maximum(-least, most) > _FAR)])
        suspect[wide] |= (size <= MOST_CODES).any(axis=1) & ~((size > MOST_CODES) & (size <= _FAR)).any(1)
        for position, line in zip(positions[suspect].tolist(), ordered[suspect], strict=True):
            for code, log_chance in _far_codes(line[~np.isnan(line)]):
                self._chances[code][position] = log_chance

    def check(self, source: Table, measured: np.ndarray, missing: tuple[Any, ...]) -> None:
        """Refuse the codes, unless long tails could well have given them."""
        chances, n_columns = self._chances, len(source.columns)
        if any(_is_telling(by_column, n_columns) for by_column in chances.values()):
            # In a matrix of counts, 99 is far from the rest in a few genes but an everyday value in most that hold it.
            # That does not excuse a column in which it piles up.
            holders = np.zeros(len(chances))
            for _, block in source.blocks(np.flatnonzero(source.numeric), missing):
                holders += [(block == code).any(axis=1).sum() for code in chances]
            chances = {
                code: far
                for (code, far), n in zip(chances.items(), holders, strict=True)
                if n <= 2 * len(far) or min(far.values()) < 2 * np.log(_FALSE_ALARMS / n_columns)
            }
        if not any(_is_telling(by_column, n_columns) for by_column in chances.values()):
            return
        positions = sorted(set().union(*chances.values()))
        codes: list[Any] = [int(code) if code.is_integer() else code for code in sorted(chances)]
        levels = (c.cat.categories for p in positions if (c := source.column(p)).dtype == "category")
        codes += sorted({v for c in levels for v in c if isinstance(v, str) and parse_number(v) in chances})
        labels = source.columns[positions].tolist()
        kinds = ["measurements" if measured[position] else "codes" for position in positions]
        is_uniform = len(set(measured[source.numeric])) == 1 and source.numeric[positions].all()
        raise input_error(
            f"The table has {some(codes, 20)} far from the other values of {some(labels)}, like a code for no "
            "answer. Pass ",
            Argument("missing", [*missing, *codes]),
            ", which holds for every column, or blank those cells. If they are real values, pass ",
            Argument("kind", kinds[0] if is_uniform else dict(zip(labels, kinds, strict=True))),
            ".",
        )


def _is_telling(log_chances: dict[int, float], n_columns: int) -> bool:
    logs = np.sort(list(log_chances.values()))
    choices = np.log(n_columns / np.arange(1, len(logs) + 1))  # any of the columns could have done it
    return bool(np.cumsum(logs + choices).min() < np.log(_FALSE_ALARMS))


def _is_scale(values: np.ndarray) -> bool:
    """Whether these are a few whole numbers in a row, of which one may be unused."""
    return bool(values[-1] - values[0] <= min(len(values), MOST_CODES) and (values % 1 == 0).all())


def _far_codes(cells: np.ndarray) -> Iterator[tuple[float, float]]:
    """Each far code, and the log chance that a tail would put so many cells there and none in the gap."""
    values, counts = np.unique(cells, return_counts=True)
    is_ordinary, size = ~np.isin(values, _CODES), np.abs(values)
    small = np.flatnonzero(is_ordinary & (size <= MOST_CODES))
    is_few = (size > _FAR).sum() <= MOST_CODES / 2 and not ((size > MOST_CODES) & (size <= _FAR)).any()
    if small.size and is_few and _is_scale(values[small[0] : small[-1] + 1]):
        is_ordinary &= size <= MOST_CODES
    if not is_ordinary.any():
        return
    low, high = np.flatnonzero(is_ordinary)[[0, -1]]
    while True:
        is_scale = _is_scale(rest := values[low : high + 1])
        # Counts start at 0, and may skip a value in their tail.
        reach = (2 if rest[0] > 0 else 3) if is_scale else rest[-1] - rest[0]
        if low > 0 and (values[low - 1] > 0 or rest[0] - values[low - 1] < reach):
            low -= 1
        elif high + 1 < len(values) and (values[high + 1] < 0 or values[high + 1] - rest[-1] < reach):
            high += 1
        else:
            break
    if len(rest) < 2 or np.array_equal(values[:low], -rest[::-1]):  # -2, -1, 1, 2 is a scale with no middle
        return
    for side in (slice(0, low), slice(high + 1, None)):
        codes, is_mark = values[side], np.isin(values[side], _MARKS)
        if codes.size and (is_scale or is_mark.any()):
            gap = max(rest[0] - codes[-1], codes[0] - rest[-1], 1)
            # A tail may end anywhere, so a value that is no customary code counts only when it recurs.
            n_cells = (counts[side] - ~np.isin(codes, _CODES)).sum()
            log_chance = n_cells * np.log(len(codes) / (gap + len(codes)))
            if is_scale and is_mark.all():
                log_chance -= np.log(10)  # a scale has no tail, so one such cell is enough
            # A handful of cells say little of a column's range: each had an even chance to fall in the gap.
            log_chance = max(log_chance, np.log(0.5) * (counts[low : high + 1].sum() - 1))
            yield from ((code, log_chance) for code in codes.tolist())
