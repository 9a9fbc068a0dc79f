"""Normal items that are correlated within each configuration of their shared parents.

The covariance is L L', with L lower triangular. An item's row of the table holds its mean, its diagonal entry of L,
which is its sd given the items before it, and then the rest of its row of L, its *loadings* on those items.

A missing cell is summed out exactly: it is filled with its mean given the row's other cells, and its variance given
them corrects the density and the sums of squares.

References
----------
Little, R. J. A. and Rubin, D. B. (2019). Statistical Analysis with Missing Data, third edition, section 11.2.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from latentia.core.compile import kernel
from latentia.latent.items.normal import LEAST_RESPONDENTS, LOG_ROOT_TWO_PI, NormalItems, rows_of
from latentia.latent.kernels.program import Batch, Measured
from latentia.latent.priors import FreeVector, Gaussian, Parameter

MEAN_SCALE = (
    2.0  # Of the prior, in the item's sds. A wider one shrinks far classes less, and lets empty ones wander.
)
INVERSE, PRECISION, SQUARES, SUMS = range(4)  # a configuration's matrices in the workspace


@kernel
def _entry(block: Any, measured: Measured, item: int, s: int) -> int:
    """Where the mean of the block's `item` lies, in configuration `s`."""
    return measured.starts[block.first_item + item] + s * (2 + item)


@kernel
def _workspace(block: Any, batch: Batch, s: int) -> np.ndarray:
    """The inverse of L, the precision, and sums of squares; then the sums of residuals, with the mass after them."""
    d = block.end_item - block.first_item
    first = block.work + s * 4 * (d + 1) * d
    return batch.work[first : first + 4 * (d + 1) * d].reshape(4, d + 1, d)


@kernel
def _factor(block: Any, measured: Measured, parameters: np.ndarray, s: int) -> np.ndarray:
    d = block.end_item - block.first_item
    factor = np.zeros((d, d))
    for j in range(d):
        at = _entry(block, measured, j, s)
        factor[j, j] = math.exp(parameters[at + 1])
        for k in range(j):
            factor[j, k] = parameters[at + 2 + k]
    return factor


@kernel
def _prepare(block: Any, measured: Measured, parameters: np.ndarray, batch: Batch) -> None:
    d = block.end_item - block.first_item
    for s in range(block.configurations):
        factor, work = _factor(block, measured, parameters, s), _workspace(block, batch, s)
        inverse = work[INVERSE][:d]
        for j in range(d):
            inverse[j, j] = 1.0
            for k in range(j):
                for column in range(k + 1):
                    inverse[j, column] -= factor[j, k] * inverse[k, column]
            for column in range(j + 1):
                inverse[j, column] /= factor[j, j]
        np.dot(inverse.T, inverse, work[PRECISION][:d])


@kernel
def _residuals(
    block: Any, measured: Measured, parameters: np.ndarray, batch: Batch, s: int, gathering: bool | np.bool_
) -> np.ndarray:
    """Items x rows, with the gaps filled. Their corrections go to the sums of squares, or else to the densities."""
    d, work = block.end_item - block.first_item, _workspace(block, batch, s)
    residuals, n_gaps = np.empty((d, batch.n)), 0
    for j in range(d):
        cells = batch.cells[block.first_item + j, batch.start : batch.start + batch.n]
        mean, line = parameters[_entry(block, measured, j, s)], residuals[j]
        for row in range(len(cells)):
            line[row] = cells[row] - mean
            n_gaps += cells[row] != cells[row]
    if not n_gaps:
        return residuals
    precision, register = work[PRECISION], batch.registers[block.register + s]
    gaps, system = np.empty(d, np.int64), np.empty((d, d + 1))
    for row in range(batch.n):
        q = 0
        for j in range(d):
            if residuals[j, row] != residuals[j, row]:
                gaps[q], residuals[j, row] = j, 0.0
                q += 1
        for a in range(q):
            system[a, q] = 0.0
            for j in range(d):
                system[a, q] -= precision[gaps[a], j] * residuals[j, row]
            for b in range(q):
                system[a, b] = precision[gaps[a], gaps[b]]
        for a in range(q):  # Gauss-Jordan in place leaves the gaps' covariance, and beside it their means.
            pivot, system[a, a] = system[a, a], 1.0
            if not gathering:
                register[row] += LOG_ROOT_TWO_PI - math.log(pivot) / 2
            for column in range(q + 1):
                system[a, column] /= pivot
            for b in range(q):
                if b != a:
                    times, system[b, a] = system[b, a], 0.0
                    for column in range(q + 1):
                        system[b, column] -= times * system[a, column]
        for a in range(q):
            residuals[gaps[a], row] = system[a, q]
            for b in range(q if gathering else 0):
                work[SQUARES, gaps[a], gaps[b]] += register[row] * system[a, b]
    return residuals


