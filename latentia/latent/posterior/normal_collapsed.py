"""The collapsed model with normal items, whose means and variances are summed out under their conjugate prior."""

from collections.abc import Container, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from latentia.latent.flat_tables import FlatTables
from latentia.latent.items import ItemFamily
from latentia.latent.items.normal import LOG_ROOT_TWO_PI, MEAN_RESPONDENTS, VARIANCE_RESPONDENTS, NormalItems
from latentia.latent.kernels.gibbs import Normals, SweepNormal
from latentia.latent.kernels.program import records
from latentia.latent.plan import Plan
from latentia.latent.posterior.collapsed import Collapsed

CERTAINTY = 1e12  # respondents, at which Student's predictive distribution is the normal one
WORK_PER_DENSITY = 40


class NormalCollapsed(Collapsed):
    """Each configuration of a normal item adds three counts: the sums of 1, z and z squared, the prior's included.

    Here z is the standardised item. To the Dirichlet part, such an item has one level and is never observed.
    """

    def __init__(
        self,
        plan: Plan,
        shapes: Sequence[tuple[int, ...]],
        cells: np.ndarray,
        prior: ArrayLike,
        families: Sequence[ItemFamily],
    ) -> None:
        whole, first = FlatTables(shapes), len(plan.states)
        normals = {n: own for n, own in enumerate(families) if isinstance(own, NormalItems)}
        places = whole.split(np.arange(whole.size))
        places = [own[..., :1] if node - first in normals else own for node, own in enumerate(places)]
        self.size, self.kept = whole.size, np.concatenate(places, axis=None)
        codes = np.where([n in normals for n in range(len(families))], -1, cells)
        super().__init__(plan, [own.shape for own in places], codes, np.full(whole.size, prior)[self.kept])

        items = [(number, n) for number, group in enumerate(plan.groups) for n in group.items if n in normals]
        sizes = [places[first + n].size for _, n in items]
        described = [
            (normals[n].centre, normals[n].spread, normals[n].variance_prior.scale) for _, n in items
        ]
        centres, spreads, scales = np.array(described).T
        self.measurements = np.ascontiguousarray((cells[:, [n for _, n in items]] - centres) / spreads)
        self.log_units = np.isfinite(self.measurements).sum(axis=0) @ np.log(spreads)
        self.means = np.concatenate([places[first + n] for _, n in items], axis=None)  # each sd comes next
        self.centres, self.spreads = centres.repeat(sizes), spreads.repeat(sizes)
        self.prior_sums = np.zeros((sum(sizes), 3))
        self.prior_sums[:, 0], self.prior_sums[:, 2] = (
            MEAN_RESPONDENTS,
            (2 * scales / spreads**2).repeat(sizes),
        )
        self.sums = len(self.empty) + np.arange(self.prior_sums.size).reshape(-1, 3)
        self.empty = np.concatenate([self.empty, self.prior_sums], axis=None)
        self.recorded = np.concatenate([self.entries, self.sums], axis=None)
        self.work += WORK_PER_DENSITY * sum(sizes)
        starts = self.sums[np.cumsum(sizes) - sizes, 0]
        located = records(SweepNormal, zip(starts.tolist(), [number for number, _ in items], strict=True))
        extra = VARIANCE_RESPONDENTS - MEAN_RESPONDENTS
        self.sweep = self.sweep._replace(normals=Normals(located, np.log(spreads), extra))

    def log_density(self, counts: np.ndarray) -> float:
        n = (counts[self.sums[:, 0]] - MEAN_RESPONDENTS).sum()
        normal = _log_normaliser(counts[self.sums]) - _log_normaliser(self.prior_sums) - n * LOG_ROOT_TWO_PI
        return super().log_density(counts) + normal - self.log_units

    def draw_parameters(self, record: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        parameters, width = np.empty((len(record), self.size)), len(self.entries)
        parameters[:, self.kept] = super().draw_parameters(record[:, :width], rng)
        weight, mean, shape, scale = _posterior(record[:, width:].reshape(len(record), -1, 3))
        sd = np.sqrt(scale / rng.standard_gamma(shape))
        parameters[:, self.means] = self.centres + self.spreads * rng.normal(mean, sd / np.sqrt(weight))
        parameters[:, self.means + 1] = np.log(self.spreads * sd)
        return parameters

    def log_prior(self, parameters: np.ndarray, fixed: Container[int]) -> tuple[np.ndarray, np.ndarray]:
        logs = np.where(np.isin(self.kept, self.means), 0.0, parameters[..., self.kept])
        value, log_jacobian = super().log_prior(logs, fixed)
        z = (parameters[..., self.means] - self.centres) / self.spreads
        log_variance = 2 * (parameters[..., self.means + 1] - np.log(self.spreads))
        weight, _, shape, scale = _posterior(self.prior_sums)
        terms = -(shape + 0.5) * log_variance - (scale + weight * z * z / 2) / np.exp(log_variance)
        value = value + (terms - LOG_ROOT_TWO_PI).sum(axis=-1) - _log_normaliser(self.prior_sums)
        return value, log_jacobian + (log_variance + 3 * np.log(self.spreads)).sum(axis=-1)

    def typical(self, counts: np.ndarray) -> tuple[np.ndarray, float]:
        tables, (_, mean, shape, scale) = np.empty(self.size), _posterior(counts[self.sums])
        tables[self.kept], complete = super().typical(counts)
        variance, (n, first, second) = scale / shape, (counts[self.sums] - self.prior_sums).T
        tables[self.means] = self.centres + self.spreads * mean
        tables[self.means + 1] = self.spreads * np.sqrt(variance)
        squares = (second - 2 * mean * first + n * mean**2) / variance
        return tables, complete - (
            squares / 2 + n * (np.log(variance) / 2 + LOG_ROOT_TWO_PI)
        ).sum() - self.log_units

    def certain_of(self, tables: np.ndarray) -> np.ndarray:
        counts = super().certain_of(np.where(np.isin(self.kept, self.means), 1.0, tables[self.kept]))
        z, sd = (tables[self.means] - self.centres) / self.spreads, tables[self.means + 1] / self.spreads
        counts[self.sums] = CERTAINTY * np.column_stack(
            [np.ones_like(z), z, z * z + np.maximum(sd * sd, 1e-12)]
        )
        return counts


def _posterior(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The weight and the centre of the mean's normal, and the shape and the scale of the variance's inverse gamma."""
    weight, first, second = np.moveaxis(sums, -1, 0)
    shape = (weight - MEAN_RESPONDENTS + VARIANCE_RESPONDENTS) / 2
    return weight, first / weight, shape, (second - first**2 / weight) / 2


def _log_normaliser(sums: np.ndarray) -> float:
    weight, _, shape, scale = _posterior(sums)
    return float((gammaln(shape) - shape * np.log(scale) - np.log(weight) / 2).sum())
