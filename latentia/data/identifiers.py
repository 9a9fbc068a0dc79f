"""Recognise a column that names the rows instead of describing them."""

import re
from collections.abc import Hashable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import pdtr

from latentia.data.cells import MOST_CODES, looks_numeric

type Verdict = Literal["id", "doubtful", "ranks"]

_SAYS_ID = re.compile(r"(.*[ _.-])?id|id[ _.-].*|(?-i:.*[a-z]I[Dd])", re.I)
_SAYS_UNIT = re.compile(
    r"(subject|patient|participant|respondent|person|student|sample|case)|.*(\b|_)(no|nr|num|number)\.?", re.I
)
_YEARS = range(1800, 2200)
_LEADING_ZERO = re.compile(r"^ *0\d+ *$", re.M)
_PLAIN_NUMBERS = re.compile(r"(-?\d+([.,]\d+)?\n?)*+")
_DATE = re.compile(r"\s*(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){1,2})([ T,]+\d\d?:\d\d.*)?\s*")


def says_id(label: Hashable) -> bool:
    """Whether the label has the word "id". That settles only what the cells leave open."""
    return isinstance(label, str) and bool(_SAYS_ID.fullmatch(label))


def may_say_id(label: Hashable) -> bool:
    """Whether the label would suit an id, as "subject" does, though a measurement may have it too."""
    return says_id(label) or bool(_SAYS_UNIT.fullmatch(str(label)))


def are_names(values: list[Any]) -> bool:
    """Whether these are words, or digits that only make sense as text (007), rather than numbers."""
    texts = list(map(str, values[:1000]))
    lines = "\n".join(texts)
    if _LEADING_ZERO.search(lines):
        return True
    return not _PLAIN_NUMBERS.fullmatch(lines) and 2 * sum(map(looks_numeric, texts)) < len(texts)


def stands_apart(name: str, others: list[str]) -> bool:
    """Whether a name is built unlike all the others: it lacks their digits, or opens with other signs."""
    if not re.search(r"\d", name) and all(re.search(r"\d", other) for other in others):
        return True
    opening = _opening(name)
    return not looks_numeric(name) and all(_opening(other) != opening for other in others)


def _opening(name: str) -> list[str]:
    return ["a" if sign.islower() else "A" if sign.isalnum() else sign for sign in name[:2]]


def is_identifier(label: Hashable, column: pd.Series) -> bool:
    """Whether this is an id or free text: words that hardly recur, or whole numbers that say they are ids."""
    found, distinct = pd.factorize(column)
    n_distinct, n_cells = len(distinct), int(np.count_nonzero(found >= 0))
    if column.dtype.kind == "b" or (
        column.dtype.kind == "f" and (np.asarray(distinct, dtype=float) % 1 > 0).any()
    ):
        return False
    many, hardly_recur = n_distinct > MOST_CODES, n_distinct >= 0.9 * n_cells
    if says_id(label):
        return hardly_recur or many
    # Ids are dealt out, to as many rows each or to neighbouring rows. Codes and measurements fall anyhow.
    found, unit = found[found >= 0], _SAYS_UNIT.fullmatch(str(label))
    dealt = many and (np.ptp(np.bincount(found)) == 0 or bool((np.diff(found) >= 0).all()))
    if column.dtype.kind in "iuf":
        if not (unit and dealt):
            return False
        least, most = distinct.min(), distinct.max()
        return not unit[1] or most - least < 2 * n_distinct or len(f"{least:.0f}") == len(f"{most:.0f}")
    if not are_names(sample := distinct[:1000].tolist()):
        return False
    is_likely = bool(unit) or (dealt and 5 * n_distinct >= n_cells)  # p1, p1, p2, p2, ... are visits
    numbered = is_likely and len({str(name).rstrip("0123456789") for name in sample}) == 1
    return (many and (hardly_recur or numbered)) or n_distinct == len(column) > 5


def is_annotation(column: pd.Series) -> bool:
    """Whether this is a column of many dates, or of comments that a few rows have and no two share."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    found, distinct = pd.factorize(column)
    sample = distinct[:1000].tolist()
    if len(distinct) > MOST_CODES and all(_DATE.fullmatch(str(value)) for value in sample):
        return True
    return len(distinct) == int(np.count_nonzero(found >= 0)) > 5 and are_names(sample)


def may_be_serial(block: np.ndarray) -> np.ndarray:
    """For each line of a block, whether it has whole numbers only, and they hardly recur or never fall."""
    ordered = np.sort(block, axis=1)
    n_ties = (ordered[:, 1:] == ordered[:, :-1]).sum(axis=1)
    hardly_recur = 10 * n_ties <= (~np.isnan(block)).sum(axis=1)
    return ~(ordered > np.floor(ordered)).any(axis=1) & (hardly_recur | (ordered == block).all(axis=1))


def serial_numbers(columns: Mapping[int, np.ndarray], n_columns: int) -> dict[int, Verdict]:
    """Those of a table's columns, by position, whose numbers were or may have been dealt out to its rows."""
    verdicts = {p: verdict for p, values in columns.items() if (verdict := _verdict(values, n_columns))}
    if len(verdicts) > max(1, n_columns / 2):  # then this is what the table's measurements are like
        return {}
    ranks = [p for p, verdict in verdicts.items() if verdict == "ranks"]
    if len(ranks) == 1 and np.nanmin(columns[ranks[0]]) == 0:  # ranks start at 1, so these are shuffled rows
        verdicts[ranks[0]] = "id"
    return {p: verdict for p, verdict in verdicts.items() if p not in ranks or [p] == ranks}


def _verdict(values: np.ndarray, n_columns: int) -> Verdict | None:
    values = values[np.isfinite(values)]
    if len(np.unique(values)) <= MOST_CODES or not may_be_serial(values[None])[0]:
        return None
    steps, ordered = np.diff(values), np.sort(values)
    least, most, n_ties = ordered[0], ordered[-1], np.count_nonzero(ordered[1:] == ordered[:-1])
    if 10 * n_ties > len(values):  # 1, 1, 2, 2, 2, 3, ... may be the patients in a table of visits
        return "doubtful" if least in (0, 1) and steps.max() == 1 and 5 * most >= len(values) else None
    is_sorted = (steps > 0).all() or (steps < 0).all()
    is_long = least >= 1e8 and len(f"{least:.0f}") == len(f"{most:.0f}")
    if is_long and most < 1.01 * least:
        return "id"
    # Measurements that lie this close together would tie, as birthdays do. Ids are kept from it.
    stretches = np.array_split(ordered, max(1, len(ordered) // 50))
    expected = sum(len(part) * (len(part) - 1) / 2 / (part[-1] - part[0] + 1) for part in stretches)
    chance = n_columns * pdtr(n_ties, expected)
    is_run = not n_ties and most - least + 1 == len(values)
    if is_run and not is_sorted and least in (0, 1):
        return "ranks"
    if is_run or chance < (1e-2 if is_sorted else 1e-4):
        return "doubtful" if least in _YEARS and most in _YEARS else "id"
    # Ids rise, by small steps or evenly over their range. The bound is Kolmogorov's, at 1 in 100.
    unevenness = np.abs((ordered - least) / (most - least) - np.linspace(0, 1, len(values))).max()
    is_measured = np.median(np.abs(steps)) > 10 and (steps[0] < 0 or len(values) * unevenness**2 > 2.65)
    return "doubtful" if (is_sorted and not is_measured) or is_long or chance < 1e-2 else None
