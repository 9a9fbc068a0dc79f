"""The log densities of the bicluster likelihoods, in PyTensor, with every pattern and background summed out."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.tensor import TensorVariable as Tensor

from latentia.bicluster.likelihoods.levels import size_terms


def one_hot(codes: Tensor, levels: Any) -> Tensor:
    return pt.eq(codes[:, :, None], pt.arange(levels)).astype("float64")


def column_background(
    codes: Tensor, rows: Tensor, columns: Tensor, _: Tensor, pattern: Tensor, background: Tensor
) -> Tensor:
    totals, inside = _counts(codes, rows, pattern)
    split = _log_dm(inside, pattern) + _log_dm(totals - inside, background)
    return _in_range(codes, pattern, (columns * split + (1 - columns) * _log_dm(totals, background)).sum())


def shared_background(
    codes: Tensor, rows: Tensor, columns: Tensor, _: Tensor, pattern: Tensor, background: Tensor
) -> Tensor:
    totals, inside = _counts(codes, rows, pattern)
    outside = (totals - columns[:, None] * inside).sum(axis=0)
    return _in_range(
        codes, pattern, (columns * _log_dm(inside, pattern)).sum() + _log_dm(outside, background[0])
    )


def given_totals(
    codes: Tensor, rows: Tensor, columns: Tensor, template: Tensor, pattern: Tensor, background: Tensor
) -> Tensor:
    totals, inside = _counts(codes, rows, pattern)
    kept_totals = one_hot(template, pattern.shape[1]).sum(axis=0)
    sizes = pt.minimum(inside.sum(axis=1), kept_totals.sum(axis=1)).astype("int64")
    means = SubsetMeans()(kept_totals, pattern, background)[pt.arange(sizes.shape[0]), sizes]
    split = _log_rising(inside, pattern) + _log_rising(totals - inside, background)
    ratios = split - _log_rising(totals, background) - means
    shufflings = pt.gammaln(totals.sum(axis=1) + 1).sum() - pt.gammaln(totals + 1).sum()
    return pt.switch(pt.all(pt.eq(totals, kept_totals)), (columns * ratios).sum() - shufflings, -np.inf)


def joint_levels(
    codes: Tensor, rows: Tensor, columns: Tensor, _: Tensor, pattern: Tensor, shares: Tensor
) -> Tensor:
    cells = one_hot(codes, pattern.shape[1])
    inside = (_owned_cells(rows, columns)[..., None] * cells).sum(axis=1)
    outside = cells.sum(axis=0) - inside.sum(axis=0)
    return _in_range(codes, pattern, _log_dm(inside, pattern).sum() + (outside * pt.log(shares)).sum())


def normal(values: Tensor, rows: Tensor, columns: Tensor, _: Tensor, sigma: Tensor, shift: Tensor) -> Tensor:
    seen, filled = _seen(values)
    counts, sizes = pt.maximum(seen.sum(axis=0), 1), (rows[:, None] * seen).sum(axis=0)
    standard = seen * (filled - filled.sum(axis=0) / counts) / sigma
    ratios = _log_shift_ratio(sizes * (1 - sizes / counts), (rows[:, None] * standard).sum(axis=0), shift)
    return (columns * ratios).sum() + _log_noise(standard, counts - 1, sigma)


def joint_normal(
    values: Tensor, rows: Tensor, columns: Tensor, _: Tensor, sigma: Tensor, shift: Tensor, mean: Tensor
) -> Tensor:
    seen, filled = _seen(values)
    standard, owned = seen * (filled - mean) / sigma, _owned_cells(rows, columns)
    ratios = _log_shift_ratio((owned * seen).sum(axis=1), (owned * standard).sum(axis=1), shift)
    return ratios.sum() + _log_noise(standard, seen.sum(axis=0), sigma)


DENSITIES: dict[str, Callable[..., Tensor]] = {
    "totals": given_totals,
    "column": column_background,
    "shared": shared_background,
    "normal": normal,
    "joint_levels": joint_levels,
    "joint_normal": joint_normal,
}


class SubsetMeans(Op):
    """log Z_j(v), up to the factor that `_log_rising` leaves out, for every column j and size v."""

    __props__ = ()

    def make_node(self, *totals_and_priors: Any) -> Apply:
        return Apply(self, [pt.as_tensor(value) for value in totals_and_priors], [pt.dmatrix()])

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[Any]]) -> None:
        totals, pattern_prior, background_prior = inputs
        terms, starts = size_terms(totals, "totals", pattern_prior, background_prior)
        sizes = np.minimum(np.arange(totals.sum(axis=1).max() + 1), totals.sum(axis=1, keepdims=True))
        outputs[0][0] = terms[starts.astype(np.int64)[:, None] + sizes.astype(np.int64)]


def _counts(codes: Tensor, rows: Tensor, pattern: Tensor) -> tuple[Tensor, Tensor]:
    cells = one_hot(codes, pattern.shape[1])
    return cells.sum(axis=0), (rows[:, None, None] * cells).sum(axis=0)


def _in_range(codes: Tensor, pattern: Tensor, density: Tensor) -> Tensor:
    return pt.switch(pt.all((codes >= -1) & (codes < pattern.shape[1])), density, -np.inf)


def _seen(values: Tensor) -> tuple[Tensor, Tensor]:
    return (~pt.isnan(values)).astype("float64"), pt.switch(pt.isnan(values), 0.0, values)


def _owned_cells(rows: Tensor, columns: Tensor) -> Tensor:
    inside = rows[:, :, None] * columns[:, None, :]
    return inside * pt.eq(pt.cumsum(inside, axis=0), 1)


def _log_rising(counts: Tensor, prior: Tensor) -> Tensor:
    """The factors of a Dirichlet-multinomial that depend on more than the number of cells."""
    return (pt.gammaln(counts + prior) - pt.gammaln(prior)).sum(axis=-1)


def _log_dm(counts: Tensor, prior: Tensor) -> Tensor:
    sums = (value.sum(axis=-1, keepdims=True) for value in (counts, prior))
    return _log_rising(counts, prior) - _log_rising(*sums)


def _log_shift_ratio(size: Tensor, total: Tensor, shift: Tensor) -> Tensor:
    return 0.5 * (shift * total) ** 2 / (1 + shift**2 * size) - 0.5 * pt.log1p(shift**2 * size)


def _log_noise(standard: Tensor, dimensions: Tensor, sigma: Tensor) -> Tensor:
    return -0.5 * (standard**2).sum() - (dimensions * (pt.log(sigma) + 0.5 * math.log(2 * math.pi))).sum()
