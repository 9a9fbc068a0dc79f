"""NUTS for a fit with covariates or ordered leaves, whose priors are not conjugate.

It runs on the density of `BayesianFit.model`, but takes its gradient from the engine: a graph with several
variables for each item would take minutes to compile.
"""

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.linalg import helmert
from scipy.optimize import minimize
from scipy.special import gammaln, softmax

from latentia.core.cancellation import check_interrupt
from latentia.core.progress import Bar, progress_bar
from latentia.core.random import new_stream
from latentia.core.threads import thread_map
from latentia.latent.flat_tables import FlatTables
from latentia.latent.kernels.density import Density, log_posterior
from latentia.latent.kernels.nuts import STATISTICS, transition
from latentia.latent.kernels.program import Exports
from latentia.latent.spec import LOGIT_SCALE, BayesianFit

LARGEST_DENSE = 600  # Past this many parameters, a dense metric costs more than the gradient does.
LEAST_CURVATURE = 0.25
WINDOWS = (0.05, 0.2, 0.45, 0.85)  # Between these shares of the tuning, each coordinate's spread is measured.
LAPLACE_DRAWS = 10  # the weight of the Laplace approximation's own spread in each such measure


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
        self.start, self.precision = np.array(starts), np.array(precisions)
        lengths = self.flat.lengths[self.pseudocounts[self.flat.starts] > 0]
        constant = np.log(self.precision[self.precision > 0] / (2 * np.pi)).sum() / 2
        constant += (gammaln(lengths * bayes.prior) - lengths * gammaln(bayes.prior)).sum()
        self.n_parameters = self.size + logit.size
        self.kernel_form = Density(
            program=self.engine.program,
            rows=self.engine.rows,
            exports=Exports(np.empty(0), np.empty(0, np.int64), np.empty((0, 0)), np.empty((0, 0))),
            centre=np.zeros(len(columns)),
            scales=np.ones((1, len(columns))),
            pointers=self.backward.indptr.astype(np.int64),
            entries=self.backward.indices.astype(np.int64),
            effects=self.backward.data,
            bounds=np.append(self.flat.starts, self.flat.size).astype(np.int64),
            size=self.size,
            pseudocounts=self.pseudocounts,
            precision=self.precision,
            constant=float(constant),
        )

    def evaluate(self, form: Density, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        gradient, parameters = np.empty(len(point)), np.empty(self.n_parameters)
        return log_posterior(form, point, gradient, parameters), gradient, parameters

    def parameters(self, free: np.ndarray) -> np.ndarray:
        """The log tables and the coefficients, as the engine takes them."""
        return self.evaluate(self.kernel_form, free)[2]

    def __call__(self, free: np.ndarray) -> tuple[float, np.ndarray]:
        """The log of likelihood x prior, and its gradient."""
        return self.evaluate(self.kernel_form, free)[:2]

    def laplace(self) -> tuple[np.ndarray, np.ndarray]:
        """The mode next to the fit, and a matrix or vector of scales that makes the posterior round."""
        counts = np.full(self.backward.shape[1], self.engine.rows.weights.sum() / 4)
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


class Whitened:
    """The density and its gradient, in the coordinates of the Laplace approximation."""

    def __init__(self, density: Unconstrained) -> None:
        self.density = density
        self.mode, self.scales = density.laplace()
        scales = np.ascontiguousarray(np.atleast_2d(self.scales))
        self.kernel_form = density.kernel_form._replace(centre=self.mode, scales=scales)

    def free(self, white: np.ndarray) -> np.ndarray:
        return self.mode + (self.scales @ white if self.scales.ndim == 2 else self.scales * white)

    def evaluate(self, white: np.ndarray) -> tuple[float, np.ndarray]:
        return self.density.evaluate(self.kernel_form, white)[:2]

    @property
    def log_volume(self) -> float:
        """The log integral of the approximation at height 1. The columns of `scales` are orthogonal."""
        lengths = np.linalg.norm(self.scales, axis=0) if self.scales.ndim == 2 else self.scales
        return float(np.log(np.sqrt(2 * np.pi) * lengths).sum())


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
    parameters = np.empty((chains, draws, target.density.n_parameters))
    with progress_bar("Sampling", show=not quiet, total=chains * (tune + draws)) as bar:
        tasks = zip(parameters, rng.spawn(chains), strict=True)
        records = np.array(
            thread_map(lambda task: _chain(target, *task, tune, target_accept, bar), tasks, cores)
        )
    types = {"tree_depth": np.int64, "n_steps": np.int64, "diverging": bool}
    statistics = {
        name: (("chain", "draw"), records[..., place].astype(types.get(name, float)))
        for place, name in enumerate((*STATISTICS, "step_size"))
    }
    return parameters, xr.Dataset(statistics)


def _chain(
    target: Whitened, out: np.ndarray, rng: np.random.Generator, tune: int, target_accept: float, bar: Bar
) -> np.ndarray:
    """Fill `out` with draws of the parameters, and return their statistics.

    The step is tuned by dual averaging, with the constants of Hoffman and Gelman (2014, section 3.2).
    """
    point, stream = rng.standard_normal(len(target.mode)), new_stream(rng)
    log_density, gradient, parameters = target.density.evaluate(target.kernel_form, point)
    log_step = settled = first = np.log(0.5 * len(point) ** -0.25)
    spread, shortfall = np.ones(len(point)), 0.0
    opening, *closings = (int(share * tune) for share in WINDOWS)
    window: list[np.ndarray] = []
    records = np.empty((len(out), len(STATISTICS) + 1))
    for draw in range(tune + len(out)):
        check_interrupt()
        step = np.exp(log_step if draw < tune else settled)
        record = transition(
            target.kernel_form, point, gradient, log_density, step * spread, stream, parameters
        )
        log_density, count = record[0], draw + 1
        bar.advance()
        if draw >= tune:
            out[draw - tune], records[draw - tune] = parameters, (*record, step)
            continue
        shortfall += (target_accept - record[STATISTICS.index("acceptance_rate")] - shortfall) / (count + 10)
        log_step = first + np.log(10) - shortfall * count**0.5 / 0.05
        settled += (log_step - settled) * count**-0.75
        if draw >= opening:
            window.append(point.copy())
        if draw in closings:
            variance = (len(window) * np.var(window, axis=0) + LAPLACE_DRAWS) / (len(window) + LAPLACE_DRAWS)
            spread, window = np.sqrt(variance), []
    return records
