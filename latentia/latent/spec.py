"""Everything that defines a latent model: the responses, the structure, the items' families and the priors."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from numbers import Real
from typing import Any

import numpy as np

from latentia.core.wording import some
from latentia.latent.engine import Engine, describe_leaves
from latentia.latent.flat_tables import FlatTables
from latentia.latent.items import CATEGORICAL, ItemFamily
from latentia.latent.items.component import ComponentItems, fixing_pseudocounts
from latentia.latent.items.correlated import CorrelatedItems
from latentia.latent.items.normal import NormalItems
from latentia.latent.layout import Leaf, table_shapes
from latentia.latent.network import Network
from latentia.latent.plan import Plan
from latentia.latent.posterior.collapsed import Collapsed, check_pseudocounts
from latentia.latent.posterior.normal_collapsed import NormalCollapsed
from latentia.latent.priors import Dirichlet, Parameter, ZeroSumNormal
from latentia.latent.responses import Responses
from latentia.latent.structure import Structure
from latentia.latent.symmetry import Symmetry
from latentia.latent.ties import with_copies

# On a standardised covariate's coefficients. A wider prior shrinks them less, but holds separation less in check.
LOGIT_PRIOR = ZeroSumNormal(2.5)


@dataclass(frozen=True, eq=False)
class LatentSpec:
    """A latent model. EM, the samplers, the PyMC model, the evidence and the trace all come from it.

    *Nodes* are numbered as in the plan: the latents, the root first, and then the items. The renumberings
    in `symmetry` leave a draw's density as it was.

    Attributes
    ----------
    prior
        The Dirichlet pseudocount of every probability or, by node, of the entries of its table. Maximum
        likelihood ignores it.
    covariance
        Of the normal items that have the same parents: "diagonal", "tied" or "full".
    """

    responses: Responses
    structure: Structure
    prior: Any = 1.0
    covariance: str = "diagonal"

    def __post_init__(self) -> None:
        if isinstance(self.prior, Mapping):
            given = with_copies(self.structure, self.prior, "prior").items()
            object.__setattr__(self, "prior", {node: self._node_prior(node, own) for node, own in given})
            return
        if not isinstance(self.prior, Real) or isinstance(self.prior, bool):
            raise ValueError(
                f"prior must be one number, the pseudocount of every probability, or a mapping from nodes to "
                f"the pseudocounts of their tables; got {self.prior!r}."
            )
        object.__setattr__(self, "prior", float(check_pseudocounts(self.prior)))

    def _node_prior(self, node: Any, given: Any) -> np.ndarray:
        """One node's pseudocounts, in the shape of the Dirichlet variable behind its table."""
        name = f"prior[{node!r}]"
        if node not in self.nodes:
            raise ValueError(f"prior names {node!r}, but the nodes are {some(self.nodes, 12)}.")
        values, number = check_pseudocounts(given, name), self.nodes.index(node)
        shape = self.flat.shapes[number]
        spans = [
            p.spans
            for p in self.families[number].parameters(shape[-1], 1.0)
            if isinstance(p.prior, Dirichlet)
        ]
        if not spans or (number == 0 and self.design is not None):
            raise ValueError(f"{name} cannot be used: in this model {node!r} has no Dirichlet prior.")
        shape = shape if spans == ["table"] else shape[-1:]
        try:
            return np.broadcast_to(values, shape)
        except ValueError:
            raise ValueError(
                f"{name} has shape {values.shape}, which does not fit the shape {shape}."
            ) from None

    def prior_of(self, node: int) -> Any:
        if node in self.components:
            return fixing_pseudocounts(self.components[node])
        return self.prior.get(self.nodes[node], 1.0) if isinstance(self.prior, Mapping) else self.prior

    @cached_property
    def pseudocounts(self) -> np.ndarray:
        """Of the flat tables."""
        return np.concatenate(
            [np.full(s, self.prior_of(n)) for n, s in enumerate(self.flat.shapes)], axis=None
        )

    @cached_property
    def symmetry(self) -> Symmetry:
        return Symmetry(
            self.plan, self.flat.split(self.pseudocounts) if isinstance(self.prior, Mapping) else ()
        )

    def check_posterior(self) -> "LatentSpec":
        """Return the spec if it has a posterior, and otherwise say why it has none."""
        self.responses.whole_counts("A posterior")
        if self.responses.data.encoding.n_levels.max() < 2:
            raise ValueError(
                "There is no posterior to sample: no respondent has an item with two or more levels."
            )
        return self

    @cached_property
    def nodes(self) -> list[Any]:
        return [*self.structure.latents, *self.responses.data.columns.tolist()]

    @cached_property
    def plan(self) -> Plan:
        return self.structure.plan(self.responses.data.columns.tolist())

    @cached_property
    def parents(self) -> list[tuple[int, ...]]:
        return [*self.plan.latent_parents, *self.plan.item_parents]

    @cached_property
    def normal_blocks(self) -> list[list[int]]:
        """The normal items of each group that has any."""
        families = self.responses.families
        blocks = (
            [n for n in group.items if isinstance(families[n], NormalItems)] for group in self.plan.groups
        )
        return [block for block in blocks if block]

    @cached_property
    def leaves(self) -> list[Leaf]:
        """The responses' leaves, with the normal items correlated as `covariance` says."""
        leaves = list(self.responses.leaves)
        for block in self.normal_blocks if self.covariance != "diagonal" else ():
            for place, item in enumerate(block):
                family = CorrelatedItems(
                    **vars(leaves[item].family), place=place, is_tied=self.covariance == "tied"
                )
                leaves[item] = leaves[item]._replace(levels=family.width(0), family=family)
        for joint in self.structure.joints:
            places = [self.responses.data.columns.get_loc(item) for item in joint]
            for digit, item in enumerate(places):
                stride = prod(leaves[later].levels for later in places[digit + 1 :])
                leaves[item] = leaves[item]._replace(family=ComponentItems(stride))
        return leaves

    @cached_property
    def components(self) -> dict[int, np.ndarray]:
        """The fixed table of each node that is an item of a dependent set."""
        nodes = enumerate(zip(self.families, self.flat.shapes, strict=True))
        return {n: own.table(*shape) for n, (own, shape) in nodes if isinstance(own, ComponentItems)}

    @cached_property
    def item_families(self) -> list[ItemFamily]:
        return [leaf.family for leaf in self.leaves]

    @cached_property
    def flat(self) -> FlatTables:
        """The layout of the nodes' tables in one vector."""
        return FlatTables(table_shapes(self.plan, self.leaves))

    @cached_property
    def families(self) -> list[ItemFamily]:
        """Each node's family, in the simplest form that its table allows. The latents are categorical."""
        given = [CATEGORICAL] * len(self.plan.states) + self.item_families
        return [own.simplest(prod(s[:-1]), s[-1]) for own, s in zip(given, self.flat.shapes, strict=True)]

    @cached_property
    def parameters(self) -> dict[int, tuple[Parameter, ...]]:
        """Each node's random variables, with their priors. A root with a `design` has `LOGIT_PRIOR` instead.

        Of tied nodes, only the first has any.
        """
        nodes = sorted(set(range(self.design is not None, len(self.nodes))) - set(self.plan.copies))
        return {n: self.families[n].parameters(self.flat.shapes[n][-1], self.prior_of(n)) for n in nodes}

    @property
    def is_conjugate(self) -> bool:
        return (
            self.design is None
            and not self.plan.tied
            and all(family.is_conjugate for family in self.families)
        )

    @cached_property
    def standardising(self) -> np.ndarray | None:
        """The matrix that gives each term but the intercept mean 0 and variance 1; None if no term can matter."""
        if self.responses.covariates is None or self.plan.states[0] == 1:
            return None
        terms, weights = self.responses.covariates.design[:, 1:], self.responses.row_frequencies
        means = np.average(terms, axis=0, weights=weights)
        scales = np.sqrt(np.average((terms - means) ** 2, axis=0, weights=weights))
        matrix = np.diag([1.0, *(1 / scales)])
        matrix[0, 1:] = -means / scales
        return matrix

    @cached_property
    def design(self) -> np.ndarray | None:
        """Rows x standardised terms, on which the prior of the coefficients is stated."""
        covariates = self.responses.covariates
        if covariates is None or self.standardising is None:
            return None
        return covariates.design @ self.standardising

    def standardised(self, logit: np.ndarray | None) -> np.ndarray:
        """Coefficients in the user's units, as zero-sum coefficients of `design`: terms, if any, x root states."""
        if self.standardising is None or logit is None:
            return np.empty((0, self.plan.states[0]))
        logit = np.linalg.solve(self.standardising, logit)
        return logit - logit.mean(axis=1, keepdims=True)

    def network(self, tables: Mapping[Any, np.ndarray], logit: np.ndarray | None = None) -> Network:
        """The model at these values of its parameters."""
        return Network(self.structure, self.responses.data.columns, tables, logit, self.item_families)

    @cached_property
    def codes(self) -> np.ndarray:
        """Respondents x items, as in `Encoded.cells`."""
        return self.responses.data.cells[self.responses.respondents]

    @cached_property
    def collapsed(self) -> Collapsed:
        """The model with its tables summed out, if it `is_conjugate`."""
        return self.collapsed_on(self.codes)

    def collapsed_on(self, cells: np.ndarray) -> Collapsed:
        if self.normal_blocks:
            return NormalCollapsed(self.plan, self.flat.shapes, cells, self.pseudocounts, self.item_families)
        return Collapsed(self.plan, self.flat.shapes, cells, self.pseudocounts)

    @cached_property
    def engine(self) -> Engine:
        """Inference at any tables, on `design` and on every pattern, even one that carries no weight."""
        responses, (firsts, pattern_of_row) = self.responses, self.responses.patterns
        codes, counts = responses.data.cells[firsts], np.bincount(pattern_of_row, responses.row_frequencies)
        leaves = describe_leaves(codes, responses.data.encoding.n_levels.tolist(), self.item_families)
        design = None if self.design is None else self.design[firsts]
        return Engine(self.plan, leaves, codes, counts.round(), design=design)
