"""Measure one DataTree's chains: which modes they are in, and how well they mix within the best."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from latentia.diagnostics import mixing
from latentia.diagnostics.memberships import (
    SAME_MODE,
    Agreement,
    Grouping,
    agreement,
    groupings_of,
    label_table,
    stacked,
)
from latentia.diagnostics.roles import Roles, dataset_of, variables_in

SMALL_VARIABLE = 20  # the most elements of a leading variable that is checked whatever the screen says
BAD_RHAT = 1.05  # lower would flag healthy runs of ordinary length
UNLIKE_RHAT = 1.1  # between just two chains, where R-hat is noisier
SETTLED_ESS = 15  # of one chain by itself; below it, a gap between chains may be mere slowness
LONG_BURN_IN, FAR_START = 0.02, 5  # share of the draws, and standard deviations: less hardly biases a mean
APART = 2.0  # standard deviations between the means of two chains in different modes


@dataclass(frozen=True, eq=False)
class Checks:
    """The tables of a `Diagnosis`, and what else its verdict rests on."""

    quantities: pd.DataFrame
    chains: pd.DataFrame
    labels: pd.DataFrame
    label_counts: pd.DataFrame
    draws: int
    unchecked: int  # quantities that a screen found better mixed than those checked
    dispersed: bool
    rivals: list[str]  # each mode's bicluster in words, if every mode is a bicluster of its own
    mirrored: bool  # whether each of those rivals is just the rows that the densest leaves out
    wanderers: list[int]  # chains that changed mode midway
    late: bool  # whether some chain began far from where it settled
    divergences: int


def check_chains(tree: xr.DataTree, roles: Roles, dispersed: bool | None, most_quantities: int) -> Checks:
    """Gather the chains into modes, and measure the quantities and the best mode's labels."""
    posterior = dataset_of(tree, "posterior")
    statistics = tree["sample_stats"].to_dataset() if "sample_stats" in tree.children else xr.Dataset()
    groupings = groupings_of(tree, roles)
    values = _values(posterior.drop_vars(roles.unnumbered, errors="ignore"), statistics, groupings)
    names, count = posterior.get_index("chain"), posterior.sizes["chain"]
    lp = _matrix(values["lp"]).sum(axis=2) if "lp" in values else None
    heights = np.zeros(count) if lp is None else lp.mean(axis=1)

    traces, unchecked = _traces(values, most_quantities)
    quantities = _quantities(traces)
    modes, agreements, orders, switched = _modes_by_membership(groupings, heights)
    if not modes.any() and not switched.any() and not any(grouping.variables for grouping in groupings):
        suspects = [traces[name] for name in quantities.index[quantities["r_hat"] > BAD_RHAT]]
        by_value = _modes_by_value(suspects, heights)
        modes = _gather(heights, lambda a, b: by_value[a] == by_value[b] or _renumbered(values, [a, b]))
        switched = (modes == 0) & (by_value > 0)
    best = modes == 0
    dispersed = bool((_began_apart(tree, statistics) if dispersed is None else dispersed) and best.sum() > 1)
    labels = {
        part.name: label_table(part.renumbered(order, best), dispersed)
        for grouping, order in zip(groupings, orders, strict=True)
        for part in grouping.parts
        if grouping.variables
    }
    guide = lp if lp is not None else traces[quantities["ess"].fillna(np.inf).idxmin()] if traces else None
    burn_ins = np.array([0] * count if guide is None else [mixing.burn_in(trace) for trace in guide])
    chains = {"mode": modes, "agreement": agreements, "switched": switched, "burn_in": burn_ins}
    chains["mean_lp"] = np.full(count, np.nan) if lp is None else heights
    return Checks(
        quantities=quantities,
        chains=pd.DataFrame(chains, index=names),
        labels=stacked(labels, "variable") if labels else pd.DataFrame(),
        label_counts=_label_counts(labels, tree),
        draws=posterior.sizes["draw"],
        unchecked=unchecked,
        dispersed=dispersed,
        rivals=(rivals := _rivals(groupings, modes)),
        mirrored=len(rivals) > 1 and _mirrored(groupings[0], modes),
        wanderers=[name for chain, name in enumerate(names.tolist()) if _wandered(groupings, chain)],
        late=guide is not None and any(map(_began_far, guide, burn_ins)),
        divergences=int(statistics["diverging"].sum()) if "diverging" in statistics else 0,
    )


