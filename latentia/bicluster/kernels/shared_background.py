"""What the sweep adds where all columns share one background, which then ties them together."""

import math
from typing import NamedTuple

import numpy as np

from latentia.core.compile import inline_kernel, lean_kernel

MEMO_SLOTS = 4096  # wider than the range over which a bicluster's counts move in a sweep


class SharedBackground(NamedTuple):
    """The paper's one background for all columns: all cells' counts plus pseudocounts, and their log shares.

    The tables treat those shares as known. What that leaves out ties the columns together; see `coupling`.
    """

    counts: np.ndarray
    log_shares: np.ndarray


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


def empty_memo(counts: int) -> np.ndarray:
    """Room for the arguments and the values of recent log gammas: a line for each level, and one for their sum."""
    return np.zeros((counts, MEMO_SLOTS, 2))


@inline_kernel
def _log_gamma(memo: np.ndarray, line: int, whole: float, taken: int) -> float:
    """Of `whole` less `taken`. A sweep asks for the same few values thousands of times."""
    slot, argument = np.uint64(taken & (MEMO_SLOTS - 1)), whole - taken
    if memo[line, slot, 0] != argument:
        memo[line, slot, 0], memo[line, slot, 1] = argument, math.lgamma(argument)
    return memo[line, slot, 1]


@inline_kernel
def coupling_with(
    shared: SharedBackground, inside: np.ndarray, part: np.ndarray, times: int, memo: np.ndarray
) -> float:
    """The coupling, less a constant, were a row's or a column's counts `part` added to `inside` so many times."""
    total, whole, taken, levels = 0.0, 0.0, np.int64(0), len(shared.counts)
    for level in range(levels):
        count, own = shared.counts[level], np.int64(inside[level] + times * part[level])
        total += _log_gamma(memo, np.uint64(level), count, own) + own * shared.log_shares[level]
        whole, taken = whole + count, taken + own
    return total - _log_gamma(memo, np.uint64(levels), whole, taken)


@lean_kernel
def add_counts(inside: np.ndarray, part: np.ndarray, times: int) -> None:
    for level in range(len(inside)):
        inside[level] += times * part[level]


@lean_kernel
def count_inside(sums: np.ndarray, columns: np.ndarray, inside: np.ndarray) -> None:
    inside[:] = 0
    for j in range(len(columns)):
        if columns[j]:
            add_counts(inside, sums[j], np.int64(1))
