"""Tabulate a column's likelihood ratio, in the bicluster against out of it.

With k_l of the bicluster's rows at level l in a column, and v = sum(k), every background has the form

    log ratio = sum_l level_term_l(k_l) - size_term(v)

so the kernels only look numbers up. Columns with equal totals and priors share their tables.
"""

from collections.abc import Callable
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import gammaln

from latentia.bicluster.kernels.convolution import log_convolve
from latentia.core.cancellation import check_interrupt

Background = Literal["totals", "column", "shared"]


class LevelCells(NamedTuple):
    """Codes, in which the number of levels stands for a missing cell, and the tables for each column."""

    codes: np.ndarray
    codes_by_column: np.ndarray
    level_terms: np.ndarray
    level_start: np.ndarray
    size_terms: np.ndarray
    size_start: np.ndarray


class SharedBackground(NamedTuple):
    """The paper's one background for all columns: all cells' counts plus pseudocounts, and their log shares.

    The tables treat those shares as known. What that leaves out ties the columns together; see `coupling`.
    """

    counts: np.ndarray
    log_shares: np.ndarray


def level_totals(codes: np.ndarray, levels: int) -> np.ndarray:
    """Columns x levels counts. Missing cells count nowhere."""
    return np.stack([(codes == level).sum(axis=0) for level in range(levels)], axis=1)


def level_cells(
    codes: np.ndarray, background: Background, pattern_prior: np.ndarray, background_prior: np.ndarray
) -> tuple[LevelCells, SharedBackground | None]:
    """Priors are columns x levels; a shared background's is the same in every column."""
    totals = level_totals(codes, pattern_prior.shape[1])
    if background == "shared":
        counts = totals.sum(axis=0) + background_prior[0]
        shares = np.broadcast_to(counts / counts.sum(), totals.shape)
        return known_background_cells(codes, pattern_prior, shares), SharedBackground(
            counts, np.log(shares[0])
        )
    by_level = _tabulate(split_terms, totals.ravel(), pattern_prior.ravel(), background_prior.ravel())
    return _cells(codes, by_level, size_terms(totals, background, pattern_prior, background_prior)), None


def known_background_cells(codes: np.ndarray, pattern_prior: np.ndarray, shares: np.ndarray) -> LevelCells:
    """The cells against a background whose level probabilities, columns x levels, are known."""
    totals = level_totals(codes, shares.shape[1])
    by_level = _tabulate(
        _known_background_terms, totals.ravel(), pattern_prior.ravel(), np.log(shares).ravel()
    )
    return _cells(codes, by_level, _tabulate(_rising, totals.sum(axis=1), pattern_prior.sum(axis=1)))


def _cells(
    codes: np.ndarray, by_level: tuple[np.ndarray, ...], by_size: tuple[np.ndarray, ...]
) -> LevelCells:
    level_terms, level_start = by_level[0], by_level[1].reshape(codes.shape[1], -1)
    unsigned = np.where(codes < 0, level_start.shape[1], codes).astype(np.uint8, order="C")
    return LevelCells(unsigned, unsigned.T.copy(), level_terms, level_start, *by_size)


def null_log_density(totals: np.ndarray, background: Background, background_prior: np.ndarray) -> float:
    """The log probability of the table when there is no bicluster."""
    if background == "totals":
        return float(gammaln(totals + 1).sum() - gammaln(totals.sum(axis=1) + 1).sum())
    if background == "shared":
        totals, background_prior = totals.sum(axis=0, keepdims=True), background_prior[:1]
    by_level = gammaln(totals + background_prior) - gammaln(background_prior)
    whole = background_prior.sum(axis=1)
    return float(by_level.sum() - (gammaln(totals.sum(axis=1) + whole) - gammaln(whole)).sum())


def size_terms(
    totals: np.ndarray, background: Background, pattern_prior: np.ndarray, background_prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For a background per column: the tables end to end, and where each column's begins."""
    if background == "totals":
        return _tabulate(_mean_over_subsets, totals, pattern_prior, background_prior)
    return _tabulate(split_terms, totals.sum(axis=1), pattern_prior.sum(axis=1), background_prior.sum(axis=1))


def split_terms(total: float, pattern: float, background: float) -> np.ndarray:
    """For k = 0..total: the Dirichlet factors of k cells inside and the rest outside, over those of none inside."""
    outside = _rising(total, background)
    return _rising(total, pattern) + outside[::-1] - outside[-1]


def log_binomials(total: float) -> np.ndarray:
    factorials = _rising(total, 1.0)
    return factorials[-1] - factorials - factorials[::-1]


def _rising(total: float, start: float) -> np.ndarray:
    return gammaln(start + np.arange(int(total) + 1)) - gammaln(start)


def _known_background_terms(total: float, pattern: float, log_share: float) -> np.ndarray:
    return _rising(total, pattern) - log_share * np.arange(int(total) + 1)


def _mean_over_subsets(totals: np.ndarray, pattern: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Z(v): the mean of the level terms over all ways to choose v rows, a convolution of beta-binomials."""
    check_interrupt()
    masses = [
        log_binomials(n) + split_terms(n, *prior)
        for n, *prior in zip(totals, pattern, background, strict=True)
    ]
    return reduce(log_convolve, masses) - log_binomials(totals.sum())


def _tabulate(table_of: Callable[..., np.ndarray], *arguments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One table for each distinct line of `arguments`, end to end, and where each line's table begins."""
    keys = np.ascontiguousarray(np.column_stack(arguments), dtype=float)
    lines = keys.view(f"V{keys.strides[0]}").ravel()
    _, firsts, kinds = np.unique(lines, return_index=True, return_inverse=True)
    tables = [table_of(*(argument[first] for argument in arguments)) for first in firsts]
    # One spare entry at each end lets the kernels look a step past any table without a check.
    starts = np.cumsum([1, *map(len, tables)], dtype=np.uint64)
    return np.concatenate([[0.0], *tables, [0.0]]), starts[kinds]
