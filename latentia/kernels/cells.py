"""The five things that the bicluster kernels ask of a table, whatever its likelihood.

`sums` holds each column's sufficient statistics over the bicluster's rows. A column's log ratio compares its
likelihood in the bicluster with that out of it; a row's gain is what its joining adds to the selected columns'
log ratios.

tally(cells, sums, row, sign)
    Add a row to `sums`, or take it away.
column_log_ratios(cells, sums, out)
    Every column's log ratio.
prepare_gains(cells, sums, selected, log_odds, gains)
    Fill `gains` for the two calls below. Given each column's `log_odds`, the column labels are summed out.
row_gain(cells, gains, selected, row, member)
    One row's gain, given the other rows.
add_outsider_gains(cells, gains, selected, out)
    Add every row's gain as if none were a member, in single precision.
"""

import numpy as np

from . import level_cells
from .compile import by_first_argument
from .level_tables import LevelCells

Cells = LevelCells
_LIKELIHOODS = {LevelCells: level_cells}

tally, column_log_ratios, prepare_gains, row_gain, add_outsider_gains = (
    by_first_argument({kind: getattr(module, name) for kind, module in _LIKELIHOODS.items()})
    for name in ("tally", "column_log_ratios", "prepare_gains", "row_gain", "add_outsider_gains")
)


def empty_sums(cells: Cells) -> np.ndarray:
    n_columns, levels = cells.level_start.shape
    return np.zeros((n_columns, levels + 1), dtype=np.int64)
