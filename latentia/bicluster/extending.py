"""Lengthen bicluster chains until their sizes and log density are well mixed, or a bound is reached.

Each round doubles the sweeps and keeps every second draw, so the trace stays as long as was asked for. The
probabilities average over all the sweeps.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from latentia.bicluster.chain.base import Chain
from latentia.bicluster.kernels.draws import Draws, joined
from latentia.core.threads import thread_map
from latentia.diagnostics.memberships import SAME_MODE, agreement
from latentia.diagnostics.mixing import ess, rhat
from latentia.diagnostics.verdicts import falls_short

# The sweeps for each draw may grow to the first on any table, and to the second if that costs few cell visits.
LEAST_BOUND, MOST_SWEEPS = 4, 32
MOST_CELL_VISITS = 2.5e9  # a few seconds


def extend_until_mixed(chains: Sequence[Chain]) -> int:
    """Extend each chain's latest draws, and return the sweeps for each."""
    (draws, biclusters, n), m = chains[0].latest.rows.labels.shape, chains[0].latest.columns.labels.shape[2]
    bound = np.clip(MOST_CELL_VISITS / (len(chains) * draws * biclusters * n * m), LEAST_BOUND, MOST_SWEEPS)
    if n * sum(int(chain.latest.columns.labels.sum()) for chain in chains) > MOST_CELL_VISITS:
        bound = 1  # the biclusters' own columns made even the first round long
    sweeps = 1
    while 2 * sweeps <= bound and _needs_more([chain.latest for chain in chains]):
        later = thread_map(partial(_thinned, draws=draws, sweeps=sweeps), chains)
        if not all(map(_same_biclusters, (chain.latest for chain in chains), later)):
            break
        for chain, more in zip(chains, later, strict=True):
            chain.latest = joined([chain.latest, more]).thinned(slice(None, None, 2))
        sweeps *= 2
    return sweeps


def _needs_more(traces: list[Draws]) -> bool:
    sizes = ([one.rows.labels.sum(axis=2), one.columns.labels.sum(axis=2), one.log_ratio] for one in traces)
    watched = np.array([np.column_stack(columns) for columns in sizes])
    draws = watched.shape[0] * watched.shape[1]
    # R-hat is the dearer of the two, and is not needed while an ESS falls short.
    return falls_short(1, ess(watched), draws) or falls_short(rhat(watched), np.inf, draws)


def _thinned(chain: Chain, draws: int, sweeps: int) -> Draws:
    """Every `sweeps`-th draw, taken in stretches so that memory holds no more than twice the draws."""
    kept = (slice(-turn * draws % sweeps, None, sweeps) for turn in range(sweeps))
    return joined([chain.draw(draws).thinned(part) for part in kept])


def _same_biclusters(first: Draws, second: Draws) -> bool:
    value, _, switched = agreement(first.probability, second.probability)
    return value >= SAME_MODE and not switched
