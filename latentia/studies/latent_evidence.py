"""The log marginal likelihood of a latent class or latent structure model, with its Monte Carlo error."""

import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from latentia.core.checks import check_count
from latentia.core.limits import MAX_TRACE_BYTES
from latentia.core.progress import Bar, progress_bar
from latentia.core.threads import available_cores, thread_map
from latentia.latent.evidence.particles import Run, from_mode, from_prior
from latentia.latent.posterior.relabelling import Relabeller
from latentia.latent.result import LatentFit
from latentia.latent.spec import BayesianFit

RUNS = 16
WORK_PER_SWEEP = 1_000_000  # of all the particles of a run: the whole estimate then takes a few seconds
FEWEST_PARTICLES, MOST_PARTICLES, ANNEALED_PARTICLES = 8, 128, 4
LARGE_ERROR = 1.0
ROUND_SECONDS = 0.3

type Method = Callable[[np.random.Generator], Run]


def latent_evidence(
    fit: LatentFit,
    *,
    prior: float = 1.0,
    effort: int = 1,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> tuple[float, float]:
    """The log probability of the respondents' answers under `fit.model`, and its standard error.

    All the labellings of the states count. Sixteen independent runs of sequential Monte Carlo (with
    covariates or ordered leaves, of annealed importance sampling) each give an unbiased estimate of the
    evidence, and their spread gives the error. On a small table, runs start both from the prior and from near
    the fit. Either may miss a mode, so the start with the higher lower bound is reported.

    Parameters
    ----------
    fit : LatentFit
    prior : float
        The Dirichlet pseudocount of every probability.
    effort : int
        Multiplies the particles, and so the time. Four times the effort about halves the error.
    cores : int, optional
        By default, all. One seed gives one result on any number.

    Warns
    -----
    UserWarning
        If the error is above 1. The estimate then tends to be too low, by more than its error says.
    """
    if not isinstance(fit, LatentFit):
        raise TypeError(f"fit must be a LatentFit; got {type(fit).__name__}.")
    effort, rng = check_count("effort", effort), np.random.default_rng(random_seed)
    cores = available_cores() if cores is None else check_count("cores", cores)
    bayes = BayesianFit(fit, prior)
    if max(bayes.plan.states) == 1:
        return bayes.collapsed.log_density(bayes.collapsed.count(bayes.collapsed.blank_states())), 0.0
    methods = _sequential(bayes, effort, cores) if bayes.is_conjugate else _annealed(bayes, effort)
    with progress_bar("Evidence", show=progressbar, total=RUNS * len(methods)) as bar:
        # Annealing spends its time in Python, where threads only get in each other's way.
        threads = cores if bayes.is_conjugate else 1
        estimates = [
            pool(_finish([method(own) for own in rng.spawn(RUNS)], threads, bar)) for method in methods
        ]
    # However its runs scatter, an unbiased estimate is 3 nats too high at most one time in twenty.
    value, error = max(estimates, key=lambda estimate: estimate[0] - min(2 * estimate[1], 3))
    if error > LARGE_ERROR:
        warnings.warn(
            f"The runs disagree, so the log evidence, {value:.1f} ± {error:.1f}, may be too low by more than "
            f"its error. The posterior probably has many modes. Raise effort, which is {effort}.",
            stacklevel=2,
        )
    return value, error


def pool(log_estimates: np.ndarray) -> tuple[float, float]:
    """The log of the runs' mean, and its jackknife standard error."""
    n = len(log_estimates)
    value = float(logsumexp(log_estimates) - np.log(n))
    without = logsumexp(np.where(np.eye(n, dtype=bool), -np.inf, log_estimates), axis=1)
    return value, float(np.sqrt((n - 1) * without.var())) if np.isfinite(without).all() else np.inf


def _sequential(bayes: BayesianFit, effort: int, cores: int) -> list[Method]:
    collapsed, n = bayes.collapsed, bayes.n_respondents
    affordable = min(MOST_PARTICLES, WORK_PER_SWEEP // (collapsed.work * n))
    size = effort * max(FEWEST_PARTICLES, affordable)
    if (
        n_bytes := min(cores, RUNS) * size * (4 * n * len(bayes.latents) + 40 * len(collapsed.empty))
    ) > MAX_TRACE_BYTES:
        raise ValueError(
            f"The particles would take {n_bytes / 2**30:.1f} GiB, over the limit of "
            f"{MAX_TRACE_BYTES / 2**30:.0f} GiB. Ask for less effort or fewer cores."
        )
    starts = [from_mode, from_prior] if affordable > FEWEST_PARTICLES or size >= 32 else [from_mode]
    return [partial(start, bayes, size) for start in starts]


def _annealed(bayes: BayesianFit, effort: int) -> list[Method]:
    from latentia.latent.evidence.annealing import from_laplace
    from latentia.latent.posterior.nuts import Unconstrained, Whitened

    return [
        partial(from_laplace, Whitened(Unconstrained(bayes)), Relabeller(bayes), effort * ANNEALED_PARTICLES)
    ]


def _finish(runs: Sequence[Run], threads: int, bar: Bar) -> np.ndarray:
    """Take the runs to their ends, a few at a time, in rounds short enough for Ctrl-C to be heard."""
    results = np.empty(len(runs))

    def advance(number: int) -> bool:
        pause = time.monotonic() + ROUND_SECONDS
        try:
            while time.monotonic() < pause:
                next(runs[number])
        except StopIteration as stop:
            results[number] = stop.value
            bar.advance()
            return False
        return True

    waiting = list(range(len(runs)))
    while active := waiting[:threads]:
        going = thread_map(advance, active, threads)
        waiting[:threads] = [number for number, is_going in zip(active, going, strict=True) if is_going]
    return results
