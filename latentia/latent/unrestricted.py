"""The best that any one table over all the items can do on rows with gaps: the yardstick of G2."""

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from latentia.latent.engine import distinct_rows
from latentia.latent.network import Network

MOST_COMPLETIONS = 500_000  # Ways to fill the gaps, over all rows. This many take about a second.
MOST_SUBSET_ITEMS = 20  # Every subset of this many items can be listed.


def g_squared(network: Network, codes: np.ndarray, weights: np.ndarray) -> float:
    """Twice the log likelihood ratio of one unrestricted table to the model, averaged over any covariates."""
    firsts, kinds = distinct_rows(np.where(network.levels > 1, codes, np.int8(0)))
    counts = np.bincount(kinds, weights)
    codes, counts = codes[firsts[counts > 0]], counts[counts > 0]
    unrestricted = unrestricted_log_likelihood(codes, counts, network.levels)
    return float(np.maximum(0.0, 2 * (unrestricted - counts @ network.infer(codes).log_prob)))


def unrestricted_log_likelihood(codes: np.ndarray, counts: np.ndarray, levels: np.ndarray) -> float:
    """The maximum over all distributions, for distinct rows; NaN if their gaps can be filled in too many ways."""
    gaps = (codes < 0) & (levels > 1)
    shares = counts / counts.sum()
    if not gaps.any():
        return float(counts @ np.log(shares))
    with np.errstate(over="ignore"):
        ways = np.where(gaps[gaps.any(axis=1)], levels.astype(np.uint8), 1).prod(axis=1, dtype=float)
    if ways.sum() > MOST_COMPLETIONS:
        return np.nan
    covers = _covered_cells(codes, gaps, levels)
    # A row that shares no cell with another takes its own share, and the rest divide what is left.
    linked = covers @ (covers.sum(axis=0) > 1) > 0
    if linked.any():
        shares[linked] = shares[linked].sum() * _best_probabilities(covers[linked], counts[linked])
    return float(counts @ np.log(shares))


def unrestricted_dimension(observed: np.ndarray, levels: np.ndarray) -> float:
    """The free parameters of that table: the interactions among items that some row answers together."""
    observed, levels = observed[:, levels > 1], levels[levels > 1]
    if len(levels) > MOST_SUBSET_ITEMS or observed.all(axis=1).any():
        with np.errstate(over="ignore"):
            return float(levels.prod(dtype=float) - 1)
    together, terms = np.zeros((2,) * len(levels), bool), np.ones(())
    together[tuple(observed.T.astype(np.intp))] = True
    for axis, n_levels in enumerate(levels):
        subsets = np.moveaxis(together, axis, 0)
        subsets[0] |= subsets[1]
        terms = np.multiply.outer(terms, [1, n_levels - 1])
    return float(terms[together].sum() - 1)


def _covered_cells(codes: np.ndarray, gaps: np.ndarray, levels: np.ndarray) -> sparse.csr_array:
    """Rows x cells: 1 where the cell completes the row. Cells that complete the same rows are merged.

    A cell is known by a 64-bit hash, since a wide table has too many to number.
    """
    rng = np.random.default_rng(0)
    keys = rng.integers(2**64, size=(len(levels), levels.max()), dtype=np.uint64)
    cells = np.zeros(len(codes), np.uint64)
    for item in np.flatnonzero(levels > 1):
        cells += keys[item, codes[:, item]] * ~gaps[:, item]
    rows, n_gaps, gap_items = np.arange(len(codes)), gaps.sum(axis=1), np.nonzero(gaps)[1]
    first_gap = n_gaps.cumsum() - n_gaps
    for turn in range(n_gaps.max()):
        is_open = n_gaps[rows] > turn
        items = gap_items[np.where(is_open, first_gap[rows] + turn, 0)]
        ways = np.where(is_open, levels[items], 1)
        level = np.arange(ways.sum()) - (ways.cumsum() - ways).repeat(ways)
        rows = rows.repeat(ways)
        cells = cells.repeat(ways) + keys[items.repeat(ways), level] * is_open.repeat(ways)
    distinct, cell = np.unique(cells, return_inverse=True)
    signatures = np.zeros(len(distinct), np.uint64)
    np.add.at(signatures, cell, rng.integers(2**64, size=len(codes), dtype=np.uint64)[rows])
    kept = np.unique(signatures, return_index=True)[1]
    return sparse.csc_array((np.ones(len(rows)), (rows, cell)))[:, kept].tocsr()


def _best_probabilities(covers: sparse.csr_array, counts: np.ndarray) -> np.ndarray:
    """Each row's probability at the maximum to which EM converges.

    EM crawls where cells empty, so L-BFGS climbs instead, in the square roots of the cells' expected counts.
    There the information is the same everywhere, and the Poisson form of the likelihood needs no constraint.
    """
    covers = covers[:, covers.sum(axis=0) > 0]

    def loss(roots: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = np.maximum(covers @ roots**2, 1e-300)
        value = roots @ roots - counts.sum() - counts @ np.log(fitted / counts)
        return value, 2 * roots * (1 - covers.T @ (counts / fitted))

    start = np.sqrt(covers.T @ (counts / covers.sum(axis=1)))
    options = {"maxcor": 5, "maxiter": 1000, "ftol": 1e-11}
    expected = minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x ** 2
    return covers @ expected / expected.sum()
