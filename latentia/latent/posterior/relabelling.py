"""Number the states of every draw as the fit numbers them.

References
----------
Papastamoulis, P. and Iliopoulos, G. (2010). An artificial allocations based solution to the label switching
problem in Bayesian analysis of mixtures of distributions. Journal of Computational and Graphical Statistics 19,
313-331.
"""

from collections.abc import Mapping

import numpy as np

from latentia.core.cancellation import check_interrupt
from latentia.core.progress import progress_bar
from latentia.core.threads import thread_map
from latentia.latent.engine import Beliefs
from latentia.latent.network import Network
from latentia.latent.spec import LatentSpec
from latentia.latent.symmetry import Orders, reorder_states

REMEMBERED_ENTRIES = 10_000_000  # of permutations, which are dear to work out but take memory to keep


class Relabeller:
    """Match each latent's states to the fit's by the respondents that they share, one latent at a time.

    It is the ECR algorithm with the fit as the pivot, and with each respondent's state probabilities in place of
    a drawn state. It makes only the moves of the spec's `symmetry`, which leave the posterior as it is.
    """

    def __init__(self, spec: LatentSpec, fitted: Network) -> None:
        self.spec, self.engine, self.latents = spec, spec.engine, range(len(spec.plan.states))
        pivot = self.engine.flatten([fitted.flat], spec.standardised(fitted.logit))
        posteriors = self.engine.infer(pivot, self.latents).latents
        self.pivots = [own * self.engine.rows.weights for own in posteriors]
        self.places = np.arange(len(pivot))
        self._known: dict[bytes, np.ndarray] = {}

    def compare(self, parameters: np.ndarray) -> tuple[Beliefs, list[np.ndarray]]:
        """A draw's beliefs, and for each latent the respondents shared by the fit's states x the draw's."""
        beliefs = self.engine.infer(parameters, self.latents)
        pairs = zip(self.pivots, beliefs.latents, strict=True)
        return beliefs, [np.einsum("ai,bi->ab", *pair) for pair in pairs]

    def align(
        self, parameters: np.ndarray, pointwise: np.ndarray | None = None, progressbar: bool = False
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Relabel chains x draws x parameters in place, and fill in each respondent's `pointwise` log likelihood.

        Returns each draw's log likelihood, and each latent's mean probabilities as chains x rows x states.
        """
        (chains, draws, _), responses = parameters.shape, self.spec.responses
        totals, sums = np.empty((chains, draws)), [np.zeros((chains, *pivot.shape)) for pivot in self.pivots]

        def align_chain(chain: int) -> None:
            for draw, vector in enumerate(parameters[chain]):
                check_interrupt()
                beliefs, agreements = self.compare(vector)
                totals[chain, draw] = np.einsum("i,i", beliefs.log_prob, self.engine.rows.weights)
                if pointwise is not None:
                    beliefs.log_prob.take(
                        responses.pattern_of_respondent, out=pointwise[chain, draw], mode="clip"
                    )
                orders = self.spec.symmetry.match(agreements)
                for order, posterior, total in zip(orders, beliefs.latents, sums, strict=True):
                    total[chain] += posterior[order]
                vector[:] = vector[self._sources(orders)]
                bar.advance()

        with progress_bar("Relabelling", show=progressbar, total=chains * draws) as bar:
            thread_map(align_chain, range(chains))
        return totals, [total.swapaxes(1, 2)[:, responses.patterns[1]] / draws for total in sums]

    def _sources(self, orders: Orders) -> np.ndarray:
        """Where each parameter comes from, once every table that touches a latent follows its new order."""
        key = np.concatenate(orders).tobytes()
        if (sources := self._known.get(key)) is None:
            tables, logit = np.split(self.places, [self.spec.flat.size])
            parts = reorder_states(self.spec.plan, self.spec.flat.split(tables), orders)
            sources = np.concatenate([*parts, logit.reshape(-1, len(orders[0]))[:, orders[0]]], axis=None)
            if len(self._known) * len(sources) < REMEMBERED_ENTRIES:
                self._known[key] = sources
        return sources


def numbered_by_prior(spec: LatentSpec, fitted: Network) -> Network:
    """The fit, with its states in the order that suits the prior best. A fit by itself numbers them by size."""
    if not isinstance(spec.prior, Mapping):
        return fitted
    counts = [
        np.zeros_like(fitted.tables[node])
        if node in fitted.measured
        else spec.responses.size * fitted.joint(node)
        for node in spec.nodes
    ]

    def log_density(orders: Orders) -> float:
        moved = np.concatenate(reorder_states(spec.plan, counts, orders), axis=None)
        return float(spec.flat.log_beta(spec.pseudocounts + moved))

    return fitted.renumbered(spec.symmetry.best(log_density))
