"""Drive one `Bicluster` or `Biclusters` in a model with a chain."""

from typing import Any

import numpy as np

from latentia.bicluster.chain import Chain, new_chain
from latentia.bicluster.kernels.draws import Assignment
from latentia.bicluster.kernels.label_prior import LabelPrior, label_prior
from latentia.models.bicluster_spec import DeclaredTable, Point

COMPLETING_SWEEPS = 4  # enough for the columns and their rate to settle, given the rows


class Block:
    """Each step reads from the point whatever has changed, and sweeps the table's sampled labels."""

    PROGRESS = ("starts", "held", "steps", "searched", "start", "position")

    def __init__(self, table: DeclaredTable, sweeps: int, sum_out_period: int) -> None:
        self.table, self.sweeps, self.sum_out_period = table, sweeps, sum_out_period
        self.reset(0)

    def reset(self, starts: int, held: int = 0) -> None:
        """For `held` steps the labels stay at their start, so that the rest of the model can come to fit it."""
        self.starts, self.held, self.steps, self.searched = starts, held, 0, False
        self.start: Assignment | None = None
        self.position = None

    @property
    def position(self) -> tuple[int, int] | None:
        """Where the chain is in its random stream and its count of sweeps; None before it has begun."""
        chain = self._chain
        return self._position if chain is None else (int(chain.state.stream[0]), chain.sweeps)

    @position.setter
    def position(self, position: tuple[int, int] | None) -> None:
        self._position = position
        self._chain: Chain | None = None
        self.written: dict[str, bytes] = {}

    def step(self, point: Point, rng: np.random.Generator) -> dict[str, Any]:
        """Write new labels into `point`, and return the statistics of the last sweep."""
        table, chain = self.table, self._chain
        if chain is None:
            own = rng if self._position is None else np.random.default_rng(0)
            chain = self._chain = new_chain(table.spec_at(point), own, self.sum_out_period)
            if self._position is not None:
                chain.state.stream[0], chain.sweeps = self._position
        elif table.varies:
            chain.spec = table.spec_at(point)
        changed = (point[name].tobytes() != kept for name, kept in self.written.items())
        if not self.written or table.varies or any(changed):
            chain.place(table.labels_at(point))
        if self.steps == 0 and table.names[0]:
            self._begin(chain)
        self.steps += 1
        for _ in range(self.sweeps):
            log_ratio, height, width = chain.sweep()
        if self.start is not None and table.varies and self.steps <= self.held:
            chain.place(self.start)
        self.written = table.write(point, chain.state.rows, chain.state.columns)
        lp = log_ratio + chain.spec.form.null_log_density
        return {"lp": lp, "height": height, "width": width, "searched": self.searched}

    def _begin(self, chain: Chain) -> None:
        """Complete a start of which one side was given, and search unless the result beats having no bicluster."""
        spec, labels = chain.spec, chain.labels
        rows, columns = (_neutral(one.value) if one.varies else one.value for one in self.table.priors)
        has_rows, has_columns = map(_was_given, labels, (spec.rows.prior, spec.columns.prior))
        if self.table.names[1] and has_rows and not has_columns:
            chain.spec = spec.with_priors(label_prior(labels.rows[0], free=False), columns)
            chain.draw(COMPLETING_SWEEPS)
        elif self.table.names[1] and has_columns and not has_rows and self.starts:
            chain.spec = spec.with_priors(rows, label_prior(labels.columns[0], free=False))
            chain.search(self.starts)
        chain.spec = spec.with_priors(rows, columns)
        if self.starts and chain.rows_log_ratio() <= 0:
            chain.search(self.starts)
            self.searched = True
        chain.spec, self.start = spec, chain.labels if self.starts or has_rows else None


def _was_given(labels: np.ndarray, prior: LabelPrior) -> bool:
    """PyMC starts labels all alike, or each at its likelier value."""
    open_labels = np.isfinite(prior.log_odds)
    labels, log_odds = labels[..., open_labels], prior.log_odds[open_labels]
    defaults = labels[..., :1], log_odds > 0, log_odds >= 0
    return not any((labels == default).all() for default in defaults)


def _neutral(prior: LabelPrior) -> LabelPrior:
    """The prior to search under, for one that is being sampled: it is still arbitrary, but for what it rules out."""
    if not prior.free:
        return prior
    chances = np.where(np.isinf(prior.log_odds), prior.log_odds > 0, np.nan)
    return label_prior(chances, b=float(prior.b > 0), exclusive=prior.exclusive)