@kernel
def _add_densities(block: Any, measured: Measured, parameters: np.ndarray, batch: Batch) -> None:
    d = block.end_item - block.first_item
    for s in range(block.configurations):
        residuals = _residuals(block, measured, parameters, batch, s, np.bool_(False))
        whitened, logs = (
            np.dot(_workspace(block, batch, s)[INVERSE][:d], residuals),
            batch.registers[block.register + s],
        )
        for j in range(d):
            peak, line = -parameters[_entry(block, measured, j, s) + 1] - LOG_ROOT_TWO_PI, whitened[j]
            for row in range(len(line)):
                logs[row] += peak - line[row] * line[row] / 2


@kernel
def _gather(block: Any, measured: Measured, parameters: np.ndarray, batch: Batch) -> None:
    d = block.end_item - block.first_item
    weighted = np.empty((d, batch.n))
    for s in range(block.configurations):
        residuals = _residuals(block, measured, parameters, batch, s, np.bool_(True))
        work, masses = _workspace(block, batch, s), batch.registers[block.register + s]
        for row in range(batch.n):
            work[SUMS, 1, 0] += masses[row]
        for j in range(d):
            total, line, out = 0.0, residuals[j], weighted[j]
            for row in range(len(line)):
                out[row] = line[row] * (
                    masses[row] if abs(masses[row]) > 1e-100 else 0.0
                )  # Subnormals are slow.
                total += out[row]
            work[SUMS, 0, j] += total
        squares = np.dot(weighted, residuals.T)
        for j in range(d):
            for k in range(d):
                work[SQUARES, j, k] += squares[j, k]


@kernel
def _score(block: Any, measured: Measured, parameters: np.ndarray, batch: Batch) -> None:
    """With W the inverse of L and S the sums of squares, the gradient in L is W' (W S W' - n I)."""
    d = block.end_item - block.first_item
    for s in range(block.configurations):
        work = _workspace(block, batch, s)
        inverse, precision, n = work[INVERSE][:d], work[PRECISION][:d], work[SUMS, 1, 0]
        slopes = np.dot(np.dot(precision, work[SQUARES][:d]), inverse.T)
        for j in range(d):
            at = _entry(block, measured, j, s)
            for k in range(d):
                batch.gradient[at] += precision[j, k] * work[SUMS, 0, k]
            batch.gradient[at + 1] = slopes[j, j] / inverse[j, j] - n
            batch.information[at], batch.information[at + 1] = n * precision[j, j], 2 * n
            for k in range(j):
                batch.gradient[at + 2 + k], batch.information[at + 2 + k] = slopes[j, k], n * precision[j, j]


@kernel
def _climb(block: Any, measured: Measured, parameters: np.ndarray, batch: Batch) -> None:
    """The weighted means and covariances, for which the gradient gives back the sums."""
    d, pooled_n = block.end_item - block.first_item, 0.0
    pooled = np.zeros((d, d))
    for s in range(block.configurations):
        n = batch.information[_entry(block, measured, 0, s) + 1] / 2
        if n <= LEAST_RESPONDENTS:
            continue
        factor, slopes, shift = _factor(block, measured, parameters, s), np.zeros((d, d)), np.zeros(d)
        for j in range(d):
            at = _entry(block, measured, j, s)
            slopes[j, j] = batch.gradient[at + 1] / factor[j, j]
            for k in range(j + 1):
                shift[k] += factor[j, k] * batch.gradient[at] / n
            for k in range(j):
                slopes[j, k] = batch.gradient[at + 2 + k]
        white = np.dot(factor.T, slopes)
        for j in range(d):
            for k in range(j + 1):
                white[j, k] = white[k, j] = white[j, k] + n * ((j == k) - shift[j] * shift[k])
                parameters[_entry(block, measured, j, s)] += factor[j, k] * shift[k]
        scatter = np.dot(np.dot(factor, white), factor.T)
        pooled_n += n
        for j in range(d):
            for k in range(d):
                pooled[j, k] += scatter[j, k]
        if not block.is_tied:
            _store(block, measured, parameters, s, scatter, n)
    for s in range(block.configurations if block.is_tied and pooled_n else 0):
        _store(block, measured, parameters, s, pooled, pooled_n)


