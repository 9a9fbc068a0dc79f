"""What comes with the rows of a table: weights and covariates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from latentia.core.limits import MAX_LEVELS
from latentia.core.wording import Argument, input_error, some
from latentia.data.cells import StrayCell, as_numbers
from latentia.data.identifiers import is_identifier
from latentia.data.table import as_missing, named_columns

INTERCEPT = "intercept"


def take_out(
    table: Any, weights: Any, sampling_weights: Any, covariates: Any, missing: Any = None
) -> tuple[Any, Any, Any, Any]:
    """Move the weights and covariates out of the table, whether they are given by name or as its columns."""
    if weights is not None and sampling_weights is not None:
        raise input_error(
            "Give ",
            Argument("weights"),
            ", if a row stands for several respondents, or ",
            Argument("sampling_weights"),
            ", if each row is one respondent; not both.",
        )
    if _is_name(table, weights):
        weights = _columns(table, [weights], "weights")[weights]
    if _is_name(table, sampling_weights):
        sampling_weights = _columns(table, [sampling_weights], "sampling_weights")[sampling_weights]
    if _is_name(table, covariates):
        covariates = [covariates]
    if _are_names(table, covariates):
        covariates = _columns(table, list(covariates), "covariates")
    predictors = _copies(table, covariates)
    if predictors:
        check_not_coded_missing(table[predictors], as_missing(missing))
    names = _copies(table, weights) + _copies(table, sampling_weights) + predictors
    return table.drop(columns=names) if names else table, weights, sampling_weights, covariates


def take_columns(table: Any, values: Any, argument: str) -> tuple[Any, list[Any]]:
    """The values, looked up if they are a column's name, and the table's columns that hold them."""
    if _is_name(table, values):
        values = _columns(table, [values], argument)[values]
    return values, _copies(table, values)


def check_not_coded_missing(covariates: pd.DataFrame, missing: tuple[Any, ...]) -> None:
    for name, column in covariates.items():
        if (coded := column.isin(missing)).any():
            raise ValueError(
                f"The covariate {name!r} holds {some(column[coded].unique())}, which marks a missing cell, "
                f"in rows {some(column.index[coded])}. Fill it in, or leave those rows out. If it is a real "
                "value there, give the covariates apart from the table."
            )


def _is_name(table: Any, value: Any) -> bool:
    return isinstance(value, str) or (isinstance(table, pd.DataFrame) and pd.api.types.is_integer(value))


def _are_names(table: Any, values: Any) -> bool:
    table = named_columns(table)
    if not len(table) or not isinstance(values, list | tuple | pd.Index):
        return False
    if not all(isinstance(value, str) for value in values):  # numbers, if one for each row, are values
        return len(values) != len(table) and all(_is_name(table, v) and v in table.columns for v in values)
    return len(set(values)) == len(values)


def _copies(table: Any, values: Any) -> list[Any]:
    """The table's columns that `values` repeats, by name and content."""
    if not isinstance(table, pd.DataFrame) or not isinstance(values, pd.Series | pd.DataFrame):
        return []
    columns = values.items() if isinstance(values, pd.DataFrame) else [(values.name, values)]
    return [name for name, column in columns if name in table.columns and column.equals(table[name])]


def _columns(table: Any, names: list[str], argument: str) -> pd.DataFrame:
    known = named_columns(table)
    if absent := [name for name in names if name not in known.columns]:
        where = "the table" if known is table or not len(known) else "the AnnData's obs"
        raise input_error(Argument(argument), f" names columns that {where} lacks: {some(absent)}.")
    return known[names]


def by_row(values: Any, rows: pd.Index, argument: str) -> pd.DataFrame:
    """Values in the order of `rows`: by label where they have labels, and otherwise by position."""
    labelled = isinstance(values, pd.Series | pd.DataFrame)
    if np.ndim(values) not in (1, 2):
        raise ValueError(f"{argument} must have one entry for each row of the table; got {values!r}.")
    frame = pd.DataFrame(values)
    if labelled and not frame.index.equals(rows):
        if frame.index.is_unique and rows.isin(frame.index).all():
            return frame.loc[rows]
        raise ValueError(
            f"The row labels of {argument} do not match the table's. Give it the table's index, or pass an "
            "array to match the rows by position."
        )
    if len(frame) != len(rows):
        raise ValueError(f"{argument} has {len(frame):,} rows, but the table has {len(rows):,}.")
    return frame.set_axis(rows)


