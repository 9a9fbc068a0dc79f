"""The covariances that the normal items under one latent may have, and which of them are worth fitting."""

from dataclasses import replace
from math import prod

from latentia.core.checks import check_choice
from latentia.core.wording import Argument, input_error
from latentia.latent.spec import LatentSpec

COVARIANCES = {
    "diagonal": "uncorrelated within a class, with variances that differ by class",
    "tied": "correlated within a class, with one matrix for all classes",
    "full": "correlated within a class, with a matrix for each class",
}


def only_diagonal(covariance: str | None, reason: str) -> str:
    if covariance not in (None, "diagonal"):
        raise input_error(f"Normal items that {reason} need ", Argument("covariance", "diagonal"), ".")
    return "diagonal"


def candidates(spec: LatentSpec, covariance: str | None) -> list[LatentSpec]:
    """The spec with this covariance or, for None, with each one that differs and that the rows can support."""
    blocks, plan, size = spec.normal_blocks, spec.plan, spec.responses.size
    sizes = [(len(block), prod(plan.shape(plan.item_parents[block[0]]))) for block in blocks]
    if any(len(plan.states) + item in nodes for nodes in plan.tied for block in blocks for item in block):
        covariance = only_diagonal(covariance, "share their tables with others")
    needed = {
        "diagonal": 0,
        "tied": max((items + classes for items, classes in sizes), default=0),
        "full": max(((items + 1) * classes for items, classes in sizes), default=0),
    }
    if covariance is None:
        differs = {
            "diagonal": True,
            "tied": any(items * classes > 1 for items, classes in sizes),
            "full": any(min(own) > 1 for own in sizes),
        }
        # With barely the rows that it needs, a matrix is nearly singular, and BIC is far too kind to it.
        names = [name for name in COVARIANCES if differs[name] and 2 * needed[name] <= size]
        return [spec if name == spec.covariance else replace(spec, covariance=name) for name in names]
    if size < needed[check_choice("covariance", covariance, *COVARIANCES)]:
        raise input_error(
            f"A {covariance} covariance of these items needs at least {needed[covariance]:,} respondents, and there "
            f"are {size:,.0f}. Use fewer items, or ",
            Argument("covariance", "diagonal"),
            ".",
        )
    if not blocks and covariance != "diagonal":
        raise input_error(
            "There is no normal item to have a covariance. Measurements are normal unless they are binned; if these "
            "columns were taken for codes, pass ",
            Argument("kind", "measurements"),
            ".",
        )
    return [replace(spec, covariance=covariance)]
