"""The bicluster likelihoods. A new one needs a file here, and a place in `LIKELIHOODS`."""

from typing import Any

from latentia.bicluster.likelihoods.base import Likelihood
from latentia.bicluster.likelihoods.column import ColumnBackground
from latentia.bicluster.likelihoods.joint_levels import JointLevels
from latentia.bicluster.likelihoods.joint_normal import JointNormal
from latentia.bicluster.likelihoods.normal import Normal
from latentia.bicluster.likelihoods.shared import SharedBackgroundLevels
from latentia.bicluster.likelihoods.totals import GivenTotals
from latentia.core.checks import check_choice
from latentia.core.wording import Argument, input_error

LIKELIHOODS: dict[str, Likelihood] = {
    kind.name: kind()
    for kind in (GivenTotals, ColumnBackground, SharedBackgroundLevels, Normal, JointLevels, JointNormal)
}


def explains_measurements(family: Any) -> bool:
    """Whether this value of likelihood= takes the table as it is, with no levels."""
    return any(one.measured for one in LIKELIHOODS.values() if one.family == family)


def choose_likelihood(family: Any, background: Any = "known", *, joint: bool = False) -> Likelihood:
    """The one that the arguments likelihood= and background= ask for."""
    offered = {(one.family, one.background): one for one in LIKELIHOODS.values() if one.joint == joint}
    families, backgrounds = (dict.fromkeys(names) for names in zip(*offered, strict=True))
    family = check_choice("likelihood", family, *families)
    background = check_choice("background", background, *backgrounds)
    if (family, background) not in offered:
        own = ", ".join(repr(name) for kind, name in offered if kind == family)
        asked, lacking = Argument("likelihood", family), Argument("background", background)
        raise input_error(asked, " has no ", lacking, f"; it takes {own}.")
    return offered[family, background]
