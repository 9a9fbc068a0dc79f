"""What is wrong with a maximum likelihood fit, in plain words. It has restarts where a posterior has chains."""

import numpy as np

from latentia.core.wording import counted, some
from latentia.latent.degeneracy import fewest_respondents
from latentia.latent.estimate import LatentEstimate
from latentia.latent.misfit import judge_misfit, unlinked_batches

PAIRS_NAMED = 5


def judge_fit(fit: LatentEstimate, *, misfit: bool = True) -> tuple[dict[str, str], list[str]]:
    """Problems by name, and remarks. `misfit` adds the tests against the data, which cost far more."""
    contradictions, remarks = judge_misfit(fit) if misfit else ({}, [])
    closing = "This is a maximum likelihood fit. For its posterior, diagnose fit.sample()."
    return estimation_problems(fit) | contradictions, [describe_restarts(fit), *remarks, closing]


def model_problems(fit: LatentEstimate) -> dict[str, str]:
    """What is wrong with the model itself, and so with its posterior too."""
    return _unsettled(fit) | judge_misfit(fit)[0]


def estimation_problems(fit: LatentEstimate) -> dict[str, str]:
    """Reasons why the estimates cannot be taken at face value, whether or not the model fits."""
    problems, runs = {}, len(fit.restart_log_likelihoods)
    if not fit.finished:
        problems["unfinished"] = (
            "The search was cut short, and this is the best model that it had reached. Give it more time."
        )
    elif not fit.converged:
        problems["not converged"] = (
            "EM had not converged, so the likelihood may be below its maximum. It is nearly flat: try fewer "
            "classes."
        )
    if fit.recurrences == 1 < runs:
        problems["lone optimum"] = (
            f"Only one of {runs} runs of EM reached the best log likelihood, so there may be a better. Raise "
            "restarts."
        )
    return problems | _unsettled(fit)


def _unsettled(fit: LatentEstimate) -> dict[str, str]:
    """What the model estimates although the data cannot settle it."""
    problems = {}
    if fit.identified is False:
        problems["not identified"] = (
            f"The model is not identified{' by its items alone' if fit.covariates else ''}: other tables fit "
            "exactly as well, so these cannot be interpreted, and AIC and BIC count too many parameters. Use "
            "fewer classes or more items."
        )
    spare = []
    for latent in fit.structure.latents:
        if empty := fit.empty_classes(latent):
            spare.append(f"These states of {latent!r} are empty: {', '.join(map(str, empty))}.")
        if twins := fit.duplicate_classes(latent):
            pairs = "; ".join(f"{a} and {b}" for a, b in twins[:PAIRS_NAMED])
            spare.append(f"These states of {latent!r} are duplicates: {pairs}.")
    if spare:
        problems["spare classes"] = " ".join([*spare, "Use fewer."])
    if thin := thin_classes(fit):
        problems["degenerate class"] = thin
    if fit.separation:
        problems["separation"] = (
            f"There is separation by {some(fit.separation)}: some class never, or hardly ever, occurs at some "
            "values, so the data set no bound on the log odds. The finite ones shown come from a weak prior, and "
            "their size means little. Merge categories, or drop the term."
        )
    if batches := next(filter(None, map(unlinked_batches, fit.by_group)), None):
        problems["unlinked batches"] = batches
    return problems


def thin_classes(fit: LatentEstimate) -> str | None:
    """A description of the normal items whose variance in some class rests on too few respondents, or on ties."""
    few, tied = [], []
    for block in fit.spec.normal_blocks:
        for position in block:
            item, family = fit.data.columns[position], fit.spec.item_families[position]
            sizes = fit.network.parent_marginals[item] * fit.n_observations
            if (sizes < fewest_respondents(family)).any():
                few.append(item)
            elif (np.log(fit.tables[item][..., 1]) < family.scales()[1][2] + 1e-9).any():  # type: ignore[attr-defined]
                tied.append(item)
    texts = [
        f"Some class has too few respondents for its variances of {some(few)}. Use fewer classes."
    ] * bool(few)
    texts += [
        f"In some class, {some(tied)} would have almost no variance, as when values are tied or one column follows "
        "from others. It is held at a floor, on which the likelihood then depends. Drop it, or bin with levels=."
    ] * bool(tied)
    return " ".join(texts) or None


def describe_restarts(fit: LatentEstimate) -> str:
    if (runs := len(fit.restart_log_likelihoods)) == 1:
        return "One run of EM cannot show other optima; fit_structure refits from many starts."
    return f"The best likelihood was reached by {fit.recurrences} of {counted(runs, 'restart')}."
