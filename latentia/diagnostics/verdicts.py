"""Put the checks into plain words: problems, each with its remedy, and remarks that call for none."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from latentia.core.wording import some
from latentia.diagnostics.chain_checks import BAD_RHAT, Checks

GOOD_RHAT, GOOD_ESS = 1.01, 400  # enough for the ends of intervals (Vehtari and others 2021)
BAD_ESS = 100  # below it, the error of a mean is over a tenth of the posterior's spread
FEW_STUCK = 0.05  # of the rows; so few between two groups leave the groups themselves as they are
RARE_DIVERGENCES = 0.001  # of the draws: too few to move a mean

type Findings = tuple[dict[str, str], list[str]]


def falls_short(rhat: Any, ess: Any, n_draws: int) -> bool:
    """Whether more sweeps for each draw are called for. Few draws cannot reach the usual marks, so theirs are lower."""
    wanted = min(GOOD_ESS, n_draws / 4)
    return bool(np.any(ess < wanted) or np.any(rhat > 1 + (GOOD_RHAT - 1) * GOOD_ESS / wanted))


def judge_chains(checks: Checks, record: Mapping[Any, Any]) -> Findings:
    """`record` holds the attributes of the trace, where an analysis says how its searches ended.

    A latent fit adds the problems of its model, which no number of draws would cure.
    """
    if record.get("pooled"):
        return _pooled(checks)
    problems, notes = _modes(checks), []
    mixing_problems, mixing_notes = _mixing(checks)
    if not problems:  # R-hat across modes, or across switched labels, would only say the same again
        problems, notes = mixing_problems, mixing_notes
    if checks.divergences:
        text = f"NUTS diverged {checks.divergences:,} times."
        if checks.divergences > RARE_DIVERGENCES * checks.draws * len(checks.chains):
            problems["divergences"] = (
                f"{text} Raise target_accept, or use a stronger prior or a smaller model."
            )
        else:
            notes.append(f"{text} That is rare enough to leave the means as they are.")
    if record.get("arrivals") == 1 and len(checks.chains) > 1:
        searches = (
            f"Only one of {record['searches']} searches" if record["searches"] > 1 else "Only one search"
        )
        problems["lone mode"] = (
            f"{searches} reached these biclusters, and all the chains began near them, so their agreement cannot "
            "show that no other grouping is as good. Treat them as one reading of the table; ask for fewer "
            "biclusters, or raise starts."
        )
    counts = checks.label_counts.sum()
    if stuck := int(counts.get("stuck", 0)):
        where = checks.labels.index[checks.labels["status"] == "stuck"].get_level_values("label").unique()
        problems.pop("too few draws", None)
        problems["stuck labels"] = (
            f"Labels are stuck ({stuck:,}, of {some(where)}): chains that otherwise agree hold them at different "
            "values, in neighbouring modes, so their probabilities are not known. Treat them as undecided. Many "
            "more draws, or fewer columns, may free them."
        )
    if unknown := int(counts.get("unknown", 0)):
        notes.append(
            f"{unknown:,} labels never changed. These draws cannot tell whether they are certain or stuck: that "
            "takes two or more chains from dispersed starts. If the starts were so, pass dispersed=True."
        )
    if certain := int(counts.get("certain", 0)):
        notes.append(f"{certain:,} labels are certain: chains that began apart all hold them at one value.")
    if len(checks.chains) == 1:
        notes.append("One chain cannot show other modes. Run four.")
    if rival_searches := record.get("rivals"):
        notes.append(
            f"{rival_searches} of the searches ended in another bicluster. That is no fault: only the best was "
            "sampled, and the others are left for later rounds."
        )
    if checks.unchecked:
        notes.append(
            f"Left out of the table: {checks.unchecked:,} quantities that a screen found better mixed."
        )
    return json.loads(record.get("model_problems", "{}")) | problems, notes


def _pooled(checks: Checks) -> Findings:
    """Chains that each searched for themselves, and whose draws are all pooled. What counts is that they agree."""
    problems, (slow, notes) = {}, _mixing(checks)
    stuck = checks.labels.index[checks.labels["status"] == "stuck"].get_level_values("label").nunique()
    if (
        checks.chains["mode"].any()
        or stuck > FEW_STUCK * checks.labels.index.get_level_values("label").nunique()
    ):
        problems["uncertain groups"] = (
            "Chains that began apart disagree on some of the groups. The probabilities pool all the chains, so they "
            "show that doubt, but only roughly: rely on the rows near 1, and take more chains to steady the rest."
        )
    elif slow:
        notes.append(
            "The chains agree on the groups. Their finer classes mix slowly, so intervals need more draws."
        )
    return problems, notes + ["One chain cannot show other modes. Run four."] * (len(checks.chains) == 1)


def _modes(checks: Checks) -> dict[str, str]:
    chains, problems = checks.chains, {}
    groups = [part.index.tolist() for _, part in chains.groupby("mode")]
    keep = f"idata.sel(chain={groups[0]})"
    if checks.mirrored:
        problems["mirrored bicluster"] = (
            f"The chains found one division of the rows, on the same columns, but chains {groups[0]} take one "
            f"side as the bicluster and the others its complement. Do not average them. Keep the denser with "
            f"{keep}, or give the rows a prior that favours a minority."
        )
    elif len(groups) > 1 and checks.rivals:
        found = "; ".join(f"chains {own}: {size}" for own, size in zip(groups, checks.rivals, strict=True))
        problems["rival biclusters"] = (
            f"The chains found {len(groups)} different biclusters ({found}). The sampler has not failed: the "
            f"table holds several. Do not average them. Take one at a time, the densest with {keep}, or let "
            "find_biclusters or fit_biclusters find them all."
        )
    elif len(groups) > 1:
        problems["different modes"] = (
            f"The chains are in {len(groups)} different modes ({' and '.join(map(str, groups))}), and no "
            f"renumbering makes them agree. Their average describes none. Keep the densest with {keep}, or try "
            "fewer groups; more draws will not help."
        )
    if chains["switched"].any():
        problems["switched labels"] = (
            f"Chains {chains.index[chains['switched']].tolist()} found the same groups as the others under "
            "other numbers. That is one mode, but means and R-hats of anything numbered by group mislead. "
            "lt.relabel(idata, model) renumbers them."
        )
    if checks.wanderers:
        problems["changed mode"] = (
            f"Chains {checks.wanderers} end with other groups, or other numbers for them, than they began with, "
            "so their means blend the two. Tune for longer, or summarise a stretch of draws at a time."
        )
    return problems


def _mixing(checks: Checks) -> Findings:
    problems, notes = {}, list[str]()
    if checks.late:
        length = checks.chains["burn_in"].max()
        problems["burn-in"] = (
            f"The first {length:,} draws are still on their way to the posterior. Drop them with "
            f"idata.isel(draw=slice({length}, None)), or tune for longer."
        )
    table = checks.quantities
    if len(broken := table.index[~np.isfinite(table["mean"])]):
        problems["not finite"] = (
            f"Some draws of {some(broken)} are not finite. Check the model and its start."
        )
    moving = table.dropna(subset="ess")
    if moving.empty:
        if not checks.dispersed and not problems:
            problems["frozen"] = "Nothing changed in any chain. Run several chains from dispersed starts."
        return problems, notes
    rhat, ess = moving["r_hat"].fillna(1), moving["ess"]
    figures = (
        f"R-hat is at most {rhat.max():.3f} ({rhat.idxmax()}) and the ESS at least {ess.min():,.0f} "
        f"({ess.idxmin()})."
    )
    if rhat.max() > BAD_RHAT or ess.min() < BAD_ESS:
        times = max(2, int(np.ceil(GOOD_ESS / ess.min())))
        problems["too few draws"] = (
            f"The chains have not mixed: {figures} Take about {times} times the draws."
        )
    elif rhat.max() > GOOD_RHAT or ess.min() < GOOD_ESS:
        notes.append(f"{figures} That serves for means; for the ends of intervals, take more draws.")
    else:
        notes.append(figures)
    return problems, notes
