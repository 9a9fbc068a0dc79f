"""What the bicluster kernels ask of a table, whatever its likelihood.

`sums` holds each column's sufficient statistics over a bicluster's rows. A column's log ratio compares its
likelihood in the bicluster with that out of it. A cell's gain is what its joining adds to that log ratio, given the
other cells; `member` says whether `sums` counts it already. Each likelihood supplies:

tally_cell(cells, sums, row, column, sign)
    Add a cell to `sums`, or take it away.
column_log_ratio(cells, sums, column)
prepare_column(cells, sums, column, gains)
    Fill `gains` for the two calls below.
cell_gain(cells, gains, row, column, member)
add_outsider_gains(cells, gains, column, out)
    Add the gain of every cell in a column as if none were a member, in single precision.
"""

import numpy as np

from latentia.bicluster.kernels import shared_background as level_cells
from latentia.bicluster.likelihoods import normal as normal_cells
from latentia.bicluster.likelihoods.levels import LevelCells
from latentia.bicluster.likelihoods.normal import NormalCells
from latentia.core.compile import by_first_argument, inline_kernel, lean_kernel
from latentia.core.vector_math import exp, log

Cells = LevelCells | NormalCells
_LIKELIHOODS = {LevelCells: level_cells, NormalCells: normal_cells}

tally_cell, column_log_ratio, prepare_column, cell_gain, add_outsider_gains = (
    by_first_argument({kind: getattr(module, name) for kind, module in _LIKELIHOODS.items()})
    for name in ("tally_cell", "column_log_ratio", "prepare_column", "cell_gain", "add_outsider_gains")
)


def empty_sums(cells: Cells) -> np.ndarray:
    if isinstance(cells, NormalCells):
        return np.zeros((cells.values.shape[1], 3))
    n_columns, levels = cells.level_start.shape
    return np.zeros((n_columns, levels + 1), dtype=np.int64)


def hide(cells: Cells, hidden: np.ndarray) -> Cells:
    """Mark more cells as missing. The background must be a known one, which their going does not change."""
    missing = np.nan if isinstance(cells, NormalCells) else cells.level_start.shape[1]
    values, by_column = np.where(hidden, missing, cells[0]), np.where(hidden.T, missing, cells[1])
    return type(cells)(np.ascontiguousarray(values), np.ascontiguousarray(by_column), *cells[2:])


@lean_kernel
def tally(cells: Cells, sums: np.ndarray, row: int, sign: int) -> None:
    for column in range(len(sums)):
        tally_cell(cells, sums, row, column, sign)


@lean_kernel
def column_log_ratios(cells: Cells, sums: np.ndarray, out: np.ndarray) -> None:
    for column in range(len(sums)):
        out[column] = column_log_ratio(cells, sums, column)


@lean_kernel
def prepare_gains(cells: Cells, sums: np.ndarray, selected: np.ndarray, gains: np.ndarray) -> None:
    for column in selected:
        prepare_column(cells, sums, column, gains)


@inline_kernel
def row_gain(cells: Cells, gains: np.ndarray, selected: np.ndarray, row: int, member: int) -> float:
    total = 0.0
    for column in selected:
        total += cell_gain(cells, gains, row, column, member)
    return total


@lean_kernel
def prepare_summed_out(
    cells: Cells, sums: np.ndarray, log_odds: np.ndarray, gains: np.ndarray, chances: np.ndarray
) -> None:
    """Fill `gains` for every column, and each column's chance of being in, given its prior `log_odds`."""
    for column in range(len(sums)):
        prepare_column(cells, sums, column, gains)
        chances[column] = -column_log_ratio(cells, sums, column) - log_odds[column]
    for column in range(len(sums)):
        chances[column] = 1.0 / (1.0 + exp(min(chances[column], 700.0)))


@lean_kernel
def summed_out_row_gain(
    cells: Cells, gains: np.ndarray, chances: np.ndarray, row: int, member: int, scratch: np.ndarray
) -> float:
    """A row's gain when each column is in the bicluster only with its chance."""
    sign, total = 1.0 - 2.0 * member, 0.0
    for column in range(len(chances)):
        scratch[column] = sign * cell_gain(cells, gains, row, column, member)
    for column in range(len(chances)):
        total += log(1.0 - chances[column] + chances[column] * exp(min(scratch[column], 700.0)))
    return sign * total
