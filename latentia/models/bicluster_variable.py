"""The random variable behind `Bicluster` and `Biclusters`, and how their arguments become its parameters."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from latentia.bicluster.likelihoods.base import LIKELIHOODS
from latentia.bicluster.likelihoods.levels import level_totals
from latentia.bicluster.parameters import SHIFT, check_parameter, complete_priors, level_shares
from latentia.core.checks import check_choice, check_count
from latentia.core.limits import MAX_LEVELS
from latentia.models.bicluster_density import DENSITIES, one_hot
from latentia.models.inputs import check_codes, check_matrix, is_random, known_value, original
from latentia.models.joint_background import BackgroundLeft
from latentia.models.labels import ExclusiveLabelsRV, label_tensor

# These Ops spend their time in kernels of their own, so calling them through Python costs nothing.
warnings.filterwarnings(
    "ignore", message="Numba will use object mode to run (bicluster|SubsetMeans|BackgroundLeft)"
)


class BiclusterRV(RandomVariable):
    """Its parameters: rows, columns, a template table for missing cells and totals, then the likelihood's own."""

    _print_name = ("Bicluster", "\\operatorname{Bicluster}")

    @property
    def kind(self) -> str:
        return self.name.removeprefix("bicluster_")

    def make_node(self, rng: Any, size: Any, *parameters: Any) -> Apply:
        """Mark the labels for our step method. Marked here, they stay so when PyMC rebuilds the model."""
        for labels in parameters[:2]:
            original(labels).tag.labels_a_bicluster = True
        return super().make_node(rng, size, *parameters)

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> np.ndarray:
        *batched, size = arguments
        rows, columns, template, *parameters = (
            np.reshape(value, value.shape[-rank:])
            for value, rank in zip(batched, self.ndims_params, strict=True)
        )
        likelihood = LIKELIHOODS[self.kind]
        prior = likelihood.update(rows, columns, np.full(template.shape, likelihood.missing), *parameters)
        tables = [likelihood.draw(rng, rows, columns, template, *prior) for _ in np.ndindex(size or ())]
        return np.reshape(tables, (*(size or ()), *template.shape))

    def replicate(
        self, rng: np.random.Generator, observed: np.ndarray, *parameters: np.ndarray
    ) -> np.ndarray:
        """A draw given the data."""
        rows, columns, _, *priors = parameters
        likelihood = LIKELIHOODS[self.kind]
        return likelihood.draw(
            rng, rows, columns, observed, *likelihood.update(rows, columns, observed, *priors)
        )

    def kernel_form(self, observed: np.ndarray, *parameters: np.ndarray) -> tuple[Any, Any, float]:
        """Check the values once more, as data and tensors may have changed since they were declared."""
        likelihood, shape = LIKELIHOODS[self.kind], parameters[0].shape
        observed = check_codes(observed, shape[1]) if shape[1:] else check_matrix(observed)
        named = zip(likelihood.parameters, parameters, strict=True)
        return likelihood.kernel_form(observed, *(check_parameter(*pair, shape, self.kind) for pair in named))


@_support_point.register(BiclusterRV)
def _bicluster_support_point(op: BiclusterRV, rv: TensorVariable, *inputs: Any) -> TensorVariable:
    return op.dist_params(rv.owner)[2]


@_logprob.register(BiclusterRV)
def _bicluster_logp(
    op: BiclusterRV, values: list[TensorVariable], rng: Any, size: Any, *parameters: Any, **_: Any
) -> Any:
    labels = (pt.cast(axis, "float64") for axis in parameters[:2])
    return DENSITIES[op.kind](values[0], *labels, *parameters[2:])


def call_op(*parameters: Any, kind: str, rng: Any = None, **kwargs: Any) -> TensorVariable:
    likelihood = LIKELIHOODS[kind]
    op = BiclusterRV(
        name=f"bicluster_{kind}", signature=likelihood.signature, dtype=likelihood.missing.dtype.name
    )
    rng = pt.random.shared_rng(seed=None) if rng is None else rng
    return op(*parameters, rng=rng, return_next_rng=True, **kwargs)[1]


