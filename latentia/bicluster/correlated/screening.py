"""Masking on correlated columns: the paper's search proposes biclusters, and only the distinct ones are reported."""

from dataclasses import replace

import numpy as np

from latentia.bicluster.chain import new_chain
from latentia.bicluster.correlated.groups import Groups
from latentia.bicluster.found import FoundBicluster
from latentia.bicluster.kernels.draws import Assignment
from latentia.bicluster.kernels.label_prior import label_prior
from latentia.bicluster.modes import Mode, best_mode
from latentia.bicluster.options import ChainOptions
from latentia.bicluster.reporting import Findings, found_biclusters
from latentia.bicluster.table import BiclusterTable
from latentia.core.progress import Bar
from latentia.core.threads import thread_map
from latentia.core.wording import counted

FEWER_STARTS = 4  # times, as a group that a valley parts is far easier to find than a faint bicluster
MOST_GRADIENTS = 3  # each costs a search, and a cloud can be sliced without end


def distinct_in_turn(
    table: BiclusterTable,
    groups: Groups,
    most: int | None,
    options: ChainOptions,
    rng: np.random.Generator,
    bar: Bar,
) -> Findings:
    """Each round reports the groups on the smaller side of the best bicluster. With none there, it is a gradient.

    One group stays as the background, as masking always leaves one.
    """
    found, reported, gradients = list[FoundBicluster](), list[int](), 0
    members, masked = groups.probability > options.threshold, ~groups.sampler.components.usable
    sliced, proposing = (
        masked.copy(),
        ChainOptions(chains=min(options.chains, 2), starts=-(-options.starts // FEWER_STARTS)),
    )
    while (
        len(found) != most
        and gradients < MOST_GRADIENTS
        and (spec := table.spec(masked | sliced)) is not None
    ):
        bar.describe(f"Searching for bicluster {len(found)} among {len(spec.observed):,} rows")
        if (mode := best_mode(table.purities(spec), rng, proposing)) is None:
            break
        inside = mode.leader.latest.probability.rows[0] > 0.5
        side = spec.rows.spread(inside if inside.mean() <= 0.5 else ~inside)
        left = sorted(set(range(len(groups))) - set(reported), key=lambda group: -members[group].sum())
        taken = [group for group in left if 2 * members[group, side].sum() > members[group, ~sliced].sum()]
        taken = [group for group in taken[taken == left :] if members[group].sum() <= members.sum() / 2]
        if not taken:
            sliced, gradients = sliced | side, gradients + 1
        for group in taken[: most and most - len(found)]:
            if own := _with_columns(
                table, masked, groups.probability[group], mode.leader.spec.purity, options, rng
            ):
                found.append(replace(own, log_bayes_factor=float(groups.log_bayes_factors[group])))
                reported.append(group)
            masked, members[group] = masked | members[group], False
    notes = groups.notes()
    if gradients:
        count = f"{'At least ' * (gradients == MOST_GRADIENTS)}{counted(gradients, 'further bicluster')}"
        notes.insert(
            0, f"{count} only cut a gradient, with no valley beside the members, and went unreported."
        )
    if len(groups) > len(found):
        notes.append(
            f"{counted(len(groups) - len(found), 'group')} stayed in the background; fit_biclusters reports all."
        )
    if not found:
        return Findings(found, notes, groups.draws.number_probability)
    return Findings(
        found, notes, groups.draws.number_probability, groups.classifier(reported), groups.doubt()
    )


def _with_columns(
    table: BiclusterTable,
    masked: np.ndarray,
    rows: np.ndarray,
    purity: float,
    options: ChainOptions,
    rng: np.random.Generator,
) -> FoundBicluster | None:
    """The bicluster of rows with these probabilities. Its columns are sampled with the members held in place."""
    if (spec := table.spec(masked)) is None:
        return None
    spec, members = spec.at_purity(purity), rows[spec.rows.positions] > options.threshold
    spec = spec.with_priors(
        label_prior(members.astype(float), spec.rows.prior.a, spec.rows.prior.b), spec.columns.prior
    )
    team = [new_chain(spec, child) for child in rng.spawn(options.chains)]
    start = Assignment(members[None], np.zeros((1, spec.observed.shape[1])))
    thread_map(lambda chain: chain.settle(start), team)
    mode = Mode(team, team[0])
    mode.sample(options.draws)
    found = found_biclusters(table, mode, [np.nan], options.threshold)
    return replace(found[0], row_probability=found[0].row_probability * 0 + rows) if found else None
