"""The Bayesian model of a `LatentFit`: its respondents, its priors, and the names of its variables."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from math import prod
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentia.core.limits import check_cells
from latentia.data.weights import are_whole
from latentia.latent.engine import Engine, describe_leaves, distinct_rows
from latentia.latent.flat_tables import FlatTables
from latentia.latent.network import Network
from latentia.latent.plan import Plan
from latentia.latent.posterior.collapsed import Collapsed, check_pseudocounts

if TYPE_CHECKING:
    import pymc as pm

    from latentia.latent.result import LatentFit

LOGIT_SCALE = 2.5  # of a coefficient of a standardised covariate
SLOPE_SCALE = 5.0  # of a state's effect on the log odds of an ordered item's last level against its first
RESPONDENT, ROW, ITEM, TERM = "respondent", "row", "item", "term"


class BayesianFit:
    """A fit with priors: Dirichlet(`prior`) on every row of a table, and zero-sum normals on logit effects.

    Every prior treats the states of a latent alike, so relabelling a draw leaves its density as it was.
    Nodes are numbered as in the plan: the latents, and then the items.
    """

    fit: "LatentFit"
    prior: float
    plan: Plan
    latents: tuple[Any, ...]
    nodes: list[Any]
    families: list[tuple[int, ...]]  # each node's parents
    flat: FlatTables
    start: Mapping[Any, np.ndarray]  # the fit's tables, without their zeros
    frequencies: np.ndarray
    ordered: list[int]  # the nodes that have a baseline and slopes
    design: np.ndarray | None  # the user's design times `standardising`
    standardising: np.ndarray

    def __init__(self, fit: "LatentFit", prior: float = 1.0) -> None:
        if not isinstance(prior, Real) or isinstance(prior, bool):
            raise ValueError(
                f"prior must be one number, the pseudocount of every probability; got {prior!r}."
            )
        self.fit, self.prior = fit, float(check_pseudocounts(prior))
        network = Network(fit.structure, fit.data.columns, fit.tables, fit.logit)
        self.plan, self.latents = network.plan, fit.structure.latents
        self.nodes = [*self.latents, *fit.data.columns.tolist()]
        self.families = [*self.plan.latent_parents, *self.plan.item_parents]
        self.flat = FlatTables([fit.tables[node].shape for node in self.nodes])
        self.start = network.smoothed(fit.n_observations).tables
        self.frequencies = whole_counts(fit, "A posterior")
        if fit.data.encoding.n_levels.max() < 2:
            raise ValueError(
                "There is no posterior to sample: no respondent has an item with two or more levels."
            )
        ordered = set(fit.ordered)
        self.ordered = [
            node
            for node, shape in enumerate(self.flat.shapes)
            if self.nodes[node] in ordered and shape[-1] > 2 and prod(shape[:-1]) > 1
        ]
        self.design = None
        if fit.covariates is not None and self.plan.states[0] > 1:
            self.standardising = _standardising(fit.covariates.design, fit.frequencies)
            self.design = fit.covariates.design @ self.standardising

    @property
    def is_conjugate(self) -> bool:
        return self.design is None and not self.ordered

    @property
    def n_respondents(self) -> int:
        return int(self.frequencies.sum())

    @cached_property
    def respondents(self) -> np.ndarray:
        """The row of the table that each respondent comes from."""
        check_cells(self.n_respondents, len(self.fit.data.columns))
        return np.repeat(np.arange(len(self.frequencies)), self.frequencies.astype(np.int64))

    @cached_property
    def codes(self) -> np.ndarray:
        return self.fit.data.codes[self.respondents]

    @cached_property
    def collapsed(self) -> Collapsed:
        return Collapsed(self.plan, self.flat.shapes, self.codes, self.prior)

    @cached_property
    def distinct(self) -> tuple[Engine, np.ndarray]:
        """An engine on the table's distinct rows, and the place among them of each row."""
        codes, design = self.fit.data.codes, self.design
        firsts, kinds = distinct_rows(codes, *([] if design is None else [design]))
        levels = self.fit.data.encoding.n_levels.tolist()
        leaves = describe_leaves(codes, levels, [False] * len(levels))
        design = None if design is None else design[firsts]
        return Engine(
            self.plan, leaves, codes[firsts], np.bincount(kinds, self.frequencies), design=design
        ), kinds

    @cached_property
    def fitted_logit(self) -> np.ndarray:
        """Terms, if any, x root states: on the standardised design, and summing to zero."""
        if self.design is None or self.fit.logit is None:
            return np.empty((0, self.plan.states[0]))
        logit = np.linalg.solve(self.standardising, self.fit.logit)
        return logit - logit.mean(axis=1, keepdims=True)

    @cached_property
    def flat_start(self) -> np.ndarray:
        return np.concatenate([self.start[node].ravel() for node in self.nodes])

    def slope_scale(self, node: int) -> float:
        return SLOPE_SCALE / (self.flat.shapes[node][-1] - 1)

    @cached_property
    def names(self) -> "Names":
        return Names(self)

    def model(self) -> "pm.Model":
        """The same model in PyMC, with the states summed out. Its variables are those of the posterior."""
        import pymc as pm
        import pytensor.tensor as pt

        from latentia.models.latent_marginal import LatentStructure

        names, tables = self.names, {}
        with pm.Model(coords=names.coords, model=None) as model:
            for node, shape in enumerate(self.flat.shapes):
                name, dims = names.table[node], names.table_dims[node]
                if node == 0 and self.design is not None:
                    logit = pm.ZeroSumNormal("logit", LOGIT_SCALE, dims=(TERM, *dims))
                    against_first = self.standardising @ (logit - logit[:, 0][:, None])
                    pm.Deterministic("coefficients", against_first[:, 1:], dims=(TERM, names.contrast))
                    table = pt.special.softmax(self.design[self.respondents] @ logit, axis=-1)
                    pm.Deterministic(name, table.mean(axis=0), dims=dims)
                elif node in self.ordered:
                    baseline = pm.Dirichlet(
                        names.baseline[node], np.full(shape[-1], self.prior), dims=dims[-1]
                    )
                    slope = pm.ZeroSumNormal(
                        names.slope[node], self.slope_scale(node), dims=names.slope_dim[node]
                    )
                    logits = pt.log(baseline) + slope.reshape((*shape[:-1], 1)) * np.arange(shape[-1])
                    table = pm.Deterministic(name, pt.special.softmax(logits, axis=-1), dims=dims)
                elif shape[-1] == 1:
                    table = pt.as_tensor(np.ones(shape))
                else:
                    table = pm.Dirichlet(name, np.full(shape, self.prior), dims=dims)
                tables[self.nodes[node]] = table
            observed = pd.DataFrame(self.codes, columns=self.fit.data.columns)
            LatentStructure("y", self.fit.structure, tables, observed=observed, dims=(RESPONDENT, ITEM))
        return model