def observed_tensor(observed: Any, likelihood: str, levels: int) -> TensorVariable | None:
    """The data, checked. As a tensor its missing cells stay missing; PyMC would sample those of an array."""
    check_choice("likelihood", likelihood, "categorical", "normal")
    if observed is None:
        return None
    values = known_value(observed) if isinstance(observed, Variable) else observed
    if likelihood == "normal":
        checked = check_matrix(values)
    else:
        checked = check_codes(values, check_count("levels", levels, 2, MAX_LEVELS))
    return observed if isinstance(observed, Variable) else pt.as_tensor(checked)


def op_parameters(
    kind: str, rows: Any, columns: Any, levels: int, template: TensorVariable | None, given: Mapping[str, Any]
) -> list[TensorVariable]:
    likelihood, rank = LIKELIHOODS[kind], 2 if kind.startswith("joint") else 1
    if stray := [
        name for name, value in given.items() if value is not None and name not in likelihood.parameters
    ]:
        raise ValueError(
            f"{stray[0]} has no meaning here; this likelihood takes {', '.join(likelihood.parameters)}."
        )
    if template is None and kind in ("totals", "normal"):
        raise ValueError(
            "This model keeps the totals of the observed columns, so it needs observed=. "
            "To draw codes from nothing, use background='column' or 'shared'."
        )
    rows, columns = (
        label_tensor("rows", rows, rank, template, 0),
        label_tensor("columns", columns, rank, template, 1),
    )
    counts = [tuple(known_value(labels.shape)) for labels in (rows, columns)]
    if counts[0][:-1] != counts[1][:-1]:
        raise ValueError(f"rows has {counts[0][0]} biclusters, but columns has {counts[1][0]}.")
    if template is None and kind == "joint_normal" and (given["mean"] is None or given["sigma"] is None):
        raise ValueError("With no observed= to take a background from, give mean= and sigma=.")
    data = template
    if data is None:
        data = pt.as_tensor(np.full((counts[0][-1], counts[1][-1]), likelihood.missing))
        template = pt.zeros_like(data)
    normal = kind.endswith("normal")
    shape = (int(counts[1][-1]),) if normal else (int(counts[1][-1]), levels)
    # A table in pm.Data may come to have other columns.
    full = shape if isinstance(data, Constant) else (data.shape[1], *shape[1:])
    stated = {}
    for name, value in given.items():
        if value is None:
            continue
        if not isinstance(value, Variable):
            checked = check_parameter(name, value, shape, kind)
            value = checked if full is shape else pt.as_tensor(np.asarray(value, dtype=float))
        stated[name] = pt.broadcast_to(value, full) if isinstance(value, Variable) else value
    parameters = _normal_defaults(data) if normal else _level_defaults(data, levels, kind, stated)
    if rank == 2 and template is data:
        parameters |= _background_left(kind, levels, data, rows, columns)
    parameters |= stated
    return [
        rows,
        columns,
        template,
        *(pt.broadcast_to(parameters[name], full) for name in likelihood.parameters),
    ]


def _background_left(
    kind: str, levels: int, table: TensorVariable, rows: TensorVariable, columns: TensorVariable
) -> dict[str, Any]:
    op = BackgroundLeft(
        kind, levels, isinstance(getattr(original(rows).owner, "op", None), ExclusiveLabelsRV)
    )
    count = int(known_value(rows.shape[0]))
    known = (
        pt.full((count, table.shape[axis]), -1, dtype="int8") if is_random(labels) else labels
        for axis, labels in enumerate((rows, columns))
    )
    return dict(zip(op.names, op(table, *known, return_list=True), strict=True))


def _level_defaults(
    codes: TensorVariable, levels: int, kind: str, stated: Mapping[str, Any]
) -> dict[str, Any]:
    totals = (
        level_totals(codes.data, levels)
        if isinstance(codes, Constant)
        else one_hot(codes, levels).sum(axis=0)
    )
    return {**complete_priors(totals, kind, stated), "background_shares": level_shares(totals)}


def _normal_defaults(values: TensorVariable) -> dict[str, Any]:
    seen = ~pt.isnan(values)
    count = pt.maximum(seen.sum(axis=0), 1)
    mean = pt.switch(seen, values, 0.0).sum(axis=0) / count
    spread = pt.sqrt(pt.switch(seen, (values - mean) ** 2, 0.0).sum(axis=0) / count)
    return {"sigma": pt.switch(spread > 0, spread, 1.0), "shift": SHIFT, "mean": mean}
