"""The cells of every categorical likelihood, and the tables in which the kernels look their log ratios up.

With k_l of the bicluster's rows at level l in a column, and v = sum(k), every background has the form

    log ratio = sum_l level_term_l(k_l) - size_term(v)

Columns with equal totals and priors share their tables.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from latentia.core.compile import kernel

type Tables = tuple[np.ndarray, np.ndarray]  # tables end to end, and where each one begins


class LevelCells(NamedTuple):
    """Codes, in which the number of levels stands for a missing cell, and the tables for each column."""

    values: np.ndarray
    by_column: np.ndarray
    level_terms: np.ndarray
    level_start: np.ndarray
    size_terms: np.ndarray
    size_start: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray, by_level: Tables, by_size: Tables) -> "LevelCells":
        level_terms, level_start = by_level[0], by_level[1].reshape(codes.shape[1], -1)
        unsigned = np.where(codes < 0, level_start.shape[1], codes).astype(np.uint8, order="C")
        return cls(unsigned, unsigned.T.copy(), level_terms, level_start, *by_size)

    @property
    def missing(self) -> int:
        return self.level_start.shape[1]

    def empty_sums(self) -> np.ndarray:
        return np.zeros((len(self.level_start), self.missing + 1), dtype=np.int64)

    def tally_cell(self, sums: np.ndarray, row: int, column: int, sign: int) -> None:
        sums[column, self.values[row, column]] += sign

    def column_log_ratio(self, sums: np.ndarray, column: int) -> float:
        total, size = 0.0, np.uint64(0)
        for level in range(sums.shape[1] - 1):
            count = np.uint64(sums[column, level])
            total += self.level_terms[self.level_start[column, level] + count]
            size += count
        return total - self.size_terms[self.size_start[column] + size]

    def prepare_column(self, sums: np.ndarray, column: int, gains: np.ndarray) -> None:
        """Tabulate the gain of each level. The last place, that of a missing cell, stays 0."""
        size = np.int64(self.size_start[column])
        for level in range(sums.shape[1] - 1):
            size += sums[column, level]
        for member in range(2):
            # Where no such cell exists, the lookups fall in a neighbouring table and the gain is never read.
            size_step = self.size_terms[size + 1 - member] - self.size_terms[size - member]
            for level in range(sums.shape[1] - 1):
                count = np.int64(self.level_start[column, level]) + sums[column, level] - member
                gains[member, column, level] = (
                    self.level_terms[count + 1] - self.level_terms[count] - size_step
                )

    def cell_gain(self, gains: np.ndarray, row: int, column: int, member: int) -> float:
        return gains[member, column, self.values[row, column]]

    def add_outsider_gains(self, gains: np.ndarray, column: int, out: np.ndarray) -> None:
        """Three levels to a pass, as there are usually three. Any beyond the last take a missing cell's 0."""
        last, zero = gains.shape[2] - 1, np.float32(0.0)
        for level in range(0, last, 3):
            first = np.float32(gains[0, column, level])
            second = np.float32(gains[0, column, min(level + 1, last)])
            third = np.float32(gains[0, column, min(level + 2, last)])
            for row in range(len(out)):
                step = np.uint8(self.by_column[column, row] - np.uint8(level))
                gain = first if step == 0 else zero
                gain = second if step == 1 else gain
                out[row] += third if step == 2 else gain


def level_totals(codes: np.ndarray, levels: int) -> np.ndarray:
    """Columns x levels counts. Missing cells count nowhere."""
    return np.stack([(codes == level).sum(axis=0) for level in range(levels)], axis=1)


def known_background_cells(codes: np.ndarray, pattern_prior: np.ndarray, shares: np.ndarray) -> LevelCells:
    """The cells against a background whose level probabilities, columns x levels, are known."""

    def terms(total: int, pattern: float, log_share: float) -> np.ndarray:
        return log_rising(total, pattern) - log_share * np.arange(total + 1)

    totals = level_totals(codes, shares.shape[1])
    by_level = tabulate(terms, totals.ravel(), pattern_prior.ravel(), np.log(shares).ravel())
    return LevelCells.of(codes, by_level, tabulate(log_rising, totals.sum(axis=1), pattern_prior.sum(axis=1)))


@kernel
def split_terms(total: int, pattern: float, background: float) -> np.ndarray:
    """For k = 0..total: the Dirichlet factors of k cells inside and the rest outside, over those of none inside."""
    terms = np.zeros(total + 1)
    for k in range(total):
        terms[k + 1] = terms[k] + math.log((pattern + k) / (background + total - k - 1))
    return terms


def log_rising(total: int, start: float) -> np.ndarray:
    return gammaln(start + np.arange(total + 1)) - gammaln(start)


def tabulate(table_of: Callable[..., np.ndarray], *arguments: np.ndarray) -> Tables:
    """One table for each distinct line of `arguments`, end to end, and where each line's table begins."""
    keys = np.ascontiguousarray(np.column_stack(arguments), dtype=float)
    lines = keys.view(f"V{keys.strides[0]}").ravel()
    _, firsts, kinds = np.unique(lines, return_index=True, return_inverse=True)
    tables = list(map(table_of, *(argument[firsts] for argument in arguments)))
    # One spare entry at each end lets the kernels look a step past any table without a check.
    starts = np.cumsum([1, *map(len, tables)], dtype=np.uint64)
    return np.concatenate([[0.0], *tables, [0.0]]), starts[kinds]
