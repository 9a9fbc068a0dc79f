"""The parameters of the bicluster likelihoods: their defaults, and the forms in which users give them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from latentia.core.checks import check_choice

PATTERN_PSEUDOCOUNT = 0.5
BACKGROUND_PSEUDOCOUNT = 4.0
SHIFT = 1.5  # the prior standard deviation of a bicluster's shift, in units of the noise


def single_kind(likelihood: Any, background: Any) -> str:
    """The name of the likelihood of one bicluster."""
    check_choice("background", background, "totals", "column", "shared")
    if check_choice("likelihood", likelihood, "categorical", "normal") == "categorical":
        return background
    if background != "totals":
        raise ValueError(
            f"likelihood='normal' keeps each column's total; it has no background={background!r}."
        )
    return "normal"


def level_shares(totals: Any) -> Any:
    """Each column's level frequencies, with one cell's worth of smoothing. `totals` is an array or a tensor."""
    return (totals + 1 / totals.shape[1]) / (totals.sum(axis=1, keepdims=True) + 1)


def centred_prior(totals: Any) -> Any:
    """Pseudocounts in proportion to each column's level frequencies, 1 on average over those present."""
    present = (totals > 0).sum(axis=1, keepdims=True)
    return (present + totals.shape[1] * (present < 1)) * level_shares(totals)


def complete_priors(totals: Any, kind: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Both pseudocounts, columns x levels, with defaults for those not `given`.

    Given totals, only the contrast between the two matters. Were one flat and the other not, the prior would lean
    against the very levels that a bicluster enriches; so a default takes its proportions from the one given.
    """
    sizes = {"pattern_prior": PATTERN_PSEUDOCOUNT, "background_prior": BACKGROUND_PSEUDOCOUNT}
    model = next((given[name] for name in sizes if name in given), None)
    if kind == "totals" and model is not None:
        proportions = model / model.mean(axis=1, keepdims=True)
    else:
        proportions = centred_prior(0 * totals if kind == "shared" else totals)
    return {name: given.get(name, size * proportions) for name, size in sizes.items()}


def check_parameter(name: str, value: Any, shape: tuple[int, ...], likelihood: str) -> np.ndarray:
    """A number, or an array over the last axis or over all of `shape` (columns, or columns x levels), in full."""
    try:
        values = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold numbers; got {value!r}.") from None
    if values.shape not in ((), shape[-1:], shape):
        forms = (
            f"one per level {shape[1:]}, or one per column and level" if shape[1:] else "or one per column"
        )
        raise ValueError(f"{name} must be a number, {forms} {shape}; got shape {values.shape}.")
    if (bad := ~np.isfinite(values) | ((values <= 0) & (name != "mean"))).any():
        raise ValueError(
            f"{name} must be {'' if name == 'mean' else 'positive and '}finite; got {values[bad][0]}."
        )
    values = np.array(np.broadcast_to(values, shape))
    if name == "background_prior" and likelihood == "shared" and (values != values[0]).any():
        raise ValueError("background_prior cannot differ by column when all columns share one background.")
    if name == "background_shares" and not np.allclose(values.sum(axis=1), 1):
        raise ValueError("background_shares must sum to 1 over the levels of each column.")
    return values
