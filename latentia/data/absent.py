"""Let new rows lack a few of the columns that a fit uses."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from latentia.core.caller import warn_caller
from latentia.core.wording import some
from latentia.data.table import Table, as_table, lacks_labels

MOST_ABSENT = 0.25  # of the columns; a larger share is more often another kind of name than another panel


def with_absent_as_missing(table: Any, needed: pd.Index) -> Any:
    """The table with an empty column for each needed one that it lacks, after a warning that names those.

    An array is left as it is, as it cannot say which of its columns are gone.
    """
    source = as_table(table)
    absent = needed[~needed.isin(source.columns)]
    if absent.empty or lacks_labels(table):
        return table
    lack = f"{len(absent):,} of {len(needed):,}"
    if len(absent) > max(MOST_ABSENT * len(needed), len(needed) > 2):
        raise ValueError(
            f"The table lacks columns that the fit uses: {some(absent)}. These are {lack}, too many to count as "
            "missing. If their names are right, add them as columns of NaN."
        )
    warn_caller(
        f"The table lacks {lack} columns that the fit uses, so they count as missing: {some(absent)}."
    )
    columns = source.columns.append(absent)
    if isinstance(source.values, pd.DataFrame):
        return source.values.reindex(columns=columns)
    gaps = sparse.csc_array(np.full((len(source.rows), len(absent)), np.nan))
    return Table(sparse.hstack([source.values, gaps], format="csc"), source.rows, columns)
