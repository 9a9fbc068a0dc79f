"""The chain for several biclusters at once."""

import math
from itertools import combinations
from typing import Any

import numpy as np

from latentia.bicluster.chain.base import Chain, entropy
from latentia.bicluster.chain.single import SingleChain
from latentia.bicluster.kernels.cells import column_log_ratios, hide
from latentia.bicluster.kernels.draws import Assignment, Draws
from latentia.bicluster.kernels.joint_state import JointState, empty_joint_state
from latentia.bicluster.kernels.joint_sweep import joint_log_ratio, joint_sweep, recount
from latentia.bicluster.kernels.label_prior import label_prior, log_joint_prior, log_prior
from latentia.bicluster.spec import BiclusterSpec

TYPICAL_LOG_ODDS = -1.0  # of a column's being in a bicluster; it only shapes a proposal
KEPT_ORDER = 0.3  # how often overlapping biclusters are weighed in the order given, which is usually the best
RATED_DRAWS = 4  # each costs a recount of the table


class JointChain(Chain):
    """Collapsed Gibbs sampling of several biclusters, in which a cell belongs to the first that covers it."""

    state: JointState
    _model: tuple[Any, Any, Any]

    def place(self, labels: Assignment) -> None:
        state = self.state
        state.rows[:], state.columns[:] = state.row_probability[:], state.column_probability[:] = labels
        recount(self.spec.form.cells, state)

    def search(self, starts: int) -> None:
        """Place the biclusters one after another, each by a search among the cells that the others left."""
        spec, (rows, columns) = self.spec, self.labels
        row_prior, column_prior = spec.rows.prior, spec.columns.prior
        hidden = np.zeros(spec.observed.shape, bool)
        rows[:], exclusive = 0, row_prior.exclusive
        for k in range(len(rows)):
            if exclusive:
                row_prior = label_prior(np.where(rows.any(axis=0), 0.0, np.nan))
            if not column_prior.free:
                column_prior = label_prior(columns[k], free=False)
            form = spec.form._replace(cells=hide(spec.form.cells, hidden))
            single = SingleChain(spec.with_priors(row_prior, column_prior, form), self.rng)
            single.place(Assignment(rows[k], columns[k]))
            single.search(starts)
            rows[k], columns[k] = single.labels
            hidden |= np.outer(rows[k], columns[k] | exclusive) == 1
        if not column_prior.free:
            return self.place(Assignment(rows, columns))
        # Chains that found the same biclusters in different orders should number them alike.
        order = np.argsort(rows @ np.arange(rows.shape[1]) / np.maximum(rows.sum(axis=1), 1))
        self.place(Assignment(rows[order], columns[order]))
        self.improve_order()

    def improve_order(self) -> None:
        """Put first the biclusters that explain shared cells best."""
        for first, second in combinations(range(self.spec.biclusters), 2):
            if all((side[first] & side[second]).any() for side in (self.state.rows, self.state.columns)):
                before, labels, order = self._log_ratio(), self.labels, np.arange(self.spec.biclusters)
                order[[first, second]] = second, first
                self.place(Assignment(labels.rows[order], labels.columns[order]))
                if self._log_ratio() <= before:
                    self.place(labels)

    def rows_log_ratio(self) -> float:
        """Each bicluster's columns are summed out given those of the others, which is exact without overlap."""
        prior, total = self.spec.columns.prior, self._log_ratio()
        if prior.free:
            for columns, log_ratios in zip(self.state.columns, self._column_log_ratios(), strict=True):
                total += prior.log_evidence(log_ratios) - log_prior(prior, columns) - columns @ log_ratios
        return total

    def log_weight(self, rows: np.ndarray) -> float:
        """It stands for all the numberings of these biclusters."""
        count, prior, rng = len(rows), self.spec.columns.prior, self.rng
        total = math.lgamma(count + 1)
        if not self.spec.rows.prior.exclusive:  # the order settles shared cells, so a random one is weighed
            order = np.arange(count) if rng.random() < KEPT_ORDER else rng.permutation(count)
            is_kept = (order == np.arange(count)).all()
            rows, total = rows[order], -math.log(KEPT_ORDER * is_kept + (1 - KEPT_ORDER) * math.exp(-total))
        total += log_joint_prior(self.spec.rows.prior, rows)
        columns = np.zeros_like(self.state.columns)
        log_ratios = self._column_log_ratios(Assignment(rows, columns))
        for k in range(count):
            if not (rows[k] & rows[k + 1 :]).any():
                total += prior.log_evidence(log_ratios[k])
                continue
            # This bicluster's columns take cells from later ones, so they are drawn, with a guess at that cost.
            columns[k] = 1
            with_and_without = np.array([self._column_log_ratios(Assignment(rows, columns)), log_ratios])
            gains = np.logaddexp(0, with_and_without + TYPICAL_LOG_ODDS)
            cost = np.diff(gains, axis=0)[0, k + 1 :].sum(axis=0)
            columns[k] = prior.draw_given(log_ratios[k] - cost, rng)
            total += prior.log_evidence(log_ratios[k] - cost) + cost @ columns[k]
            log_ratios = self._column_log_ratios(Assignment(rows, columns))
        return total

    def _column_log_ratios(self, labels: Assignment | None = None) -> np.ndarray:
        if labels is not None:
            self.place(labels)
        log_ratios = np.empty(self.state.columns.shape)
        for sums, out in zip(self.state.sums, log_ratios, strict=True):
            column_log_ratios(self.spec.form.cells, sums, out)
        return log_ratios

    def _log_ratio(self) -> float:
        return joint_log_ratio(*self._model, self.state)

    def _kernel_arguments(self, spec: BiclusterSpec) -> tuple[Any, ...]:
        return spec.form.cells, spec.rows.prior, spec.columns.prior

    def _empty_state(self) -> JointState:
        return empty_joint_state(self.spec.form.cells, self.spec.biclusters, self.rng)

    def _sweep(self, sum_out_columns: bool) -> tuple[float, int, int]:
        return joint_sweep(*self._model, self.state, sum_out_columns)

    def _log_evidence(self, draws: Draws) -> float:
        """The rows' mean log density and their entropy. The columns' noise would drown the gaps between modes."""
        log_ratios = []
        for index in np.linspace(0, len(draws.log_ratio) - 1, RATED_DRAWS + 1, dtype=int)[1:]:
            self.place(Assignment(draws.rows.labels[index], draws.columns.labels[index]))
            log_ratios.append(self.rows_log_ratio())
        return float(np.mean(log_ratios)) + entropy(draws.probability.rows)
