"""What a chain does, whichever kernel sweeps its labels."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy.special import entr

from latentia.bicluster.kernels.draws import Assignment, Draws, LabelDraws, record
from latentia.bicluster.spec import BiclusterSpec
from latentia.core.cancellation import check_interrupt

SUM_OUT_PERIOD = 8  # such a sweep frees held rows, but costs several plain ones
SURVEY_SWEEPS = 60  # enough to tell which mode a chain is in
STRAYED_SHARE = 0.2  # of the members, in a start near another chain: more could leave the mode


class Chain(ABC):
    """Labels, their running counts, and a stream of random numbers.

    In a wide table, every `sum_out_period`-th sweep moves the rows with the column labels summed out, as hundreds
    of columns that were chosen to suit the rows would otherwise hold them in place.
    """

    state: Any
    latest: Draws  # from `survey`
    log_evidence: float  # for the mode of those draws

    def __init__(
        self, spec: BiclusterSpec, rng: np.random.Generator, sum_out_period: int = SUM_OUT_PERIOD
    ) -> None:
        self.spec, self.rng, self.sum_out_period, self.sweeps = spec, rng, sum_out_period, 0
        self.state = self._empty_state()

    @property
    def spec(self) -> BiclusterSpec:
        """It may be exchanged for one with other priors or parameters, after which the labels need placing."""
        return self._spec

    @spec.setter
    def spec(self, spec: BiclusterSpec) -> None:
        (n, m), rows, columns = spec.observed.shape, spec.rows.prior, spec.columns.prior
        self._spec, self._model = spec, self._kernel_arguments(spec)
        independent = spec.form.shared is None and (rows.exclusive or not spec.likelihood.joint)
        self._can_sum_out = m > n and rows.free and columns.free and independent

    @property
    def labels(self) -> Assignment:
        return Assignment(np.array(self.state.rows, ndmin=2), np.array(self.state.columns, ndmin=2))

    def sweep(self) -> tuple[float, int, int]:
        """Draw every label once. Returns the log density over that of no bicluster, and the labels that are 1."""
        self.sweeps += 1
        return self._sweep(self._can_sum_out and self.sweeps % self.sum_out_period == 0)

    def draw(self, count: int) -> Draws:
        """The draws of `count` sweeps."""
        draws = self._empty_draws(count)
        for index in range(count):
            check_interrupt()
            record(self.state, draws, index, self.sweep()[0])
        return draws

    def survey(self, count: int = SURVEY_SWEEPS) -> None:
        """Take `count` draws as the `latest`, and estimate the evidence for the mode that they are in."""
        self.latest = self.draw(count)
        self.log_evidence = self._log_evidence(self.latest)

    def settle(self, labels: Assignment | None = None, *, perturb: bool = False) -> None:
        """Burn in and survey, from these labels if any. Agreeing with a perturbed start still means something."""
        if labels is not None:
            self.place(labels._replace(rows=self._perturbed(labels.rows != 0)) if perturb else labels)
        self.draw(SURVEY_SWEEPS // 2)
        self.survey()

    def _perturbed(self, rows: np.ndarray) -> np.ndarray:
        """Swap some of the members for other rows or, where rows are exclusive, put them in no bicluster."""
        heights = rows.sum(axis=1, keepdims=True)
        balanced = (heights / (rows.shape[1] - heights).clip(1)).clip(max=1)
        joining = 0 if self.spec.rows.prior.exclusive else balanced
        return rows ^ (self.rng.random(rows.shape) < STRAYED_SHARE * np.where(rows, 1, joining))

    def _empty_draws(self, count: int) -> Draws:
        rows, columns = (LabelDraws.empty(count, side.shape) for side in self.labels)
        return Draws(rows, columns, np.empty(count))

    @abstractmethod
    def place(self, labels: Assignment) -> None: ...

    @abstractmethod
    def search(self, starts: int) -> None:
        """Move to the best place that this many climbs find."""

    @abstractmethod
    def rows_log_ratio(self) -> float:
        """The log density of the present rows over that of no bicluster, with the column labels summed out."""

    @abstractmethod
    def log_weight(self, rows: np.ndarray) -> float:
        """The log of an unbiased estimate of these rows' density over that of no bicluster. It moves the chain."""

    @abstractmethod
    def _kernel_arguments(self, spec: BiclusterSpec) -> tuple[Any, ...]: ...

    @abstractmethod
    def _empty_state(self) -> Any: ...

    @abstractmethod
    def _sweep(self, sum_out_columns: bool) -> tuple[float, int, int]: ...

    @abstractmethod
    def _log_evidence(self, draws: Draws) -> float: ...


def entropy(probability: np.ndarray) -> float:
    """Of independent labels with these probabilities."""
    return float(entr(probability).sum() + entr(1 - probability).sum())
