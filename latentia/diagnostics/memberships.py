"""What chains say of who belongs to which group, and whether they say the same."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from latentia.core.aligning import best_match
from latentia.diagnostics.mixing import BATCHES
from latentia.diagnostics.roles import Roles, dataset_of

SAME_MODE = 0.5  # the least agreement in a mode: higher would split noisy chains, lower would merge rivals
SWITCH_GAIN = 0.2  # the agreement that renumbering must add; less may be noise between groups that are alike
STUCK_GAP = 0.5  # between two chains' probabilities for a label: they then disagree on its likelier value


@dataclass(frozen=True, eq=False)
class Membership:
    """The means of 0/1 labels over equal batches of draws: chains x batches x groups x members."""

    name: str
    members: pd.Index
    means: np.ndarray
    batch_length: int

    def renumbered(self, orders: np.ndarray, chains: np.ndarray) -> "Membership":
        """The chosen chains, with each one's groups in its own order."""
        means = np.stack([self.means[chain][:, orders[chain]] for chain in np.flatnonzero(chains)])
        return Membership(self.name, self.members, means, self.batch_length)


@dataclass(frozen=True, eq=False)
class Grouping:
    """Memberships that number their groups alike: a bicluster's rows and columns, or one latent's states."""

    variables: tuple[str, ...]  # in the posterior; none if only the probabilities were kept
    parts: tuple[Membership, ...]
    sizes: tuple[str, ...] = ()  # a name for the count of each variable's ones, if it holds 0/1 labels

    def means(self, chain: int, batches: slice = slice(None)) -> list[np.ndarray]:
        return [part.means[chain, batches].mean(axis=0, dtype=float) for part in self.parts]


class Agreement(NamedTuple):
    value: float  # of the pair of groups that agree least
    order: np.ndarray  # of the second set's groups, which pairs them best
    switched: bool  # whether that order is needed


