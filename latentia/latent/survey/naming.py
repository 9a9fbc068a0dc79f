"""The names that a user gives to a latent's states."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentia.core.aligning import best_match
from latentia.core.wording import some
from latentia.latent.estimate import LatentEstimate
from latentia.latent.network import Network

if TYPE_CHECKING:
    import xarray as xr


def check_names(names: Any, states: pd.Index) -> tuple[str, ...]:
    """One text for each state, from a list of all, or a mapping from some states' numbers or present names."""
    if isinstance(names, Mapping):
        changes = {state_number(state, states): name for state, name in names.items()}
        names = [changes.get(number, str(state)) for number, state in enumerate(states)]
    if not pd.api.types.is_list_like(names, allow_sets=False) or len(names := tuple(names)) != len(states):
        raise ValueError(
            f"{states.name!r} has {len(states)} states, so names must list as many; got {names!r}."
        )
    if not all(isinstance(name, str) and name.strip() for name in names) or len(set(names)) < len(names):
        raise ValueError(f"names must be texts that differ from each other; got {some(names, 12)}.")
    return tuple(map(str, names))


def state_number(state: Any, states: pd.Index) -> int:
    """The number of a state that is given by its number or its name."""
    if pd.api.types.is_integer(state) and 0 <= state < len(states):
        return int(state)
    if isinstance(state, str) and state in states:
        return states.tolist().index(state)
    raise ValueError(f"{states.name!r} has no state {state!r}. Its states are {some(states, 12)}.")


def with_names(idata: "xr.DataTree", fit: LatentEstimate, numbered: Network) -> "xr.DataTree":
    """Put the fit's names on a trace's dimensions, in place. A prior may have `numbered` its states otherwise."""
    for latent, membership in zip(
        fit.structure.latents, idata["membership"].data_vars.values(), strict=False
    ):
        if names := (fit.state_names or {}).get(latent):
            gaps = numbered.binned.profiles(latent)[:, :, None] - fit.network.binned.profiles(latent)[:, None]
            dim, own = membership.dims[-1], np.array(names, object)[best_match(-(gaps**2).sum(axis=0))]
            labels = {dim: own, f"{dim}_against_0": own[1:]}
            for group in idata.children.values():
                group.dataset = group.to_dataset().assign_coords(
                    {d: v for d, v in labels.items() if d in group.dims}
                )
    return idata
