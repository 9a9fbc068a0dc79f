"""When to work on the distinct rows, and not on the respondents.

Collapsed Gibbs and its particles visit every respondent. Hamiltonian moves visit each distinct row once for every
gradient, but start from the Laplace approximation, which needs a large sample and a prior without long tails.
"""

from collections.abc import Mapping

import numpy as np

from latentia.latent.spec import LatentSpec

# Lower bars would save time on more tables, but lean on the approximation where it is poorer.
GRADIENTS_PER_DRAW, LEAST_RESPONDENTS, LEAST_PRIOR = 8, 1000, 0.5


def favours_distinct_rows(spec: LatentSpec) -> bool:
    least = max(LEAST_RESPONDENTS, GRADIENTS_PER_DRAW * len(spec.responses.codes))
    priors = spec.prior.values() if isinstance(spec.prior, Mapping) else [spec.prior]
    return spec.responses.size >= least and all(np.min(own) >= LEAST_PRIOR for own in priors)
