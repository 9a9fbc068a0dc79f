"""How much the groups that an analysis finds owe to its pseudocounts and its number of levels."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentia.bicluster.likelihoods import explains_measurements
from latentia.bicluster.masking import find_biclusters
from latentia.bicluster.matching import match_biclusters
from latentia.core.result import Result, Summary
from latentia.core.wording import counted
from latentia.studies.analyses import Analysis, Fit, bind
from latentia.studies.running import Runner, draw_seeds

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEVELS = (2, 3, 4, 5)
PSEUDOCOUNTS = {
    "pattern_prior": (0.1, 0.5, 2.0),
    "background_prior": (1.0, 4.0, 16.0),
    "prior": (0.25, 1.0, 4.0),
}
ROBUST = 0.8  # adjusted Rand index: higher would flag a few borderline rows, lower would pass a merged group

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
        verdict = f"The groups hold under every change: row agreement is at least {ROBUST}."
        if len(weak):
            verdict = f"The groups change (row agreement below {ROBUST}) with {', '.join(weak)}."
        groups = len(set(self.labels.iloc[:, 0]) - {-1})
        title = f"Sensitivity of a baseline with {counted(groups, 'group')}"
        return Summary(title, {"Changes": self.table}, (verdict,))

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
    cores: int | None = None,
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
        each pseudocount and, for binned measurements, 2 to 5 levels.
    executor, cores
        As for `compare`.
    **options
        For `analysis`; they make the baseline.

    Examples
    --------
    >>> import latentia as lt
    >>> planted = lt.datasets.planted_biclusters((100, 30), [(30, 12)], random_seed=1)
    >>> lt.sensitivity(planted.table, vary={"pattern_prior": [0.2, 1]}, random_seed=1).table["groups"].tolist()
    [1, 1]
    """
    bound, runner = bind(analysis, table, options), Runner(executor, cores, progressbar)
    changes, seeds = None if vary is None else _changes(vary, bound), draw_seeds(random_seed, 1)
    (baseline,) = runner.run("Baseline", [partial(bound, bound.table)], seeds)
    changes = changes or _changes(_usual(baseline, bound), bound)
    tasks = [
        partial(_resample, baseline, bound.answered, value)
        if name == "prior" and hasattr(baseline, "log_prob")
        else partial(_refit, bound, name, value)
        for name, value in changes
    ]
    outcomes, (labels, masks) = runner.run("Changes", tasks, seeds * len(tasks)), _outcome(baseline)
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


def adjusted_rand_index(first: Any, second: Any) -> float:
    """Agreement on pairs of rows, corrected for chance (Hubert and Arabie 1985)."""
    counts = pd.crosstab(np.asarray(first), np.asarray(second)).to_numpy(float)
    margins = counts, counts.sum(axis=1), counts.sum(axis=0), counts.sum()
    both, ones, others, pairs = ((sizes * (sizes - 1)).sum() for sizes in margins)
    if ones == others == both:
        return 1.0
    chance = ones * others / pairs
    return float((both - chance) / ((ones + others) / 2 - chance))


def _usual(baseline: Fit, analysis: Analysis) -> dict[str, Any]:
    """The pseudocounts among the fit's settings. A maximum likelihood fit has only that of its posterior.

    A model of correlated columns has none, and what may change its groups is the seed.
    """
    settings = getattr(baseline, "settings", {"prior": None})
    if settings.get("background") == "correlated":
        return {"random_seed": [0, 1, 2]}
    if explains_measurements(family := settings.get("likelihood")):
        raise ValueError(
            f"The {family} likelihood has no pseudocounts or levels. Pass likelihood='categorical', or name other "
            "settings in vary."
        )
    usual = {name: values for name, values in PSEUDOCOUNTS.items() if name in settings}
    return usual | ({"levels": LEVELS} if analysis.encoding.binned.any() else {})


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


def _refit(analysis: Analysis, name: str, value: Any, seed: int) -> Outcome:
    if name == "random_seed":
        return _outcome(analysis(analysis.table, value))
    return _outcome(analysis(analysis.table, seed, **{name: value}))


def _resample(baseline: Any, answered: np.ndarray, prior: float, seed: int) -> Outcome:
    """The root's likeliest states under the posterior with this pseudocount."""
    idata = baseline.sample(500, prior=prior, log_likelihood=False, random_seed=seed, progressbar=False)
    root = next(iter(idata["membership"].data_vars.values()))
    return pd.Series(root.to_numpy().argmax(axis=1), baseline.data.rows).where(answered, -1), None


def _outcome(fit: Fit) -> Outcome:
    """The rows' groups and, where groups have columns too, their masks."""
    return fit.labels, getattr(fit, "biclusters_", None)
