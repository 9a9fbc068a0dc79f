"""Where EM starts, and how many runs share the cores."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from latentia.core.progress import progress_bar
from latentia.core.threads import thread_map
from latentia.latent.engine import Engine, Run
from latentia.latent.options import EMOptions

SAME_OPTIMUM = 0.01  # In log likelihood. Less would count one flat summit twice; more would merge two.
FIRST_STAGE, MAX_PASSES = 15, 20_000  # Shorter stages drop poor runs sooner, on less evidence.
# A run is dropped this far behind, if it could not catch up in so many stages. Less is faster, but loses late winners.
HOPELESS_GAP, HOPELESS_STAGES = 10.0, 200
SPREADS = (0.5, 1.0, 2.0)  # Of a start's log probabilities. No one value suits every table.
RESEED_ROUNDS, RESEED_TOLERANCE = 4, 0.05  # More and finer trials find more optima, in more time.


def run_restarts(engine: Engine, options: EMOptions, rng: np.random.Generator) -> list[Run]:
    """Run EM from random starts. A best value that seldom recurs is a sign of better ones near it."""
    restarts, tolerance, centre = options.restarts, options.tol, _independent_parameters(engine)
    runs = [engine.start(centre + _noise(engine, spread, rng)) for spread in np.resize(SPREADS, restarts)]
    with progress_bar("EM restarts", show=options.progressbar, total=restarts + 1) as bar:
        converge(engine, runs, tolerance, on_end=bar.advance)
        runs.sort(key=lambda run: -run.log_likelihood)
        floor = runs[0].log_likelihood - SAME_OPTIMUM
        if restarts > 1 and runs[max(1, restarts // 5)].log_likelihood < floor:
            bar.describe("Reseeding classes")
            runs[0] = _improve(engine, runs[0], -(-restarts // 2), tolerance, rng)
    return runs


def converge(
    engine: Engine, runs: Sequence[Run], tolerance: float, on_end: Callable[[], None] = lambda: None
) -> None:
    """Take the runs to their ends, in stages of doubling length.

    A run that has settled far below the leader is given up: it would spend most of the time, fitting noise.
    """
    active, limit = list(runs), FIRST_STAGE
    while active:
        before = [run.log_likelihood for run in active]
        # The rounds are short, so that Ctrl-C is heard between them.
        while due := [run for run in active if run.passes < limit and not run.converged]:
            thread_map(partial(engine.advance, tolerance=tolerance, max_passes=limit), due)
        leader = max(run.log_likelihood for run in runs)
        going = []
        for run, start in zip(active, before, strict=True):
            gap, gain = leader - run.log_likelihood, run.log_likelihood - start
            if run.converged or limit == MAX_PASSES or gap > max(HOPELESS_GAP, HOPELESS_STAGES * gain):
                on_end()
            else:
                going.append(run)
        active, limit = going, min(2 * limit, MAX_PASSES)


def _independent_parameters(engine: Engine) -> np.ndarray:
    """Uniform latents, and items that follow their own frequencies whatever their parents."""
    n_coefficients = len(engine.rows.design) * engine.plan.states[0]
    counts = engine.expected_counts(np.zeros(engine.program.first_coefficient + n_coefficients))[1]
    tables = [table + 0.1 for table in engine.split(counts)]
    return engine.flatten([t / t.sum(axis=-1, keepdims=True) for t in tables], np.zeros(n_coefficients))


def _noise(engine: Engine, spread: float, rng: np.random.Generator) -> np.ndarray:
    """Less for each item of a large group: rows that are sure of a random class never leave it."""
    plan, tables = engine.plan, engine.program.tables
    spreads = np.zeros(len(tables))
    spreads[1 : len(plan.states)] = 1.5
    for group in plan.groups:
        spreads[len(plan.states) + np.array(group.items)] = spread * min(1.0, 3 / np.sqrt(len(group.items)))
    scale = np.repeat(spreads, tables["configurations"] * tables["levels"])
    return np.pad(scale * rng.standard_normal(len(scale)), (0, len(engine.rows.design) * plan.states[0]))


def _improve(engine: Engine, best: Run, trials: int, tolerance: float, rng: np.random.Generator) -> Run:
    for _ in range(RESEED_ROUNDS):
        runs = [_reseed(engine, best, rng) for _ in range(trials)]
        converge(engine, runs, max(tolerance, RESEED_TOLERANCE))
        leader = max(runs, key=lambda run: run.log_likelihood)
        if leader.log_likelihood > best.log_likelihood - 20 * RESEED_TOLERANCE:
            leader = Run.at(leader.parameters)
            converge(engine, [leader], tolerance)
        if leader.log_likelihood > best.log_likelihood + SAME_OPTIMUM:
            best = leader
    return best


def _reseed(engine: Engine, run: Run, rng: np.random.Generator) -> Run:
    """Give up one state of one latent and split another. Every table is softened, to free its zeros."""
    plan = engine.plan
    latent = int(rng.choice(np.flatnonzero(np.array(plan.states) > 1)))
    lost, split = rng.choice(plan.states[latent], 2, replace=False)
    tables = [0.99 * table + 0.01 / table.shape[-1] for table in engine.tables(run.parameters)]
    coefficients = engine.coefficients(run.parameters).copy()
    alike = next(latents for latents in plan.numberings if latent in latents)
    if 0 in alike:
        coefficients[:, lost] = coefficients[:, split]
    for latent in alike:
        tables[latent][..., [lost, split]] = tables[latent][..., [split]] / 2
    touched = np.zeros_like(run.parameters)
    all_parents = plan.latent_parents + plan.item_parents
    for table, marks, parents in zip(tables, engine.split(touched), all_parents, strict=True):
        for latent in set(alike).intersection(parents):
            rows = np.moveaxis(table, parents.index(latent), 0)
            rows[lost] = rows[split]
            np.moveaxis(marks, parents.index(latent), 0)[[lost, split]] = 1
    return engine.start(engine.flatten(tables, coefficients) + touched * _noise(engine, SPREADS[0], rng))
