"""How much the groups that an analysis finds owe to its pseudocounts and its number of levels."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentia.bicluster.masking import find_biclusters
from latentia.bicluster.matching import match_biclusters
from latentia.bicluster.result import BiclusterResult
from latentia.core.result import Result, Summary
from latentia.latent.result import LatentFit
from latentia.studies.analyses import Analysis, Fit, bind
from latentia.studies.running import run_tasks, seeds

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEVELS = (2, 3, 4, 5)
PSEUDOCOUNTS = {
    "pattern_prior": (0.1, 0.5, 2.0),
    "background_prior": (1.0, 4.0, 16.0),
    "prior": (0.25, 1.0, 4.0),
}
ROBUST = 0.8

type Outcome = tuple[pd.Series, tuple[np.ndarray, np.ndarray] | None]


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Result):
    """What `sensitivity` returns.

    Attributes
    ----------
    table : DataFrame
        For each setting and value: the `groups` that hold a row, and `row_agreement`, the adjusted Rand index
        between the rows' groups and the baseline's. For biclusters, also `cell_agreement`, the consensus score
        of `match_biclusters`.
    labels : DataFrame
        Each row's group under the baseline, in the first column, and under each change.
    """

    table: pd.DataFrame
    labels: pd.DataFrame

    def summary(self) -> Summary:
        weak = self.labels.columns[1:][self.table["row_agreement"].to_numpy() < ROBUST]
        verdict = (
            f"The groups change (row agreement below {ROBUST}) with {', '.join(weak)}."
            if len(weak)
            else f"The groups hold under every change: row agreement is at least {ROBUST}."
        )
        groups = len(set(self.labels.iloc[:, 0]) - {-1})
        return Summary(
            f"Sensitivity of a baseline with {groups} group{'s' * (groups != 1)}",
            {"Changes": self.table},
            (verdict,),
        )

    def plot(self) -> "Figure":
        """The agreement with the baseline, for each setting."""
        from latentia.plots.studies import plot_sensitivity

        return plot_sensitivity(self.table)


def sensitivity(
    table: Any,
    analysis: Callable[..., Any] = find_biclusters,
    vary: Mapping[str, Iterable[Any]] | None = None,
    *,
    executor: Executor | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
    **options: Any,
) -> Sensitivity:
    """Repeat an analysis with one setting changed at a time, and measure how far its groups move.

    Parameters
    ----------
    table : DataFrame, 2-D array, DataArray, sparse matrix or AnnData
    analysis : function
        As for `cross_validate`.
    vary : dict, optional
        From an argument of `analysis` to the values to try. For a latent model, "prior" is the pseudocount of
        `fit.sample`, and the groups are then the root's by posterior probability. By default, three values of
        each pseudocount and, for measurements, 2 to 5 levels.
    executor : concurrent.futures.Executor, optional
        By default, the local cores. One seed gives one result on any executor.
    **options
        For `analysis`; they make the baseline.

    Examples
    --------
    >>> import latentia as lt
    >>> planted = lt.datasets.planted_biclusters((100, 30), [(30, 12)], random_seed=1)
    >>> lt.sensitivity(planted.table, vary={"pattern_prior": [0.2, 1]}, random_seed=1).table["groups"].tolist()
    [1, 1]
    """
    bound, (seed,) = bind(analysis, table, options), seeds(random_seed, 1)
    changes = None if vary is None else _changes(vary, bound)
    (baseline,) = run_tasks(partial(bound, bound.table), [seed], executor, "Baseline", progressbar)
    changes = changes or _changes(_usual(baseline, bound), bound)
    task = partial(_change, bound, baseline if isinstance(baseline, LatentFit) else None, seed)
    outcomes, (labels, masks) = run_tasks(task, changes, executor, "Changes", progressbar), _outcome(baseline)
    seen = bound.answered
    lines = [
        {"groups": own[own >= 0].nunique(), "row_agreement": adjusted_rand_index(labels[seen], own[seen])}
        | ({} if masks is None else {"cell_agreement": match_biclusters(own_masks, masks).consensus})
        for own, own_masks in outcomes
    ]
    keys = [(name, value if np.isscalar(value) else str(value)) for name, value in changes]
    index = pd.MultiIndex.from_arrays(np.array(keys, dtype=object).T, names=["setting", "value"])
    names = ["baseline", *(f"{name}={value!s}" for name, value in keys)]
    by_change = pd.concat([labels, *(own for own, _ in outcomes)], axis=1).set_axis(names, axis=1)
    return Sensitivity(pd.DataFrame(lines, index), by_change)


def adjusted_rand_index(first: pd.Series, second: pd.Series) -> float:
    """Agreement on pairs of rows, corrected for chance."""
    counts = pd.crosstab(first.to_numpy(), second.to_numpy()).to_numpy(float)
    both, ones, others, pairs = (
        (sizes * (sizes - 1)).sum()
        for sizes in (counts, counts.sum(axis=1), counts.sum(axis=0), counts.sum())
    )
    if ones == others == both:
        return 1.0
    chance = ones * others / pairs
    return float((both - chance) / ((ones + others) / 2 - chance))


def _usual(baseline: Fit, analysis: Analysis) -> dict[str, Any]:
    if isinstance(baseline, LatentFit):
        names = ["prior"]
    elif baseline.settings["likelihood"] == "normal":
        raise ValueError(
            "The normal likelihood has no pseudocounts or levels. Pass likelihood='categorical', or name other "
            "settings in vary."
        )
    else:
        names = [name for name in PSEUDOCOUNTS if name in baseline.settings]
    return {name: PSEUDOCOUNTS[name] for name in names} | (
        {"levels": LEVELS} if analysis.encoding.measured.any() else {}
    )


def _changes(vary: Any, analysis: Analysis) -> list[tuple[str, Any]]:
    if not isinstance(vary, Mapping) or not all(map(pd.api.types.is_list_like, vary.values())):
        raise ValueError(f"vary must map settings to lists, such as {{'levels': [2, 4]}}; got {vary!r}.")
    if "levels" in vary and not analysis.encoding.measured.any():
        raise ValueError("The table holds no measurements to bin, so levels changes nothing.")
    if fixed := {"kind", "missing", "progressbar"} & set(vary):
        raise ValueError(f"A study settles {fixed.pop()} once; it cannot vary.")
    if not (changes := [(name, value) for name, values in vary.items() for value in values]):
        raise ValueError("vary holds no value to try.")
    return changes


def _change(analysis: Analysis, baseline: LatentFit | None, seed: int, change: tuple[str, Any]) -> Outcome:
    name, value = change
    if name == "random_seed":
        return _outcome(analysis(analysis.table, value))
    if name != "prior" or baseline is None:
        return _outcome(analysis(analysis.table, seed, **{name: value}))
    idata = baseline.sample(500, prior=value, log_likelihood=False, random_seed=seed, progressbar=False)
    root = next(iter(idata["membership"].data_vars.values()))
    return pd.Series(root.to_numpy().argmax(axis=1), baseline.data.rows).where(analysis.answered, -1), None


def _outcome(fit: Fit) -> Outcome:
    return (fit.labels, fit.biclusters_) if isinstance(fit, BiclusterResult) else (fit.predict(), None)
