"""Lengthen bicluster chains until their sizes and log density are well mixed, or a bound is reached.

Each round doubles the sweeps and keeps every second draw, so the trace stays as long as was asked for. The
probabilities average over all the sweeps.
"""

from collections.abc import Callable, Sequence

import numpy as np

from latentia.bicluster.chain.single import Draws
from latentia.core.threads import thread_map
from latentia.diagnostics.memberships import SAME_MODE, agreement
from latentia.diagnostics.mixing import rhat_and_ess
from latentia.diagnostics.verdicts import falls_short

LEAST_BOUND, MOST_SWEEPS = 4, 32  # for each draw
MOST_CELL_VISITS = 2.5e9

type Sampler = Callable[[int], Draws]


def sample_on(
    traces: list[Draws], samplers: Sequence[Sampler], biclusters: int = 1
) -> tuple[list[Draws], int]:
    """The chains' draws, and the sweeps for each. `samplers` carry on where `traces` end."""
    (draws, n), m = traces[0].rows.shape, traces[0].columns.shape[1]
    bound = np.clip(MOST_CELL_VISITS * biclusters / (len(traces) * draws * n * m), LEAST_BOUND, MOST_SWEEPS)
    if n / biclusters * sum(int(trace.columns.sum()) for trace in traces) > MOST_CELL_VISITS:
        bound = 1  # the biclusters' own columns made even the first round long
    sweeps = 1
    while 2 * sweeps <= bound and _needs_more(traces, biclusters):
        later = thread_map(lambda sampler: _thinned(sampler, draws, sweeps), samplers)  # noqa: B023
        pairs = list(zip(traces, later, strict=True))
        if not all(_same_biclusters(*pair, biclusters) for pair in pairs):
            break
        traces, sweeps = [_joined([*pair], 2) for pair in pairs], 2 * sweeps
    return traces, sweeps


def _needs_more(traces: list[Draws], biclusters: int) -> bool:
    shape = len(traces), len(traces[0].rows), biclusters, -1
    sizes = [
        np.reshape([labels.reshape(shape[1:]).sum(axis=-1) for labels in side], shape[:3])
        for side in zip(*(trace[:2] for trace in traces), strict=True)
    ]
    watched = np.dstack([*sizes, [trace.log_ratio for trace in traces]])
    rhat, ess = np.transpose([rhat_and_ess(quantity) for quantity in np.moveaxis(watched, 2, 0)])
    return falls_short(rhat, ess, shape[0] * shape[1])


def _thinned(sampler: Sampler, draws: int, sweeps: int) -> Draws:
    stretches = []
    for number in range(sweeps):
        stretch = sampler(draws)
        kept = slice(-number * draws % sweeps, None, sweeps)
        stretches.append(Draws._make([*(trace[kept].copy() for trace in stretch[:3]), *stretch[3:]]))
    return _joined(stretches, 1)


def _joined(stretches: list[Draws], step: int) -> Draws:
    """The moments of each stretch are sums over as many sweeps as the result has draws."""
    fields = list(zip(*stretches, strict=True))
    traces = (np.concatenate(parts)[::step].copy() for parts in fields[:3])
    return Draws(*traces, *(np.mean(parts, axis=0) for parts in fields[3:]))


def _same_biclusters(first: Draws, second: Draws, biclusters: int) -> bool:
    means = [
        [chances.reshape(biclusters, -1) for chances in (trace.row_probability, trace.column_probability)]
        for trace in (first, second)
    ]
    value, _, switched = agreement(*means)
    return value >= SAME_MODE and not switched
