"""Decide whether a table's columns are independent within its groups, or correlated."""

from typing import Any, NamedTuple

import numpy as np

from latentia.bicluster.correlated.components import Components
from latentia.bicluster.correlated.numbers import Numbers, unordered_columns
from latentia.bicluster.correlated.sampling import GroupRequest, GroupSampler
from latentia.bicluster.modes import best_mode
from latentia.bicluster.options import ChainOptions
from latentia.bicluster.table import BiclusterTable
from latentia.core.wording import some

# A component is a gradient if it has this many times the variance that independent columns would give it, and more
# than a bicluster could that is too faint to be a distinct group: four standard deviations, in a quarter of the rows.
CLEAR_GRADIENT, FAINT_BICLUSTER = 1.5, 3.0
DOUBTFUL = (
    2.0  # times that limit: biclusters that are any stronger are distinct groups, so no search is needed
)
LEAST_FREEDOM = 3  # rows beyond the covariates: the model needs three for each component


class Choice(NamedTuple):
    """Tuned chains if the columns are correlated, and otherwise None; and why."""

    sampler: GroupSampler | None
    reason: str


def choose_background(
    table: BiclusterTable, request: GroupRequest, seed: Any, *, insist: bool = False
) -> Choice:
    """The columns are correlated if a principal component is too strong for independent ones, even within groups.

    With `insist`, or with covariates, they are taken to be.
    """
    encoding, insist = table.data.encoding, insist or request.covariates is not None
    if len(words := unordered_columns(encoding)):
        obstacle = f"the categories of {some(words)} have no order"
    else:
        numbers = Numbers.read(table.source, encoding)
        has_depth = numbers.differ_in_depth(encoding)
        plain = Components.of(numbers.at_depth() if has_depth else numbers, encoding, request.covariates)
        n, m = plain.freedom
        obstacle = "" if n >= LEAST_FREEDOM and m > 1 else "there are too few rows, or varying columns"
    if obstacle and insist:
        raise ValueError(f"The columns cannot be modelled as correlated: {obstacle}.")
    if obstacle:
        return Choice(None, f"The columns are taken as independent, since {obstacle}.")
    limit, independent = _gradient_limit(plain), "The columns are taken as independent, since no component "
    if not (insist or has_depth) and plain.variances[0] <= limit:
        return Choice(None, f"{independent}is stronger than a faint bicluster's.")
    sampler = GroupSampler.tuned(plain, request, np.random.default_rng(seed))
    if has_depth:
        reason = (
            "The cells are counts and the rows differ in depth, so they are compared as logs at one depth."
        )
        return Choice(sampler, f"{reason} The columns are taken as correlated.")
    if insist:
        return Choice(sampler, "The columns are taken as correlated, as the arguments ask.")
    if (variance := sampler.strongest_gradient(plain)) <= limit:
        return Choice(None, f"{independent}stands out once the groups are taken out.")
    if variance <= DOUBTFUL * limit and _bicluster_beats_component(table, plain, seed):
        return Choice(None, f"{independent}explains the table as well as one bicluster does.")
    times = variance / (plain.edge * plain.noise(plain.clear))
    return Choice(
        sampler,
        f"The columns are taken as correlated, since within groups a component has {times:.1f} times the variance "
        "that independent columns would give it.",
    )


def _gradient_limit(components: Components) -> float:
    """A true variance of 1 + s appears in a sample as (1 + s)(1 + m / (n s)) (Baik and Silverstein 2006)."""
    n, m = components.freedom
    faint = (1 + FAINT_BICLUSTER) * (1 + m / (n * FAINT_BICLUSTER))
    return max(CLEAR_GRADIENT * components.edge, faint) * components.noise(components.clear)


def _bicluster_beats_component(table: BiclusterTable, components: Components, seed: Any) -> bool:
    """Whether the best bicluster's log Bayes factor exceeds what one normal factor gains, beyond its gain in noise.

    Rows that agree closely on their codes leave no valley in the components, yet no gradient imitates them.
    """
    (n, m), spec = components.freedom, table.spec()
    if spec is None or not (
        mode := best_mode(table.purities(spec), np.random.default_rng(seed), ChainOptions())
    ):
        return False
    shares = np.clip([components.variances[0] / components.total_variance, components.edge / m], 0, 1 - 1e-9)
    gain, by_chance = -n / 2 * (np.log(shares) + (m - 1) * np.log1p(-shares))
    return bool(mode.log_bayes_factor > gain - by_chance)