@kernel
def _store(
    block: Any, measured: Measured, parameters: np.ndarray, s: int, scatter: np.ndarray, n: float
) -> None:
    """Cholesky's factor of ``scatter / n``, with each diagonal entry raised to its floor."""
    for j in range(len(scatter)):
        at = _entry(block, measured, j, s)
        for k in range(j + 1):
            other, rest = _entry(block, measured, k, s), scatter[j, k] / n
            for earlier in range(2, 2 + k):
                rest -= parameters[at + earlier] * parameters[other + earlier]
            if k < j:
                parameters[at + 2 + k] = rest * math.exp(-parameters[other + 1])
            else:
                parameters[at + 1] = max(math.log(max(rest, 1e-300)) / 2, measured.floors[at + 1])


@dataclass(frozen=True)
class CorrelatedItems(NormalItems):
    """The item that has `place` others before it in its block. If `is_tied`, all configurations have one covariance."""

    place: int = 0
    is_tied: bool = False

    is_conjugate, is_joint = False, True
    prepare, score, climb = staticmethod(_prepare), staticmethod(_score), staticmethod(_climb)
    add_densities, gather = staticmethod(_add_densities), staticmethod(_gather)

    def width(self, levels: int) -> int:
        return 2 + self.place

    def dimension(self, configurations: int, levels: int) -> int:
        return configurations + (levels - 1) * (1 if self.is_tied else configurations)

    def free_scores(self, scores: np.ndarray) -> np.ndarray:
        if self.is_tied:
            return np.hstack([scores[:, :, 0], scores[:, :, 1:].sum(axis=1)])
        return super().free_scores(scores)

    def scales(self) -> list[tuple[bool, float, float]]:
        return super().scales() + [(False, self.spread, -np.inf)] * self.place

    def workspace(self, items: int) -> int:
        return 4 * (items + 1) * items

    def draw_next(
        self,
        table: np.ndarray,
        parents: Sequence[np.ndarray],
        noises: list[np.ndarray],
        rng: np.random.Generator,
    ) -> np.ndarray:
        """The item, given the standard normal `noises` of those before it, to which it adds its own."""
        rows = rows_of(table, parents, n := len(parents[0]))
        noises.append(rng.standard_normal(n))
        return rows[:, 0] + (rows[:, 1:] * np.column_stack([noises[-1], *noises[:-1]])).sum(axis=1)

    def parameters(self, levels: int, pseudocount: float) -> tuple[Parameter, ...]:
        return (
            Parameter("mean", "configurations", Gaussian(self.centre, MEAN_SCALE * self.spread)),
            Parameter(
                "residual_variance", "nothing" if self.is_tied else "configurations", self.variance_prior
            ),
            Parameter(
                "loading",
                "earlier" if self.is_tied else "configurations and earlier",
                Gaussian(0.0, self.spread),
            ),
        )[: 3 if self.place else 2]

    def assemble(self, variables: Sequence[Any], shape: tuple[int, ...], xp: Any = np) -> Any:
        mean, variance, *loadings = variables
        ones = np.ones((math.prod(shape[:-1]), 1))
        rows = 1 if self.is_tied else len(ones)
        parts = [mean.reshape(ones.shape), xp.sqrt(variance).reshape((rows, 1)) * ones]
        parts += [own.reshape((rows, self.place)) * ones for own in loadings]
        return xp.concatenate(parts, axis=1).reshape(shape)

    def parametrise(
        self, free: FreeVector, priors: Sequence[Any], entries: np.ndarray, start: np.ndarray
    ) -> None:
        for at, mean in zip(entries[:, :1], start[:, 0], strict=True):
            free.add_normal(priors[0], at, mean)
        for rows, row in zip([entries] if self.is_tied else entries[:, None], start, strict=False):
            free.add_variance(priors[1], rows[:, 1], row[1])
            for column in range(2, len(row)):
                free.add_normal(priors[2], rows[:, column], row[column])

    def read(self, log_tables: np.ndarray) -> dict[str, np.ndarray]:
        own = log_tables[..., 0, :] if self.is_tied else log_tables
        values = {"mean": log_tables[..., 0].copy(), "residual_variance": np.exp(2 * own[..., 1])}
        return values | ({"loading": own[..., 2:].copy()} if self.place else {})
