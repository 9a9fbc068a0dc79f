"""The summary of a latent model."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from latentia.core.result import Summary
from latentia.core.wording import counted, some
from latentia.data.weights import has_answer
from latentia.latent.covariance import COVARIANCES
from latentia.latent.estimate import LatentEstimate
from latentia.latent.survey.design import describe_design
from latentia.latent.verdicts import describe_restarts, estimation_problems

ITEMS_NAMED = 5


def summarise(fit: LatentEstimate) -> Summary:
    structure = fit.structure
    figures = {
        "log likelihood": fit.log_likelihood,
        "parameters": fit.n_parameters,
        "AIC": fit.aic,
        "BIC": fit.bic,
        "G2": fit.g_squared,
        "df": f"{fit.degrees_of_freedom:.6g}",
        "entropy": fit.entropy,
    }
    if fit.network.measured:
        del figures["G2"], figures["df"]
    tables = {"fit": pd.DataFrame(figures, index=[""])}
    if len(structure.states) == 1:
        model = f"Latent class model with {counted(structure.states[structure.root], 'class', 'es')}"
        tables |= {"classes": fit.class_sizes().to_frame().T, "profiles": fit.profiles()}
    else:
        is_tree = all(len(parents) == 1 for parents in structure.parents.values())
        kind = "Hierarchical latent class" if is_tree else "Latent structure"
        model = f"{kind} model with {len(structure.states):,} latents"
        tables["latents"] = _latents(fit)
    if fit.groups:
        model += f" in {len(fit.groups.labels):,} groups"
        tables["classes by group"] = fit.group_sizes()
    tables |= dict(_tied_tables(fit))
    if fit.coefficients is not None:
        tables["coefficients"] = fit.coefficients
    size = f"{counted(int(has_answer(fit.data).sum()), 'row')} and {counted(len(fit.unsplit_data.columns), 'item')}"
    title = f"{model}, on {size}{'' if fit.finished else ' (UNFINISHED search)'}"
    return Summary(title, tables, (*estimation_problems(fit).values(), *_what_was_done(fit)))


def _latents(fit: LatentEstimate) -> pd.DataFrame:
    structure = fit.structure
    edges = fit.edges().sort_values("mutual information", ascending=False, kind="stable")
    items: dict = {latent: [] for latent in structure.latents}
    for parent, child, _ in edges.itertuples(index=False):
        if child not in items:
            items[parent].append(str(child))
    records = [
        {
            "parent": structure.parents.get(latent, ("",))[0],
            "states": structure.states[latent],
            "entropy": fit.entropies[latent],
            "items, by information": ", ".join(names[:ITEMS_NAMED])
            + (f" and {len(names) - ITEMS_NAMED:,} more" if len(names) > ITEMS_NAMED else ""),
        }
        for latent, names in items.items()
    ]
    return pd.DataFrame(records, pd.Index(structure.latents, name="latent"))


def _tied_tables(fit: LatentEstimate) -> Iterator[tuple[str, pd.DataFrame]]:
    for nodes in fit.structure.tied:
        first, parents = nodes[0], fit.structure.parents[nodes[0]]
        if len(parents) == 1:
            if first in fit.data.columns:
                table = fit.profiles(parents[0]).xs(first, level="item").T
            else:
                table = pd.DataFrame(
                    fit.tables[first], *(fit.class_sizes(z).index for z in (*parents, first))
                )
            yield f"one table for {some(nodes)}", table


def _what_was_done(fit: LatentEstimate) -> Iterator[str]:
    if constant := [item for item, levels in fit.levels.items() if levels == 1]:
        yield (
            f"These items have at most one level, so they say nothing: {some(constant)}. If an empty cell "
            "is an answer, as for a box left unticked, fill it in."
        )
    if fit.search_path is None:
        yield describe_restarts(fit)
    else:
        yield f"The search took {counted(len(fit.search_path) - 1, 'step')}; search_path lists them."
    if fit.spec.normal_blocks:
        yield f"The normal items' covariance is {fit.covariance}: {COVARIANCES[fit.covariance]}."
    if fit.identified is None and fit.network.measured:
        yield "Identification was not established: the measured items' bins alone do not show it."
    elif fit.identified is None:
        yield "Identification was not checked at this size; structure.effective_dimension() does it."
    if np.isnan(fit.g_squared) and not fit.network.measured:
        yield "G2 was not computed: the missing cells can be filled in too many ways."
    yield fit.unsplit_data.encoding.describe()
    if fit.groups and fit.groups.are_unlinked:
        yield "No item is invariant, so classes of the same number in different groups are only the best matches."
    elif fit.groups:
        exceptions = f", but for {some(fit.groups.free)}" if fit.groups.free else ""
        yield f"The items are invariant across the groups{exceptions}."
    if fit.dependent:
        yield f"Dependent within a class, each set with one free table: {some(fit.dependent, 12)}."
    if fit.ordered:
        yield f"Ordered leaves: {counted(len(fit.ordered), 'item')}."
    answered = has_answer(fit.data)
    if missing := int((fit.unsplit_data.codes < 0).sum(axis=1) @ answered):
        yield f"{counted(missing, 'missing cell')} taken as missing at random; no respondent was dropped."
    if blank := int((~answered).sum()):
        yield f"Left out, and given no class: {counted(blank, 'row')} with no answer."
    if fit.weights is not None:
        yield f"The weights count {fit.n_observations:,.10g} respondents."
    if fit.spec.responses.is_survey:
        yield describe_design(fit.spec.responses, fit.design_effect)
