"""Where EM starts, and how many runs share the cores."""

from collections.abc import Callable, Sequence

import numpy as np

from latentia.fitting.progress import progress_bar
from latentia.fitting.threads import thread_map
from latentia.structure.engine import Engine, Run

MAX_PASSES = 20_000
SPREAD = 1.0


def run_restarts(
    engine: Engine, restarts: int, tolerance: float, rng: np.random.Generator, progressbar: bool
) -> list[Run]:
    centre = independent_parameters(engine)
    runs = [random_start(engine, centre, rng) for _ in range(restarts)]
    with progress_bar("EM restarts", show=progressbar, total=restarts) as bar:
        converge(engine, runs, tolerance, on_end=bar.advance)
    return runs


def independent_parameters(engine: Engine) -> np.ndarray:
    """Uniform latents, and items that follow their own frequencies whatever their parents."""
    n_coefficients = len(engine.rows.design) * engine.plan.states[0]
    counts = engine.expected_counts(np.zeros(engine.program.sizes[5] + n_coefficients))[1]
    counts += 1e-3 * counts.mean()
    tables = [table / table.sum(axis=-1, keepdims=True) for table in engine.split(np.abs(counts))]
    return engine.flatten(tables, np.zeros(n_coefficients))


def random_start(engine: Engine, centre: np.ndarray, rng: np.random.Generator) -> Run:
    """Tables scattered around `centre`."""
    plan = engine.plan
    spread = np.zeros(len(engine.shapes))
    spread[1 : len(plan.states)] = 1.5
    for group in plan.groups:
        spread[len(plan.states) + np.array(group.items)] = SPREAD * min(1.0, 3 / np.sqrt(len(group.items)))
    tables = engine.program.tables
    scale = np.repeat(spread, tables[:, 1] * tables[:, 2])
    parameters = centre.copy()
    parameters[: len(scale)] += scale * rng.standard_normal(len(scale))
    return engine.start(parameters)


def converge(
    engine: Engine,
    runs: Sequence[Run],
    tolerance: float,
    max_passes: int = MAX_PASSES,
    on_end: Callable[[], None] = lambda: None,
) -> None:
    """Take every run to its end, in short rounds, between which Ctrl-C is heard."""
    active = list(runs)
    while active:
        thread_map(lambda run: engine.advance(run, tolerance, max_passes), active)
        going = [run for run in active if not run.converged and run.passes < max_passes]
        for _ in range(len(active) - len(going)):
            on_end()
        active = going
