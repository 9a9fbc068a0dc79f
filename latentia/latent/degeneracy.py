"""Spurious maxima: a class of a few rows that happen to lie close together, or close to a plane.

References
----------
McLachlan, G. J. and Peel, D. (2000). Finite Mixture Models, section 3.10.
"""

import numpy as np

from latentia.latent.engine import Engine, Run
from latentia.latent.items import ItemFamily
from latentia.latent.items.normal import NormalItems


def fewest_respondents(family: ItemFamily) -> int:
    """Twice the rows that a class's own variance needs, given the items before it. More would refuse real classes."""
    if not isinstance(family, NormalItems) or getattr(family, "is_tied", False):
        return 0
    return 2 * family.width(0)


def thin_cost(family: ItemFamily, respondents: np.ndarray) -> float:
    """What a search charges for the configurations with too few respondents: the most that they could gain by it."""
    if not isinstance(family, NormalItems):
        return 0.0
    fewest = fewest_respondents(family)
    return np.count_nonzero(respondents < fewest) * fewest * max(np.log(family.spread / family.least_sd), 0.0)


def is_degenerate(engine: Engine, run: Run) -> bool:
    """Whether the variance of some normal item, in some configuration, rests on too few respondents."""
    if run.information is None:
        return False
    informations, plan = engine.split(run.information.copy()), engine.plan
    for node, first in plan.copies.items():
        informations[first] += informations[node]
    for node, leaf in enumerate(engine.leaves, len(plan.states)):
        fewest = 0 if node in plan.copies else fewest_respondents(leaf.family)
        if fewest and informations[node][..., 1].min() / 2 < fewest:
            return True
    return False
