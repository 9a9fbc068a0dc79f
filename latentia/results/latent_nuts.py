"""NUTS for a fit with covariates or ordered leaves, whose priors are not conjugate.

PyMC's NUTS runs on the density of `BayesianFit.model`, but takes its gradient from the engine: a graph with
several variables for each item would take minutes to compile.
"""

import multiprocessing
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from scipy import sparse
from scipy.linalg import helmert
from scipy.optimize import minimize
from scipy.special import gammaln, softmax

from latentia.results.latent_bayes import LOGIT_SCALE, BayesianFit
from latentia.structure.flat_tables import FlatTables

LARGEST_DENSE = 600  # Past this many parameters, a dense metric costs more than the gradient does.
LEAST_CURVATURE = 0.25


def baseline_and_slopes(log_table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The parameters behind an ordered leaf's table, [..., parent configuration, level]."""
    slopes = (log_table[..., -1] - log_table[..., 0]) / (log_table.shape[-1] - 1)
    return softmax(log_table.mean(axis=-2), axis=-1), slopes - slopes.mean(axis=-1, keepdims=True)


class Unconstrained:
    """The log posterior as a function of one free vector.

    A linear map takes the vector to the logits of the tables, of the ordered leaves' baselines, and to the
    root's coefficients. With its Jacobian, a Dirichlet prior on softmax(logits) is pseudocounts x logs.
    """

    def __init__(self, bayes: BayesianFit) -> None:
        self.engine, self.size = bayes.distinct[0], bayes.flat.size
        shapes = [*bayes.flat.shapes, *(bayes.flat.shapes[node][-1:] for node in bayes.ordered)]
        self.flat = FlatTables(shapes)
        places = self.flat.split(np.arange(self.flat.size))
        baselines = dict(zip(bayes.ordered, places[len(bayes.nodes) :], strict=True))
        self.pseudocounts = np.zeros(self.flat.size)
        columns: list[tuple[np.ndarray, np.ndarray, float, float]] = []  # entries, effects, start, precision

        def add_dirichlet(row: np.ndarray, copies: np.ndarray, probabilities: np.ndarray) -> None:
            self.pseudocounts[row] = bayes.prior
            odds = np.log(probabilities / probabilities.max())
            for level in np.delete(np.arange(len(row)), probabilities.argmax()):
                columns.append((copies[:, level], np.ones(len(copies)), odds[level], 0.0))

        def add_zero_sum(entries: np.ndarray, scores: np.ndarray, start: np.ndarray, scale: float) -> None:
            for contrast in helmert(len(start)):
                columns.append(
                    (entries.ravel(), np.outer(contrast, scores).ravel(), contrast @ start, scale**-2)
                )

        for node in range(bayes.design is not None, len(bayes.nodes)):
            levels = shapes[node][-1]
            rows, table = places[node].reshape(-1, levels), bayes.start[bayes.nodes[node]].reshape(-1, levels)
            if node in baselines:
                baseline, slopes = baseline_and_slopes(np.log(table))
                add_dirichlet(baselines[node], np.vstack([rows, baselines[node]]), baseline)
                add_zero_sum(rows, np.arange(levels) - (levels - 1) / 2, slopes, bayes.slope_scale(node))
            else:
                for row, probabilities in zip(rows, table, strict=True):
                    add_dirichlet(row, row[None], probabilities)
        logit = bayes.fitted_logit
        for entries, start in zip(np.arange(logit.size).reshape(logit.shape), logit, strict=True):
            add_zero_sum(self.flat.size + entries, np.ones(1), start.clip(-5, 5), LOGIT_SCALE)

        entries_of, effects, starts, precisions = zip(*columns, strict=True)
        layout = np.concatenate(effects), np.concatenate(entries_of), np.cumsum([0, *map(len, effects)])
        self.backward = sparse.csr_array(layout, shape=(len(columns), self.flat.size + logit.size))
        self.forward = self.backward.T.tocsr()
        self.start, self.precision = np.array(starts), np.array(precisions)
        lengths = self.flat.lengths[self.pseudocounts[self.flat.starts] > 0]
        self.constant = np.log(self.precision[self.precision > 0] / (2 * np.pi)).sum() / 2
        self.constant += (gammaln(lengths * bayes.prior) - lengths * gammaln(bayes.prior)).sum()

    def _expand(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        linear = self.forward @ free
        logs = self.flat.log_softmax(linear[: self.flat.size])
        return logs, np.concatenate([logs[: self.size], linear[self.flat.size :]])

    def parameters(self, free: np.ndarray) -> np.ndarray:
        """The log tables and the coefficients, as the engine takes them."""
        return self._expand(free)[1]

    def __call__(self, free: np.ndarray) -> tuple[float, np.ndarray]:
        """The log of likelihood x prior, and its gradient."""
        logs, parameters = self._expand(free)
        log_likelihood, gradient = self.engine.expected_counts(parameters)
        counts = self.pseudocounts.copy()
        counts[: self.size] += gradient[: self.size]
        counts -= np.exp(logs) * self.flat.spread(self.flat.sums(counts))
        pull = self.precision * free
        value = self.constant + log_likelihood + self.pseudocounts @ logs - pull @ free / 2
        return value, self.backward @ np.concatenate([counts, gradient[self.size :]]) - pull

    def laplace(self) -> tuple[np.ndarray, np.ndarray]:
        """The mode next to the fit, and a matrix or vector of scales that makes the posterior round."""
        counts = np.full(self.forward.shape[0], self.engine.rows.weights.sum() / 4)
        counts[: self.flat.size] = self.pseudocounts
        counts[: self.size] += self.engine.expected_counts(self.parameters(self.start))[1][: self.size]
        scales = (self.backward.power(2) @ counts + self.precision) ** -0.5

        def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self(scales * scaled)
            return -value, -scales * gradient

        mode = (
            scales
            * minimize(loss, self.start / scales, jac=True, method="L-BFGS-B", options={"maxiter": 500}).x
        )
        if len(mode) > LARGEST_DENSE:
            return mode, scales
        steps = np.diag(1e-3 * scales)
        hessian = np.array(
            [(self(mode - step)[1] - self(mode + step)[1]) / (2 * step.sum()) for step in steps]
        )
        curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        return mode, axes / np.sqrt(np.maximum(curvatures, LEAST_CURVATURE))


class Whitened(Op):
    """The density and its gradient, in the coordinates of the Laplace approximation."""

    def __init__(self, density: Unconstrained) -> None:
        self.density = density
        self.mode, self.scales = density.laplace()

    def free(self, white: np.ndarray) -> np.ndarray:
        return self.mode + (self.scales @ white if self.scales.ndim == 2 else self.scales * white)

    def evaluate(self, white: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self.density(self.free(white))
        return value, gradient @ self.scales if self.scales.ndim == 2 else gradient * self.scales

    @property
    def log_volume(self) -> float:
        """The log integral of the approximation at height 1. The columns of `scales` are orthogonal."""
        lengths = np.linalg.norm(self.scales, axis=0) if self.scales.ndim == 2 else self.scales
        return float(np.log(np.sqrt(2 * np.pi) * lengths).sum())

    def make_node(self, white: Any) -> Apply:
        return Apply(self, [white], [pt.dscalar(), white.type()])

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[Any]]) -> None:
        outputs[0][0], outputs[1][0] = map(np.asarray, self.evaluate(inputs[0]))

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return [cotangents[0] * outputs[1]]


def sample_nuts(
    bayes: BayesianFit,
    draws: int,
    tune: int,
    chains: int,
    cores: int,
    rng: np.random.Generator,
    *,
    target_accept: float,
    quiet: bool,
) -> tuple[np.ndarray, xr.Dataset]:
    """Chains x draws x the engine's parameters, and the sampler's statistics."""
    target = Whitened(Unconstrained(bayes))
    cores = 1 if multiprocessing.current_process().daemon else min(cores, chains)
    done = np.zeros(chains, int)

    # PyMC swallows Ctrl-C: on one core it goes on to the next chain, and otherwise returns what it has.
    def watch(trace: Any, draw: Any) -> None:
        done[draw.chain] += 1
        if cores == 1 and (done[: draw.chain] < tune + draws).any():
            raise InterruptedError

    with pytensor.config.change_flags(mode="FAST_COMPILE"), pm.Model(model=None):
        white = pm.Flat("white", shape=len(target.mode))
        pm.Potential("density", target(white)[0])
        try:
            idata = pm.sample(
                draws,
                tune=tune,
                chains=chains,
                cores=cores,
                blas_cores=cores,
                step=pm.NUTS(target_accept=target_accept),
                initvals=[{"white": start} for start in rng.standard_normal((chains, len(target.mode)))],
                random_seed=rng,
                compute_convergence_checks=False,
                quiet=quiet,
                callback=watch,
            )
        except (InterruptedError, ValueError) as error:
            if isinstance(error, ValueError) and "Not enough samples" not in str(error):
                raise
    if (done < tune + draws).any():
        raise KeyboardInterrupt
    drawn = idata["posterior"]["white"].to_numpy().reshape(chains * draws, -1)
    parameters = [target.density.parameters(target.free(white)) for white in drawn]
    return np.reshape(parameters, (chains, draws, -1)), idata["sample_stats"].to_dataset()
