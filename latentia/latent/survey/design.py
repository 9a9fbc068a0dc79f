"""How much a weighted total would vary if the survey were drawn again, and the intervals and tests that follow.

References
----------
Binder, D. A. (1983). On the variances of asymptotically normal estimators from complex surveys. International
Statistical Review 51, 279-292.

Korn, E. L. and Graubard, B. I. (1998). Confidence intervals for proportions with small expected number of positive
counts estimated from survey data. Survey Methodology 24, 193-201.
"""

from functools import cached_property
from numbers import Real

import numpy as np
from scipy import sparse
from scipy.special import betaincinv, fdtrc, gammaincinv, ndtri, stdtrit

from latentia.core.wording import counted
from latentia.data.weights import Units
from latentia.latent.responses import Responses

JEFFREYS = 0.5  # respondents added to each level
MOST_DIRECTIONS = 300  # for a mean design effect; more would steady it, but each takes passes over the rows


class SurveyDesign:
    """Units drawn with replacement within strata. A *unit* is a cluster or, without clusters, a respondent."""

    def __init__(self, weights: np.ndarray, units: Units | None, are_counts: bool = False) -> None:
        self.weights, self.respondents = weights, weights if are_counts else (weights > 0).astype(float)
        strata = np.zeros(len(weights), np.int64) if units is None else units.strata
        if units is None or units.clusters is None:
            rows = np.flatnonzero(weights)
            unit_of_row, self.copies = np.arange(len(rows)), self.respondents[rows]
            shares = weights[rows] / self.copies
        else:  # a cluster with no respondent was drawn all the same, and its total is zero
            rows = np.flatnonzero(units.clusters >= 0)
            unit_of_row, shares = units.clusters[rows], weights[rows]
            self.copies = np.ones(unit_of_row.max() + 1)
        self._totals = sparse.csr_array((shares, (unit_of_row, rows)), (len(self.copies), len(weights)))
        self._stratum = np.empty(len(self.copies), np.int64)
        self._stratum[unit_of_row] = np.unique(strata[rows], return_inverse=True)[1]
        self.units_by_stratum = np.bincount(self._stratum, self.copies)
        self.degrees_of_freedom = max(1.0, float((self.units_by_stratum - 1).sum()))

    @classmethod
    def of(cls, responses: Responses) -> "SurveyDesign":
        return cls(responses.row_frequencies, responses.units, responses.weights is not None)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The weighted total of the rows' `values` in each unit that has a respondent."""
        return (self._totals @ values).repeat(self._occupied, axis=0)

    @cached_property
    def _occupied(self) -> np.ndarray:
        return self.copies.round().astype(np.int64) * (self._totals.sum(axis=1) > 0)

    def covariance(self, values: np.ndarray) -> np.ndarray:
        """Of the weighted totals of rows x `values`. A stratum's only unit is set against the mean of all units."""
        totals, sizes, stratum = self._totals @ values, self.units_by_stratum, self._stratum
        means = sparse.csr_array((self.copies / sizes[stratum], (stratum, np.arange(len(stratum))))) @ totals
        means[sizes == 1] = np.average(totals, axis=0, weights=self.copies)
        totals -= means[stratum]
        totals *= np.sqrt(self.copies * (sizes / np.maximum(sizes - 1, 1))[stratum])[:, None]
        return totals.T @ totals

    def interval(self, estimate: np.ndarray, se: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
        """Student's interval."""
        margin = se * stdtrit(self.degrees_of_freedom, 1 - tail_of(level))
        return estimate - margin, estimate + margin

    def share_interval(
        self, share: np.ndarray, effective_size: np.ndarray, level: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Korn and Graubard's: the Clopper-Pearson interval of a simple sample of the effective size."""
        tail, size = tail_of(level), effective_size * self._discount(level)
        seen, unseen = size * share, size * (1 - share)
        low = np.where(seen > 0, betaincinv(seen, unseen + 1, tail), 0)
        high = np.where(unseen > 0, betaincinv(seen + 1, unseen, 1 - tail), 1)
        return np.minimum(low.round(15), share), np.maximum(high, share)

    def rate_interval(
        self, mean: np.ndarray, effective_size: np.ndarray, level: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Likewise for the mean of a count: the exact interval of a Poisson mean."""
        tail, size = tail_of(level), effective_size * self._discount(level)
        low = np.where(mean > 0, gammaincinv(size * mean, tail), 0)
        return low / size, gammaincinv(size * mean + 1, 1 - tail) / size

    def _discount(self, level: float) -> float:
        """What is left of an effective size, when the variance behind it is itself an estimate."""
        return (ndtri(tail_of(level)) / stdtrit(self.degrees_of_freedom, tail_of(level))) ** 2

    def p_value(self, contrasts: np.ndarray, covariance: np.ndarray) -> float:
        """Wald's test that all are zero, as Hotelling's F. NaN if there are too few units to test so many."""
        count, df = (
            np.linalg.matrix_rank(covariance, rtol=1e-10) if len(contrasts) else 0,
            self.degrees_of_freedom,
        )
        if not count or len(contrasts) > df:
            return np.nan
        wald = contrasts @ np.linalg.pinv(covariance, rtol=1e-10, hermitian=True) @ contrasts
        return float(fdtrc(count, df - count + 1, wald * (df - count + 1) / (df * count)))


def dependence_design_effect(responses: Responses) -> float:
    """The mean design effect of the covariances between items, which are what a structure's parameters explain.

    It needs no model, so it can score all the structures of a search alike. It is 1 without a design.
    """
    levels, codes = responses.data.encoding.n_levels, responses.data.codes
    if not responses.is_survey or len(items := np.flatnonzero(levels > 1)) < 2:
        return 1.0
    design, rng = SurveyDesign.of(responses), np.random.default_rng(0)

    def centred_indicator(item: int) -> np.ndarray:
        chosen, answered = codes[:, item] == rng.integers(levels[item]), codes[:, item] >= 0
        total = design.weights @ answered
        return chosen - answered * (design.weights @ chosen / total if total else 0)

    under_design = in_simple_sample = 0.0
    for _ in range(MOST_DIRECTIONS):
        first, second = map(centred_indicator, rng.choice(items, 2, replace=False))
        score = first * second - np.average(first * second, weights=design.weights)
        under_design += design.covariance(score[:, None]).item()
        in_simple_sample += design.weights @ score**2
    return float(under_design / in_simple_sample) if under_design > 0 else 1.0


def describe_design(responses: Responses, design_effect: float) -> str:
    sizes, units, parts = SurveyDesign.of(responses).units_by_stratum, responses.units, []
    if responses.sampling_weights is not None:
        parts.append(f"sampling weights, scaled to the {responses.size:,.0f} respondents")
    if len(sizes) > 1:
        parts.append(f"{len(sizes):,} strata")
    if units is not None and units.clusters is not None:
        parts.append(counted(int(sizes.sum()), "cluster"))
    text = (
        f"The survey's design has {'; '.join(parts) or 'one stratum'}. Its mean design effect is "
        f"{design_effect:.2f}. Standard errors and information criteria allow for it; G2 does not, and is not "
        "chi-square."
    )
    if lonely := int((sizes == 1).sum()):
        text += f" Strata with a single unit, which is set against the mean of all units: {lonely:,}."
    return text


def tail_of(level: float) -> float:
    """The probability that an interval leaves out on each side."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level!r}.")
    return (1 - level) / 2