def agreement(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> Agreement:
    """Compare two sets of groups x members probabilities.

    Agreement is Tanimoto's index, which is Jaccard's for certain labels and barely feels the noise in unlikely ones.
    """
    table = np.ones(())
    for one, other in zip(first, second, strict=True):
        both = np.einsum("an,bn->ab", one, other)
        either = np.add.outer((one**2).sum(axis=1), (other**2).sum(axis=1)) - both
        table = np.minimum(table, (both + 0.5) / (either + 0.5))  # two empty groups agree
    order = best_match(table)
    paired = table[np.arange(len(order)), order]
    if (paired - table.diagonal()).max() < SWITCH_GAIN:
        return Agreement(float(table.diagonal().min()), np.arange(len(order)), False)
    return Agreement(float(paired.min()), order, True)


def label_table(part: Membership, dispersed: bool) -> pd.DataFrame:
    """Each label's probability, its Monte Carlo error, R-hat, ESS and status.

    This is the screen that ArviZ lacks: all labels at once, from batch means. A 0/1 label's variance follows from
    its mean, so the R-hat is exactly ArviZ's split R-hat, and the ESS is close to ArviZ's.
    """
    chains, batches, groups, _ = part.means.shape
    means = part.means.reshape(chains, batches, -1)
    halves = means.reshape(2 * chains, batches // 2, -1).mean(axis=1, dtype=float)
    length, probability = part.batch_length * batches // 2, halves.mean(axis=0)
    by_chain = halves.reshape(chains, 2, -1).mean(axis=1)
    frozen = (probability == 0) | (probability == 1)
    # Short batches understate the error of a slow label, which shows between the half-chains instead.
    short = means.var(axis=(0, 1), ddof=1) / (chains * batches)
    long = halves.var(axis=0, ddof=1) / len(halves)
    variance = np.where(long > 3 * short, long, short)
    with np.errstate(divide="ignore", invalid="ignore"):
        ess = np.minimum(probability * (1 - probability) / variance, 2 * chains * length)
        within = (halves * (1 - halves)).mean(axis=0) * length / (length - 1)
        split_rhat = np.sqrt(halves.var(axis=0, ddof=1) / within + (length - 1) / length)
    status = np.where(np.ptp(by_chain, axis=0) > STUCK_GAP, 3, frozen * (1 if dispersed else 2))
    columns = {
        "probability": probability,
        "mcse": np.where(frozen, np.nan, np.sqrt(variance)),
        "r_hat": split_rhat,
        "ess": ess,
        "status": pd.Categorical.from_codes(status, pd.Index(["moving", "certain", "unknown", "stuck"])),
    }
    codes, names = part.members.factorize()
    places = np.arange(groups).repeat(len(codes)), np.tile(codes, groups)
    return pd.DataFrame(columns, pd.MultiIndex([range(groups), names], places, names=["group", "label"]))


def stacked(tables: Mapping[Any, pd.DataFrame], name: str) -> pd.DataFrame:
    """The tables under a new first level. `pd.concat` would sort the labels, which may be of mixed types."""
    parts = list(tables.values())
    levels, codes = [pd.Index(list(tables))], [np.arange(len(parts)).repeat([len(part) for part in parts])]
    for level in range(parts[0].index.nlevels):
        first, *others = (part.index.get_level_values(level) for part in parts)
        own_codes, values = first.append(others).factorize()
        levels, codes = [*levels, values], [*codes, own_codes]
    index = pd.MultiIndex(levels, codes, names=[name, *parts[0].index.names])
    return pd.concat(parts, ignore_index=True).set_axis(index)


def groupings_of(tree: xr.DataTree, roles: Roles) -> list[Grouping]:
    """The batch means of each variable that has a role."""
    posterior = dataset_of(tree, "posterior").transpose("chain", "draw", ...)
    groupings = [
        Grouping(pair, tuple(_membership(name, posterior[name]) for name in pair), ("height", "width"))
        for pair in roles.biclusters
    ]
    for name in roles.states:
        groupings += [Grouping((name,), (part,)) for part in _states(name, posterior[name])]
    for name in roles.labels:
        groupings.append(Grouping((name,), (_membership(name, posterior[name]),), (f"sum of {name}",)))
    for name in roles.memberships:
        values = tree["chain_membership"][name].sel(chain=posterior["chain"])
        values = values.dropna(values.dims[1])  # rows with no answer
        means = values.to_numpy().swapaxes(1, 2)[:, None]
        part = Membership(name, _members(values, 1), means, posterior.sizes["draw"])
        groupings.append(Grouping((), (part,)))
    return groupings


def _membership(name: str, values: xr.DataArray) -> Membership:
    labels = values.to_numpy()
    means, length = _batch_means(labels if labels.ndim == 4 else labels[:, :, None])
    return Membership(name, _members(values, -1), means, length)


def _states(name: str, values: xr.DataArray) -> list[Membership]:
    latents = _members(values, 3) if values.ndim == 4 else [None]
    array, parts = values.to_numpy().reshape(*values.shape[:3], -1), []
    for position, latent in enumerate(latents):
        states = array[..., position]
        each = [_batch_means(states == state) for state in range(int(states.max()) + 1)]
        means = np.stack([means for means, _ in each], axis=2)
        label = name if len(latents) == 1 else f"{name}[{latent}]"
        parts.append(Membership(label, _members(values, 2), means, each[0][1]))
    return parts


def _batch_means(labels: np.ndarray) -> tuple[np.ndarray, int]:
    """Up to `BATCHES` in each half of a chain. The first few draws are left out where that makes the batches equal."""
    chains, draws = labels.shape[:2]
    most = min(BATCHES, draws // 2)
    batches = 2 * min(range(most, most // 2, -1), key=lambda count: draws % (2 * count))
    length = draws // batches
    kept = labels[:, draws - batches * length :].reshape(chains, batches, length, *labels.shape[2:])
    return kept.sum(axis=2, dtype=np.int32).astype(np.float32) / length, length


def _members(values: Any, axis: int) -> pd.Index:
    return values.get_index(values.dims[axis]).to_flat_index()
