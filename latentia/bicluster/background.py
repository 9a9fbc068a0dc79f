"""The background against which several biclusters are sampled: the distribution of the cells that they leave."""

from dataclasses import replace

import numpy as np
import pandas as pd

from latentia.bicluster.chain.joint import JointChain
from latentia.bicluster.kernels.draws import Assignment
from latentia.bicluster.likelihoods import choose_likelihood
from latentia.bicluster.likelihoods.base import Likelihood, Parameters
from latentia.bicluster.spec import Axis, BiclusterSpec
from latentia.bicluster.table import BiclusterTable

# Of `estimate_background`. More of each costs time, and finds only biclusters too faint to distort a column.
SEARCHES, STARTS, UPDATES, SWEEPS = 2, 64, 6, 8


def joint_spec(
    whole: BiclusterSpec, biclusters: int, overlap: bool, left: np.ndarray | None = None
) -> BiclusterSpec:
    """Several biclusters in the table of `whole`, on the background of the cells `left`, or of all."""
    likelihood = choose_likelihood(whole.likelihood.family, joint=True)
    weights = np.ones(whole.observed.shape, dtype=bool) if left is None else left
    parameters = likelihood.fit_background(whole.observed, weights, whole.parameters)
    rows = whole.rows._replace(prior=whole.rows.prior._replace(exclusive=not overlap))
    return replace(whole, likelihood=likelihood, parameters=parameters, rows=rows, biclusters=biclusters)


def at_likeliest_purity(table: BiclusterTable, spec: BiclusterSpec, labels: Assignment) -> BiclusterSpec:
    def log_ratio(candidate: BiclusterSpec) -> float:
        chain = JointChain(candidate, np.random.default_rng(0))
        chain.place(labels)
        return chain.rows_log_ratio()

    candidates = table.purities(spec)
    return max(candidates, key=log_ratio) if candidates[1:] else spec


def cells_left(labels: Assignment) -> np.ndarray:
    return labels.rows.T.astype(np.float32) @ labels.columns.astype(np.float32) == 0


def estimate_background(
    likelihood: Likelihood, table: np.ndarray, whole: Parameters, known: Assignment, exclusive: bool
) -> Parameters:
    """Monte Carlo EM: sample the labels against a background, and fit the next to the cells that they leave.

    `whole` holds the parameters of the whole columns, and `known` holds -1 for the labels that are to be sampled.
    """
    row_axis, column_axis = (Axis.of(pd.RangeIndex(length), np.arange(length)) for length in table.shape)
    spec = BiclusterSpec(likelihood, table, whole, row_axis, column_axis, len(known.rows))
    rows = spec.rows.prior._replace(free=bool((known.rows < 0).any()), exclusive=exclusive)
    columns = spec.columns.prior._replace(free=bool((known.columns < 0).any()))
    chain = JointChain(spec.with_priors(rows, columns), np.random.default_rng(0))
    labels = Assignment(known.rows == 1, known.columns == 1)
    for _ in range(SEARCHES):
        left = np.zeros(table.shape)
        for update in range(UPDATES):
            chain.place(labels)
            if not update and rows.free:
                chain.search(STARTS)
            # Later sweeps weigh more, as their background is better, but the earlier ones still steady the mean.
            for _ in range(SWEEPS):
                chain.sweep()
                left += (update + 1) * cells_left(labels := chain.labels)
            weights = left / (SWEEPS * (update + 1) * (update + 2) / 2)
            chain.spec = replace(chain.spec, parameters=likelihood.fit_background(table, weights, whole))
    return chain.spec.parameters
