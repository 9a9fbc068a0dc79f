"""Spurious maxima: a class of a few rows that happen to lie close together, or close to a plane.

References
----------
McLachlan, G. J. and Peel, D. (2000). Finite Mixture Models, section 3.10.
"""

from weakref import WeakKeyDictionary

import numpy as np

from latentia.latent.engine import Engine, Run
from latentia.latent.flat_tables import FlatTables
from latentia.latent.items import ItemFamily
from latentia.latent.items.normal import NormalItems

_NEEDS: WeakKeyDictionary[Engine, tuple[np.ndarray, np.ndarray]] = WeakKeyDictionary()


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
    sources, needed = _needs(engine)
    return bool((np.bincount(sources, run.information[: len(sources)], len(sources)) < needed).any())


def _needs(engine: Engine) -> tuple[np.ndarray, np.ndarray]:
    """The entry to which each adds its information, and the least that each may have: 2 a respondent, for a log sd."""
    if (known := _NEEDS.get(engine)) is None:
        flat, plan = FlatTables(engine.shapes), engine.plan
        needed = np.full(flat.size, -np.inf)
        for node, (leaf, own) in enumerate(
            zip(engine.leaves, flat.split(needed)[len(plan.states) :], strict=True)
        ):
            if len(plan.states) + node not in plan.copies and (fewest := fewest_respondents(leaf.family)):
                own[..., 1] = 2 * fewest
        known = _NEEDS[engine] = flat.sources(plan.copies), needed
    return known
