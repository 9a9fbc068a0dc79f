"""The default background of `Biclusters`: the distribution of the cells that its biclusters leave.

It is a function of the table alone, so given it the density is that of a known background.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from latentia.bicluster.chain.joint import JointTarget, advance, place_all, search_all
from latentia.bicluster.kernels.joint_state import empty_joint_state
from latentia.bicluster.kernels.label_prior import label_prior
from latentia.bicluster.likelihoods.base import LIKELIHOODS
from latentia.bicluster.likelihoods.levels import level_totals
from latentia.bicluster.parameters import SHIFT, complete_priors, level_shares
from latentia.models.inputs import check_codes, check_matrix

PRIOR_CELLS = 5  # the weight of the whole column, which decides where the biclusters leave few cells
# More of each costs time, and finds only biclusters too faint to distort a column.
SEARCHES, STARTS, UPDATES, SWEEPS = 2, 64, 6, 8


class BackgroundLeft(Op):
    """From a table and its labels, -1 where they are sampled: the background's shares, or its mean and sigma."""

    def __init__(self, kind: str, levels: int, exclusive: bool) -> None:
        self.kind, self.levels, self.exclusive = kind, levels, exclusive
        self.names = ("mean", "sigma") if kind == "joint_normal" else ("background_shares",)
        self._latest: tuple[Any, dict[str, np.ndarray]] = None, {}

    def make_node(self, *table_and_labels: Any) -> Apply:
        outputs = [pt.dvector(), pt.dvector()] if self.kind == "joint_normal" else [pt.dmatrix()]
        return Apply(self, [pt.as_tensor(value) for value in table_and_labels], outputs)

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[Any]]) -> None:
        # A table in pm.Data arrives again with every evaluation of the density.
        key, background = self._latest
        if key != (asked := [(value.shape, value.tobytes()) for value in inputs]):
            background = self.estimate(*inputs)
            self._latest = asked, background
        for output, name in zip(outputs, self.names, strict=True):
            output[0] = background[name].copy()

    def estimate(self, table: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> dict[str, np.ndarray]:
        """Monte Carlo EM: sample the labels against a background, and fit the next to the cells left."""
        table = check_matrix(table) if self.kind == "joint_normal" else check_codes(table, self.levels)
        parameters, rng = self._fitted(table, np.ones(table.shape)), np.random.default_rng(0)
        if (rows.shape[1], columns.shape[1]) != table.shape:
            return parameters  # whatever reads the labels reports the mismatch
        likelihood = LIKELIHOODS[self.kind]
        row_prior, column_prior = (
            label_prior(np.full(labels.shape[1], np.nan), free=bool((labels < 0).any()))
            for labels in (rows, columns)
        )
        exclusive = self.exclusive and row_prior.free
        for update in range(SEARCHES * UPDATES):
            cells = likelihood.kernel_form(table, *(parameters[name] for name in likelihood.parameters))[0]
            target = JointTarget(cells, row_prior, column_prior, exclusive)
            state, left = empty_joint_state(cells, len(rows), rng), np.zeros(table.shape)
            place_all(target, state, rows == 1, columns == 1)
            if update % UPDATES == 0 and row_prior.free:
                search_all(target, state, rng, STARTS)
            for sweep in range(SWEEPS):
                advance(target, state, sweep)
                rows, columns = state.rows, state.columns
                left += rows.T.astype(np.float32) @ columns.astype(np.float32) == 0
            parameters = self._fitted(table, left / SWEEPS)
        return parameters

    def _fitted(self, table: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
        """The likelihood's parameters, with the background fitted to the weighted cells."""
        if self.kind == "joint_levels":
            totals = level_totals(table, self.levels)
            counts = np.stack([(weights * (table == level)).sum(axis=0) for level in range(self.levels)], 1)
            counts += PRIOR_CELLS * level_shares(totals)
            shares = counts / counts.sum(axis=1, keepdims=True)
            return {**complete_priors(totals, self.kind, {}), "background_shares": shares}
        seen, values = ~np.isnan(table), np.nan_to_num(table)
        weights = seen * (weights + PRIOR_CELLS / np.maximum(seen.sum(axis=0), 1))
        weights /= np.maximum(weights.sum(axis=0), 1)
        mean = (weights * values).sum(axis=0)
        varies = np.fmax.reduce(table) > np.fmin.reduce(table)
        sigma = np.where(varies, np.sqrt((weights * (values - mean) ** 2).sum(axis=0)), 1.0)
        return {"mean": mean, "sigma": sigma, "shift": np.full(len(mean), SHIFT)}
