"""A table made ready for EM: encoded, checked, and reduced to its distinct rows."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular

from latentia.core.wording import some
from latentia.data.encoding import Encoded, encode
from latentia.data.respondents import Covariates, encode_covariates, take_out
from latentia.data.weights import are_counts, check_weights, has_answer, row_frequencies
from latentia.latent.engine import Engine, describe_leaves, distinct_rows
from latentia.latent.layout import Leaf
from latentia.latent.plan import Plan


@dataclass(frozen=True, eq=False)
class Sample:
    """The user's rows, and beside them the distinct rows that carry weight, on which EM runs."""

    data: Encoded
    weights: np.ndarray | None
    sampling_weights: np.ndarray | None
    covariates: Covariates | None
    ordered: tuple[Hashable, ...]
    leaves: list[Leaf]
    codes: np.ndarray
    frequencies: np.ndarray
    design: np.ndarray | None  # orthonormal: the user's design times `whitening`
    whitening: np.ndarray | None

    @property
    def size(self) -> float:
        return round(float(self.frequencies.sum()), 6)

    def engine(self, plan: Plan) -> Engine:
        return Engine(plan, self.leaves, self.codes, self.frequencies, design=self.design)


def prepare(
    table: Any, weights: Any, covariates: Any, ordered: Any, sampling_weights: Any = None, **encoding: Any
) -> Sample:
    table, weights, sampling_weights, covariates = take_out(
        table, weights, sampling_weights, covariates, encoding.get("missing")
    )
    data = encode(table, **encoding)
    if not (answered := has_answer(data)).any():
        raise ValueError("Every cell of the table is missing.")
    weights = check_weights(weights, data.rows, "weights", answered)
    sampling_weights = check_weights(sampling_weights, data.rows, "sampling_weights", answered)
    covariates = encode_covariates(covariates, data.rows, answered)
    is_ordered = _ordered_columns(ordered, data)

    matrices = [data.codes, *([covariates.design] if covariates else [])]
    firsts, kinds = distinct_rows(*matrices)
    if weights is not None:
        listed = answered[firsts]
        patterns = np.hstack([matrix[firsts[listed]] for matrix in matrices])
        if not are_counts(weights, patterns, np.bincount(kinds)[listed]):
            weights, sampling_weights = None, weights
    frequencies = np.bincount(kinds, row_frequencies(answered, weights, sampling_weights))
    firsts, frequencies = firsts[frequencies > 0], frequencies[frequencies > 0]
    codes = data.codes if len(firsts) == len(data.codes) else data.codes[firsts]
    design = whitening = None
    if covariates:
        whitening = _whitening(covariates.design[firsts], frequencies, covariates.terms)
        design = covariates.design[firsts] @ whitening
    leaves = describe_leaves(codes, data.encoding.n_levels.tolist(), is_ordered.tolist())
    labels = tuple(data.columns[is_ordered].tolist())
    return Sample(
        data, weights, sampling_weights, covariates, labels, leaves, codes, frequencies, design, whitening
    )


def _ordered_columns(ordered: Any, data: Encoded) -> np.ndarray:
    encoding = data.encoding
    if ordered is None or isinstance(ordered, bool | np.bool_):
        if ordered and not encoding.ordered.any():
            raise ValueError(
                "ordered=True found no ordered categorical and no binned measurement in the table. For "
                "numeric codes, name the columns: ordered=table.columns."
            )
        return encoding.ordered & bool(ordered)
    names = list(ordered) if pd.api.types.is_list_like(ordered) else [ordered]
    if absent := [name for name in names if name not in data.columns]:
        raise ValueError(f"ordered names columns that the table lacks: {some(absent)}.")
    chosen = data.columns.isin(names)
    for position in np.flatnonzero(chosen & ~encoding.ordered & (encoding.n_levels > 2)).tolist():
        if any(isinstance(level, str) for level in encoding.level_names(position)):
            raise ValueError(
                f"The order of the levels of {some(data.columns[[position]])} is unknown. Make it an ordered "
                "categorical: pd.Categorical(column, categories=[...], ordered=True)."
            )
    return chosen


def _whitening(design: np.ndarray, frequencies: np.ndarray, terms: list[str]) -> np.ndarray:
    """The matrix that makes the design orthonormal, so that EM is blind to the covariates' units."""
    weighted = design * np.sqrt(frequencies / frequencies.sum())[:, None]
    triangle = np.linalg.qr(weighted, mode="r")
    fresh = np.zeros(len(terms))
    fresh[: len(triangle)] = np.abs(triangle.diagonal())
    if (redundant := fresh <= 1e-10 * np.linalg.norm(weighted, axis=0)).any():
        raise ValueError(
            f"The covariate {terms[redundant.argmax()]!r} is constant, or follows from those before it. "
            "Leave it out; an intercept is always included."
        )
    return solve_triangular(triangle, np.eye(len(terms)))
