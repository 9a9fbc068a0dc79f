"""The groups of a table with correlated columns, as biclusters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from latentia.bicluster.correlated.chain import Partition, PartitionChain
from latentia.bicluster.correlated.classifier import Classifier
from latentia.bicluster.correlated.columns import GroupFingerprint, column_probability, value_moments
from latentia.bicluster.correlated.grouping import adjusted_rand_index, distinct_groups, shares
from latentia.bicluster.correlated.sampling import GroupDraws, GroupSampler
from latentia.bicluster.correlated.trace import trace_of_groups
from latentia.bicluster.found import FoundBicluster
from latentia.bicluster.kernels.partition_sweep import log_split_ratio
from latentia.bicluster.options import LEAST_BAYES_FACTOR, QUERY_CHANCE
from latentia.bicluster.reporting import Findings, on_own_evidence
from latentia.bicluster.spec import LARGEST_ANSWER
from latentia.bicluster.table import RATE_PRIOR
from latentia.core.wording import counted, some

FEW_ROWS = 20
# The draws' mean adjusted Rand index with the groups reported. Overlapping borders leave more; rival groupings, less.
SETTLED = 2 / 3
NO_ANSWER = f"No group of up to {LARGEST_ANSWER:.0%} of the rows holds most of the query."


@dataclass(frozen=True, eq=False)
class Groups:
    """The consensus of the draws. Its groups are the likeliest group of each row; one cloud has none."""

    sampler: GroupSampler
    draws: GroupDraws

    @cached_property
    def _consensus(self) -> tuple[np.ndarray, Partition]:
        """The numbers in the draws of the groups that are some row's likeliest, and the rows' groups among those."""
        chances = shares(self.draws.numbered.reshape(-1, len(self.sampler.positions)))
        lines, classes = np.unique(chances.argmax(axis=0), return_inverse=True)
        return lines, Partition(classes, np.median(self.draws.scales, axis=(0, 1)).astype(np.int8))

    def __len__(self) -> int:
        return len(lines) if len(lines := self._consensus[0]) > 1 else 0

    @cached_property
    def probability(self) -> np.ndarray:
        """Groups x all the table's rows."""
        positions, lines = self.sampler.positions, self._consensus[0][: len(self)]
        whole = np.zeros((len(self), len(self.sampler.components.usable)))
        whole[:, positions] = shares(self.draws.numbered.reshape(-1, len(positions)))[lines]
        return whole

    @cached_property
    def log_bayes_factors(self) -> np.ndarray:
        """Of each group against its being one with the nearest other, at the consensus. So each is a lower bound."""
        chain, count = PartitionChain(self.sampler.spec, np.random.default_rng(0)), len(self)
        chain.place(partition := self._consensus[1])
        own = chain.state.classes[np.unique(partition.classes, return_index=True)[1]].tolist()
        form = chain.spec.form
        return np.array(
            [min(log_split_ratio(form, chain.state, a, b) for b in own if b != a) for a in own[:count]]
        )

    def classifier(self, reported: list[int]) -> Classifier:
        return Classifier.of(
            self.sampler.components,
            self.sampler.spec,
            self._consensus[1],
            self.sampler.positions,
            np.array(reported, int),
        )

    def findings(self, threshold: float) -> Findings:
        """All the groups that have a member or, with a query, the one around it."""
        request, notes = self.sampler.request, self.notes()
        chosen = {group: rows for group, rows in enumerate(self.probability) if rows.max() > threshold}
        if self.sampler.has_background:
            chosen.pop(0, None)
        if request.query is not None:
            chosen = self._around(request.query)
            notes.insert(0, "This is the group around the query." if chosen else NO_ANSWER)
        classifier = self.classifier(list(chosen)) if chosen else None
        found = self._biclusters(chosen, classifier, threshold) if classifier else []
        number_probability = None if request.count else self.draws.number_probability
        return Findings(
            found, notes, number_probability, classifier, self.doubt() if request.query is None else None
        )

    def doubt(self) -> str | None:
        """A warning, if other groupings are about as likely as this one. Modules are known to be only a cut."""
        if not len(self) or self.draws.modules:
            return None
        draws = self.draws.groups.reshape(-1, len(self.sampler.positions))
        agreement = np.mean([adjusted_rand_index(draw, self._consensus[1].classes) for draw in draws])
        if agreement >= SETTLED:
            return None
        return (
            f"The data do not settle these groups: the draws agree with them at an adjusted Rand index of only "
            f"{agreement:.2f}, so another seed may give others. Fewer, more variable columns (lt.top_variable) or "
            "covariates may help."
        )

    def _around(self, query: np.ndarray) -> dict[int, np.ndarray]:
        """The group that holds most of the query, with the probabilities under the query's prior, if one does.

        A named row had only the group's share of the rows as its prior, and now gets `QUERY_CHANCE`.
        """
        if not len(self):
            return {}
        group = int(self.probability[:, query].sum(axis=1).argmax())
        chances = self.probability[group].copy()
        if chances[query].mean() <= 0.5 or (share := chances.mean()) > LARGEST_ANSWER:
            return {}
        raised = chances[query] * QUERY_CHANCE / share
        chances[query] = raised / (raised + (1 - chances[query]) * (1 - QUERY_CHANCE) / (1 - share))
        return {group: chances}

    def _biclusters(
        self, chosen: dict[int, np.ndarray], classifier: Classifier, threshold: float
    ) -> list[FoundBicluster]:
        """One for each chosen group, with these row probabilities."""
        components, (lines, partition) = self.sampler.components, self._consensus
        labels = self.sampler.in_table_order(partition.classes)
        columns = on_own_evidence(column_probability(components, labels).clip(0, 1), *RATE_PRIOR)
        moments, order = value_moments(components, labels), np.argsort(self.sampler.positions)
        idata, found = trace_of_groups(self.sampler.spec, self.draws, order), []
        for group, rows in chosen.items():
            fingerprint = GroupFingerprint.of(
                moments, classifier, group, np.flatnonzero(columns[group] > threshold)
            )
            row_probability = pd.Series(rows, components.numbers.rows, name="probability")
            by_column = pd.Series(columns[group], components.projection.encoding.columns, name="probability")
            evidence = float(self.log_bayes_factors[group])
            found.append(
                FoundBicluster(
                    row_probability, by_column, threshold, evidence, fingerprint, idata, int(lines[group])
                )
            )
        return found

    def notes(self) -> list[str]:
        components, spec, notes = self.sampler.components, self.sampler.spec, []
        if self.sampler.request.count is None:
            likeliest = self.draws.likeliest_number
            chance = self.draws.number_probability[likeliest]
            notes.append(
                f"The likeliest reading is {counted(likeliest, 'group')}, with probability {chance:.2f}."
                if likeliest
                else f"One cloud has probability {chance:.2f}, and groups need odds of {LEAST_BAYES_FACTOR} against it."
            )
            if not likeliest and len(spec.scores) < FEW_ROWS:
                notes.append("So few rows can hardly show a valley. If you expect groups, give their number.")
            elif not likeliest and chance < 0.5:
                notes.append(
                    "Groups are likelier than not. To see them, give their number or keep more columns."
                )
        elif len(self) and (count := int(distinct_groups(spec, self._consensus[1]).max()) + 1) < len(self):
            notes.append(
                f"Valleys part these groups into only {counted(count, 'cloud')}; the other borders cut gradients."
            )
        if self.draws.modules:
            notes.append(
                "Most rows lie in one continuum, which is reported as modules. No valley need part those."
            )
        if not components.usable.all():
            left_out = some(components.numbers.rows[~components.usable])
            notes.append(
                f"These rows have too few cells, or another scale than the rest, so they are in no group: {left_out}."
            )
        return [
            *notes,
            f"The model describes the rows by {counted(spec.scores.shape[1], 'principal component')}.",
        ]
