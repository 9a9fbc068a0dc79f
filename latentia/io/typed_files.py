"""Files that state the type of each column: Parquet, Feather, SPSS and Stata."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from latentia.io.extras import blaming_the_file, library


class TypedFile(NamedTuple):
    """The values as stored, with the file's missing codes blanked, and the labels of some columns' values."""

    frame: pd.DataFrame
    labels: Mapping[str, Mapping[Any, str]] = {}
    ordinal: frozenset[str] = frozenset()

    def column(self, name: Any, missing: tuple[Any, ...], as_categories: bool) -> pd.Series:
        """Categories in the order of their codes, if each value has a label. A scale with named ends stays numbers."""
        column, labels = self.frame[name], self.labels.get(name, {})
        if missing:
            column = column.mask(column.isin([*missing, *(v for v in labels if labels[v] in missing)]))
            if isinstance(column.dtype, pd.CategoricalDtype):
                column = column.cat.remove_unused_categories()
        if not (as_categories or (labels and column.dropna().isin(list(labels)).all())):
            return column
        column = column.astype("category")
        codes = column.cat.categories.tolist()
        texts = [labels.get(code) or _as_text(code) for code in codes]
        counts = Counter(texts)
        names = [f"{t} ({_as_text(c)})" if counts[t] > 1 else t for c, t in zip(codes, texts, strict=True)]
        column = column.cat.rename_categories(names)
        return column.cat.as_ordered() if name in self.ordinal else column


def read_parquet(path: Path, encoding: str | None) -> TypedFile:
    library("pyarrow", "parquet", path)
    with blaming_the_file("Parquet"):
        frame = pd.read_parquet(path, engine="pyarrow")
    return TypedFile(frame)


def read_feather(path: Path, encoding: str | None) -> TypedFile:
    library("pyarrow", "parquet", path)
    with blaming_the_file("Feather"):
        frame = pd.read_feather(path)
    return TypedFile(frame)


def read_spss(path: Path, encoding: str | None) -> TypedFile:
    return _labelled(library("pyreadstat", "spss", path).read_sav, "SPSS data", path, encoding)


def read_stata(path: Path, encoding: str | None) -> TypedFile:
    return _labelled(library("pyreadstat", "stata", path).read_dta, "Stata data", path, encoding)


def _labelled(read: Any, kind: str, path: Path, encoding: str | None) -> TypedFile:
    with blaming_the_file(kind):
        frame, about = read(path, encoding=encoding, dates_as_pandas_datetime=True)
    # Both programs write a missing text as an empty one.
    frame = frame.replace("", float("nan")).infer_objects()
    ordinal = frozenset(name for name, measure in about.variable_measure.items() if measure == "ordinal")
    return TypedFile(frame, about.variable_value_labels, ordinal)


def _as_text(code: Any) -> str:
    return str(int(code) if isinstance(code, float) and code.is_integer() else code)
