"""Recognise a column that names the rows instead of describing them."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from .cells import MOST_CODES, looks_numeric

_SUFFIX = r"[ _.-]?(id|no\.?|nr|num|number|#|code|name|symbol)?"
_UNIT = "sample|subject|subj|patient|participant|respondent|person|student|gene|probe|probeset|entrez|barcode"
_RECORD = "case|row|record|resp|response|obs|serial|user|cell|feature|accession|symbol|index|key|uuid|pid"
# A column with one of the first names is an id even if its values recur, as patients do in a table of visits.
_SURE_NAME = re.compile(rf"(.*[ _.-])?id|id[ _.-].*|(?-i:.*[a-z]I[Dd])|({_UNIT}){_SUFFIX}|unnamed: 0", re.I)
_LIKELY_NAME = re.compile(rf"({_RECORD})?{_SUFFIX}", re.I)
_LEADING_ZERO = re.compile(r"^ *0\d+ *$", re.M)
_PLAIN_NUMBERS = re.compile(r"(-?\d+([.,]\d+)?\n?)*+")
_DATE = re.compile(r"\s*(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){1,2})([ T,]+\d\d?:\d\d.*)?\s*")


def is_id_name(label: Hashable) -> bool:
    return isinstance(label, str) and bool(_SURE_NAME.fullmatch(label) or _LIKELY_NAME.fullmatch(label))


def are_names(values: list[Any]) -> bool:
    """Whether these are words, or digits that only make sense as text (007), rather than numbers."""
    texts = list(map(str, values[:1000]))
    lines = "\n".join(texts)
    if _LEADING_ZERO.search(lines):
        return True
    return not _PLAIN_NUMBERS.fullmatch(lines) and 2 * sum(map(looks_numeric, texts)) < len(texts)


def is_identifier(label: Hashable, column: pd.Series) -> bool:
    """Whether this is an id or free text: words that hardly recur, or whole numbers named like an id."""
    found, distinct = pd.factorize(column)
    n_distinct, n_cells = len(distinct), int(np.count_nonzero(found >= 0))
    if column.dtype.kind == "b" or (
        column.dtype.kind == "f" and (np.asarray(distinct, dtype=float) % 1 > 0).any()
    ):
        return False
    many, hardly_recur = n_distinct > MOST_CODES, n_distinct >= 0.9 * n_cells
    if isinstance(label, str) and _SURE_NAME.fullmatch(label):
        return hardly_recur or many
    if is_id_name(label) and hardly_recur and n_cells > 2:
        sample = distinct[:1000].tolist()
        return (
            column.dtype.kind in "iuf" or are_names(sample) or all(str(v).strip().isdigit() for v in sample)
        )
    if column.dtype.kind in "iuf":
        return False
    return ((many and hardly_recur) or n_distinct == len(column) > 5) and are_names(distinct[:1000].tolist())


def is_annotation(column: pd.Series) -> bool:
    """Whether this is a column of many dates, or of comments that a few rows have and no two share."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    found, distinct = pd.factorize(column)
    sample = distinct[:1000].tolist()
    if len(distinct) > MOST_CODES and all(_DATE.fullmatch(str(value)) for value in sample):
        return True
    return len(distinct) == int(np.count_nonzero(found >= 0)) > 5 and are_names(sample)


def starts_with_counter(frame: pd.DataFrame) -> bool:
    """Whether the first column numbers the rows, in any order. In a table of ranks the next one would too."""
    if len(frame) <= MOST_CODES or frame.shape[1] < 2:
        return False
    return _counts_rows(frame.iloc[:, 0]) and not _counts_rows(frame.iloc[:, 1])


def _counts_rows(column: pd.Series) -> bool:
    if column.dtype.kind not in "iu" or column.hasnans:
        return False
    return int(column.max()) - int(column.min()) + 1 == len(column) and column.is_unique