def _values(
    posterior: xr.Dataset, statistics: xr.Dataset, groupings: list[Grouping]
) -> dict[str, xr.DataArray]:
    """The variables to check one by one: all but the labels, whose counts stand in for them."""
    labels = {name for grouping in groupings for name in grouping.variables}
    # Where another step runs after NUTS, PyMC may record the log density as zeros.
    values = {"lp": statistics["lp"]} if "lp" in statistics and statistics["lp"].any() else {}
    for name, variable in posterior.items():
        if name not in labels and variable.dtype.kind in "biuf" and {"chain", "draw"} <= set(variable.dims):
            values[str(name)] = variable
    for grouping in groupings:
        for name, size in zip(grouping.variables, grouping.sizes, strict=False):
            if size not in posterior:
                labelled = posterior[name].transpose("chain", "draw", ...)
                own = f"sum of {name}" if size in values else size
                values[own] = labelled.sum(labelled.dims[-1:], dtype=np.int32)
    return {name: variable.transpose("chain", "draw", ...) for name, variable in values.items()}


def _matrix(variable: xr.DataArray) -> np.ndarray:
    return variable.to_numpy().reshape(*variable.shape[:2], -1)


def _traces(values: dict[str, xr.DataArray], most: int) -> tuple[dict[str, np.ndarray], int]:
    """The `most` slowest quantities' chains x draws, by ArviZ's names for them, and the number left out."""
    matrices = {name: _matrix(variable) for name, variable in values.items()}
    places = [(name, at) for name, matrix in matrices.items() for at in range(matrix.shape[2])]
    if left_out := max(len(places) - most, 0):
        needs = [mixing.between_batch_share(matrix) for matrix in matrices.values()]
        for need in needs[:2]:  # the log density and the class sizes come first, and are always wanted
            need += len(need) <= min(SMALL_VARIABLE, most // 2)
        chosen = np.argsort(-np.concatenate(needs), kind="stable")[:most]
        places = [places[position] for position in np.sort(chosen)]
    return {_name(name, values[name], at): matrices[name][..., at] for name, at in places}, left_out


def _name(name: str, variable: xr.DataArray, at: int) -> str:
    place = zip(variable.dims[2:], np.unravel_index(at, variable.shape[2:] or 1), strict=False)
    labels = [str(variable.get_index(dim)[position]) for dim, position in place]
    return f"{name}[{', '.join(labels)}]" if labels else name


def _quantities(traces: dict[str, np.ndarray]) -> pd.DataFrame:
    draws = np.stack(list(traces.values()), axis=-1, dtype=float) if traces else np.empty((1, 1, 0))
    with np.errstate(invalid="ignore"):
        columns = {"mean": draws.mean(axis=(0, 1)), "sd": draws.std(axis=(0, 1))}
    columns |= {"mcse": mixing.mcse(draws), "r_hat": mixing.rhat(draws), "ess": mixing.ess(draws)}
    columns["autocorrelation_time"] = draws.shape[0] * draws.shape[1] / columns["ess"]
    return pd.DataFrame(columns, pd.Index(list(traces), name="quantity"))


def _modes_by_membership(
    groupings: list[Grouping], heights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray], np.ndarray]:
    """Each chain's mode, its agreement with the highest chain, its order of groups, and whether that is switched."""
    count = len(heights)
    means = [[grouping.means(chain) for grouping in groupings] for chain in range(count)]

    def compare(first: int, second: int) -> list[Agreement]:
        return [agreement(*pair) for pair in zip(means[first], means[second], strict=True)]

    modes = _gather(heights, lambda *pair: all(match.value >= SAME_MODE for match in compare(*pair)))
    matches = [compare(int(np.argmax(heights)), chain) for chain in range(count)]
    agreements = np.array([min((match.value for match in own), default=np.nan) for own in matches])
    switched = np.array([any(match.switched for match in own) for own in matches]) & (modes == 0)
    orders = [np.array([own[k].order for own in matches]) for k in range(len(groupings))]
    return modes, agreements, orders, switched


def _modes_by_value(suspects: list[np.ndarray], heights: np.ndarray) -> np.ndarray:
    """Chains are in different modes if each has settled, and they have settled far apart."""
    settled = [trace for trace in suspects if not any(mixing.ess(own[None]) < SETTLED_ESS for own in trace)]
    places = [(trace.mean(axis=1), trace.std(axis=1)) for trace in settled]

    def together(a: int, b: int) -> bool:
        return all(abs(mean[a] - mean[b]) <= APART * (sd[a] + sd[b]) / 2 for mean, sd in places)

    return _gather(heights, together)