@dataclass(frozen=True, eq=False)
class Covariates:
    """The regressors of the root's multinomial logit.

    Attributes
    ----------
    categories : tuple
        For each column, its categories, of which the first is the reference; None for a numeric column.
    design : ndarray
        Rows x terms, in the user's units, beginning with a column of ones. A row with no answer holds zeros.
    """

    columns: pd.Index
    categories: tuple[tuple[Any, ...] | None, ...]
    design: np.ndarray

    @property
    def terms(self) -> list[str]:
        names = [INTERCEPT]
        for column, values in zip(self.columns, self.categories, strict=True):
            names += [str(column)] if values is None else [f"{column}[{value}]" for value in values[1:]]
        return names

    def within(self, table: Any) -> pd.DataFrame:
        """The covariates of new rows that bring them along."""
        if not self.columns.isin((known := named_columns(table)).columns).all():
            raise ValueError(f"The fit uses the covariates {some(self.columns)}: pass covariates=.")
        return known[self.columns]

    def apply(self, covariates: Any, rows: pd.Index, answered: np.ndarray | None = None) -> np.ndarray:
        """The design for new rows. Columns are matched by label, or by position if they have none."""
        frame = by_row(covariates, rows, "covariates").infer_objects()
        unnamed = not isinstance(covariates, pd.DataFrame) and getattr(covariates, "name", None) is None
        if unnamed and frame.shape[1] == len(self.columns):
            frame = frame.set_axis(self.columns, axis=1)
        if absent := [column for column in self.columns if column not in frame.columns]:
            raise ValueError(f"covariates lacks columns that the fit uses: {some(absent)}.")
        return _design(frame[self.columns], self.categories, answered)


def encode_covariates(
    covariates: Any, rows: pd.Index, answered: np.ndarray | None = None
) -> Covariates | None:
    """Take numbers as they are, and give strings, booleans and categoricals one term per further category."""
    if covariates is None:
        return None
    frame = by_row(covariates, rows, "covariates").infer_objects()
    if not frame.columns.is_unique:
        raise ValueError(f"covariates repeats the columns {some(frame.columns[frame.columns.duplicated()])}.")
    respondents = frame if answered is None else frame[answered].infer_objects()
    categories = tuple(categories_of(name, column) for name, column in respondents.items())
    return Covariates(frame.columns, categories, _design(frame, categories, answered)) if categories else None


def categories_of(name: Any, column: pd.Series, role: str = "covariate") -> tuple[Any, ...] | None:
    """The values that occur, in order; None for a column of numbers."""
    if column.dtype.kind in "iuf":
        return None
    if column.dtype.kind in "mM":
        raise ValueError(f"The {role} {name!r} holds dates or times. Turn them into numbers or categories.")
    values = tuple(pd.Categorical(column).remove_unused_categories().categories.tolist())
    if isinstance(column.dtype, pd.CategoricalDtype):
        return values
    try:
        as_numbers(column)
    except StrayCell as cell:
        raise ValueError(
            f"The {role} {name!r} has {cell.text!r} in row {some(column.index[[cell.row]])}, where a "
            "number should be. Correct the cell or, if these are categories, make the column a categorical."
        ) from None
    if len(values) > MAX_LEVELS or is_identifier(None, column):
        raise ValueError(
            f"The {role} {name!r} has {len(values):,} different texts, and each would get a term of its "
            "own. Leave it out, turn it into numbers, or merge its rare values."
        )
    return values


def _design(
    frame: pd.DataFrame, categories: tuple[tuple[Any, ...] | None, ...], answered: np.ndarray | None = None
) -> np.ndarray:
    if answered is not None and not answered.all():
        known = _design(frame[answered].infer_objects(), categories)
        design = np.zeros((len(frame), known.shape[1]))
        design[answered] = known
        return design
    terms = [np.ones(len(frame))]
    for (name, column), values in zip(frame.items(), categories, strict=True):
        if (unusable := column.isna() | column.isin([np.inf, -np.inf])).any():
            raise ValueError(
                f"The covariate {name!r} is missing or infinite in {unusable.sum():,} rows: "
                f"{some(frame.index[unusable])}. Fill it in, or leave those rows out of the table."
            )
        if values is None:
            if column.dtype.kind not in "biuf":
                raise ValueError(f"The covariate {name!r} held numbers in the fit, but does not here.")
            terms.append(column.to_numpy(float))
            continue
        codes = pd.Index(values).get_indexer(column)
        if (codes < 0).any():
            unseen = column[codes < 0].unique().tolist()
            raise ValueError(f"The covariate {name!r} has categories that the fit never saw: {some(unseen)}.")
        terms += [codes == code for code in range(1, len(values))]
    return np.column_stack(terms)
