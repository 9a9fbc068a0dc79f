"""What the bicluster kernels ask of categorical cells. `cells.py` says what each operation means."""

import math

import numpy as np

from .compile import lean_kernel
from .level_tables import LevelCells, SharedBackground


def tally(cells: LevelCells, sums: np.ndarray, row: int, sign: int) -> None:
    for j in range(len(sums)):
        sums[j, cells.codes[row, j]] += sign


def column_log_ratios(cells: LevelCells, sums: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(sums)):
        total, size = 0.0, np.uint64(0)
        for level in range(sums.shape[1] - 1):
            count = np.uint64(sums[j, level])
            total += cells.level_terms[cells.level_start[j, level] + count]
            size += count
        out[j] = total - cells.size_terms[cells.size_start[j] + size]


def prepare_gains(
    cells: LevelCells, sums: np.ndarray, selected: np.ndarray, log_odds: np.ndarray, gains: np.ndarray
) -> None:
    levels = sums.shape[1] - 1
    for place in range(len(selected)):
        j = selected[place]
        size = np.int64(cells.size_start[j])
        for level in range(levels):
            size += sums[j, level]
        chance = 1.0 / (1.0 + math.exp(-log_odds[j])) if len(log_odds) else 1.0
        for member in range(2):
            # Where no such row exists, the lookups fall in a neighbouring table and the gain is never read.
            size_step = cells.size_terms[size + 1 - member] - cells.size_terms[size - member]
            for level in range(levels):
                count = np.int64(cells.level_start[j, level]) + sums[j, level] - member
                gain = cells.level_terms[count + 1] - cells.level_terms[count] - size_step
                gains[member, place, level] = summed_out(gain, chance, member)
            gains[member, place, levels] = 0.0


def row_gain(cells: LevelCells, gains: np.ndarray, selected: np.ndarray, row: int, member: int) -> float:
    total = 0.0
    for place in range(len(selected)):
        total += gains[member, place, cells.codes[row, selected[place]]]
    return total


def add_outsider_gains(cells: LevelCells, gains: np.ndarray, selected: np.ndarray, out: np.ndarray) -> None:
    for place in range(len(selected)):
        j = selected[place]
        for level in range(gains.shape[2] - 1):
            gain, code = np.float32(gains[0, place, level]), np.uint8(level)
            for i in range(len(out)):
                out[i] += gain if cells.codes_by_column[j, i] == code else np.float32(0.0)


@lean_kernel
def summed_out(gain: float, chance: float, member: int) -> float:
    """A cell's gain when its column is in the bicluster only with probability `chance`."""
    if chance == 1.0:
        return gain
    sign = 1.0 - 2.0 * member
    return sign * math.log(1.0 - chance + chance * math.exp(sign * gain))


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