def _gather(heights: np.ndarray, together: Callable[[int, int], bool]) -> np.ndarray:
    """Number the modes from the highest. A chain joins the first mode whose highest chain it is together with."""
    modes, leaders = np.zeros(len(heights), dtype=int), list[int]()
    for chain in np.argsort(-heights, kind="stable").tolist():
        modes[chain] = next((k for k, leader in enumerate(leaders) if together(leader, chain)), len(leaders))
        if modes[chain] == len(leaders):
            leaders.append(chain)
    return modes


def _renumbered(values: dict[str, xr.DataArray], pair: list[int]) -> bool:
    """Whether two chains that have no states to compare differ only in how they number the groups.

    Renumbering keeps the density, and reorders a variable that runs over the groups. It turns one that sets a
    group against another into -x or 1 - x; among three groups, into something that cannot be told from here.
    """
    draws = {name: _matrix(variable)[pair].astype(float) for name, variable in values.items()}
    differing = {name: own for name, own in draws.items() if not _alike(own)}
    reordered = {name for name, own in differing.items() if _alike(np.sort(own, axis=2))}
    if "lp" in differing or not reordered:
        return False
    unexplained = sum(
        own.size
        for name, own in differing.items()
        if name not in reordered and not any(_alike(np.stack([own[0], top - own[1]])) for top in (0, 1))
    )
    total = sum(own.size for own in differing.values())
    return not unexplained or ("lp" in draws and 2 * unexplained < total)


def _alike(draws: np.ndarray) -> bool:
    """Whether two chains agree on a variable, by its three slowest elements."""
    slowest = np.argsort(-mixing.between_batch_share(draws))[:3]
    return not (mixing.rhat(draws[..., slowest]) > UNLIKE_RHAT).any()


def _began_apart(tree: xr.DataTree, statistics: xr.Dataset) -> bool:
    searched = "searched" in statistics and bool(statistics["searched"].all())
    return searched or tree.attrs.get("starts") == "dispersed"


def _began_far(trace: np.ndarray, length: int) -> bool:
    """Whether the burn-in is both long enough and far enough from the final level to bias a mean."""
    settled = trace[len(trace) // 2 :]
    gap = abs(trace[:length].mean() - settled.mean()) if length > LONG_BURN_IN * len(trace) else 0
    return bool(0 < FAR_START * settled.std() < gap)


def _wandered(groupings: list[Grouping], chain: int) -> bool:
    """Whether a chain's first and last thirds hold other groups. Thirds under 30 draws are too noisy to say."""
    for grouping in groupings:
        if (third := grouping.parts[0].means.shape[1] // 3) * grouping.parts[0].batch_length >= 30:
            ends = grouping.means(chain, slice(third)), grouping.means(chain, slice(-third, None))
            value, _, switched = agreement(*ends)
            if switched or value < SAME_MODE / 2:
                return True
    return False


def _rivals(groupings: list[Grouping], modes: np.ndarray) -> list[str]:
    """The size of each mode's bicluster in words, if the model has one bicluster and no mode is empty."""
    if len(groupings) != 1 or len(groupings[0].parts) != 2 or groupings[0].parts[0].means.shape[2] > 1:
        return []
    sizes = [
        [int((part.means[modes == mode].mean(axis=(0, 1)) > 0.75).sum()) for part in groupings[0].parts]
        for mode in range(modes.max() + 1)
    ]
    return [f"{n:,} rows x {m:,} columns" for n, m in sizes] if np.min(sizes) > 1 else []


def _mirrored(bicluster: Grouping, modes: np.ndarray) -> bool:
    rows, columns = bicluster.means(int(np.argmin(modes)))
    others = (bicluster.means(chain) for chain in np.flatnonzero(modes).tolist())
    return all(agreement([1 - rows, columns], other).value >= SAME_MODE for other in others)


def _label_counts(labels: dict[str, pd.DataFrame], tree: xr.DataTree) -> pd.DataFrame:
    conditionals, lines = variables_in(tree, "conditionals"), {}
    for name, table in labels.items():
        moments = conditionals[name].transpose("moment", ...).to_numpy() if name in conditionals else None
        lines[name] = {
            **table["status"].value_counts(sort=False),
            "largest_mcse": table["mcse"].max(),
            "ar1_time": np.nan if moments is None else mixing.ar1_time(*moments),
        }
    return pd.DataFrame.from_dict(lines, orient="index").rename_axis("variable")
