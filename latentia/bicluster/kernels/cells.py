"""What the bicluster kernels ask of a table, whatever its likelihood.

`sums` holds each column's sufficient statistics over a bicluster's rows. A column's log ratio compares its
likelihood in the bicluster with that out of it. A cell's gain is what its joining adds to that log ratio, given the
other cells; `member` says whether `sums` counts it already.
"""

from typing import Any, Protocol

import numpy as np

from latentia.core.compile import inline_kernel, lean_kernel, method_kernel
from latentia.core.vector_math import exp, log

LARGEST_GAIN = 170.0  # far beyond any cell's, and four such factors stay within a float's range


class Cells(Protocol):
    """A NamedTuple of arrays. All its methods but `empty_sums` are compiled into the kernels that call them."""

    @property
    def values(self) -> np.ndarray: ...

    @property
    def by_column(self) -> np.ndarray:
        """The values transposed, for loops down a column."""

    @property
    def missing(self) -> Any:
        """What `values` holds for a missing cell."""

    def empty_sums(self) -> np.ndarray: ...

    def tally_cell(self, sums: np.ndarray, row: int, column: int, sign: int) -> None:
        """Add a cell to `sums`, or take it away."""

    def column_log_ratio(self, sums: np.ndarray, column: int) -> float: ...

    def prepare_column(self, sums: np.ndarray, column: int, gains: np.ndarray) -> None:
        """Fill `gains` for the two methods below."""

    def cell_gain(self, gains: np.ndarray, row: int, column: int, member: int) -> float: ...

    def add_outsider_gains(self, gains: np.ndarray, column: int, out: np.ndarray) -> None:
        """Add the gain of every cell in a column as if none were a member, in single precision."""


tally_cell, column_log_ratio, prepare_column, cell_gain, add_outsider_gains = map(
    method_kernel, ["tally_cell", "column_log_ratio", "prepare_column", "cell_gain", "add_outsider_gains"]
)


def hide(cells: Any, hidden: np.ndarray) -> Cells:
    """Mark more cells as missing. The background must be a known one, which their going does not change."""
    return cells._replace(
        values=np.ascontiguousarray(np.where(hidden, cells.missing, cells.values)),
        by_column=np.ascontiguousarray(np.where(hidden.T, cells.missing, cells.by_column)),
    )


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
        gain = max(min(scratch[column], LARGEST_GAIN), -LARGEST_GAIN)
        scratch[column] = 1.0 - chances[column] + chances[column] * exp(gain)
    quarter = len(chances) // 4  # one log serves four columns
    first, second, third, fourth = scratch, scratch[quarter:], scratch[2 * quarter :], scratch[3 * quarter :]
    for j in range(quarter):
        total += log(first[j] * second[j] * third[j] * fourth[j])
    for column in range(4 * quarter, len(chances)):
        total += log(scratch[column])
    return sign * total
