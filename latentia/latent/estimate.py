"""A latent model's maximum likelihood estimate, and the statistics that follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr, softmax

from latentia.core.wording import some
from latentia.data.encoding import Encoded
from latentia.data.groups import KnownGroups
from latentia.data.respondents import Covariates
from latentia.data.weights import Units
from latentia.latent.dependent import as_single_items, joined, joined_tables
from latentia.latent.identification import duplicates, is_identified, is_identified_by_groups
from latentia.latent.network import Network, mutual_information
from latentia.latent.responses import Responses
from latentia.latent.restarts import SAME_OPTIMUM
from latentia.latent.spec import LatentSpec
from latentia.latent.structure import Structure
from latentia.latent.survey.likelihood import LocalLikelihood
from latentia.latent.unrestricted import g_squared, unrestricted_dimension


@dataclass(frozen=True, eq=False, repr=False)
class LatentEstimate:
    """What a `LatentFit` holds and saves; see there for the fields. The checks and the summary read only this."""

    structure: Structure
    tables: Mapping[Any, np.ndarray]
    log_likelihood: float
    data: Encoded
    weights: np.ndarray | None
    ordered: tuple[Any, ...]
    covariates: Covariates | None
    logit: np.ndarray | None
    restart_log_likelihoods: np.ndarray
    converged: bool
    search_path: pd.DataFrame | None = None
    finished: bool = True
    sampling_weights: np.ndarray | None = None
    separation: tuple[str, ...] = ()
    covariance: str = "diagonal"
    units: Units | None = None
    state_names: Mapping[Any, tuple[str, ...]] | None = None
    dependent: tuple[tuple[Any, ...], ...] = ()
    groups: KnownGroups | None = None

    @cached_property
    def spec(self) -> LatentSpec:
        """The model that was fitted, with the default prior."""
        responses = Responses(self.data, self.weights, self.sampling_weights, self.covariates, self.ordered)
        structure = joined(self.structure, self.dependent, self.data)
        return LatentSpec(replace(responses, units=self.units), structure, covariance=self.covariance)

    @cached_property
    def network(self) -> Network:
        """The model at the estimate."""
        return self.spec.network(joined_tables(self.spec, self.tables), self.logit)

    @cached_property
    def unsplit_data(self) -> Encoded:
        """The table as it was given, with one column even for an item that is free across groups."""
        return (
            self.groups.merge(self.data, self.covariates.design)
            if self.groups and self.covariates
            else self.data
        )

    @cached_property
    def by_group(self) -> list["LatentEstimate"]:
        """The estimates on each group's own rows and items, as models without groups or covariates."""
        if self.groups is None or self.covariates is None:
            return [self]
        data, root, parts = self.unsplit_data, self.structure.root, []
        structure = Structure(self.structure.states, dict.fromkeys(data.columns.tolist(), (root,)))
        ordered = tuple(data.columns[self.data.columns[self.groups.places[0]].isin(self.ordered)].tolist())
        unused: dict[str, Any] = dict.fromkeys(["groups", "covariates", "logit", "sampling_weights", "units"])
        plain = replace(self, structure=structure, ordered=ordered, **unused)
        for group, places in enumerate(self.groups.places):
            rows = (self.groups.of(self.covariates.design) == group) & (self.frequencies > 0)
            values = None if data.values is None else data.values[rows]
            own = Encoded(data.codes[rows], data.rows[rows], data.encoding, values)
            tables = {node: table for node, table in self.tables.items() if node not in self.structure.items}
            tables |= {
                item: self.tables[self.data.columns[at]]
                for item, at in zip(data.columns, places, strict=True)
            }
            shares = softmax(self.covariates.design[rows] @ self.logit, axis=1)
            tables[root] = np.average(shares, axis=0, weights=self.frequencies[rows])
            parts.append(replace(plain, tables=tables, data=own, weights=self.frequencies[rows]))
        return parts

    @property
    def levels(self) -> dict[Any, int]:
        """The number of levels of each item; for a measured one, the bins on which it is checked."""
        return dict(zip(self.data.columns.tolist(), self.data.encoding.n_levels.tolist(), strict=True))

    @property
    def frequencies(self) -> np.ndarray:
        """What each row counts for: 1, its weight or its scaled sampling weight; 0 if it has no answer."""
        return self.spec.responses.row_frequencies

    @property
    def n_observations(self) -> float:
        """The number of respondents: the rows that have an answer, or the sum of their `weights`."""
        return self.spec.responses.size

    @property
    def n_parameters(self) -> int:
        """The standard dimension, with the coefficients of any covariates."""
        slopes = 0 if self.logit is None else (self.logit.shape[0] - 1) * (self.logit.shape[1] - 1)
        sized = zip(self.spec.families, self.spec.flat.shapes, strict=True)
        counts = [family.dimension(prod(shape[:-1]), shape[-1]) for family, shape in sized]
        return sum(counts) - sum(counts[node] for node in self.spec.plan.copies) + slopes

    @property
    def aic(self) -> float:
        """-2 log L + 2 d: lower is better. For a survey, d is multiplied by the `design_effect`."""
        return -2 * self.log_likelihood + 2 * self.n_parameters * self.design_effect

    @property
    def bic(self) -> float:
        """-2 log L + d ln N: lower is better. For a survey, the `design_effect` multiplies d and divides N."""
        penalty = self.design_effect * np.log(self.effective_size)
        return float(-2 * self.log_likelihood + self.n_parameters * penalty)

    @cached_property
    def design_effect(self) -> float:
        """How many times the survey's design multiplies the estimates' variance, on average; 1 without one."""
        return (
            LocalLikelihood(self.spec, self.network).design_effect() if self.spec.responses.is_survey else 1.0
        )

    @property
    def effective_size(self) -> float:
        """The size of a simple random sample that would say as much: N / `design_effect`."""
        return self.n_observations / self.design_effect

    @property
    def abic(self) -> float:
        """BIC adjusted for the sample's size, with (N + 2) / 24 in place of N (Sclove 1987): lower is better."""
        n = self.effective_size
        return float(self.bic + self.n_parameters * self.design_effect * np.log((n + 2) / 24 / n))

    @cached_property
    def g_squared(self) -> float:
        """The deviance from one unrestricted table of the items in each group, with any covariates averaged over.

        It is NaN with measured items, or if the missing cells can be filled in too many ways to fit that table.
        """
        if self.network.measured:
            return np.nan
        return sum(g_squared(own.network, own.data.codes, own.frequencies) for own in self.by_group)

    @cached_property
    def degrees_of_freedom(self) -> float:
        """Those of `g_squared`. The covariates' slopes do not count: they add nothing to the items' table."""
        if self.network.measured:
            return np.nan
        unrestricted = sum(
            unrestricted_dimension(own.data.codes[own.frequencies > 0] >= 0, own.data.encoding.n_levels)
            for own in self.by_group
        )
        structure, levels = as_single_items(self.spec.structure, self.levels)
        sizes = (len(self.by_group) - 1) * (structure.states[structure.root] - 1)
        return unrestricted - structure.dimension(levels, self.ordered) - sizes

    @property
    def entropy(self) -> float:
        """The root's relative entropy: 1 if every row's class is certain, 0 if all are equally likely."""
        return self.entropies[self.structure.root]

    @property
    def recurrences(self) -> int:
        """How many runs of EM ended within 0.01 of the best log likelihood."""
        return int((self.restart_log_likelihoods >= self.log_likelihood - SAME_OPTIMUM).sum())

    @property
    def coefficients(self) -> pd.DataFrame | None:
        """Each term's effect on the log odds of each state of the root against state 0."""
        if self.covariates is None:
            return None
        terms = pd.Index(self.covariates.terms, name="term")
        return pd.DataFrame(self.logit, terms, self._states(self.structure.root))

    @cached_property
    def identified(self) -> bool | None:
        """Whether the items' distribution fixes the tables, up to labels. None if that could not be checked.

        What a measured item's bins identify, its values do, and so does a mixture of measured items by itself.
        """
        if self.groups:
            own, count = self.by_group[0], len(self.by_group)
            structure, levels = as_single_items(own.spec.structure, own.levels)
            return own.identified or is_identified_by_groups(
                structure, levels, own.ordered, count, self.groups.free
            )
        structure, levels = as_single_items(self.spec.structure, self.levels)
        if self.network.measured:
            return len(structure.states) == 1 or is_identified(structure, levels, self.ordered) or None
        return is_identified(structure, levels, self.ordered)

    def class_sizes(self, latent: Any = None) -> pd.Series:
        """The share of each state."""
        latent = self._latent(latent)
        return pd.Series(self.network.marginals[latent], self._states(latent), name="size")

    def group_sizes(self) -> pd.DataFrame:
        """For a fit with `groups`, the share of each class (columns) in each group (rows)."""
        if self.groups is None:
            raise ValueError("This model was fitted without groups.")
        root = self.structure.root
        return pd.DataFrame(
            [own.tables[root] for own in self.by_group], self.groups.index, self._states(root)
        )

    def empty_classes(self, latent: Any = None) -> list[int]:
        """The states that hold less than half a respondent."""
        return np.flatnonzero(self.class_sizes(latent) * self.n_observations < 0.5).tolist()

    def duplicate_classes(self, latent: Any = None) -> list[tuple[int, int]]:
        """The pairs of states that give every child of the latent the same probabilities, to 0.01."""
        return duplicates(self.network, self._latent(latent), self.empty_classes(latent))

    def profiles(self, latent: Any = None) -> pd.DataFrame:
        """The probability of each level of each item (rows) in each state of the latent (columns).

        A normal or count item has the rows "mean" and "sd" instead, in the column's own units.
        """
        latent = self._latent(latent)
        encoding, columns = self.data.encoding, range(len(self.data.columns))
        names = [name for own in self.profile_names for name in own]
        level_codes, levels = pd.factorize(pd.Index(names, dtype=object, tupleize_cols=False))
        codes = [np.repeat(columns, list(map(len, self.profile_names))), level_codes]
        index = pd.MultiIndex([encoding.columns.to_flat_index(), levels], codes, names=["item", "level"])
        return pd.DataFrame(self.network.profiles(latent), index, self._states(latent))

    @cached_property
    def profile_names(self) -> list[list[Any]]:
        """The names of each item's rows in `profiles`."""
        encoding = self.data.encoding
        return [
            ["mean", "sd"] if own else encoding.level_names(n) for n, own in enumerate(encoding.is_unbinned)
        ]

    def covariances(self, latent: Any = None) -> pd.DataFrame:
        """In each state of the latent, the covariance matrix of the normal items that have it as their only parent."""
        latent = self._latent(latent)
        blocks = (self.data.columns[block] for block in self.spec.normal_blocks)
        if (
            items := next((own for own in blocks if self.structure.parents[own[0]] == (latent,)), None)
        ) is None:
            raise ValueError(f"No normal item has {latent!r} as its only parent.")
        factors = np.zeros((self.structure.states[latent], len(items), len(items)))
        for place, table in enumerate(self.tables[item] for item in items):
            factors[:, place, place], factors[:, place, : table.shape[1] - 2] = table[:, 1], table[:, 2:]
        index = pd.MultiIndex.from_product([self._states(latent), items.to_flat_index().rename("item")])
        return pd.DataFrame((factors @ factors.mT).reshape(len(index), -1), index, items)

    def defining_items(self, latent: Any = None) -> pd.Series:
        """Each item's mutual information with the latent, in nats, the greatest first."""
        information = self.network.item_information(self._latent(latent))
        series = pd.Series(information, self.data.columns, name="mutual information")
        return series.sort_values(ascending=False, kind="stable")

    def edges(self) -> pd.DataFrame:
        """Every arrow, with the mutual information between its ends, in nats."""
        arrows = [
            (parent, child, mutual_information(self.network.edge(parent, child)))
            for parent in self.structure.latents
            for child in self.structure.children[parent]
        ]
        frame = pd.DataFrame(arrows, columns=["parent", "child", "mutual information"], dtype=object)
        return frame.astype({"mutual information": float})

    @cached_property
    def entropies(self) -> dict[Any, float]:
        """The relative `entropy` of every latent."""
        latents = self.structure.latents
        posteriors = self.network.infer(self.data.cells, self._design, latents).latents
        doubts = [entr(own).sum(axis=0) @ self.frequencies / self.n_observations for own in posteriors]
        return {
            latent: float(1 - doubt / np.log(n)) if (n := self.structure.states[latent]) > 1 else 1.0
            for latent, doubt in zip(latents, doubts, strict=True)
        }

    def telling_items(self, most: int) -> np.ndarray:
        """The ascending positions of up to `most` items that vary, those that say most of the root."""
        ranked = self.data.columns.get_indexer(self.defining_items().index)
        return np.sort(ranked[self.data.encoding.n_levels[ranked] > 1][:most])

    @property
    def _design(self) -> np.ndarray | None:
        return self.covariates.design if self.covariates else None

    def _latent(self, latent: Any) -> Any:
        if latent is not None and latent not in self.structure.states:
            raise ValueError(
                f"There is no latent {latent!r}. The latents are {some(self.structure.latents, 12)}."
            )
        return self.structure.root if latent is None else latent

    def _states(self, latent: Any) -> pd.Index:
        if self.state_names and latent in self.state_names:
            return pd.Index(self.state_names[latent], name=latent)
        return pd.RangeIndex(self.structure.states[latent], name=latent)