class Names:
    """Distinct names for the variables and dimensions, that PyMC and netCDF both accept."""

    def __init__(self, bayes: BayesianFit) -> None:
        fit, plan = bayes.fit, bayes.plan
        self._taken = {"chain", "draw", "sample", "y", "logit", "coefficients", RESPONDENT, ROW, ITEM, TERM}
        self.rows = _coordinate(fit.data.rows)
        self.coords: dict[str, Any] = {
            RESPONDENT: self.rows[bayes.respondents]
            if fit.weights is None
            else np.arange(len(bayes.respondents)),
            ITEM: _coordinate(fit.data.columns),
        }
        own = [self._dim(str(z), range(size)) for z, size in zip(bayes.latents, plan.states, strict=True)]
        self.latent = list(own)
        self.size = [self._new(f"{name}_size") for name in own]
        self.membership = [self._new(f"{name}_probability") for name in own]
        for column, item in enumerate(fit.data.columns):
            own.append(self._dim(f"{item}_level", fit.data.encoding.level_names(column)))
        self.table = [self.size[0], *(self._new(f"p_{node}") for node in bayes.nodes[1:])]
        self.table_dims = [tuple(own[axis] for axis in (*of, node)) for node, of in enumerate(bayes.families)]
        self.baseline = {node: self._new(f"baseline_{bayes.nodes[node]}") for node in bayes.ordered}
        self.slope = {node: self._new(f"slope_{bayes.nodes[node]}") for node in bayes.ordered}
        self.slope_dim = {
            node: own[bayes.families[node][0]]
            if len(bayes.families[node]) == 1
            else self._dim(f"{bayes.nodes[node]}_parents", range(prod(bayes.flat.shapes[node][:-1])))
            for node in bayes.ordered
        }
        if bayes.design is not None and fit.covariates is not None:
            self.coords[TERM] = _coordinate(fit.covariates.terms)
            self.contrast = self._dim(f"{own[0]}_against_0", range(1, plan.states[0]))

    def _new(self, label: str) -> str:
        name = label.replace("/", "_").replace("::", "_")
        while name in self._taken or name.endswith("__"):  # PyMC hides a name that ends so
            name += "1" if name.endswith("_") else "_"
        self._taken.add(name)
        return name

    def _dim(self, label: str, values: Iterable[Any]) -> str:
        name = self._new(label)
        self.coords[name] = _coordinate(values)
        return name


def _coordinate(labels: Any) -> np.ndarray:
    """Numbers and dates as they are; other labels as text, or as positions if the texts are not distinct."""
    index = pd.Index(labels, tupleize_cols=False)
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "iufM":
        return index.to_numpy()
    texts = [str(label) for label in index]
    return np.array(texts, object) if len(set(texts)) == len(texts) else np.arange(len(texts))


def whole_counts(fit: "LatentFit", purpose: str) -> np.ndarray:
    """The respondents in each row, for a `purpose` that treats them as a simple random sample."""
    if fit.sampling_weights is not None:
        raise ValueError(
            f"{purpose} cannot allow for sampling weights, and would overstate what the sample shows. It needs "
            "a fit without them, or with weights that are whole counts of respondents."
        )
    if not are_whole(fit.frequencies):
        raise ValueError(f"{purpose} needs weights that are whole counts of respondents, not fractions.")
    return fit.frequencies.round()


def _standardising(design: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """The matrix that gives every term but the intercept a mean of 0 and a standard deviation of 1."""
    means = np.average(design[:, 1:], axis=0, weights=frequencies)
    scales = np.sqrt(np.average((design[:, 1:] - means) ** 2, axis=0, weights=frequencies))
    matrix = np.diag([1.0, *(1 / scales)])
    matrix[0, 1:] = -means / scales
    return matrix
