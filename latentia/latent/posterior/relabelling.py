"""Number the states of every draw as the fit numbers them."""

from collections.abc import Sequence
from math import lgamma

import numpy as np

from latentia.latent.engine import Beliefs
from latentia.latent.posterior.collapsed import best_match
from latentia.latent.spec import BayesianFit


class Relabeller:
    """Match each latent's states to the fit's by the respondents that they share, one latent at a time.

    It is the ECR algorithm (Papastamoulis and Iliopoulos, 2010) with the fit as the pivot, and with each
    respondent's state probabilities in place of a drawn state.
    """

    def __init__(self, bayes: BayesianFit) -> None:
        self.bayes, (self.engine, self.kinds) = bayes, bayes.distinct
        self.latents = range(len(bayes.latents))
        fitted = self.engine.flatten([bayes.fit.tables[node] for node in bayes.nodes], bayes.fitted_logit)
        weights = self.engine.rows.weights
        self.pivots = [posterior * weights for posterior in self.engine.infer(fitted, self.latents).latents]
        self.places = np.arange(len(fitted))
        self._known: dict[bytes, np.ndarray] = {}

    def compare(self, parameters: np.ndarray) -> tuple[Beliefs, list[np.ndarray]]:
        """A draw's beliefs, and for each latent the respondents shared by the fit's states x the draw's."""
        beliefs = self.engine.infer(parameters, self.latents)
        return beliefs, [
            np.einsum("ai,bi->ab", *pair) for pair in zip(self.pivots, beliefs.latents, strict=True)
        ]

    def align(
        self, parameters: np.ndarray, log_likelihood: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Relabel draws x parameters in place, and fill in draws x respondents of `log_likelihood`.

        Returns each draw's total log likelihood, and the sum over the draws of the state probabilities: the
        states of all latents x distinct rows.
        """
        totals, membership = np.empty(len(parameters)), [np.zeros_like(pivot) for pivot in self.pivots]
        kinds = self.kinds[self.bayes.respondents]
        for draw, vector in enumerate(parameters):
            beliefs, agreements = self.compare(vector)
            totals[draw] = np.einsum("i,i", beliefs.log_prob, self.engine.rows.weights)
            if log_likelihood is not None:
                log_likelihood[draw] = beliefs.log_prob[kinds]
            orders = [best_match(agreement) for agreement in agreements]
            for order, posterior, total in zip(orders, beliefs.latents, membership, strict=True):
                total += posterior[order]
            vector[:] = vector[self._sources(orders)]
        return totals, np.concatenate(membership)

    def _sources(self, orders: list[np.ndarray]) -> np.ndarray:
        """Where each parameter comes from, once every table that touches a latent follows its new order."""
        key = np.concatenate(orders).tobytes()
        if (sources := self._known.get(key)) is None:
            size, parts = self.bayes.flat.size, []
            for node, table in enumerate(self.bayes.flat.split(self.places[:size])):
                for axis, latent in enumerate((*self.bayes.families[node], node)):
                    table = table.take(orders[latent], axis) if latent < len(orders) else table
                parts.append(table.ravel())
            parts.append(self.places[size:].reshape(-1, len(orders[0]))[:, orders[0]].ravel())
            sources = np.concatenate(parts)
            if len(self._known) * len(sources) < 10_000_000:
                self._known[key] = sources
        return sources


def keeps_labels(agreements: Sequence[np.ndarray], rng: np.random.Generator) -> bool:
    """Whether each latent is best matched as it stands. Ties fall at random: one labelling always is."""
    orders = (best_match(agreement + 1e-7 * rng.random(agreement.shape)) for agreement in agreements)
    return all((order == np.arange(len(order))).all() for order in orders)


def log_relabellings(states: Sequence[int]) -> float:
    return sum(lgamma(size + 1) for size in states)
