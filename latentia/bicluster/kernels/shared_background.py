"""What the sweep adds where all columns share one background, which then ties them together."""

import math
from typing import NamedTuple

import numpy as np

from latentia.core.compile import lean_kernel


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
