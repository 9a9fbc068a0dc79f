"""The Dirichlet priors of the bicluster models: their defaults, and the forms in which users give them."""

from typing import Any

import numpy as np

from .level_tables import Background

PATTERN_PSEUDOCOUNT = 0.5
BACKGROUND_PSEUDOCOUNT = 4.0


def check_background(background: Any) -> Background:
    if background not in ("totals", "column", "shared"):
        raise ValueError(f"background must be 'totals', 'column' or 'shared'; got {background!r}.")
    return background


def centred_prior(totals: Any, per_level: float) -> Any:
    """Pseudocounts in proportion to each column's level frequencies, `per_level` on average.

    `totals` is an array or a tensor. A column with no cells gets equal pseudocounts.
    """
    levels, present = totals.shape[1], (totals > 0).sum(axis=1, keepdims=True)
    shares = (totals + 1 / levels) / (totals.sum(axis=1, keepdims=True) + 1)
    return per_level * (present + levels * (present < 1)) * shares


def default_priors(totals: Any, background: Background) -> tuple[Any, Any]:
    """The pattern's and the background's pseudocounts, for columns with these level totals."""
    if background == "shared":
        totals = 0 * totals
    return centred_prior(totals, PATTERN_PSEUDOCOUNT), centred_prior(totals, BACKGROUND_PSEUDOCOUNT)


def check_prior(name: str, prior: Any, shape: tuple[int, int], background: Background) -> np.ndarray:
    """A number, one per level, or one per column and level, as a columns x levels array."""
    try:
        values = np.asarray(prior, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold numbers; got {prior!r}.") from None
    if values.shape not in ((), shape[1:], shape):
        raise ValueError(
            f"{name} must be a number, one per level {shape[1:]}, or one per column and level {shape}; "
            f"got shape {values.shape}."
        )
    if (bad := ~(np.isfinite(values) & (values > 0))).any():
        raise ValueError(f"{name} must be positive and finite; got {values[bad][0]}.")
    values = np.broadcast_to(values, shape)
    if name == "background_prior" and background == "shared" and (values != values[0]).any():
        raise ValueError("background_prior cannot differ by column when all columns share one background.")
    return values
