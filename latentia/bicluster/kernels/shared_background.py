"""What the bicluster kernels ask of categorical cells. `cells.py` says what each operation means."""

import math

import numpy as np

from latentia.bicluster.likelihoods.levels import LevelCells, SharedBackground
from latentia.core.compile import lean_kernel


def tally_cell(cells: LevelCells, sums: np.ndarray, row: int, column: int, sign: int) -> None:
    sums[column, cells.codes[row, column]] += sign


def column_log_ratio(cells: LevelCells, sums: np.ndarray, column: int) -> float:
    total, size = 0.0, np.uint64(0)
    for level in range(sums.shape[1] - 1):
        count = np.uint64(sums[column, level])
        total += cells.level_terms[cells.level_start[column, level] + count]
        size += count
    return total - cells.size_terms[cells.size_start[column] + size]


def prepare_column(cells: LevelCells, sums: np.ndarray, column: int, gains: np.ndarray) -> None:
    """Tabulate the gain of each level. The last place, that of a missing cell, stays 0."""
    size = np.int64(cells.size_start[column])
    for level in range(sums.shape[1] - 1):
        size += sums[column, level]
    for member in range(2):
        # Where no such cell exists, the lookups fall in a neighbouring table and the gain is never read.
        size_step = cells.size_terms[size + 1 - member] - cells.size_terms[size - member]
        for level in range(sums.shape[1] - 1):
            count = np.int64(cells.level_start[column, level]) + sums[column, level] - member
            gains[member, column, level] = cells.level_terms[count + 1] - cells.level_terms[count] - size_step


def cell_gain(cells: LevelCells, gains: np.ndarray, row: int, column: int, member: int) -> float:
    return gains[member, column, cells.codes[row, column]]


def add_outsider_gains(cells: LevelCells, gains: np.ndarray, column: int, out: np.ndarray) -> None:
    for level in range(gains.shape[2] - 1):
        gain, code = np.float32(gains[0, column, level]), np.uint8(level)
        for row in range(len(out)):
            out[row] += gain if cells.codes_by_column[column, row] == code else np.float32(0.0)


@lean_kernel
def coupling(shared: SharedBackground, inside: np.ndarray) -> float:
    """What a shared background adds to the columns' log ratios, given the bicluster's level counts."""
    total, whole, left = 0.0, 0.0, 0.0
    for level in range(len(shared.counts)):
        count = shared.counts[level]
        total += (
            math.lgamma(count - inside[level]) - math.lgamma(count) + inside[level] * shared.log_shares[level]
        )
        whole += count
        left += count - inside[level]
    return total - math.lgamma(left) + math.lgamma(whole)


@lean_kernel
def coupling_gain(shared: SharedBackground, inside: np.ndarray, part: np.ndarray, member: int) -> float:
    """The coupling with a row's or column's counts `part`, minus that without. Takes `part` out of `inside`."""
    add_counts(inside, part, 1 - member)
    gain = coupling(shared, inside)
    add_counts(inside, part, np.int64(-1))
    return gain - coupling(shared, inside)


@lean_kernel
def add_counts(inside: np.ndarray, part: np.ndarray, times: int) -> None:
    for level in range(len(inside)):
        inside[level] += times * part[level]


@lean_kernel
def count_inside(sums: np.ndarray, columns: np.ndarray, inside: np.ndarray) -> None:
    inside[:] = 0
    for j in range(len(columns)):
        add_counts(inside, sums[j], np.int64(columns[j]))
