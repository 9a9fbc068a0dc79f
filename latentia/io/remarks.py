"""Refuse remarks on a table that would pass for data: totals, notes, units, another header, positions.

Rows of remarks stand at the top or the foot, so the rows there are judged by their cells against the rest.
"""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from latentia.core.wording import Argument, input_error, some
from latentia.data.cells import MOST_CODES, tidy
from latentia.data.identifiers import stands_apart
from latentia.io.parsing import Body

_DASHES = re.compile(r"[-:\N{EN DASH}\N{EM DASH}]*")
_EDGE = 10  # the most rows of remarks at either end
_COLUMNS = 12  # columns of numbers to look at: more would cost time, and add little
_CHANCE = 1e-4  # a row is refused if a row of data would be so odd less often than this


def check_remarks(
    body: Body, frame: pd.DataFrame, labels: pd.Series | None, strays: dict[int, Any], kept: Collection[int]
) -> None:
    """Refuse every row of remarks at once. Lines in `kept` are data, whatever they look like.

    `frame` holds numbers and categoricals, and `strays` the words that its columns of numbers had.
    """
    dtypes = frame.dtypes.to_dict()
    words = {p: frame[p].array for p, dtype in dtypes.items() if isinstance(dtype, pd.CategoricalDtype)}
    words = dict(sorted((words | strays).items()))
    numeric = [p for p, dtype in dtypes.items() if dtype.kind in "iuf"]
    numbers = np.array([frame[p].to_numpy(float) for p in numeric[:: len(numeric) // _COLUMNS + 1]])
    numbers = numbers.reshape(-1, len(frame))
    numbers[np.isinf(numbers)] = np.nan
    rows = np.arange(len(frame))

    odd = {*_repeated_headers(body, words, frame.shape[1]), *_odd_words(list(words.values()))}
    sums = _power_sums(numbers)
    for step in (1, -1):
        names = [] if labels is None else [str(name).strip() for name in labels.iloc[::step].iloc[:1000]]
        odd.update(rows[::step][: _n_summaries(numbers[:, ::step], sums, names)].tolist())
    if all(map(_DASHES.fullmatch, body.filled_rows(0, 1)[0].cells)) and frame.iloc[0].isna().all():
        odd.add(0)
    odd.update(_footnotes(frame, labels))
    if not odd:
        return
    filled = (row for row in body.rows() if row.extent)
    found = [row for place, row in enumerate(filled) if place in odd and row.line not in kept]
    if found:
        lines = [line for row in found for line in range(row.line, row.last_line + 1)]
        starts = some([next(filter(None, row.cells))[:30] for row in found], _EDGE)
        subject = f"Line {lines[0]} is" if len(lines) == 1 else f"Lines {', '.join(map(str, lines))} are"
        raise input_error(
            f"{subject} unlike the other rows, as a second header, a total, a summary or a note would be "
            f"(starting {starts}). Pass ",
            Argument("skip_lines", sorted({*lines, *body.source.skipped})),
            " or, if this is data, ",
            Argument("keep_lines", sorted({*lines, *kept})),
            ".",
        )


def check_positions(frame: pd.DataFrame) -> None:
    """Refuse the places of genes or peaks, which read counters write before the counts: chr1, 1200, 1850."""
    front = [column for _, column in frame.iloc[:, :_COLUMNS].items()]
    for place, (chromosome, start, end) in enumerate(zip(front, front[1:], front[2:], strict=False)):
        if len(frame) <= MOST_CODES or start.dtype.kind + end.dtype.kind != "ii":
            continue
        length = end - start
        if length.min() <= 0 or not 10 < length.median() < start.std() / 100:
            continue
        notes = [chromosome, start, end]
        notes += [
            c
            for c in front[place + 3 :]
            if c.dtype == "str" or (c.dtype.kind == "i" and (c - length).isin([0, 1]).all())
        ]
        if chromosome.dtype == "str" and notes[-1].name != frame.columns[-1]:
            raise input_error(
                f"The columns {start.name!r} and {end.name!r} hold the two ends of a stretch, such as a gene's "
                "place, and not values like the rest. Pass ",
                Argument("drop", [note.name for note in notes]),
                ", adding any other annotation, or ",
                Argument("categorical", [start.name, end.name]),
                " to keep them as typed.",
            )


def _repeated_headers(body: Body, words: dict[int, pd.Categorical], width: int) -> list[int]:
    names = [body.layout.names[position] for position in words]
    if len(words) < max(2, width) or any(
        name not in column.categories for name, column in zip(names, words.values(), strict=True)
    ):
        return []
    repeats = np.all([column == name for name, column in zip(names, words.values(), strict=True)], axis=0)
    if repeats.any() and len(set(names)) < len(names):
        raise input_error(
            "The first line repeats its names and recurs as a row, like data. Pass ",
            Argument("header", False),
            ".",
        )
    return np.flatnonzero(repeats).tolist()


def _odd_words(columns: list[pd.Categorical]) -> list[int]:
    """The rows at either end that mostly give answers of their own, in columns where answers recur."""
    if not columns:
        return []
    rows = np.arange(len(columns[0]))
    ends = np.array([rows[:_EDGE], rows[::-1][:_EDGE]])
    n_filled, n_own, chance = np.zeros(ends.shape), np.zeros(ends.shape), np.ones(ends.shape)
    for column in columns:
        counts = np.bincount(column.codes.astype(np.intp) + 1, minlength=2)[1:]
        if 0 < 2 * np.count_nonzero(counts) <= counts.sum():
            codes = column.codes[ends]
            own = (codes >= 0) & (counts[codes] == 1)
            n_filled, n_own = n_filled + (codes >= 0), n_own + own
            # The chance of an answer that no other row gives is about the share of such answers.
            chance[own] *= np.count_nonzero(counts == 1) / counts.sum()
    is_odd = (2 * n_own > n_filled) & (n_own > 1) & (chance < 100 * _CHANCE)
    return ends[is_odd & np.logical_and.accumulate(is_odd | (n_filled == 0), axis=1)].tolist()


def _footnotes(frame: pd.DataFrame, labels: pd.Series | None) -> list[int]:
    """The last rows, if they have only a first cell, with a phrase that is longer than any above it."""
    first, rest = (frame.iloc[:, 0], frame.iloc[-_EDGE:, 1:]) if labels is None else (labels, frame[-_EDGE:])
    if rest.empty or rest.iloc[:, :_COLUMNS].iloc[-1].notna().any():
        return []
    start = len(frame) - int(np.logical_and.accumulate(rest.isna().all(axis=1).to_numpy()[::-1]).sum())
    longest = max((len(tidy(str(cell))) for cell in first.iloc[:start].unique()), default=np.inf)
    cells = {row: tidy(str(first.iloc[row])) for row in range(start, len(frame))}
    return [row for row, cell in cells.items() if " " in cell and len(cell) > longest + 1]


def _power_sums(numbers: np.ndarray) -> np.ndarray:
    """For each line: the count, the sum, the sum of squares, and the count of fractions."""
    seen = ~np.isnan(numbers)
    cells = np.where(seen, numbers, 0)
    squares = np.einsum("ij,ij->i", cells, cells)
    return np.array([seen.sum(axis=1), cells.sum(axis=1), squares, (cells != np.floor(cells)).sum(axis=1)])


def _n_summaries(numbers: np.ndarray, sums: np.ndarray, names: list[str]) -> int:
    """How many of the first rows sum up the others. `numbers` has a column of the table on each line."""
    n_rows = numbers.shape[1]
    most = min(_EDGE, n_rows // 2)
    # Names that are unlike the rest for as many as `most` rows are those of a group.
    n_apart = next(
        (n for n, name in enumerate(names[: most + 1]) if not stands_apart(name, names[most + 1 :])), 0
    )
    for size in range(most, 0, -1):
        ends, rest, is_apart = numbers[:, :size], numbers[:, size:], size <= n_apart
        rest_sums = sums - _power_sums(ends)
        # A row that is named unlike the data goes with a summary beyond it, as Min does with Mean.
        if any(_is_summary(row, rest, rest_sums, is_apart) for row in ends.T[0 if is_apart else -1 :]):
            return size
    if n_apart and len(numbers) and n_rows > 100:  # a read counter's tallies dwarf 99 genes in 100
        tops = np.quantile(np.abs(np.nan_to_num(numbers[:, n_apart:])), 0.99, axis=1, keepdims=True)
        if ((numbers[:, :n_apart] > 2 * tops).mean(axis=0) > 0.5).any():
            return n_apart
    return 0


@np.errstate(all="ignore")
def _is_summary(row: np.ndarray, rest: np.ndarray, sums: np.ndarray, is_apart: bool) -> bool:
    """Whether the row has the others' totals, means, spreads or counts, or fractions among their codes."""
    count, total, squares, n_fractions = sums
    scatter = squares - total**2 / count
    judged = ~np.isnan(row) & (scatter > 1e-12 * squares)
    is_foreign = (n_fractions == 0) & (row % 1 > 0) & (is_apart | (scatter / count < (MOST_CODES / 2) ** 2))
    is_foreign &= (is_foreign.sum() > 1) & (count > MOST_CODES)
    decimals = next((n for n in range(7) if (np.abs(row.round(n) - row)[judged] < 1e-9).all()), 6)
    rounding = 0.51 / 10**decimals
    for statistic in (total, total / count, np.sqrt(scatter / (count - 1)), np.sqrt(scatter / count), count):
        fits = judged & (is_foreign | (np.abs(row - statistic) <= rounding))
        if not fits.any() or fits.sum() < 0.75 * judged.sum():
            continue
        n_alike = (np.abs(rest - row[:, None]) <= rounding).sum(axis=1)
        fits &= 10 * n_alike < count
        is_beyond = is_foreign | (row > np.fmax.reduce(rest, axis=1))
        chance = np.where(is_beyond, 1 / count**2, (n_alike + 1) / count)[fits].prod()
        is_telling = chance < (_CHANCE if not is_apart else 1 if statistic is total else 100 * _CHANCE)
        if is_telling and fits.sum() >= 0.75 * judged.sum():
            return True
    return False
