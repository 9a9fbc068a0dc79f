"""Say whether a result can be trusted, and if not, what to do."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import xarray as xr

from latentia.core.caller import warn_caller
from latentia.core.result import Result, Summary
from latentia.diagnostics.chain_checks import check_chains
from latentia.diagnostics.memberships import stacked
from latentia.diagnostics.mixing import LEAST_DRAWS
from latentia.diagnostics.roles import roles_of
from latentia.diagnostics.verdicts import judge_chains

# ArviZ takes some milliseconds for each quantity, so of many it gets those that a screen finds slowest. An
# analysis that checks itself needs only the worst few, and a summary shows no more.
MOST_QUANTITIES, WORST_QUANTITIES = 200, 12
_TABLES = "quantities", "chains", "labels", "label_counts"


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Result):
    """What `diagnose` found. For biclusters that were found one by one, each table is indexed by bicluster first.

    Attributes
    ----------
    problems : dict
        From the name of each problem to its description and remedy.
    notes : tuple of str
        Remarks that call for no action.
    quantities : DataFrame
        Mean, sd, Monte Carlo error, R-hat, bulk ESS and autocorrelation time (draws over ESS) of all but the
        labels. A constant has NaN for the last four.
    chains : DataFrame
        Each chain's mode (0 is the densest), its agreement on membership with the densest chain (0 to 1), whether
        its labels are switched, the burn-in that its trace suggests, and its mean log density.
    labels : DataFrame
        Each label's probability, Monte Carlo error, R-hat, ESS and status, over the chains of mode 0, renumbered
        alike. The status is "moving", "certain", "stuck" or "unknown".
    label_counts : DataFrame
        The labels of each status, and the AR(1) autocorrelation time, in sweeps, of their conditional
        probabilities where the DataTree records those.
    """

    problems: dict[str, str]
    notes: tuple[str, ...]
    quantities: pd.DataFrame = field(default_factory=pd.DataFrame)
    chains: pd.DataFrame = field(default_factory=pd.DataFrame)
    labels: pd.DataFrame = field(default_factory=pd.DataFrame)
    label_counts: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def ok(self) -> bool:
        """Whether the result can be summarised as it is."""
        return not self.problems

    @property
    def verdict(self) -> str:
        """The conclusion in plain words, with what to do."""
        return " ".join(self.problems.values()) or "No problem was found."

    @property
    def burn_in(self) -> int:
        """The most draws that any chain took to reach its level."""
        return int(self.chains["burn_in"].max()) if len(self.chains) else 0

    def summary(self) -> Summary:
        title, quantities = "Quantities", self.quantities
        if len(quantities) > WORST_QUANTITIES:
            title, quantities = "Quantities with the least ESS", quantities.nsmallest(WORST_QUANTITIES, "ess")
        chains, counts = (table.dropna(axis=1, how="all") for table in (self.chains, self.label_counts))
        tables = {title: quantities, "Chains": chains, "Labels": counts}
        notes = *self.notes, f"Verdict: {self.verdict}"
        return Summary(f"Diagnosis: {', '.join(self.problems) or 'sound'}", tables, notes)


def diagnose(result: Any, *, dispersed: bool | None = None, model: Any = None) -> Diagnosis:
    """Check a fit or its draws, and end in a verdict.

    Parameters
    ----------
    result : BiclusterResult, one of its biclusters, LatentFit or DataTree
        The DataTree may come from your own `pm.sample`. Its 0/1 labels and latent states are recognised by their
        values and shapes.
    dispersed : bool, optional
        Whether the chains began apart. Only then is a label that never changes known to be certain. Our
        analyses and step methods record it; state it for starts of your own.
    model : pm.Model, optional
        The model that your own DataTree came from. Its distributions then say which variables are labels and
        states, where shapes alone could mislead.

    Examples
    --------
    >>> import latentia as lt
    >>> planted = lt.datasets.planted_biclusters((200, 40), [(40, 12)], random_seed=1)
    >>> lt.diagnose(lt.find_biclusters(planted.table, random_seed=1)).verdict
    'No problem was found.'
    """
    if isinstance(result, xr.DataTree):
        return diagnose_draws(result, dispersed, model, MOST_QUANTITIES)
    if not callable(getattr(type(result), "diagnose", None)):
        raise TypeError(f"diagnose takes a fit, a bicluster or a DataTree; got {type(result).__name__}.")
    return result.diagnose(dispersed=dispersed)


def diagnose_draws(
    tree: xr.DataTree,
    dispersed: bool | None = None,
    model: Any = None,
    most_quantities: int = WORST_QUANTITIES,
) -> Diagnosis:
    """Diagnose a DataTree. By default this is the quick check that an analysis makes of itself."""
    if "posterior" not in tree.children:
        raise ValueError("The DataTree has no posterior group. Pass all that pm.sample returned.")
    sizes, record = tree["posterior"].sizes, dict(tree.attrs)
    if not {"chain", "draw"} <= set(sizes):
        raise ValueError("The posterior needs the dimensions chain and draw. To keep one chain: chain=[0].")
    if sizes["draw"] < LEAST_DRAWS:
        raise ValueError(f"Diagnostics need at least {LEAST_DRAWS} draws in each chain; got {sizes['draw']}.")
    if "likelihood" in record and "bicluster" in sizes and "arrivals" not in record:
        record |= {"searches": 1, "arrivals": 1}  # saved by 0.1.0, whose chains were copies of one layout
        dispersed = bool(dispersed)
    checks = check_chains(tree, roles_of(tree, model), dispersed, most_quantities)
    problems, notes = judge_chains(checks, record)
    return Diagnosis(problems, tuple(notes), *(getattr(checks, name) for name in _TABLES))


def warn_of_problems(diagnosis: Diagnosis) -> None:
    """Warn at the caller's own line, if there is a problem."""
    if not diagnosis.ok:
        warn_caller(f"{diagnosis.verdict} See lt.diagnose.")


def combined(parts: list[Diagnosis]) -> Diagnosis:
    """One diagnosis of biclusters that each have draws of their own."""
    problems: dict[str, str] = {}
    for number, part in enumerate(parts):
        for name, text in part.problems.items():
            problems[name] = f"{problems.get(name, '')} Bicluster {number}: {text}".lstrip()
    notes = tuple(f"Bicluster {number}: {note}" for number, part in enumerate(parts) for note in part.notes)
    tables = (
        stacked({number: getattr(part, name) for number, part in enumerate(parts)}, "bicluster")
        for name in _TABLES
    )
    return Diagnosis(problems, notes, *tables)
