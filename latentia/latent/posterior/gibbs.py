"""Collapsed Gibbs chains for a fit whose priors are all conjugate."""

from collections.abc import Callable, Generator
from functools import partial

import numpy as np

from latentia.core.progress import progress_bar
from latentia.core.random import new_stream
from latentia.core.threads import thread_map
from latentia.latent.posterior.collapsed import STARTS, Collapsed
from latentia.latent.spec import BayesianFit

MOST_SWEEPS, WORK_PER_DRAW = 50, 4_000_000  # Thinning stops at about four milliseconds a draw.
LARGEST_BLOCK = 250
WATCHED_COUNTS = 500
SETTLED_DOUBT = 0.05


class Chain:
    def __init__(self, collapsed: Collapsed, tables: np.ndarray | None, rng: np.random.Generator) -> None:
        """It starts near flat `tables`, or without them wherever a search ends."""
        self.collapsed, self.rng, self.stream = collapsed, rng, new_stream(rng)
        if tables is None:
            self.states = collapsed.search(STARTS, rng)
        else:
            self.states = _outcome(collapsed.challenge(tables, self.stream))
        self.counts = collapsed.count(self.states)

    def watched_counts(self, **schedule: int) -> np.ndarray:
        return self.collapsed.run(self.states, self.counts, self.stream, **schedule)[:, :WATCHED_COUNTS]

    def log_tables(self, **schedule: int) -> np.ndarray:
        counts = self.collapsed.run(self.states, self.counts, self.stream, **schedule)
        return self.collapsed.flat.log_dirichlet(counts, self.rng)


def sample_gibbs(
    bayes: BayesianFit,
    draws: int,
    tune: int,
    sweeps: int | None,
    init: str,
    rngs: list[np.random.Generator],
    cores: int,
    progressbar: bool,
) -> tuple[np.ndarray, int]:
    """Chains x draws x log tables, drawn given the states of a collapsed chain, and the sweeps per draw."""
    is_settled = _settled(bayes)
    codes = np.concatenate([bayes.codes[is_settled], bayes.codes[~is_settled]])
    collapsed = Collapsed(bayes.plan, bayes.flat.shapes, codes, bayes.prior)
    with progress_bar("Gibbs sampling", show=progressbar, total=tune + draws) as bar:
        chains = [Chain(collapsed, bayes.flat_start if init == "fit" else None, rng) for rng in rngs]

        def run(keep: Callable[..., np.ndarray], width: int, length: int, sweeps: int) -> np.ndarray:
            kept = np.empty((len(chains), length, width))
            # The rounds are short, so that Ctrl-C is heard between them.
            block = int(np.clip(collapsed.sweeps_per_call // sweeps, 1, LARGEST_BLOCK))
            for first in range(0, length, block):
                size = min(block, length - first)
                advance = partial(keep, draws=size, sweeps=sweeps, settled=int(is_settled.sum()))
                kept[:, first : first + size] = thread_map(advance, chains, cores)
                bar.advance(size)
            return kept

        watched = min(WATCHED_COUNTS, bayes.flat.size)
        pilot = run(Chain.watched_counts, watched, tune // 2, 1)
        most = most_sweeps(bayes)
        sweeps = sweeps or int(np.clip(round(0.7 * _autocorrelation_time(pilot)), 1, most))
        run(Chain.watched_counts, watched, tune - tune // 2, -(-sweeps // 3))
        return run(Chain.log_tables, bayes.flat.size, draws, sweeps), sweeps


def most_sweeps(bayes: BayesianFit) -> int:
    return int(np.clip(WORK_PER_DRAW // (bayes.collapsed.work * bayes.n_respondents), 1, MOST_SWEEPS))


def _settled(bayes: BayesianFit) -> np.ndarray:
    """The respondents of whom the fit is surest, who together hold little of the doubt about the states.

    Most sweeps pass them over. The choice is made before sampling, so the chain is still exact.
    """
    engine, kinds = bayes.distinct
    posteriors = engine.infer(np.log(bayes.flat_start), range(len(bayes.latents))).latents
    doubt = np.sum([1 - (posterior**2).sum(axis=0) for posterior in posteriors], axis=0)[
        kinds[bayes.respondents]
    ]
    surest = np.sort(doubt)
    return doubt < surest[np.searchsorted(surest.cumsum()[:-1], SETTLED_DOUBT * surest.sum())]


def _outcome[T](work: Generator[None, None, T]) -> T:
    try:
        while True:
            next(work)
    except StopIteration as stop:
        return stop.value


def _autocorrelation_time(counts: np.ndarray) -> float:
    """The longest AR(1) autocorrelation time among chains x draws x counts."""
    if counts.shape[1] < 10:
        return 1.0
    variances, jumps = counts.var(axis=1).mean(axis=0), (np.diff(counts, axis=1) ** 2).mean(axis=(0, 1))
    moving = jumps > 1e-9
    return float((4 * variances[moving] / jumps[moving] - 1).max(initial=1))
